"""Importing this registers every built-in gradient."""

from xtac.dialects.gradients import (
    convolutions,
    elementwise,
    exemptions,
    indexing,
    layout,
    linear,
    mediapipe,
    pooling,
    recurrent,
    reductions,
    tf_layers,
)

FAMILIES = (
    convolutions,
    elementwise,
    exemptions,
    indexing,
    layout,
    linear,
    mediapipe,
    pooling,
    recurrent,
    reductions,
    tf_layers,
)
