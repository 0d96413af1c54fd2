"""Cluster lowering: from a TensorFlow program to the ops that compile and launch its parts."""
