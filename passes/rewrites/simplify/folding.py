"""Computing at compile time what does not depend on the model's inputs."""

from __future__ import annotations

from functools import cache
from itertools import filterfalse

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.construction import operands_of
from xtac.dialects.effects import is_pure
from xtac.dialects.limits import MOST_GROWTH
from xtac.dialects.semantics import Unknown, infer_shapes, kernels
from xtac.dialects.tensors import (
    Array,
    Value,
    facts,
    is_absent,
    rank,
    tensor_type,
    total_bytes,
    type_facts,
)
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.reasoning.shapes import before_widening, fixed_shape, is_weights
from xtac.passes.rewrites.reasoning.symbolic import symbolic

SMALL_GROWTH = 1 << 10
_FOLDABLE = (tfl.Elementwise, tfl.Movement, tfl.Reduction, tfl.ArgReduction, tfl.CumsumOp)
_FOLDABLE_TOO = (tfl.ShapeQuery, tfl.RangeOp, tfl.BroadcastArgsOp, tfl.OneHotOp, tfl.ScatterNdOp)
_FOLDABLE_AT_A_COST = (
    tfl.Normalization,
    tfl.Convolution,
    tfl.FullyConnectedOp,
    tfl.BatchMatMulOp,
    tfl.EmbeddingLookupOp,
)
_ROUND_THEIR_OWN_WAY = (
    *(tfl.ExpOp, tfl.LogOp, tfl.PowOp, tfl.RsqrtOp, tfl.SinOp, tfl.CosOp, tfl.Atan2Op, tfl.TanhOp),
    *(tfl.LogisticOp, tfl.EluOp, tfl.GeluOp, tfl.HardSwishOp, tfl.ComplexAbsOp, tfl.AddNOp),
    *(tfl.SumOp, tfl.MeanOp, tfl.ReduceProdOp, tfl.CumsumOp, tfl.RangeOp, tfl.Normalization),
    *(tfl.Convolution, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
)
_STEPS = (
    *(tfl.FloorOp, tfl.CeilOp, tfl.RoundOp, tfl.FloorDivOp, tfl.FloorModOp, tfl.SignOp),
    *(tfl.Comparison, tfl.ArgReduction, tfl.BucketizeOp, tfl.TopKV2Op),
)
_MOST_FOLLOWED = 256


@rewrite(tfl.DensifyOp, kind=Kind.EXACT)
def fold_densify(op: tfl.DensifyOp, b: Builder) -> Value | Declined:
    """densify(sparse constant) = the dense constant"""
    sparse = tfl.sparse_constant(op.input)
    if sparse is None:
        return Declined("the operand is not a sparse constant")
    stored = len(sparse.elements("compressed_data").data.data)
    if facts(op.output).byte_size > 1000 * stored + MOST_GROWTH:
        return Declined("the dense tensor is over 1000 times the size of the sparse one")
    return b.constant(sparse.densified(), facts(op.output).element)


@rewrite(*_FOLDABLE, *_FOLDABLE_TOO, *_FOLDABLE_AT_A_COST, kind=Kind.EXACT)
def fold_constants(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op(constants) = a constant, where NumPy gives the bits that LiteRT does"""
    if rounds_its_own_way(op) and all(is_weights(x) or is_absent(x) for x in op.operands):
        return Declined("its last bit depends on the kernel")
    return _fold(op, b, MOST_GROWTH)


@rewrite(*_ROUND_THEIR_OWN_WAY, kind=Kind.CONDITIONAL)
def fold_rounded_constants(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op(constants) = a constant, for a curve or a sum, unless its last bit decides a step"""
    if not rounds_its_own_way(op):
        return Declined("it is not in floats")
    return _fold(op, b, MOST_GROWTH)


@rewrite(*_FOLDABLE, *_FOLDABLE_TOO, use=Use.CANONICAL, kind=Kind.CONDITIONAL)
def fold_small_constants(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op(constants) = a constant, where that adds at most 1 KB to the model"""
    if isinstance(op, tfl.DequantizeOp):
        return Declined("it keeps a constant small, and runtimes look for it")
    return _fold(op, b, SMALL_GROWTH)


@rewrite(tfl.ZerosLikeOp, kind=Kind.EXACT)
def fold_zeros_like(op: tfl.ZerosLikeOp, b: Builder) -> Value:
    """zeros_like(x) = fill(shape(x), 0)"""
    return b.op(tfl.FillOp, b.ints(fixed_shape(op.output)), b.constant(0, facts(op.output).element))


@rewrite(tfl.StridedSliceOp, tfl.SliceOp, tfl.GatherOp, tfl.ReduceProdOp, kind=Kind.EXACT)
def fold_static_lengths(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """shape(x)[i] = a constant, if that length of x is static, whatever the others are"""
    found = facts(op.results[0])
    if not found.is_static:
        return Declined("the result's shape is not static")
    lengths = [element.constant for element in symbolic(op.results[0])[0]]
    if None in lengths:
        return Declined("it is not a static length")
    return b.constant(np.array(lengths).reshape(found.shape or ()), found.element)


@rewrite(tfl.Lookup, kind=Kind.EXACT)
def fold_widened_table(op: tfl.Lookup, b: Builder) -> Outcome:
    """gather(dequantize(c), i) = gather(a constant, i), for a small table"""
    table = _fold(b.match(op.params, tfl.DequantizeOp), b, SMALL_GROWTH)
    return table if isinstance(table, Declined) else b.like(op, table[0], op.indices)


def _widens_weights(op: tfl.LiteOp) -> bool:
    """Say whether folding would store as floats some weights that a runtime can widen itself."""
    is_widening = isinstance(op, tfl.DequantizeOp)
    widened = op.operands if is_widening else {*map(before_widening, op.operands)} - {*op.operands}
    # An op on float16 weights has no computed operand, so a device needs it folded.
    can_stay = is_widening or isinstance(op, tfl.ReshapeOp | tfl.TransposeOp)
    return any(rank(x) > 1 and (can_stay or facts(x).quantization) for x in widened)


def rounds_its_own_way(op: Operation) -> bool:
    return isinstance(op, _ROUND_THEIR_OWN_WAY) and "float" in facts(op.results[0]).kind


def _later_step(op: Operation) -> Operation | None:
    """Return an op that jumps, and whose operands follow from `op` and constants alone.

    Such operands are often meant to lie on the jump, as in floor(log(8) / log(2)).
    """
    fixed, pending = cache(is_fixed), list[Value](op.results)
    seen = {op}
    while pending:
        readers: list[Operation] = [use.operation for use in pending.pop().uses]
        for reader in filterfalse(seen.__contains__, readers):
            seen.add(reader)
            if len(seen) < _MOST_FOLLOWED and not all(map(fixed, reader.operands)):
                continue
            is_to_integer = isinstance(reader, tfl.CastOp) and "int" in facts(reader.output).kind
            if is_to_integer or isinstance(reader, _STEPS) or len(seen) >= _MOST_FOLLOWED:
                return reader
            pending += reader.results
    return None


def is_fixed(value: Value) -> bool:
    """Say whether `value` may be computed from constants alone."""
    pending, seen = [value], set[Operation]()
    while pending and len(seen) < _MOST_FOLLOWED:
        op = pending.pop().owner
        if not isinstance(op, Operation):
            return False
        if op not in seen and not isinstance(op, tfl.ShapeQuery):
            seen.add(op)
            pending += op.operands
    return not pending


def _operand(op: Operation, value: Value) -> Array | None:
    found, source = facts(value), value.owner
    if (
        isinstance(source, tfl.DequantizeOp)
        and (stored := constant_array(source.input)) is not None
    ):
        return evaluate(source, [stored])[0]
    if isinstance(op, tfl.ShapeQuery) and found.is_static:
        return np.broadcast_to(0, found.shape or ())
    array = constant_array(value)
    if array is None and not is_absent(value):
        raise Unknown("an operand is not constant")
    return array


def _fold(op: tfl.LiteOp, b: Builder, most_growth: int) -> list[Value] | Declined:
    is_query = isinstance(op, tfl.ShapeQuery) and facts(op.input).is_static
    for x in () if is_query else operands_of(op):
        if not (is_weights(x) or is_absent(x)):
            return Declined("an operand is not constant")
    if not is_pure(op) or kernels.find(type(op)) is None:
        return Declined("there is no kernel for it")
    if rounds_its_own_way(op) and (step := _later_step(op)):
        return Declined(f"its last bit could decide a later {tfl.builtin_name(step)}")
    elements = [facts(result).element for result in op.results]
    sizes = [
        type_facts(tensor_type(*pair)) for pair in zip(elements, infer_shapes(op), strict=True)
    ]
    stored = [before_widening(x) for x in operands_of(op)]
    freed = total_bytes(value for value in stored if value.has_one_use())
    growth = sum(found.byte_size for found in sizes) - freed * (not isinstance(op, tfl.ShapeQuery))
    most_growth = SMALL_GROWTH if _widens_weights(op) else most_growth
    if growth > most_growth or not all(found.is_static for found in sizes):
        return Declined(f"it would add {growth} bytes to the model; the limit is {most_growth}")
    arrays = [_operand(op, value) for value in operands_of(op)]
    results = list(zip(evaluate(op, arrays), elements, strict=True))
    is_from_halves = any(facts(x).kind == "float16" and x not in op.operands for x in stored)
    if is_from_halves and growth > SMALL_GROWTH:
        return [_in_halves(b, array) or b.constant(array, element) for array, element in results]
    return [b.constant(*pair) for pair in results]


def _in_halves(b: Builder, array: Array) -> Value | None:
    """Return float32 weights as the DEQUANTIZE of float16, if that loses nothing."""
    if array.dtype != np.float32:
        return None
    with np.errstate(all="ignore"):
        halves = array.astype(np.float16)
    return b.dequantize(b.constant(halves)) if np.array_equal(halves, array) else None
