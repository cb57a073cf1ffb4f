"""Deciding when to tell someone, remembering what was told, and telling them."""
