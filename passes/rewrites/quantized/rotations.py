"""The rotation that ai-edge-quantizer puts before a layer, to spread its outliers."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import known_shape

ROTATION = "aeq.hadamard_rotation"
_SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]], np.float32)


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


@rewrite(tfl.CustomOp, kind=Kind.ROUNDING)
def rotation_is_products(op: tfl.CustomOp, b: Builder) -> Value | Declined:
    """hadamard_rotation(x) = x @ kron(H, H, ...) / sqrt(size), one 2x2 matrix H at a time

    The sums are the kernel's own, two terms at a time. The next layer rounds its input to 8 bits,
    which would magnify any other last bit.
    """
    if op.custom_code != ROTATION or (len(op.operands), len(op.results)) != (1, 1):
        return Declined(f"it is not {ROTATION}")
    (x,), size = op.operands, _size(op)
    shape = known_shape(x)
    if facts(x).kind != "float32" or len(shape) not in (2, 3) or shape[-1] % size:
        return Declined("the kernel does not rotate whole rows of such a tensor")
    stages = size.bit_length() - 1
    for stage in range(stages):
        # Halving every other stage is exact, and keeps the sums within float16.
        matrix = b.constant(_SUM_AND_DIFFERENCE / (1 + stage % 2))
        pairs = b.reshape(x, (1, DYNAMIC, size // 2, 2))
        # The axis that was mixed moves to the front, so all end up in order.
        x = b.transpose(b.op(tfl.FullyConnectedOp, pairs, matrix, keep_num_dims=True), (0, 1, 3, 2))
    x = b.reshape(x, shape)
    return b.op(tfl.MulOp, x, b.constant(0.5**0.5)) if stages % 2 else x
