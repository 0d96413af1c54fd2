"""Computing an op on tensors that are scaled by powers of two, so that they fit float16.

An op becomes `op(x / 2**k) * 2**k`. Its readers look through that last product, so once they are
rewritten too, the tensor that did not fit is gone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constant_ranges import constant_range
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Outcome
from xtac.passes.rewrites.decompose.formulas import activated
from xtac.passes.rewrites.protect.floors import as_stored
from xtac.passes.rewrites.protect.masks import is_only_compared
from xtac.passes.rewrites.reasoning.shapes import is_weights

# A size is the exponent of the power of two that a tensor's magnitude stays below.
TOO_LARGE, TOO_SMALL = 15, -14
"""These sizes are scaled. The first leaves room for values four times those that were seen."""
_AIM_HIGH, _AIM_LOW = 12, -6
_ORDINARY = 2
_STEP = 4
"""Neighbours mostly get the same scale, and then need no product between them."""
_EXPONENTS = range(-48, 49, _STEP)
_LONGEST_SHIFT = 14

_DEGREES: dict[type[Operation], float] = {
    **dict.fromkeys((tfl.Movement, tfl.AddOp, tfl.SubOp, tfl.AddNOp, tfl.Select, tfl.Resize), 1),
    **dict.fromkeys((tfl.MaximumOp, tfl.MinimumOp, tfl.NegOp, tfl.AbsOp, tfl.ReluOp), 1),
    **dict.fromkeys((tfl.LeakyReluOp, tfl.Pool, tfl.CumsumOp, tfl.TopKV2Op), 1),
    **dict.fromkeys((tfl.SumOp, tfl.MeanOp, tfl.ReduceMaxOp, tfl.ReduceMinOp), 1),
    **dict.fromkeys((tfl.EmbeddingLookupOp, tfl.ScatterNdOp), 1),
    **dict.fromkeys((tfl.Comparison, tfl.ArgReduction, tfl.SignOp), 0),
    **dict.fromkeys((tfl.SquareOp, tfl.SquaredDifferenceOp), 2),
    tfl.SqrtOp: 0.5,
    tfl.RsqrtOp: -0.5,
}
"""With every float operand times c, the result is times c to this power."""
_LAYERS = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp)
_PRODUCTS = (tfl.MulOp, tfl.DivOp, tfl.BatchMatMulOp, *_LAYERS)
SCALABLE: tuple[type[Operation], ...] = (*_DEGREES, *_PRODUCTS, tfl.SoftmaxOp, tfl.LogOp)


def size_of(magnitude: float) -> int:
    return math.frexp(magnitude)[1] if 0 < magnitude < math.inf else _ORDINARY


def _wanted(size: int) -> int:
    """Return the exponent of the power of two that a tensor is best divided by."""
    if size >= TOO_LARGE:
        return _STEP * math.ceil((size - _AIM_HIGH) / _STEP)
    return _STEP * math.floor((size - _AIM_LOW) / _STEP) if size <= TOO_SMALL else 0


def _strain(size: int, exponent: float) -> float:
    """Overflow is worse than lost digits, and those are worse than another product."""
    if exponent == _wanted(size):
        return 0
    held = size - exponent
    return 1e4 * max(held - _AIM_HIGH, 0) + 1e2 * max(_AIM_LOW - held, 0) + abs(exponent) + 1


def _is_float(value: Value) -> bool:
    return not is_absent(value) and facts(value).kind == "float32"


class Rescaler:
    """A rule for the ops of one function, in order. `sizes` has what is known of its tensors."""

    def __init__(self, sizes: dict[Value, int]) -> None:
        self._sizes = sizes
        self._scaled: dict[Value, int] = {}
        """The results of rewritten ops that are products with a power of two, and its exponent."""

    def __call__(self, op: tfl.LiteOp, b: Builder) -> Outcome:
        floats = [x for x in (*op.operands, *op.results) if _is_float(x)]
        if any(facts(x).quantization for x in op.results):
            return Declined("its result is quantized")
        if not any(_wanted(self._size(x)) or x in self._scaled for x in floats):
            return Declined("its tensors fit float16")
        if isinstance(op, tfl.SoftmaxOp | tfl.LogOp):
            return self._unscaled(op, b)
        exponents, made = self._of_product(op) if isinstance(op, _PRODUCTS) else self._of_level(op)
        if not made and not any(exponents.values()):
            return Declined("no scale suits its tensors better")
        operands = [self._at(b, x, exponents.get(i, 0)) for i, x in enumerate(op.operands)]
        function = getattr(op, "fused_activation_function", "NONE")
        is_later = function not in ("NONE", "RELU")
        changes = {"fused_activation_function": "NONE"} if is_later else {}
        results = b.like(op, *operands, shapes=[facts(x).shape for x in op.results], **changes)
        if is_later:
            return activated(b, _shifted(b, results[0], made), function)
        return [self._restored(b, *pair, made) for pair in zip(op.results, results, strict=True)]

    def _size(self, value: Value) -> int:
        if value not in self._sizes and (held := constant_range(value)):
            is_mask = held.magnitude >= 2**TOO_LARGE and is_only_compared(value)
            self._sizes[value] = _ORDINARY if is_mask else size_of(held.magnitude)
        return self._sizes.get(value, _ORDINARY)

    def _of_level(self, op: tfl.LiteOp) -> tuple[dict[int, int], int]:
        """Return the exponent of each operand that has one, and that of the results."""
        degree = next(d for kind, d in _DEGREES.items() if isinstance(op, kind))
        data = [i for i, x in enumerate(op.operands) if _is_float(x)]
        if not data:
            raise Unknown("its operand is quantized")
        given, made = max(self._size(op.operands[i]) for i in data), self._size(op.results[0])
        if degree == 1:
            given = made = max(given, made)
        best = min(_EXPONENTS, key=lambda k: _strain(given, k) + _strain(made, k * degree))
        return dict.fromkeys(data, best), round(best * degree)

    def _of_product(self, op: tfl.LiteOp) -> tuple[dict[int, int], int]:
        first, second, bias = (2, 1, 3) if isinstance(op, tfl.TransposeConvOp) else (0, 1, 2)
        sign = -1 if isinstance(op, tfl.DivOp) else 1
        x, y, made = op.operands[first], op.operands[second], self._size(op.results[0])
        has_bias = isinstance(op, _LAYERS) and _is_float(op.operands[bias])
        if has_bias and constant_array(as_stored(op.operands[bias])) is None:
            raise Unknown("its bias is not a float constant")

        def strain(pair: tuple[int, int]) -> float:
            # New weights would be a copy, so an activation is scaled rather than they.
            j, k = pair
            cost = _strain(self._size(x), j) + 1.5 * _strain(self._size(y), k)
            return cost + _strain(made, j + sign * k)

        j, k = min(product(self._choices(x), self._choices(y)), key=strain)
        return {first: j, second: k} | ({bias: j + sign * k} if has_bias else {}), j + sign * k

    def _choices(self, value: Value) -> Sequence[int]:
        """Weights that are stored in few bits stay as they are."""
        is_packed = not _is_float(value) or (is_weights(value) and constant_array(value) is None)
        return (0,) if is_packed else _EXPONENTS

    def _unscaled(self, op: tfl.SoftmaxOp | tfl.LogOp, b: Builder) -> Value | Declined:
        """These turn a scale, or an offset, into something that can be undone."""
        exponent = _wanted(self._size(op.input))
        if not exponent or (exponent < 0 and isinstance(op, tfl.SoftmaxOp)):
            return Declined("its operand fits float16")
        if isinstance(op, tfl.LogOp) and b.range(op.input).low <= 0:
            return Declined("the logarithm can be minus infinity, which ADD would clamp")
        x = self._at(b, op.input, exponent)
        if isinstance(op, tfl.LogOp):
            return b.op(tfl.AddOp, b.op(tfl.LogOp, x), b.constant(exponent * math.log(2)))
        last = b.ints([len(ranked_shape(x)) - 1])
        below = b.op(tfl.SubOp, x, b.op(tfl.ReduceMaxOp, x, last, keep_dims=True))
        if op.beta == 1:  # A GPU gives NaN for a row that starts with minus infinities.
            below = b.op(tfl.MaximumOp, below, b.constant(-(2.0 ** (_LONGEST_SHIFT - exponent))))
        return b.like(op, _shifted(b, below, exponent))[0]

    def _at(self, b: Builder, value: Value, exponent: int) -> Value:
        """Return `value` divided by two to the power `exponent`."""
        present = self._scaled.get(value, 0) if exponent else 0
        for _ in range(math.ceil(abs(present) / _LONGEST_SHIFT)):
            value = b.match(value, tfl.MulOp).lhs
        return _shifted(b, value, present - exponent)

    def _restored(self, b: Builder, old: Value, new: Value, exponent: int) -> Value:
        whole = _shifted(b, new, exponent) if _is_float(new) else new
        self._sizes[whole] = self._size(old)
        if whole is not new:
            self._scaled[whole] = exponent
        return whole


def _shifted(b: Builder, x: Value, exponent: int) -> Value:
    """Return `x` times two to the power `exponent`, by factors that float16 holds."""
    if exponent and (stored := constant_array(as_stored(x))) is not None:
        with np.errstate(over="ignore"):
            return b.constant(np.ldexp(stored.astype(np.float32), exponent))
    while exponent:
        step = max(-_LONGEST_SHIFT, min(exponent, _LONGEST_SHIFT))
        x = b.op(tfl.MulOp, x, b.constant(2.0**step))
        exponent -= step
    return x
