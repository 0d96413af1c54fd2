"""Differentiating a function: reverse and forward mode."""
