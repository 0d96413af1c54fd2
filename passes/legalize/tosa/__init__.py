"""The lowering of `tfl` to TOSA 1.0. `lowerings/` has the ops, by family."""
