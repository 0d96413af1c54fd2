"""Computing runs of ops in stripes, so that their large tensors never exist whole."""
