"""Folding a choice among constants by computing only the elements that it keeps.

Position buckets take a logarithm of every distance, cast it to an integer, and use that only for
the long distances. Op by op, that stops twice: the cast of log(0) is undefined, and the last bit of
a logarithm can decide a bucket.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, all_tensors, facts, numpy_dtype
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape
from xtac.passes.rewrites.simplify.folding import SMALL_GROWTH, is_fixed, rounds_its_own_way

_LOG_ERROR = 0.9
"""In last places. LOG is the C library's, and those of glibc, Android and musl stay within 0.82."""
_MOST_VISITS = 256
_MOST_OUTCOMES = 16
_MOST_ELEMENTS = 1 << 22


class _Elements:
    """Computes some elements of tensors that follow from constants.

    An answer is a list of outcomes, one for each way in which the logarithms may be rounded.
    """

    def __init__(self) -> None:
        self._visits = 0
        self.largest_constant = 0
        """In elements."""
        self.passed_an_obstacle = False
        """Whether there was an op at which folding op by op may stop."""

    def of(self, value: Value, places: Array) -> list[Array]:
        """Return the elements at these flat indices. Raises `Unknown`."""
        self._visits += 1
        if self._visits > _MOST_VISITS:
            raise Unknown("too many ops lead to it")
        if (stored := constant_array(value)) is not None:
            self.largest_constant = max(self.largest_constant, stored.size)
            return [stored.flat[places]]
        op = value.owner
        if not isinstance(op, tfl.Elementwise | tfl.Reshaping):
            raise Unknown("an operand is not an elementwise function of constants")
        if any(facts(x).quantization for x in all_tensors(op)):
            raise Unknown("it computes on quantized values")
        if isinstance(op, tfl.Reshaping):
            return self.of(op.input, places)
        if isinstance(op, tfl.Select):
            return self._chosen(op, places)
        operands = [self._read(op, x, places) for x in op.operands]
        is_log = isinstance(op, tfl.LogOp) and facts(value).kind == "float32"
        if rounds_its_own_way(op) and not is_log:
            raise Unknown(f"the last bit of {tfl.builtin_name(op)} depends on the kernel")
        self.passed_an_obstacle |= is_log or _casts_to_integers(op)
        if is_log:
            return _distinct([y for x in operands[0] for y in _logarithms(x)])
        return _distinct([evaluate(op, arrays)[0] for arrays in product(*operands)])

    def _read(self, op: tfl.Elementwise, operand: Value, places: Array) -> list[Array]:
        shape, result = fixed_shape(operand), fixed_shape(op.output)
        if max(facts(operand).size, facts(op.output).size) > _MOST_ELEMENTS:
            raise Unknown("a tensor is too large")
        if isinstance(op, tfl.SelectOp) and shape not in (result, ()):
            raise Unknown("the condition chooses along the leading axis")
        numbers = np.arange(facts(operand).size).reshape(shape)
        return self.of(operand, np.broadcast_to(numbers, result).flat[places])

    def _chosen(self, op: tfl.Select, places: Array) -> list[Array]:
        is_first = _certain(self._read(op, op.condition, places)).astype(bool)
        outcomes = []
        kept = self._read(op, op.x, places[is_first]), self._read(op, op.y, places[~is_first])
        for first, second in product(*kept):
            chosen = np.empty(len(places), numpy_dtype(facts(op.output).kind))
            chosen[is_first], chosen[~is_first] = first, second
            outcomes.append(chosen)
        return _distinct(outcomes)


def _casts_to_integers(op: tfl.Elementwise) -> bool:
    is_from_floats = isinstance(op, tfl.CastOp) and "float" in facts(op.input).kind
    return is_from_floats and "int" in facts(op.output).kind


def _logarithms(x: Array) -> list[Array]:
    """Return the nearest floats, and the others beside the true values that a kernel may give."""
    with np.errstate(all="ignore"):
        true = np.log(x.astype(np.float64))
        nearest = true.astype(np.float32)
        other = np.nextafter(nearest, np.where(true < nearest, -np.inf, np.inf).astype(np.float32))
        is_near = abs(other - true) < _LOG_ERROR * abs(other.astype(np.float64) - nearest)
    return [nearest, np.where(is_near, other, nearest)]


def _distinct(outcomes: list[Array]) -> list[Array]:
    found = {outcome.tobytes(): outcome for outcome in outcomes}
    if len(found) > _MOST_OUTCOMES:
        raise Unknown("too many logarithms lead to it")
    return [*found.values()]


def _certain(outcomes: list[Array]) -> Array:
    if len(outcomes) > 1:
        raise Unknown("the last bit of a LOG could decide an element")
    return outcomes[0]


@rewrite(tfl.Select, tfl.CastOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def fold_kept_elements(op: tfl.Select | tfl.CastOp, b: Builder) -> Value | Declined:
    """select(c, f(constants), g(constants)) = a constant, if the elements kept are all certain"""
    found = facts(op.output)
    if not is_fixed(op.output):
        return Declined("an operand is not constant")
    shape, elements = fixed_shape(op.output), _Elements()
    if found.size > _MOST_ELEMENTS:
        return Declined("a tensor is too large")
    kept = _certain(elements.of(op.output, np.arange(found.size)))
    if not elements.passed_an_obstacle:
        return Declined("it can be folded op by op")
    if found.size > elements.largest_constant and found.byte_size > SMALL_GROWTH:
        return Declined("the result is larger than the constants that it follows from")
    return b.constant(kept.reshape(shape), found.element)
