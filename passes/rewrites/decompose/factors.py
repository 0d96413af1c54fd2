"""Rules that leave a matrix product no operand to transpose, and no constant but a matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod

from xdsl.ir import Attribute

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements, constant_ints, is_mutable
from xtac.dialects.elements import from_buffer, to_buffer
from xtac.dialects.quant import QuantizedType, Uniform
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts, tensor_type, uniform
from xtac.dialects.tfl.builder import Builder, constant_op
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.matmuls import require_one_batch_axis_if_hybrid
from xtac.passes.rewrites.reasoning.shapes import (
    before_widening,
    fixed_shape,
    is_weights,
    known_shape,
)

_MOST_PRODUCTS = 1024


def _with_axis(x: Value, moved: Callable[[int], int]) -> Attribute:
    """Return the element type of `x`, once the axis of its scales has moved. Raises `Unknown`."""
    found = facts(x)
    if found.quantization is None:
        return found.element
    if not isinstance(found.quantization, Uniform):
        raise Unknown("the weights are quantized in blocks")
    if (axis := found.quantization.axis) is None:
        return found.element
    if axis < len(ranked_shape(x)) - 2:
        raise Unknown("the weights have a scale for each matrix")
    return QuantizedType(replace(found.quantization, axis=moved(axis)))


def _stored(weights: Value) -> Array:
    stored = constant_array(before_widening(weights))
    assert stored is not None
    return stored


def _widened_as(b: Builder, weights: Value, constant: Value) -> Value:
    return constant if before_widening(weights) is weights else b.dequantize(constant)


def _transposed(b: Builder, x: Value) -> Value:
    """`Builder.transpose` could make a reshape, which would hold lengths."""
    rank = len(ranked_shape(x))
    perm = [*range(rank - 2), rank - 1, rank - 2]
    if is_weights(x):
        element = _with_axis(before_widening(x), perm.__getitem__)
        return _widened_as(b, x, b.constant(_stored(x).mT, element))
    if _with_axis(x, perm.__getitem__) != facts(x).element:
        raise Unknown("the quantization follows an axis")
    if isinstance(source := x.owner, tfl.TransposeOp) and not is_mutable(source.input):
        first = constant_ints(source.perm)
        if first and facts(source.input).element == facts(x).element:
            x, perm = source.input, [first[axis] % rank for axis in perm]
    return x if perm == sorted(perm) else b.op(tfl.TransposeOp, x, b.ints(perm))


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING, any_shape=True)
def product_with_rows_is_fully_connected(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """batch_matmul(x, w, adj_y) = fully_connected(x, w), which copies no constant w"""
    if op.adj_x or not op.adj_y or len(ranked_shape(op.y)) != 2 or not is_weights(op.y):
        return Declined("it does not multiply by the rows of a constant matrix")
    scaled = uniform(op.y)
    is_hybrid = facts(op.y).kind == "int8" and scaled is not None and scaled.axis in (None, 0)
    if facts(op.x).kind != "float32" or not (is_hybrid or facts(op.y).kind == "float32"):
        return Declined("the two ops have other kernels for these types")
    require_one_batch_axis_if_hybrid(op)
    asymmetric = op.asymmetric_quantize_inputs
    return b.op(
        tfl.FullyConnectedOp, op.x, op.y, keep_num_dims=True, asymmetric_quantize_inputs=asymmetric
    )


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING, any_shape=True)
def adjoint_is_transpose(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """batch_matmul(x, y, adj_x, adj_y) = batch_matmul(transpose(x), transpose(y))"""
    if not (op.adj_x or op.adj_y):
        return Declined("it transposes no operand")
    x = _transposed(b, op.x) if op.adj_x else op.x
    y = _transposed(b, op.y) if op.adj_y else op.y
    return b.like(op, x, y, adj_x=False, adj_y=False, shapes=[facts(op.output).shape])[0]


def _batch_of_constant(op: tfl.BatchMatMulOp) -> tuple[int, ...]:
    """Raises `Unknown`."""
    if not is_weights(op.y):
        raise Unknown("the right operand is not a constant")
    if len(shape := fixed_shape(op.y)) == 2:
        raise Unknown("the right operand is a matrix already")
    return shape[:-2]


def _matrix(b: Builder, weights: Value, index: tuple[int, ...]) -> Value:
    """Return one matrix of a batch of weights. The only one shares their data."""
    source, shape = before_widening(weights), fixed_shape(weights)
    element = _with_axis(source, lambda axis: axis - len(index))
    elements = constant_elements(source)
    if elements is None or prod(shape[:-2]) > 1:
        return _widened_as(b, weights, b.constant(_stored(weights)[index], element))
    held = from_buffer(tensor_type(facts(source).kind, shape[-2:]), to_buffer(elements))
    (matrix,) = b.insert(constant_op(held, tensor_type(element, shape[-2:])))
    return _widened_as(b, weights, matrix)


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING, any_shape=True)
def constant_factor_drops_its_batch(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """x @ c[1, ..., 1, :, :] = x @ c[0, ..., 0], for a constant c of no higher rank than x"""
    batch = _batch_of_constant(op)
    if prod(batch) != 1 or len(ranked_shape(op.x)) < len(batch) + 2:
        return Declined("the constant gives the result its batch")
    matrix = _matrix(b, op.y, (0,) * len(batch))
    return b.like(op, op.x, matrix, shapes=[facts(op.output).shape])[0]


@rewrite(tfl.BatchMatMulOp, kind=Kind.ROUNDING)
def constant_batch_is_products(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """x @ c = concat([x[i] @ c[i] for each matrix of a constant c])"""
    batch, result = _batch_of_constant(op), known_shape(op.output)
    if prod(batch) > _MOST_PRODUCTS:
        return Declined(f"the constant has {prod(batch)} matrices")
    require_one_batch_axis_if_hybrid(op)
    shape, first = known_shape(op.x), len(result) - len(batch) - 2
    shape = (1,) * (len(result) - len(shape)) + shape
    if any(n > 1 and m == DYNAMIC for n, m in zip(batch, shape[first:], strict=False)):
        return Declined("a dynamic length may or may not be broadcast")
    x = b.reshape(op.x, shape)

    def product(index: tuple[int, ...]) -> Value:
        if len(index) < len(batch):
            parts = [product((*index, i)) for i in range(batch[len(index)])]
            return b.concatenation(parts, first + len(index))
        begin, size = [0] * len(shape), list(shape)
        for axis, (i, n) in enumerate(zip(index, batch, strict=True), first):
            if n > 1:
                begin[axis], size[axis] = min(i, shape[axis] - 1), 1
        part = x if tuple(size) == shape else b.slice(x, begin, size)
        return b.like(op, part, _matrix(b, op.y, index))[0]

    return product(())
