"""A whole back end for a made-up int8 accelerator: dialect, lowering, kernels and exporter."""

import json
from typing import IO, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.dialects.builtin import ModuleOp, TensorType, i8
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from xtac.compiler import DialectRegistry, Exporter, PassContext
from xtac.dialects import tfl
from xtac.dialects.attributes import plain
from xtac.dialects.constants import constant_array
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import Array, Value, dims, facts, is_absent
from xtac.dialects.tfl import numerics
from xtac.passes.legalize.conversion import (
    Conversion,
    ConversionBuilder,
    Declined,
    LoweringTarget,
    TypeConverter,
    pattern,
    storage_type,
)


# The dialect. Tensors are plain bytes, and each op holds all that it needs to know of scales.
class NpuOp(IRDLOperation):
    input = operand_def(TensorType.constr(i8))
    output = result_def(TensorType.constr(i8))
    traits = traits_def(Pure())


@irdl_op_definition
class ConvOp(NpuOp):
    name = "npu.conv"
    weights, bias, multipliers, shifts = prop_def(), prop_def(), prop_def(), prop_def()
    strides, padding, zero_points, bounds = prop_def(), prop_def(), prop_def(), prop_def()


@irdl_op_definition
class MeanOp(NpuOp):
    name = "npu.mean"


@irdl_op_definition
class SoftmaxOp(NpuOp):
    name = "npu.softmax"
    table = prop_def()


@irdl_op_definition
class ViewOp(NpuOp):
    name = "npu.view"


# The lowering.
def bytes_only(type: Attribute) -> Attribute | Declined:
    found = storage_type(type)
    is_bytes = isinstance(found, TensorType) and found.element_type == i8
    return found if is_bytes else Declined(f"{found} is not of int8")


@pattern(tfl.Conv2DOp, tfl.DepthwiseConv2DOp)
def convolution_is_conv(op: Any, b: ConversionBuilder) -> Value | Declined:
    x, weights = b.converted(op.input), constant_array(op.filter)
    bias = np.zeros(1, np.int32) if is_absent(op.bias) else constant_array(op.bias)
    if weights is None or bias is None or weights.dtype != np.int8:
        return Declined("its weights and bias are not int8 constants")
    if any(numerics.zero_points(op.filter)) or op.dilation_h_factor * op.dilation_w_factor > 1:
        return Declined("it is dilated, or its weights have a zero point")
    if isinstance(op, tfl.DepthwiseConv2DOp):
        weights = weights.transpose(3, 1, 2, 0)  # One group for each channel.
    factors = map(numerics.multiplier_and_shift, numerics.layer_factors(op))
    multipliers, shifts = zip(*factors, strict=True)
    return b.create(
        ConvOp,
        x,
        type=b.type_of(op.output),
        weights=weights,
        bias=bias,
        multipliers=multipliers,
        shifts=shifts,
        strides=(op.stride_h, op.stride_w),
        padding=numerics.explicit_padding(op),
        zero_points=[numerics.scale_and_zero(v)[1] for v in (op.input, op.output)],
        bounds=numerics.activation_bounds(op),
    )


@pattern(tfl.FullyConnectedOp)
def dense_is_convolution(op: tfl.FullyConnectedOp, b: ConversionBuilder) -> Value | Declined:
    """This gives `tfl` ops, which the other patterns then convert."""
    if op.weights_format != "DEFAULT":
        return Declined("its weights are shuffled")
    (units, depth), result = dims(op.filter), facts(op.output)
    x, kernel = b.reshape(op.input, (-1, 1, 1, depth)), constant_array(op.filter)
    if kernel is None:
        return Declined("its weights are not constant")
    weights = b.constant(kernel.reshape(units, 1, 1, depth), facts(op.filter).element)
    fused: dict[str, Any] = {"fused_activation_function": op.fused_activation_function}
    y = b.op(tfl.Conv2DOp, x, weights, op.bias, element=result.element, padding="VALID", **fused)
    return b.reshape(y, result.shape or ())


