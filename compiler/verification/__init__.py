"""Running two models on LiteRT, to see whether they compute the same."""
