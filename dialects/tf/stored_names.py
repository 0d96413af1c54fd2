"""What assets, lookup tables and random streams are called among the variables of a program."""

FILE_PREFIX = "file:"
"""With a path after it, names the global tensor that has the bytes of an asset."""

TABLE_PARTS = ("/keys", "/values")
"""After the name of a table, name the variables that hold it."""

STREAM_PREFIX = "random/"
"""Starts the name of the variable that holds the position of a seeded random op."""
