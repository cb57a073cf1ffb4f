"""Open files, databases, functions and frames as tables, without inferring anything."""
