"""Rules for the masks of attention and pooling, which are -1e9 or the lowest float.

Float16 has an infinity for those. Zero times that is NaN, and so is the softmax of a masked row.
A GPU's softmax keeps a running maximum, and so gives NaN even if only the row's start is masked.
"""

from __future__ import annotations

import math

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constant_ranges import constant_range
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.protect.floors import number, require_half

_STAND_IN = 0.75
"""A share of the largest float. It absorbs a small logit as -1e9 does, and has room for any."""
_PASS_ON = (tfl.Movement, tfl.AddOp, tfl.SubOp, tfl.Select, tfl.MinimumOp, tfl.MaximumOp, tfl.NegOp)
_COMPARE = (
    *(tfl.SoftmaxOp, tfl.LogSoftmaxOp, tfl.ExpOp, tfl.LogisticOp, tfl.Comparison),
    *(tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.MaxPool2DOp, tfl.ArgReduction, tfl.TopKV2Op),
)
_FURTHEST = 12


def is_only_compared(value: Value) -> bool:
    """Say whether `value` ends up in softmaxes, maxima and the like, with no product on the way.

    An element that is far below the others then counts for nothing, however far.
    """
    layer = {value}
    for _ in range(_FURTHEST):
        readers = {use.operation for x in layer for use in x.uses}
        readers = {op for op in readers if not isinstance(op, _COMPARE)}
        if not all(map(_passes_on, readers)):
            return False
        if not (layer := {x for op in readers for x in op.results}):
            return True
    return False


def _passes_on(op: Operation) -> bool:
    is_scaling = isinstance(op, tfl.MulOp | tfl.DivOp) and number(op.rhs) is not None
    return is_scaling or isinstance(op, _PASS_ON)


def _mask_constant(op: tfl.LiteOp, b: Builder) -> Value:
    """Return the operand that float16 has infinities in. Raises `Unknown`."""
    require_half(b)
    (result,) = op.results
    require_float(result)
    for value in op.operands:
        held = constant_range(value)
        if (
            held
            and held.magnitude > b.precision.largest
            and (held.is_finite or _is_window(op, value, b))
        ):
            if any(_tests_finiteness(use.operation) for use in result.uses):
                raise Unknown("its result is tested for infinities already")
            if not is_only_compared(result):
                raise Unknown("its result is more than a mask")
            return value
    raise Unknown("no constant operand overflows float16")


def _hidden(op: tfl.LiteOp, mask: Value, b: Builder) -> Array | None:
    """Return which elements an ADD or a SELECT masks, if constants decide that."""
    is_low = np.atleast_1d(_stored(mask)) < -b.precision.largest
    if not isinstance(op, tfl.Select):
        return is_low if isinstance(op, tfl.AddOp) else None
    chosen = constant_array(op.condition)
    if chosen is None or (isinstance(op, tfl.SelectOp) and chosen.shape != facts(op.output).shape):
        return None
    return np.asarray(is_low & (chosen == (mask is op.x)))


def _is_window(op: tfl.LiteOp, mask: Value, b: Builder) -> bool:
    """A whole row of minus infinities is NaN in float32 too, and a model may test for one."""
    hidden = _hidden(op, mask, b)
    return hidden is not None and bool(hidden[..., 0].any() and not hidden.all(-1).any())


def _tests_finiteness(op: Operation) -> bool:
    """Say whether `op` is a test of the rules below, or chooses by one."""
    source = op.condition.owner if isinstance(op, tfl.Select) else op
    return isinstance(source, tfl.Comparison) and number(source.rhs) in (math.inf, -math.inf)


def _stored(constant: Value) -> Array:
    stored = constant_array(constant)
    assert stored is not None
    return stored


def _again(op: tfl.LiteOp, b: Builder) -> Value:
    return b.like(op, *op.operands, shapes=[facts(op.results[0]).shape])[0]


