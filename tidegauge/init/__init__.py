"""Propose a monitor's config from its data, and try it on the latest rows."""
