"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.constants import known_int
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import bits, dims, facts, rank
from xtac.dialects.tfl.numerics import multiplier_and_shift
from xtac.passes.legalize.tosa.emitter import IGNORE, Emitter, Tensor
from xtac.passes.legalize.tosa.integers import held_kind, multiplied, scale_of, widened, zero_of
from xtac.passes.legalize.tosa.lowering import in_bits, lowers, plain, require_alike
from xtac.passes.legalize.tosa.lowerings.elementwise import number, stored

_PICKS = {
    tfl.ReduceAllOp: "all",
    tfl.ReduceAnyOp: "any",
    tfl.ReduceMaxOp: "max",
    tfl.ReduceMinOp: "min",
}


def _count(op: tfl.Reduction) -> int:
    return math.prod(dims(op.input)[axis] for axis in op.reduced_axes())


@lowers(*_PICKS)
def pick(op: tfl.Reduction, t: Emitter) -> Tensor:
    require_alike(op.input, op.output)
    name = next(name for kind, name in _PICKS.items() if isinstance(op, kind))
    return t.of(op.input).reduce(name, *op.reduced_axes()).reshape(*dims(op.output))


@lowers(tfl.SumOp, tfl.MeanOp, tfl.ReduceProdOp, when=plain)
def total(op: tfl.Reduction, t: Emitter) -> Tensor:
    if facts(op.input).kind == "int64" and t.b.range(op.input).magnitude * _count(op) >= 2**31:
        raise Unknown("TOSA has no int64, and a sum is not known to fit int32")
    name = "product" if isinstance(op, tfl.ReduceProdOp) else "sum"
    y = number(op.input, t).reduce(name, *op.reduced_axes())
    if isinstance(op, tfl.MeanOp):
        y = t.each("intdiv", y, _count(op)) if y.kind == "int32" else y * (1 / _count(op))
    return stored(y, op.output).reshape(*dims(op.output))


@lowers(tfl.SumOp, tfl.MeanOp, when=in_bits(8, 16))
def quantized_total(op: tfl.Reduction, t: Emitter) -> Tensor:
    """A mean divides its multiplier by the count, after raising it as far as it fits."""
    x, count = t.of(op.input), _count(op)
    largest = count * (2 ** (bits(x.kind) - 1) + abs(zero_of(op.input)))
    if largest > 2**31:
        raise Unknown(f"a sum of {count} can overflow 32 bits")
    sums = widened(x, zero_of(op.input)).reduce("sum", *op.reduced_axes())
    multiplier, shift = multiplier_and_shift(scale_of(op.input) / scale_of(op.output))
    if isinstance(op, tfl.MeanOp):
        places = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << places) // count, shift - places
    kind, zeros = held_kind(op.output), (0, zero_of(op.output))
    y = multiplied(sums, [(multiplier, shift)], kind, zeros=zeros, largest=largest)
    return y.reshape(*dims(op.output))


@lowers(tfl.ArgReduction)
def place_of_extreme(op: tfl.ArgReduction, t: Emitter) -> Tensor:
    """Of equal values it is the first, and NaN never wins."""
    x, axis = t.of(op.input), tfl.axis_index(known_int(op.dim), rank(op.input))
    x = x.cast("int8") if x.kind == "bool" else x
    if isinstance(op, tfl.ArgMinOp):
        x = -x if "float" in x.kind else ~x
    return t.make("argmax", x, shape=dims(op.output), kind="int32", axis=axis, nan_mode=IGNORE)


@lowers(tfl.CumsumOp, when=plain)
def running_sum(op: tfl.CumsumOp, t: Emitter) -> Tensor:
    """Each round adds the sums that lie 1, 2, 4, ... places before."""
    x, axis = number(op.input, t), tfl.axis_index(known_int(op.axis), rank(op.input))
    length = x.shape[axis]

    def earlier(y: Tensor, places: int) -> Tensor:
        if op.reverse:
            return y.pad_axis(axis, 0, places).part(axis, places, length)
        return y.pad_axis(axis, places, 0).part(axis, 0, length)

    x = earlier(x, 1) if op.exclusive else x
    for turn in range((length - 1).bit_length()):
        x = x + earlier(x, 1 << turn)
    return stored(x, op.output)
