"""Reaching and migrating the store's database, without the slow imports of its records."""
