"""Whole programs in StableHLO, as JAX prints them."""