@rewrite(tfl.MulOp, use=Use.PROTECT, kind=Kind.ROUNDING, any_shape=True)
def mask_product_stays_finite(op: tfl.MulOp, b: Builder) -> Value:
    """m * -1e9 = that where it is finite, and else sign(m) * -49128"""
    constant = _mask_constant(op, b)
    most = _STAND_IN * b.precision.largest
    held = b.constant(np.clip(_stored(constant), -most, most))
    signs = b.op(tfl.SignOp, op.lhs if constant is op.rhs else op.rhs)
    product = _again(op, b)
    is_finite = b.op(tfl.LessOp, b.op(tfl.AbsOp, product), b.constant(math.inf))
    return b.op(tfl.SelectV2Op, is_finite, product, b.op(tfl.MulOp, signs, held))


@rewrite(tfl.Select, tfl.AddOp, use=Use.PROTECT, kind=Kind.ROUNDING, any_shape=True)
def mask_stays_finite(op: tfl.Select | tfl.AddOp, b: Builder) -> Value | Declined:
    """select(c, x, -1e9) = that, with -49128 where the mask is infinite; likewise x + mask"""
    constant = _mask_constant(op, b)
    is_masked = np.atleast_1d(_stored(constant)) < -b.precision.largest
    if not (is_masked[..., 0] if isinstance(op, tfl.AddOp) else is_masked).any():
        return Declined("no row starts with a masked element")
    masked, lowest = _again(op, b), b.constant(-math.inf)
    # The data may hold minus infinity in float32 too, so a copy with zeros for it is tested.
    alone = masked  # ADD clamps it in float32.
    if isinstance(op, tfl.Select):
        zero = b.constant(np.zeros(_stored(constant).shape, np.float32))
        finite = b.constant(np.maximum(_stored(constant), -Precision.FP32.largest))
        choices = (finite if x is constant else zero for x in (op.x, op.y))
        alone = b.like(op, op.condition, *choices)[0]
    is_infinite = b.op(tfl.EqualOp, alone, lowest)
    return b.op(tfl.SelectV2Op, is_infinite, b.constant(-_STAND_IN * b.precision.largest), masked)


def _may_be_masked(value: Value, b: Builder, depth: int = 0) -> bool:
    """Say whether `value` is an input, or minus infinity where a computed condition says so."""
    op = value.owner
    if not isinstance(op, Operation):
        return b.range(value).low < -b.precision.largest
    if isinstance(op, tfl.Select):
        return constant_array(op.condition) is None and -math.inf in map(number, (op.x, op.y))
    sources = (x for x in op.operands if facts(x).kind == "float32")
    is_moved = isinstance(op, tfl.Movement) and depth < _FURTHEST
    return is_moved and any(_may_be_masked(x, b, depth + 1) for x in sources)


def _reaches_softmax(value: Value) -> bool:
    readers = [use.operation for use in value.uses]
    return any(
        isinstance(op, tfl.SoftmaxOp)
        or (isinstance(op, tfl.Reshaping) and _reaches_softmax(op.output))
        for op in readers
    )


@rewrite(tfl.AddOp, use=Use.PROTECT, kind=Kind.ROUNDING, any_shape=True)
def masked_logits_stay_finite(op: tfl.AddOp, b: Builder) -> Value | Declined:
    """x + mask = that, with -49128 for minus infinity, where the mask is only known at run time

    LiteRT's own ADD never gives an infinity, so its results stay the same.
    """
    require_half(b)
    require_float(op.output)
    if not (_reaches_softmax(op.output) and is_only_compared(op.output)):
        return Declined("its result is not for a softmax alone")
    if any(map(constant_range, op.operands)) or not any(_may_be_masked(x, b) for x in op.operands):
        return Declined("it adds no mask that is made at run time")
    masked = _again(op, b)
    is_infinite = b.op(tfl.EqualOp, masked, b.constant(-math.inf))
    return b.op(tfl.SelectV2Op, is_infinite, b.constant(-_STAND_IN * b.precision.largest), masked)
