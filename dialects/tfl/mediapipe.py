"""MediaPipe's custom ops: their names, and their options."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tfl.control import CustomOp
from xtac.dialects.tfl.windows import Sweep

TRANSPOSE_CONV = "Convolution2DTransposeBias"
"""Its operands are the image, the weights and the bias."""
POOL, UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
"""The second result of the one numbers the taps of a window, for the other to read."""
RESAMPLER, TRANSFORM_IMAGE = "Resampler", "TransformTensorBilinear"
TRANSFORM_LANDMARKS, LANDMARKS_TO_MATRIX = "TransformLandmarks", "Landmarks2TransformMatrix"

WITH_KERNELS = (POOL, UNPOOL, RESAMPLER, TRANSFORM_IMAGE, TRANSFORM_LANDMARKS, LANDMARKS_TO_MATRIX)

_OPTIONS = struct.Struct("<3i")
_POOL_OPTIONS = struct.Struct("<6i")
_PADDINGS = {1: "SAME", 2: "VALID"}
_ACTIVATIONS = dict(enumerate(("NONE", "RELU", "RELU_N1_TO_1", "RELU6")))


def transpose_conv_options(op: CustomOp) -> dict[str, Any] | None:
    """Return the options of the TRANSPOSE_CONV that `op` stands for, if it is one."""
    is_one = op.custom_code == TRANSPOSE_CONV and (len(op.operands), len(op.results)) == (3, 1)
    if not is_one or len(op.custom_option) < _OPTIONS.size:
        return None
    padding, across, down = _OPTIONS.unpack_from(op.custom_option)
    if padding not in _PADDINGS or min(across, down) < 1:
        return None
    return {"padding": _PADDINGS[padding], "stride_h": down, "stride_w": across}


@dataclass(frozen=True)
class PoolOptions:
    """Each pair is for the rows, and then the columns."""

    padding: str
    strides: tuple[int, int]
    sizes: tuple[int, int]
    activation: str


def pool_options(op: CustomOp) -> PoolOptions:
    """Read the C struct of a pooling op. Raises `Unknown`."""
    if len(op.custom_option) < _POOL_OPTIONS.size:
        raise Unknown("its options are too short")
    padding, across, down, width, height, activation = _POOL_OPTIONS.unpack_from(op.custom_option)
    is_valid = padding in _PADDINGS and activation in _ACTIVATIONS
    if not is_valid or min(across, down, width, height) < 1:
        raise Unknown("its options are not valid")
    return PoolOptions(
        _PADDINGS[padding], (down, across), (height, width), _ACTIVATIONS[activation]
    )


def pool_sweeps(op: CustomOp, shape: Shape) -> list[Sweep]:
    options = pool_options(op)
    axes = zip(shape[1:3], options.sizes, options.strides, strict=True)
    return [Sweep.of(options.padding, *axis) for axis in axes]
