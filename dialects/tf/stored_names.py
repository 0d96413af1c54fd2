"""What assets and lookup tables are called among the variables of a program."""

FILE_PREFIX = "file:"
"""With a path after it, names the global tensor that has the bytes of an asset."""

TABLE_PARTS = ("/keys", "/values")
"""After the name of a table, name the variables that hold it."""
