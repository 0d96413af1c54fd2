"""Copies of a model that show whether its own results on an input can be relied on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.verification.changes import Change
from xtac.dialects import tfl
from xtac.dialects.constants import constant_elements, is_mutable, is_tensor_source
from xtac.dialects.construction import all_ops, clone_op, insert_before, set_operand
from xtac.dialects.intervals import stored_range
from xtac.dialects.precision import Precision
from xtac.dialects.quant import Uniform
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.targets.costs import multiplies
from xtac.targets.partitioning import operators

SUMS = (
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.Window3D, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    *(tfl.SumOp, tfl.MeanOp, tfl.CumsumOp, tfl.AveragePool2DOp, tfl.L2Pool2DOp),
    *(tfl.Normalization, tfl.ResizeBilinearOp, tfl.Recurrent, tfl.ComplexAbsOp, tfl.RFFT2dOp),
)
"""The ops whose results depend on the order in which they add."""

_NO_ROUNDING = (
    *(tfl.Movement, tfl.Select, tfl.MaximumOp, tfl.MinimumOp, tfl.ReduceMaxOp, tfl.ReduceMinOp),
    *(tfl.MaxPool2DOp, tfl.AbsOp, tfl.NegOp, tfl.ReluOp, tfl.Relu6Op, tfl.CastOp, tfl.DensifyOp),
    *(tfl.FloorOp, tfl.CeilOp, tfl.RoundOp, tfl.SignOp, tfl.TopKV2Op, tfl.DequantizeOp),
    *(tfl.EmbeddingLookupOp, tfl.OneHotOp, tfl.ResizeNearestNeighborOp, tfl.Stateful, tfl.RegionOp),
)
_FLOATS = ("float32", "complex64")
_LARGEST = Precision.FP32.largest
"""Some of LiteRT's kernels give this for an infinity, where XNNPACK's do not."""
_MARGIN = 8
"""A nudge is this many times a typical error, so that one draw does not fall short of it."""
_MOST_OVER_BIAS = 16
_LARGEST_NUDGE = 5e-5
_TERM_NUDGE = _MARGIN * Precision.FP32.epsilon
_HYBRID_NUDGE = _MARGIN / 254
_HALF_NUDGE = 2 * Precision.FP16.epsilon


def rounding_errors(changes: Iterable[Change]) -> dict[Value, float]:
    """Return the results that rewrites may round otherwise, and by what share of each element."""
    errors: dict[Value, float] = {}
    for change in changes:
        kinds = {type(op) for op in change.new}
        for op in change.old:
            # A custom op may be a sum, as a Fourier transform is, which rounds each of its terms.
            if isinstance(op, tfl.CustomOp):
                errors |= dict.fromkeys(filter(_is_computed_float, op.operands), _TERM_NUDGE)
            # One operation on each element gives the same bits at another rank or place.
            if not (isinstance(op, tfl.Elementwise) and type(op) in kinds):
                error = _MARGIN * Precision.FP32.epsilon * math.sqrt(_terms(op))
                errors |= dict.fromkeys(_rounded_results(op), min(error, _LARGEST_NUDGE))
            # The sums of a recurrent layer round before its gates, and no tensor holds them.
            if isinstance(op, tfl.Recurrent) and facts(op.input).kind == "float32":
                errors[op.input] = _MARGIN * Precision.FP32.epsilon
        # A hybrid layer rounds its input to 8 bits, which a float layer in its place does not.
        hybrids = [*filter(_is_hybrid, change.old)]
        if len(hybrids) > sum(map(_is_hybrid, change.new)):
            errors |= dict.fromkeys((op.operands[0] for op in hybrids), _HYBRID_NUDGE)
    return errors


def _is_hybrid(op: Operation) -> bool:
    is_layer = isinstance(op, tfl.Convolution | tfl.FullyConnectedOp)
    return (
        is_layer and _is_computed_float(op.operands[0]) and bool(facts(op.operands[1]).quantization)
    )


def half_errors(module: ModuleOp) -> dict[Value, float]:
    """Return the same for a device in float16, which rounds the inputs too."""
    functions = functions_of(module).values()
    values: list[Value] = [x for f in functions for x in f.args if facts(x).kind == "float32"]
    values += [x for f in functions for op in operators(f) for x in _rounded_results(op)]
    return dict.fromkeys(values, _HALF_NUDGE)


def _rounded_results(op: Operation) -> list[Value]:
    results = () if isinstance(op, _NO_ROUNDING) else op.results
    return [x for x in results if facts(x).kind == "float32" and not is_mutable(x)]


def _is_computed_float(x: Value) -> bool:
    is_computed = constant_elements(x) is None and not is_mutable(x)
    return is_computed and facts(x).kind in _FLOATS


def _terms(op: Operation) -> float:
    if not isinstance(op, SUMS):
        return 1
    return max(multiplies(op), facts(op.operands[0]).size, 1) / max(facts(op.results[0]).size, 1)


def nudged(module: ModuleOp, errors: Mapping[Value, float], sign: int) -> ModuleOp:
    """Return a copy in which each element of these tensors is off by a random part of its error.

    The two signs move each element opposite ways, so one of them decides any tie the other way.
    """
    twins: dict[Value, Value] = {}
    copy = clone_op(module, twins)
    for seed, (value, error) in enumerate(errors.items(), 1):
        x, uses = twins[value], list(twins[value].uses)
        b = _builder_after(x)
        make = partial(b.ops, element="float32", shapes=[facts(x).shape])
        rank = [len(shape) if (shape := facts(x).shape) is not None else -1]
        lengths = b.op(tfl.ShapeOp, x, element="int32", shape=rank)
        (draw,) = make(tfl.RandomUniformOp, lengths, seed=seed, seed2=seed)
        (scaled,) = make(tfl.MulOp, draw, b.constant(2 * sign * error))
        (factor,) = make(tfl.AddOp, scaled, b.constant(1 - sign * error))
        if (kind := facts(x).kind) != "float32":
            (factor,) = make(tfl.CastOp, factor, element=kind)
        (moved,) = make(tfl.MulOp, x, factor, element=kind)
        for use in uses:
            set_operand(use.operation, use.index, moved)
    return copy


def guarded(module: ModuleOp, finite: tuple[type[Operation], ...] = ()) -> ModuleOp | None:
    """Return a copy that raises where LiteRT's result is undefined, or None if it never is.

    It raises too if an op of the classes `finite` gives an infinity or NaN.
    """
    copy, is_guarded = clone_op(module), False
    for op in all_ops(copy):
        for x, low, high in _conditions(op, finite):
            if facts(x).kind in _FLOATS and 0 not in (facts(x).shape or ()):
                _require_between(x, low, high)
                is_guarded = True
    return copy if is_guarded else None


def _conditions(
    op: Operation, finite: tuple[type[Operation], ...]
) -> Iterator[tuple[Value, float, float]]:
    """Yield tensors, and the numbers that they have to lie strictly between."""
    if isinstance(op, tfl.CastOp) and "int" in (kind := facts(op.output).kind):
        whole = stored_range(kind)
        yield op.input, whole.low - 1, whole.high + 1
    elif isinstance(op, tfl.QuantizeOp) and isinstance(q := facts(op.output).quantization, Uniform):
        yield op.input, -(limit := min(q.scales) * 2**31), limit  # The kernel counts in int32.
    elif isinstance(op, SUMS) and any(facts(x).quantization for x in op.operands):
        yield op.operands[0], -_LARGEST, _LARGEST  # It quantizes a float operand for itself.
    if isinstance(op, finite) and not is_tensor_source(op):
        yield from ((x, -_LARGEST, _LARGEST) for x in op.results)
        if isinstance(op, tfl.LocalResponseNormalizationOp) and op.alpha > 0 and op.bias >= 0:
            # It keeps a running sum, which larger squares leave with an error that the bias shows.
            yield op.input, -(limit := _MOST_OVER_BIAS * math.sqrt(op.bias / op.alpha)), limit
        if isinstance(op, tfl.CustomOp):  # It may multiply its operands, in any order.
            yield from ((x, -math.sqrt(_LARGEST), math.sqrt(_LARGEST)) for x in op.operands)
        # A softmax is meant to take minus infinity. Squares that overflow show only as zeros.
        if isinstance(op, SUMS) and not isinstance(op, tfl.SoftmaxOp | tfl.LogSoftmaxOp):
            limit = math.sqrt(_LARGEST) if isinstance(op, tfl.Normalization) else _LARGEST
            yield op.operands[0], -limit, limit


def _require_between(x: Value, low: float, high: float) -> None:
    """GATHER raises on an index that is past its table."""
    b = _builder_after(x)
    flat = b.op(tfl.ReshapeOp, x, b.ints((-1,)), shape=(-1,))
    if facts(x).kind == "complex64":
        flat = b.op(tfl.ComplexAbsOp, flat, element="float32")
    above = b.op(tfl.GreaterOp, flat, b.constant(low, "float32"), shape=(-1,))
    below = b.op(tfl.LessOp, flat, b.constant(high, "float32"), shape=(-1,))
    inside = b.op(tfl.LogicalAndOp, above, below, shape=(-1,))
    is_wrong = b.op(tfl.LogicalNotOp, b.op(tfl.ReduceAllOp, inside, b.ints((0,)), keep_dims=True))
    b.op(tfl.GatherOp, b.ints((0,)), b.cast(is_wrong, "int32"))


def _builder_after(x: Value) -> Builder:
    following = x.owner.next_op if isinstance(x.owner, Operation) else x.owner.first_op
    assert following is not None
    return Builder(partial(insert_before, following))


def unclamped(array: Array) -> Array:
    """Return `array` with infinities where a kernel may have clamped them."""
    if array.dtype != np.float32:
        return array
    return np.where(np.abs(array) == _LARGEST, np.copysign(np.float32(np.inf), array), array)
