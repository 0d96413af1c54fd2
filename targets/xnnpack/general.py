"""Rules on which ops and types XNNPACK takes, and on elementwise ops, pooling and variables."""

from __future__ import annotations

from itertools import islice
from typing import Any

from xdsl.ir import Operation

from xtac.dialects import stablehlo, tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import describe_shape, dims, facts, is_absent, rank
from xtac.dialects.tfl.flex import NO_FLEX_OP, needs_tensorflow
from xtac.dialects.tfl.mediapipe import POOL, TRANSPOSE_CONV, UNPOOL
from xtac.targets.target import Answer
from xtac.targets.xnnpack.target import xnnpack
from xtac.targets.xnnpack.tensors import (
    BYTES,
    FLOATS,
    MAX_RANK,
    NUMBERS,
    data_tensors,
    is_static,
    is_unpacking,
    kind,
    scale,
    wrong_kind,
)

# fmt: off
FLOAT_OPS = (
    tfl.AbsOp, tfl.AveragePool2DOp, tfl.CeilOp, tfl.CosOp, tfl.DivOp, tfl.ExpOp, tfl.FloorOp,
    tfl.GeluOp, tfl.HardSwishOp, tfl.LogOp, tfl.MaximumOp, tfl.MinimumOp, tfl.NegOp, tfl.PReluOp,
    tfl.Relu1Op, tfl.Relu6Op, tfl.ReluOp, tfl.RoundOp, tfl.RsqrtOp, tfl.SinOp, tfl.SoftmaxOp,
    tfl.SqrtOp, tfl.SquareOp, tfl.SquaredDifferenceOp,
)
_FLOAT_OR_BYTE_OPS = (
    tfl.AddOp, tfl.AssignVariableOp, tfl.BatchMatMulOp, tfl.ConcatenationOp, tfl.Conv2DOp,
    tfl.DepthToSpaceOp, tfl.DepthwiseConv2DOp, tfl.FullyConnectedOp, tfl.LeakyReluOp,
    tfl.LogisticOp, tfl.MeanOp, tfl.MulOp, tfl.PadOp, tfl.QuantizeOp, tfl.ReadVariableOp,
    tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ReshapeOp, tfl.SliceOp, tfl.SplitOp, tfl.StridedSliceOp,
    tfl.SubOp, tfl.SumOp, tfl.TanhOp, tfl.TransposeOp,
)
_FLOAT32_OR_BYTE_OPS = (
    tfl.MaxPool2DOp, tfl.ResizeBilinearOp, tfl.SpaceToDepthOp, tfl.TransposeConvOp,
)
_OPS = frozenset({
    *FLOAT_OPS, *_FLOAT_OR_BYTE_OPS, *_FLOAT32_OR_BYTE_OPS,
    tfl.DensifyOp, tfl.DequantizeOp, tfl.EluOp, tfl.VarHandleOp,
})
# fmt: on
_ATTENTION = "odml.scaled_dot_product_attention"
_IMAGE_OPS = (TRANSPOSE_CONV, POOL, UNPOOL)
_CLAMPS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
_FLOAT32_OR_BYTES, _FLOATS_OR_INT8 = BYTES | {"float32"}, FLOATS | {"int8"}
_SMALLEST_NORMAL = 2.0**-126
_FEW_ACCESSES = 8


def _name(op: Operation) -> str:
    return op.composite_name if isinstance(op, stablehlo.CompositeOp) else tfl.builtin_name(op)


# An app that has that runtime gets the delegate for the other ops, so they are still worth fitting.
xnnpack.requires(NO_FLEX_OP, tfl.CustomOp)(needs_tensorflow)


@xnnpack.requires("it has a kernel for the op")
def has_kernel(op: Operation) -> str | None:
    if type(op) in _OPS:
        return None
    name = _name(op)
    if name == _ATTENTION or (isinstance(op, tfl.CustomOp) and name in _IMAGE_OPS):
        return None
    return f"the op is {name}"


@xnnpack.requires("tensors are float32 or float16", *FLOAT_OPS)
def is_float(op: Operation) -> str | None:
    return wrong_kind(data_tensors(op), FLOATS)


@xnnpack.requires("tensors are float, or 8-bit with one scale", *_FLOAT_OR_BYTE_OPS)
def is_float_or_byte(op: Operation) -> str | None:
    return wrong_kind(data_tensors(op), NUMBERS)


