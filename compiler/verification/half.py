"""A module that computes on the CPU what a device in float16 would.

Each chosen op reads and writes floats that are rounded through float16. Inside an op, LiteRT's
kernel still works in float32. That is what LiteRT's GPU accelerator was seen to do, except that
its running sums and its matrix products add up in float16 too. Only the former is imitated.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, is_tensor_source
from xtac.dialects.construction import all_ops, clone_op, insert_before, set_operand
from xtac.dialects.notes import RESULT_NOTES
from xtac.dialects.precision import Precision
from xtac.dialects.quant import Uniform
from xtac.dialects.stablehlo.ops import Computation
from xtac.dialects.symbols import callee_of, functions_of
from xtac.dialects.tensors import Array, Value, facts, tensor_type
from xtac.dialects.tfl.bodies import ops_run_by
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement
from xtac.targets.target import Answer, Target

_HALF = Precision.FP16
_MANY_WEIGHTS = 1 << 14


def device_ops(module: ModuleOp, target: Target) -> set[Operation]:
    """Return the ops that `target` is predicted to run, in every subgraph."""
    placed = {
        name: set(Placement(target, function).partition_of)
        for name, function in functions_of(module).items()
    }
    # For a composite that it takes, the device has a kernel of its own.
    fused = {callee_of(op) for ops in placed.values() for op in ops}
    found = {op for name, ops in placed.items() if name not in fused for op in ops}
    for function in functions_of(module).values():
        for op in operators(function):
            inner = (x for x in all_ops(op)[1:] if x.results and not is_tensor_source(x))
            found.update(x for x in inner if target.verdict(x).answer is not Answer.REFUSES)
    return found


def in_float16(module: ModuleOp, ops: Collection[Operation] | None = None) -> ModuleOp:
    """Return a copy of `module` in which `ops`, or else all ops, compute as in float16."""
    copy = clone_op(module)
    pairs = zip(all_ops(module), all_ops(copy), strict=True)
    rounded: dict[Value, Value] = {}
    # LiteRT does not run the body of a StableHLO reduction, but looks up the one op that is there.
    reductions = [op for op in all_ops(copy) if isinstance(op, Computation)]
    named = {x for op in reductions for x in (*all_ops(op), *ops_run_by(op))}
    for op in [twin for op, twin in pairs if (ops is None or op in ops) and twin not in named]:
        if op.results and not op.regions and not is_tensor_source(op):
            _round_op(op, rounded)
    protect_shared_tensors(copy)  # Unlike an input, its rounded form can be overwritten.
    return copy


def _round_op(op: Operation, rounded: dict[Value, Value]) -> None:
    """`rounded` has the float16 form of each value that was given one."""
    before = Builder(partial(insert_before, op), op.location)
    for index, operand in enumerate(op.operands):
        if operand not in rounded or rounded[operand].owner.parent is not op.parent:
            rounded[operand] = _rounded(before, operand)
        set_operand(op, index, rounded[operand])
    if isinstance(op, tfl.CumsumOp) and facts(op.input).kind == "float32":
        set_operand(op, 0, _as_added(before, op))
    elif isinstance(op, tfl.QuantizeOp) and facts(op.input).kind == "float32":
        set_operand(op, 0, _clamped(before, op.input, op.output))
    assert op.next_op is not None
    after = Builder(partial(insert_before, op.next_op), op.location)
    for result in op.results:
        uses = list(result.uses)
        new = result if isinstance(op, tfl.Movement) else _rounded(after, result)
        rounded[new] = new
        for use in uses:
            set_operand(use.operation, use.index, new)
        if new is not result and len(op.results) == 1 and RESULT_NOTES in op.attributes:
            assert isinstance(new, OpResult)
            new.op.attributes[RESULT_NOTES] = op.attributes.pop(RESULT_NOTES)


def _rounded(b: Builder, x: Value) -> Value:
    found = facts(x)
    if is_mutable(x) or tfl.sparse_constant(x):
        return x
    if (array := constant_array(x)) is not None:
        is_changed = found.kind == "float32" and _shows_rounding(array)
        return b.constant(_through_half(array)) if is_changed else x
    if found.kind == "float32":
        return _unary(b, tfl.CastOp, _unary(b, tfl.CastOp, x, "float16"), "float32")
    if found.kind == "complex64" and found.shape is not None:
        parts = b.op(tfl.BitcastOp, x, element="float32", shape=(*found.shape, 2))
        return b.op(tfl.BitcastOp, _rounded(b, parts), element="complex64", shape=found.shape)
    if isinstance(found.quantization, Uniform) and _loses_steps(found.quantization):
        real = _rounded(b, _unary(b, tfl.DequantizeOp, x, "float32"))
        return b.insert(
            tfl.QuantizeOp.create(
                operands=[real], result_types=[x.type], properties={"qtype": x.type}
            )
        )[0]
    return x


def _unary(b: Builder, kind: type[tfl.Unary], x: Value, element: str) -> Value:
    """The builder would ask for a shape, which an unranked tensor lacks."""
    type = tensor_type(element, facts(x).shape)
    return b.insert(kind.create(operands=[x], result_types=[type]))[0]


def _through_half(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(np.float16).astype(np.float32)


def _shows_rounding(array: Array) -> bool:
    """Many weights are not worth a copy, unless they leave the range of float16."""
    if array.size < _MANY_WEIGHTS:
        return True
    return not _HALF.smallest <= max(array.max(), -array.min()) <= _HALF.largest


def _real_limits(quantization: Uniform) -> Array:
    return tfl.dequantize(np.array(quantization.storage.limits), quantization)


def _loses_steps(quantization: Uniform) -> bool:
    """Say whether float16 cannot tell all the stored values apart."""
    if quantization.axis is not None or quantization.storage.bits not in (8, 16):
        return False
    largest, step = float(np.abs(_real_limits(quantization)).max()), quantization.scales[0]
    return largest > _HALF.largest or max(largest, _HALF.smallest) * _HALF.epsilon > step


def _clamped(b: Builder, x: Value, quantized: Value) -> Value:
    """The device clamps an infinity, which LiteRT's QUANTIZE wraps."""
    quantization = facts(quantized).quantization
    if not isinstance(quantization, Uniform) or quantization.axis is not None:
        return x
    for kind, limit in zip((tfl.MaximumOp, tfl.MinimumOp), _real_limits(quantization), strict=True):
        x = b.ops(kind, x, b.constant(limit), shapes=[facts(x).shape])[0]
    return x


def _as_added(b: Builder, op: tfl.CumsumOp) -> Value:
    """Return each term as a running sum in float16 takes it: a multiple of the sum's last digit."""

    def make(kind: type[tfl.LiteOp], *operands: Value | float) -> Value:
        values = [b.constant(x, "float32") if isinstance(x, float) else x for x in operands]
        return b.ops(kind, *values, element="float32", shapes=[facts(op.input).shape])[0]

    sums = b.like(op, *op.operands, exclusive=True, shapes=[facts(op.input).shape])[0]
    size = make(tfl.MaximumOp, make(tfl.AbsOp, sums), _HALF.smallest)
    exponent = make(tfl.FloorOp, make(tfl.MulOp, make(tfl.LogOp, size), 1 / math.log(2)))
    digit = make(tfl.MulOp, make(tfl.PowOp, 2.0, exponent), _HALF.epsilon)
    return make(tfl.MulOp, make(tfl.RoundOp, make(tfl.DivOp, op.input, digit)), digit)
