"""Passes that lower the memory that a model needs."""
