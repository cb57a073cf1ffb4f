"""Connecting to and migrating the store's database, without importing its slow record types."""
