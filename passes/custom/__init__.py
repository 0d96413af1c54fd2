"""Replacing the custom ops that need a runtime of their own."""
