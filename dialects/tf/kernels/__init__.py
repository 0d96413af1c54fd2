"""What `tf` ops compute. Importing this registers their NumPy kernels and shape rules."""

from xtac.dialects.tf.kernels import (
    collectives,
    colours,
    elementwise,
    fourier,
    host,
    images,
    indexing,
    linear,
    lists,
    optimizers,
    randomness,
    reductions,
    shapes,
    special,
    strings,
    variables,
    windows,
)
from xtac.dialects.tf.kernels.definition import definitions

__all__ = [
    "collectives",
    "colours",
    "definitions",
    "elementwise",
    "fourier",
    "host",
    "images",
    "indexing",
    "linear",
    "lists",
    "optimizers",
    "randomness",
    "reductions",
    "shapes",
    "special",
    "strings",
    "variables",
    "windows",
]
