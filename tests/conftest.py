from hypothesis.internal.conjecture import providers

# Hypothesis mixes in the literals of whichever modules happen to be imported, so a seeded test
# would draw other examples in each worker, and after each edit to the source.
assert callable(providers._get_local_constants)
providers._get_local_constants = providers.Constants
