"""From the clusters of a TensorFlow program to StableHLO."""