@xnnpack.requires("tensors are float32, or 8-bit with one scale", *_FLOAT32_OR_BYTE_OPS)
def is_float32_or_byte(op: Operation) -> str | None:
    return wrong_kind(data_tensors(op), _FLOAT32_OR_BYTES)


@xnnpack.requires("tensors are float, or int8 with one scale", tfl.EluOp)
def is_float_or_int8(op: Operation) -> str | None:
    return wrong_kind(data_tensors(op), _FLOATS_OR_INT8)


@xnnpack.requires(
    "it reads 8-bit values with one scale, or float16 or int8 weights", tfl.DequantizeOp
)
def dequantizes_bytes(op: tfl.DequantizeOp) -> str | None:
    if is_unpacking(op):
        return None
    return wrong_kind([op.input], BYTES) or wrong_kind([op.output], FLOATS)


@xnnpack.requires("it reads sparse float or int8 weights", tfl.DensifyOp)
def densifies_weights(op: tfl.DensifyOp) -> str | None:
    if is_unpacking(op):
        return None
    return f"type is {kind(op.input)}" if tfl.sparse_constant(op.input) else "they are not sparse"


@xnnpack.requires(
    "expanded weights are not a result of the model",
    *(tfl.DequantizeOp, tfl.DensifyOp),
    otherwise=Answer.FAILS_LATE,
)
def weights_stay_inside(op: Operation) -> str | None:
    if is_unpacking(op) and any(use.operation.next_op is None for use in op.results[0].uses):
        return "they are one"
    return None


@xnnpack.requires(
    "operands have at most 6 dimensions, none of them empty",
    *(tfl.Unary, tfl.Binary, tfl.PadOp, tfl.TransposeOp, tfl.ReshapeOp),
)
def has_plain_shape(op: Operation) -> str | None:
    for value in data_tensors(op):
        found = facts(value).shape or ()
        if (len(found) > MAX_RANK or 0 in found) and not is_unpacking(op):
            return f"rank is {len(found)} ({describe_shape(found)})"
    return None


@xnnpack.requires(
    "tensors have at most 6 dimensions",
    *(tfl.BatchMatMulOp, tfl.ConcatenationOp, tfl.FullyConnectedOp, tfl.Reduction, tfl.SoftmaxOp),
    *(tfl.SplitOp, tfl.ReadVariableOp, tfl.AssignVariableOp),
    otherwise=Answer.FAILS_LATE,
)
def rank_at_most_6(op: Operation) -> str | None:
    for value in (*operands_of(op), *op.results):
        if rank(value) > MAX_RANK:
            return f"rank is {rank(value)} ({describe_shape(facts(value).shape)})"
    return None


@xnnpack.requires(
    "a fused activation is a clamp",
    *(tfl.Arithmetic, tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.Pool),
)
def activation_is_clamp(op: Any) -> str | None:
    function = op.fused_activation_function
    return None if function in _CLAMPS else f"it is {function}"


@xnnpack.requires(
    "operands and result have the same type",
    *(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.Convolution, tfl.FullyConnectedOp),
)
def has_one_type(op: Operation) -> str | None:
    kinds = {kind(value) for value in data_tensors(op)}
    return f"types are {' and '.join(sorted(kinds))}" if len(kinds) > 1 else None


@xnnpack.requires("an operand's scale is 1/1024 to 256 times the result's", tfl.AddOp, tfl.SubOp)
def sum_scales_are_close(op: tfl.Arithmetic) -> str | None:
    if kind(op.output) in BYTES:
        for operand in operands_of(op):
            if not 2**-10 <= (ratio := scale(operand) / scale(op.output)) < 256:
                return f"the ratio is {ratio:.4g}"
    return None


@xnnpack.requires("the product of the scales is 1/65536 to 256 times the result's", tfl.MulOp)
def product_scale_is_close(op: tfl.MulOp) -> str | None:
    if kind(op.output) not in BYTES:
        return None
    ratio = scale(op.lhs) * scale(op.rhs) / scale(op.output)
    return None if 2**-16 <= ratio < 256 else f"the ratio is {ratio:.4g}"


@xnnpack.requires("requantizing keeps the signedness", tfl.QuantizeOp)
def keeps_signedness(op: tfl.QuantizeOp) -> str | None:
    source, result = kind(op.input), kind(op.output)
    return f"it turns {source} into {result}" if source in BYTES and source != result else None


