"""Reading a mean or a sum of squares, however it is spelled, and repeating it at another scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constant_ranges import constant_range
from xtac.dialects.constants import constant_elements, is_mutable
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.analysis.order import comes_before
from xtac.passes.rewrites.protect.floors import above_zero, as_stored, number
from xtac.passes.rewrites.reasoning.reuse import some_readers

_LONGEST = 8
_LEVEL = (tfl.AddOp, tfl.SubOp, tfl.MaximumOp, tfl.MinimumOp)
_LINEAR = (tfl.Reshaping, tfl.ReluOp, tfl.NegOp)
_PRODUCTS = (tfl.MulOp, tfl.DivOp)
_SIGN_KEEPING = ("NONE", "RELU")


def is_fixed(value: Value) -> bool:
    return constant_elements(as_stored(value)) is not None


def _gain(op: tfl.MulOp | tfl.DivOp, constant: Value) -> float:
    """Return the most that `op` multiplies its other operand by, or 1 if that is more."""
    held = constant_range(as_stored(constant))
    assert held
    if isinstance(op, tfl.MulOp):
        return max(1, held.magnitude)
    return max(1, 1 / held.low) if held.low > 0 else 1


def _scaling_operands(op: object) -> tuple[int, ...]:
    """Return the operands that have to be multiplied by a positive number to multiply `op`."""
    if isinstance(op, _LINEAR):
        return (0,)
    indices: tuple[int, ...] = (0, 1) if isinstance(op, _LEVEL) else ()
    if isinstance(op, _PRODUCTS) and is_fixed(op.rhs):
        indices = (0,)
    elif isinstance(op, tfl.MulOp) and is_fixed(op.lhs):
        indices = (1,)
    keeps_sign = indices and getattr(op, "fused_activation_function", "NONE") in _SIGN_KEEPING
    return indices if keeps_sign else ()


@dataclass(frozen=True)
class Term:
    """A tensor or a number that an expression is made of, and the most that it is multiplied by."""

    value: Value
    gain: float


def terms_of(value: Value, gain: float = 1, depth: int = 0) -> Iterator[Term]:
    """Take apart sums, maxima, reshapes and products with constants. Raises `Unknown`."""
    op = value.owner
    if is_mutable(value):
        raise Unknown("a tensor is written in place")
    if not (indices := _scaling_operands(op)) or depth == _LONGEST:
        yield Term(value, gain)
        return
    assert isinstance(op, Operation)
    if isinstance(op, _PRODUCTS):
        gain *= _gain(op, op.operands[1 - indices[0]])
    for index in indices:
        yield from terms_of(op.operands[index], gain, depth + 1)


def as_shaped(b: Builder, x: Value, shape: Shape | None) -> Value:
    """Raises `Unknown`."""
    if shape is None:
        raise Unknown("a tensor has no rank")
    return x if facts(x).shape == shape else b.reshape(x, shape)


@dataclass
class Rescaling:
    """Repeats an expression, times `scale` to the power `degree`.

    `scale` is at most `most`. If it holds powers of two, float32 gives the same digits. `term`
    gives each term that is no constant at the new scale.
    """

    b: Builder
    scale: Value
    most: float
    degree: int
    term: Callable[[Value], Value]

    def of(self, value: Value, depth: int = 0) -> tuple[Value, Value]:
        """Return `value` at the new scale, and `scale` in the shape that goes with it."""
        op, b = value.owner, self.b
        if not (indices := _scaling_operands(op)) or depth == _LONGEST:
            return self.term(value), as_shaped(b, self.scale, facts(value).shape)
        assert isinstance(op, tfl.LiteOp)
        operands = list(op.operands)
        made = {i: self.of(operands[i], depth + 1) for i in indices if not is_fixed(operands[i])}
        if not made:
            raise Unknown("an op has only constants")
        (_, scale), *_ = made.values()
        shape, vanishes = facts(value).shape, False
        for i in indices:
            if i in made:
                operands[i] = made[i][0]
            elif constant := number(operands[i]):
                operands[i] = self._constant(constant, scale)
                vanishes = 0 < constant * self.most**self.degree < b.precision.smallest
            elif constant is None:
                raise Unknown("a constant term is not one number")
        new = b.like(op, *operands, shapes=[shape])[0]
        if isinstance(op, tfl.Reshaping):
            if facts(scale).shape != facts(op.input).shape:
                raise Unknown("a tensor is reshaped after it is broadcast")
            scale = as_shaped(b, scale, shape)
        is_floor = isinstance(op, tfl.AddOp | tfl.MaximumOp) and b.range(value).low > 0
        return above_zero(b, new) if vanishes and is_floor else new, scale

    def _constant(self, constant: float, scale: Value) -> Value:
        """The factors are such that float16 loses the product only where it is negligible."""
        b = self.b
        if self.degree < 0:
            raise Unknown("a constant is added to a reciprocal")
        share = b.op(tfl.MulOp, scale, b.constant(1 / self.most))
        share = b.op(tfl.SquareOp, share) if self.degree == 2 else share
        return b.op(tfl.MulOp, share, b.constant(constant * self.most**self.degree))


def uncopied(value: Value) -> Value:
    outer = value.owner
    inner = outer.input.owner if isinstance(outer, tfl.NegOp) else None
    return inner.input if isinstance(inner, tfl.NegOp) else value


def are_equal(x: Value, y: Value) -> bool:
    """Converters repeat a difference for each of its readers."""
    x, y = uncopied(x), uncopied(y)
    a, c = x.owner, y.owner
    if isinstance(a, tfl.SubOp) and isinstance(c, tfl.SubOp):
        return tuple(a.operands) == tuple(c.operands) and a.option_values() == c.option_values()
    return x is y


def squared(b: Builder, value: Value) -> Value:
    """Return what `value` is the square of. Raises `Unknown`."""
    op = uncopied(value).owner
    if isinstance(op, tfl.Reshaping | tfl.TransposeOp):
        return b.like(op, squared(b, op.input), *op.operands[1:], shapes=[facts(value).shape])[0]
    if isinstance(op, tfl.Elementwise) and not any(map(is_mutable, op.operands)):
        x, *others = op.operands
        if isinstance(op, tfl.SquaredDifferenceOp):
            twins = (t for t in some_readers(x, op.rhs) if isinstance(t, tfl.SubOp))
            same = (t for t in twins if t.fused_activation_function == "NONE" and t.lhs is x)
            earlier = (t for t in same if t.rhs is op.rhs and comes_before(t, op))
            return next((t.output for t in earlier), None) or b.op(tfl.SubOp, x, op.rhs)
        is_product = isinstance(op, tfl.MulOp) and op.fused_activation_function in _SIGN_KEEPING
        is_power = isinstance(op, tfl.PowOp) and number(op.rhs) == 2
        if isinstance(op, tfl.SquareOp) or (is_product and are_equal(x, *others)) or is_power:
            return as_shaped(b, x, facts(value).shape)
    raise Unknown("what is summed is not a square")


@dataclass(frozen=True)
class Moment:
    """The means and sums that follow a square, the innermost first."""

    ops: tuple[tfl.LiteOp, ...]
    """A product with a number may come before them."""
    axes: tuple[int, ...]
    """Those of the square that they remove."""
    count: float
    """How many times the largest term it can be. An axis of any length counts as 1."""

    @classmethod
    def of(cls, value: Value) -> Moment | None:
        """Raises `Unknown`."""
        ops: list[tfl.Reduction | tfl.AveragePool2DOp] = []
        while isinstance(op := value.owner, tfl.MeanOp | tfl.SumOp) or _is_global_pool(op):
            assert isinstance(op, tfl.Reduction | tfl.AveragePool2DOp)
            ops.insert(0, op)
            value = op.input
        if not ops:
            return None
        shape = ranked_shape(value)
        left, removed, count = list(range(len(shape))), set[int](), 1.0
        for op in ops:
            places = op.reduced_axes() if isinstance(op, tfl.Reduction) else (1, 2)
            axes = [left[i] for i in places]
            if isinstance(op, tfl.SumOp):
                count *= math.prod(abs(shape[axis]) for axis in axes if axis not in removed)
            removed.update(axes)
            if isinstance(op, tfl.Reduction) and not op.keep_dims:
                left = [axis for axis in left if axis not in axes]
        first = value.owner
        if (
            isinstance(first, tfl.MulOp | tfl.DivOp)
            and _scaling_operands(first) == (0,)
            and number(first.rhs)
            and facts(first.lhs).shape == shape
        ):
            return cls((first, *ops), tuple(sorted(removed)), count * _gain(first, first.rhs))
        return cls(tuple(ops), tuple(sorted(removed)), count)

    @property
    def summed(self) -> Value:
        return self.ops[0].operands[0]

    def again(self, b: Builder, squares: Value) -> Value:
        for op in self.ops:
            squares = b.like(op, squares, *op.operands[1:], shapes=[facts(op.results[0]).shape])[0]
        return squares


def gain_of_squared_mean(b: Builder, term: Term, x: Value) -> float:
    """Return how many times the largest square of `x` a term can be. Raises `Unknown`.

    Any other term would overflow at the scale of a row that is small.
    """
    mean = Moment.of(_unmoved(squared(b, term.value)))
    if not mean or not are_equal(_unmoved(mean.summed), _unmoved(x)):
        raise Unknown("a term under the root does not shrink with the rows")
    return term.gain * mean.count**2


def _unmoved(value: Value) -> Value:
    while isinstance(op := (value := uncopied(value)).owner, tfl.Reshaping | tfl.TransposeOp):
        value = op.input
    return value


def _is_global_pool(op: object) -> bool:
    if not isinstance(op, tfl.AveragePool2DOp) or op.fused_activation_function != "NONE":
        return False
    sides = ranked_shape(op.input)[1:3]
    is_whole = DYNAMIC not in sides and sides == (op.filter_height, op.filter_width)
    return is_whole and ranked_shape(op.output)[1:3] == (1, 1)
