"""Rules that put matrix products in their plainest forms."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements
from xtac.dialects.elements import from_buffer, to_buffer
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, is_absent, tensor_type
from xtac.dialects.tfl.builder import Builder, constant_op
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, is_weights, known_shape, length_of


def _swap_last_axes(b: Builder, x: Value) -> Value:
    rank = len(known_shape(x))
    return b.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def require_one_batch_axis_if_hybrid(op: tfl.BatchMatMulOp) -> None:
    """LiteRT quantizes each row of x, and past the first of several batch axes mixes them up."""
    is_hybrid = facts(op.x).kind == "float32" and facts(op.y).quantization
    if is_hybrid and sum(n != 1 for n in known_shape(op.output)[:-2]) > 1:
        raise Unknown("with quantized weights, LiteRT's result depends on the batch axes")


def require_shallow(b: Builder, depth: int) -> None:
    """A GPU's convolution adds its terms one by one, where FULLY_CONNECTED adds them in groups."""
    if depth > b.precision.counts_to:
        raise Unknown(f"a sum of {depth} terms can stall in {b.precision.value}")


def shallow_parts(b: Builder, depth: int, taps: int = 1) -> list[range]:
    """Cut a depth into runs whose sums do not stall, where each place has `taps` terms."""
    require_shallow(b, taps)
    count = max(-(-depth // (b.precision.counts_to // taps)), 1)
    return [range(depth * i // count, depth * (i + 1) // count) for i in range(count)]


def _product(b: Builder, op: tfl.BatchMatMulOp, x: Value, y: Value, **options: bool) -> Value:
    """Return `op` on these operands, as a sum of several products if one would stall."""
    flags = {"adj_x": op.adj_x, "adj_y": op.adj_y, **options}
    axes = -1 - flags["adj_x"], -2 + flags["adj_y"]
    depth = known_shape(x)[axes[0]]
    if depth <= b.precision.counts_to or {facts(x).kind, facts(y).kind} != {"float32"}:
        require_shallow(b, depth)
        return b.like(op, x, y, **flags)[0]

    def part(z: Value, axis: int, run: range) -> Value:
        if (stored := constant_array(z)) is not None:
            return b.constant(stored.take(run, axis))
        shape = known_shape(z)
        begin = tfl.with_length((0,) * len(shape), axis, run.start)
        return b.slice(z, begin, tfl.with_length(shape, axis, len(run)))

    products = [
        b.like(op, part(x, axes[0], run), part(y, axes[1], run), **flags)[0]
        for run in shallow_parts(b, depth)
    ]
    return reduce(partial(b.op, tfl.AddOp), products)


@rewrite(tfl.FullyConnectedOp, kind=Kind.ROUNDING)
def fully_connected_on_rows(op: tfl.FullyConnectedOp, b: Builder) -> Value | Declined:
    """fully_connected(x, w) = reshape(fully_connected(reshape(x, [-1, depth]), w))"""
    shape, depth = known_shape(op.input), fixed_shape(op.filter)[-1]
    if op.workspace or op.weights_format != "DEFAULT":
        return Declined("the weights are shuffled")
    if shape[1:] == (depth,):
        return Declined("its input is a matrix of rows already")
    rows = b.reshape(op.input, (DYNAMIC, depth))
    (product,) = b.like(op, rows, op.filter, op.bias, keep_num_dims=False)
    return b.reshape(product, known_shape(op.output))


@rewrite(tfl.FullyConnectedOp, kind=Kind.ROUNDING)
def bias_is_separate(op: tfl.FullyConnectedOp, b: Builder) -> Value | Declined:
    """fully_connected(x, w, bias) = fully_connected(x, w) + bias"""
    if is_absent(op.bias):
        return Declined("it has no bias")
    if facts(op.output).kind != "float32":
        return Declined("the product would be rounded before the bias is added")
    (product,) = b.like(op, op.input, op.filter, fused_activation_function="NONE")
    bias = b.reshape(op.bias, [-1]) if len(facts(op.bias).shape or ()) > 1 else op.bias
    return b.op(tfl.AddOp, product, bias, fused_activation_function=op.fused_activation_function)


@rewrite(tfl.FullyConnectedOp, kind=Kind.ROUNDING)
def dequantized_weights_are_filter(op: tfl.FullyConnectedOp, b: Builder) -> Value | Declined:
    """fully_connected(x, dequantize(w)) = reshape(conv(reshape(x), dequantize(w as 1x1)))"""
    source = b.match(op.filter, tfl.DequantizeOp)
    if (stored := constant_elements(source.input)) is None:
        return Declined("the weights are not a dequantized constant")
    found = facts(source.input)
    if not isinstance(found.quantization, Uniform) or found.quantization.axis not in (None, 0):
        return Declined("the weights do not have a scale for each row, or one in all")
    units, depth = fixed_shape(op.filter)
    require_shallow(b, depth)
    shape = units, 1, 1, depth
    held = from_buffer(tensor_type(found.kind, shape), to_buffer(stored))
    (filter,) = b.insert(constant_op(held, tensor_type(found.element, shape)))
    product = b.op(
        *(tfl.Conv2DOp, b.reshape(op.input, (1, 1, DYNAMIC, depth)), b.dequantize(filter)),
        b.constant(np.zeros(units, np.float32)) if is_absent(op.bias) else op.bias,
        padding="VALID",
        fused_activation_function=op.fused_activation_function,
    )
    return b.reshape(product, known_shape(op.output))


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING)
def shared_right_operand_is_matrix(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """x[batch] @ y = reshape(reshape(x, [-1, depth]) @ y), if the whole batch shares y"""
    x, y = known_shape(op.x), known_shape(op.y)
    if length_of(y[:-2]) != 1:
        return Declined("the right operand has a batch")
    if len(x) == len(y) == 2:
        return Declined("both operands are matrices already")
    require_one_batch_axis_if_hybrid(op)
    left = _swap_last_axes(b, op.x) if op.adj_x else op.x
    *outer, depth = known_shape(left)
    rows = b.reshape(left, (length_of(outer), depth))
    product = _product(b, op, rows, b.reshape(op.y, y[-2:]), adj_x=False)
    return b.reshape(product, known_shape(op.output))


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING)
def matmul_with_one_batch_axis(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """x @ y = reshape(reshape(broadcast(x)) @ reshape(broadcast(y))), both [1, batch, m, n]"""
    result = fixed_shape(op.output)
    batch = result[:-2]

    def flat(shape: Shape) -> Shape:
        return 1, math.prod(batch), *shape[-2:]

    def operand(x: Value) -> Value:
        shape = fixed_shape(x)
        if math.prod(shape[:-2]) != math.prod(batch):
            x = b.op(tfl.BroadcastToOp, x, b.ints((*batch, *shape[-2:])))
        return b.reshape(x, flat(shape))

    if all(fixed_shape(x) == flat(fixed_shape(x)) for x in op.operands):
        return Declined("it has that form already")
    if any(getattr(facts(x).quantization, "axis", None) is not None for x in op.operands):
        return Declined("the quantization follows an axis")
    require_one_batch_axis_if_hybrid(op)
    return b.reshape(_product(b, op, operand(op.x), operand(op.y)), result)


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING)
def constant_goes_on_the_right(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """c @ y = transpose(transpose(y) @ transpose(c))"""
    if not is_weights(op.x):
        return Declined("the left operand is not a constant")
    if facts(op.x).kind != facts(op.y).kind:
        return Declined("the operands have different types")
    product = _product(b, op, op.y, op.x, adj_x=not op.adj_y, adj_y=not op.adj_x)
    return _swap_last_axes(b, product)
