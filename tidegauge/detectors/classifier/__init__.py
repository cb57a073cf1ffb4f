"""The classifier two-sample tests, and the model that they train."""