@xnnpack.requires(
    "an 8-bit operand's scale is 1/256 to 128 times the result's", tfl.QuantizeOp, tfl.LeakyReluOp
)
def rescales_mildly(op: tfl.Unary) -> str | None:
    if kind(op.input) not in BYTES:
        return None
    ratio = scale(op.input) / scale(op.output)
    return None if 2**-8 <= ratio <= 128 else f"the ratio is {ratio:.4g}"


@xnnpack.requires("alpha is not 0, and in 8 bits it scales steps by 1/256 to 128", tfl.LeakyReluOp)
def slope_is_moderate(op: tfl.LeakyReluOp) -> str | None:
    if not _SMALLEST_NORMAL <= abs(op.alpha) < float("inf"):
        return f"alpha is {op.alpha:g}"
    slope = op.alpha * scale(op.input) / scale(op.output)
    if kind(op.input) in BYTES and not (abs(slope) >= 2**-8 and 2**-8 - 128 <= slope <= 128):
        return f"it scales them by {slope:.4g}"
    return None


@xnnpack.requires("the slope is constant", tfl.PReluOp)
def slope_is_constant(op: tfl.PReluOp) -> str | None:
    return None if is_static(op.rhs) else "it is computed at run time"


@xnnpack.requires("beta is 1", tfl.SoftmaxOp)
def beta_is_1(op: tfl.SoftmaxOp) -> str | None:
    return None if op.beta == 1 else f"beta is {op.beta:g}"


@xnnpack.requires("the stride is no larger than the window", tfl.Pool)
def windows_touch(op: tfl.Pool) -> str | None:
    if 0 < op.stride_h <= op.filter_height and 0 < op.stride_w <= op.filter_width:
        return None
    return f"stride is {op.stride_h}x{op.stride_w}, window {op.filter_height}x{op.filter_width}"


@xnnpack.requires("a variable is not a scalar", tfl.ReadVariableOp)
def variable_has_axes(op: tfl.ReadVariableOp) -> str | None:
    return None if rank(op.output) else f"it is {describe_shape(facts(op.output).shape)}"


@xnnpack.requires(
    "a variable is named in the same subgraph, and keeps one type and shape",
    *(tfl.ReadVariableOp, tfl.AssignVariableOp),
)
def variable_is_local(op: tfl.ReadVariableOp | tfl.AssignVariableOp) -> str | None:
    handle, own = op.resource_id, _held_by(op)
    if type(handle.owner) is not tfl.VarHandleOp:
        return "its handle comes from elsewhere"
    # Each access asks. Where they are many, the first is quicker to find than all of them.
    some = [use.operation for use in islice(handle.uses, _FEW_ACCESSES)]
    if own is None or (len(some) < _FEW_ACCESSES and {*map(_held_by, some)} <= {own, None}):
        return None
    other: Operation | None = handle.owner
    first = None
    while first is None and other and (other := other.next_op):
        first = _held_by(other) if handle in other.operands else None
    first = first or own
    return None if own == first else f"it is first {first[0]} {describe_shape(first[1])}"


def _held_by(access: Operation) -> tuple[str, tuple[int, ...]] | None:
    if not isinstance(access, tfl.ReadVariableOp | tfl.AssignVariableOp):
        return None
    values = (x for x in data_tensors(access) if not wrong_kind([x], NUMBERS))
    return next(((kind(x), dims(x)) for x in values if rank(x) or not access.results), None)


@xnnpack.requires("tensors are float32", tfl.CustomOp, stablehlo.CompositeOp)
def is_float32(op: tfl.Opaque) -> str | None:
    # The other tensors of MediaPipe's pooling ops are positions.
    pools = _name(op) in (POOL, UNPOOL)
    values = (op.inputs[0], op.outputs[0]) if pools else data_tensors(op)
    return wrong_kind((value for value in values if not is_absent(value)), ("float32",))


@xnnpack.requires(
    "attention's heads have one size, and its mask covers the keys",
    *(tfl.CustomOp, stablehlo.CompositeOp),
)
def attention_shapes_agree(op: tfl.Opaque) -> str | None:
    if _name(op) != _ATTENTION:
        return None
    query, key, value, *mask = shapes = [dims(operand) for operand in op.inputs]
    if query[-1] == key[-1] == value[-1] and (not mask or key[1] == value[1] == mask[0][-1]):
        return None
    return f"shapes are {', '.join(map(describe_shape, shapes))}"
