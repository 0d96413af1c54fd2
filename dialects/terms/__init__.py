"""Tensors that record the ops applied to them, in which gradients and tracing are written."""
