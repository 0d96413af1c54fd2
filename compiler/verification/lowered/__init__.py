"""Whether a model that was lowered to a target's dialect computes what LiteRT does."""
