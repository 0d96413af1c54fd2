"""Which results may lie where an operand lies, with TFLite Micro's kernels as they are.

The runtime does not check an offline plan. These are the kernels, reference and CMSIS-NN alike,
whose loops give the same result when the two coincide.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from itertools import accumulate
from typing import NamedTuple

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import bits, facts
from xtac.dialects.tfl.op import Among
from xtac.targets.memory.model import aligned
from xtac.targets.memory.subgraphs import stored_shape

_ELEMENTWISE = (
    *(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquaredDifferenceOp, tfl.PReluOp, tfl.QuantizeOp),
    *(tfl.ReluOp, tfl.Relu6Op, tfl.LeakyReluOp, tfl.HardSwishOp, tfl.LogisticOp, tfl.TanhOp),
    *(tfl.AbsOp, tfl.SqrtOp, tfl.RsqrtOp, tfl.SquareOp, tfl.LogOp, tfl.SinOp, tfl.CosOp),
)
_COPIES = (
    *(tfl.ReshapeOp, tfl.SqueezeOp, tfl.ExpandDimsOp),
    *(tfl.SliceOp, tfl.StridedSliceOp, tfl.ConcatenationOp),
)
_MAY_SHARE = Among(*_ELEMENTWISE, *_COPIES)


class Kind(Enum):
    VIEW = "view"
    """The result is a run of the operand's bytes, which the kernel copies onto themselves."""
    PART = "part"
    """The operand is a run of the result's bytes, likewise."""
    OVERWRITE = "overwrite"
    """The kernel reads each element before it writes that element, and never again."""


class Share(NamedTuple):
    kind: Kind
    operand: int
    offset: int
    """Where the smaller of the two starts in the larger."""


def shares(op: Operation) -> list[Share]:
    """Return each way in which the one result of `op` may share an operand's bytes."""
    if not _MAY_SHARE[type(op)] or not op.operands:
        return []
    kind, shape = facts(op.results[0]).kind, stored_shape(op.results[0])
    size, width = math.prod(shape), bits(kind) // 8
    if isinstance(
        op, _ELEMENTWISE
    ):  # C lets a compiler assume that other pairs of types are apart.
        kinds = ("int8", "uint8") if kind in ("int8", "uint8") else (kind,)
        return [
            Share(Kind.OVERWRITE, position, 0)
            for position, x in enumerate(op.operands)
            if width and facts(x).kind in kinds and stored_shape(x) == shape
        ]
    if not width or facts(op.operands[0]).kind != kind:
        return []
    if isinstance(op, tfl.ConcatenationOp):
        sizes = [math.prod(stored_shape(x)) for x in op.operands]
        if math.prod(shape[: op.axis]) != 1 or sum(sizes) != size:
            return []
        starts = enumerate(accumulate(sizes[:-1], initial=0))
        found = [Share(Kind.PART, position, start * width) for position, start in starts]
    elif isinstance(op, tfl.SliceOp | tfl.StridedSliceOp):
        start = _start_of_run(op, stored_shape(op.input), size)
        found = [] if start is None else [Share(Kind.VIEW, 0, start * width)]
    else:
        found = [Share(Kind.VIEW, 0, 0)] * (math.prod(stored_shape(op.operands[0])) == size)
    return [share for share in found if share.offset == aligned(share.offset)]


def _start_of_run(
    op: tfl.SliceOp | tfl.StridedSliceOp, shape: Sequence[int], size: int
) -> int | None:
    """Return the first element of a slice, if it takes `size` elements that lie side by side."""
    taken = _taken(op, shape)
    if taken is None or math.prod(map(len, taken)) != size or not size:
        return None
    first = last = 0
    for indices, length in zip(taken, shape, strict=True):
        if indices.step != 1 or indices[0] < 0 or indices[-1] >= length:
            return None
        first, last = first * length + indices[0], last * length + indices[-1]
    return first if last - first + 1 == size else None


def _taken(op: tfl.SliceOp | tfl.StridedSliceOp, shape: Sequence[int]) -> list[range] | None:
    """Return the indices that a slice takes of each axis, if it is of a plain form."""
    if isinstance(op, tfl.SliceOp):
        begin, size = constant_ints(op.begin) or (), constant_ints(op.size) or ()
        if not len(begin) == len(size) == len(shape):
            return None
        axes = zip(begin, size, shape, strict=True)
        return [range(start, length if n < 0 else start + n) for start, n, length in axes]
    if op.ellipsis_mask or op.new_axis_mask or op.offset:
        return None
    try:
        subscript = op.subscript(tuple(shape), *map(known_ints, (op.begin, op.end, op.strides)))
    except Unknown:
        return None
    picked = (range(n)[x] for x, n in zip(subscript, shape, strict=True) if x is not None)
    return [x if isinstance(x, range) else range(x, x + 1) for x in picked]
