"""The command lines: arguments in, text out."""

__version__ = "0.1.0"