@pattern(tfl.AveragePool2DOp)
def whole_pool_is_mean(op: tfl.AveragePool2DOp, b: ConversionBuilder) -> Value | Declined:
    window, image = (op.filter_height, op.filter_width), (facts(op.input).shape or ())[1:3]
    if window != image or op.padding != "VALID" or op.fused_activation_function != "NONE":
        return Declined("it is not the plain mean of a whole image")
    return b.create(MeanOp, b.converted(op.input), type=b.type_of(op.output))


@pattern(tfl.SoftmaxOp)
def softmax_is_table(op: tfl.SoftmaxOp, b: ConversionBuilder) -> Value | Declined:
    if numerics.scale_and_zero(op.output) != (1 / 256, -128):
        return Declined("its result is not in 256ths")
    gaps = np.arange(256) * numerics.scale_and_zero(op.input)[0] * op.beta
    table = np.rint(np.exp(-gaps) * 2**20).astype(np.int32)
    return b.create(SoftmaxOp, b.converted(op.input), type=b.type_of(op.output), table=table)


@pattern(tfl.Reshaping)
def reshape_is_view(op: tfl.Reshaping, b: ConversionBuilder) -> Value | Declined:
    if (shape := facts(op.output).shape) is None or shape.count(-1) > 1:
        return Declined("it leaves more than one length to run time")
    return b.create(ViewOp, b.converted(op.input), type=b.type_of(op.output))


PATTERNS = [convolution_is_conv, dense_is_convolution, whole_pool_is_mean, softmax_is_table]
TO_NPU = Conversion("npu", ["npu"], [*PATTERNS, reshape_is_view], TypeConverter(bytes_only))


# The kernels say what the hardware computes, so that `xtac compile` can verify the result.
def conv(op: ConvOp, x: Array) -> Array:
    held = {name: plain(value) for name, value in op.properties.items()}
    (given, made), (down, across), weights = held["zero_points"], held["strides"], held["weights"]
    image = np.pad(x.astype(np.int64) - given, [(0, 0), *held["padding"], (0, 0)])
    windows = sliding_window_view(image, weights.shape[1:3], (1, 2))[:, ::down, ::across]
    groups = x.shape[3] // weights.shape[3]
    pairs = zip(np.split(windows, groups, 3), np.split(weights, groups), strict=True)
    sums = np.concatenate([np.tensordot(w, k, ((4, 5, 3), (1, 2, 3))) for w, k in pairs], 3)
    scaled = numerics.rescale(sums + held["bias"], held["multipliers"], held["shifts"])
    return np.asarray((scaled + made).clip(*held["bounds"]))


def softmax(op: SoftmaxOp, x: Array) -> Array:
    powers = plain(op.table)[x.max(-1, keepdims=True).astype(int) - x].astype(np.int64)
    total = powers.sum(-1, keepdims=True)
    return np.asarray(np.minimum((256 * powers + total // 2) // total - 128, 127))


# The exporter writes a list of commands, which name their tensors by number.
def write_commands(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    main = main_function(module)
    assert main is not None
    *ops, end = main.body.ops
    numbers = {x: n for n, x in enumerate([*main.args, *(op.results[0] for op in ops)])}

    def command(op: Operation) -> dict[str, Any]:
        held = {name: np.asarray(plain(value)).tolist() for name, value in op.properties.items()}
        shape = facts(op.results[0]).shape
        return {"op": op.name, "reads": numbers[op.operands[0]], "shape": shape, **held}

    outputs = [numbers[y] for y in end.operands]
    program = {"inputs": len(main.args), "commands": [*map(command, ops)], "outputs": outputs}
    stream.write(json.dumps(program).encode())


def xtac_init_plugin(registry: DialectRegistry) -> None:
    registry.add_dialect(Dialect("npu", [ConvOp, MeanOp, SoftmaxOp, ViewOp]))
    registry.add_target(LoweringTarget("tiny-npu", "An example accelerator", TO_NPU, device="NPU"))
    registry.add_kernel(ConvOp, conv)
    registry.add_kernel(MeanOp, lambda op, x: numerics.half_away(x.mean((1, 2), keepdims=True)))
    registry.add_kernel(SoftmaxOp, softmax)
    registry.add_kernel(ViewOp, lambda op, x: x.reshape(facts(op.output).shape))
    registry.add_exporter(Exporter("npu", (".npu",), write_commands))
