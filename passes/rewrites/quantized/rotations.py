"""The rotation that ai-edge-quantizer puts before a layer, to spread its outliers."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import known_shape

ROTATION = "aeq.hadamard_rotation"
_LARGEST_FACTOR = 64
"""Its matrix takes 16 kB, which all the rotations of a model share."""


def _size(op: tfl.CustomOp) -> int:
    """Return how many neighbours are rotated together. The kernel ignores the random signs."""
    from flatbuffers import flexbuffers

    try:
        size = int(flexbuffers.GetRoot(bytes(op.custom_option)).AsMap["hadamard_size"].AsInt)
    except Exception:  # The reader raises whatever damaged bytes lead it into.
        raise Unknown("its options do not give a size") from None
    if size < 2 or size.bit_count() != 1:
        raise Unknown(f"its size is {size}, not a power of 2")
    return size


def _hadamard(size: int) -> Array:
    places = np.arange(size)
    signs = np.where(np.bitwise_count(places[:, None] & places) % 2, -1, 1)
    return np.asarray(signs / size**0.5, np.float32)


@rewrite(tfl.CustomOp, kind=Kind.ROUNDING)
def rotation_is_products(op: tfl.CustomOp, b: Builder) -> Value | Declined:
    """hadamard_rotation(x) = x @ kron(H, H, ...), one small Hadamard matrix H at a time"""
    if op.custom_code != ROTATION or (len(op.operands), len(op.results)) != (1, 1):
        return Declined(f"it is not {ROTATION}")
    (x,), size = op.operands, _size(op)
    shape = known_shape(x)
    if facts(x).kind != "float32" or len(shape) not in (2, 3) or shape[-1] % size:
        return Declined("the kernel does not rotate whole rows of such a tensor")
    left = size
    while left > 1:
        # Each turn rotates the last axis and moves it to the front, so all end up in order.
        factor = min(left, _LARGEST_FACTOR)
        left //= factor
        rows = b.reshape(x, (1, DYNAMIC, size // factor, factor))
        turned = b.op(tfl.FullyConnectedOp, rows, b.constant(_hadamard(factor)), keep_num_dims=True)
        x = b.transpose(turned, (0, 1, 3, 2))
    return b.reshape(x, shape)
