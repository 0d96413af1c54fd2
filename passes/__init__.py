"""Passes, rewrite rules, and what they may report."""
