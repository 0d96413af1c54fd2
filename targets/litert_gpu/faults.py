"""What the accelerator accepts, and then fails on or computes wrongly.

Most of the wrong results have one cause. It keeps the first axis of any computed tensor as the
batch, while some of its kernels count axes from the last.
"""

from __future__ import annotations

from functools import partial

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import DYNAMIC, Value, dims, facts, is_absent, rank
from xtac.dialects.tfl.mediapipe import transpose_conv_options
from xtac.targets.litert_gpu.operands import (
    is_constant,
    is_real,
    is_runtime,
    lengths_by_place,
    places,
    runtime_count,
    shown,
)
from xtac.targets.litert_gpu.repeats import by_form, by_operands
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_or_fails = partial(TARGET.requires, otherwise=Answer.FAILS_LATE)
_or_miscomputes = partial(TARGET.requires, otherwise=Answer.MISCOMPUTES)


def _has_short_batch(value: Value) -> bool:
    return 0 < rank(value) < 4 and dims(value)[0] > 1


@_or_fails(
    "no tensor is read twice by one op",
    *(tfl.BatchMatMulOp, tfl.FullyConnectedOp, tfl.PackOp, tfl.Select, tfl.DynamicUpdateSliceOp),
)
@by_operands
def reads_each_once(op: tfl.LiteOp) -> str | None:
    computed = [value for value in operands_of(op) if is_runtime(value)]
    return "one is" if len(set(computed)) < len(computed) else None


@_or_fails(
    "what is split, summed or updated is computed at run time",
    *(tfl.SplitOp, tfl.UnpackOp, tfl.CumsumOp, tfl.DynamicUpdateSliceOp, tfl.StridedSliceOp),
)
@by_form
def data_is_not_constant(op: tfl.LiteOp) -> str | None:
    data = [op.value] if isinstance(op, tfl.SplitOp) else list(op.operands[:1])
    data += [op.update] if isinstance(op, tfl.DynamicUpdateSliceOp) else []
    return "it is a constant" if any(map(is_constant, data)) else None


@_or_fails("every quantized part of a split is used", tfl.SplitOp, tfl.SplitVOp, tfl.UnpackOp)
def parts_are_used(op: tfl.SplitOp) -> str | None:
    unused = [part.index for part in op.outputs if part.first_use is None]
    return f"part {unused[0]} is not" if unused and facts(op.outputs[0]).quantization else None


@_or_fails("a bias is a constant", tfl.Convolution, tfl.FullyConnectedOp)
def bias_is_constant(op: tfl.Convolution) -> str | None:
    return "it is computed at run time" if is_runtime(op.bias) else None


@_or_fails("a depthwise filter computed at run time has a multiplier of 1", tfl.DepthwiseConv2DOp)
def runtime_filter_is_plain(op: tfl.DepthwiseConv2DOp) -> str | None:
    multiplies = op.depth_multiplier > 1 and is_runtime(op.filter)
    return f"it is {op.depth_multiplier}" if multiplies else None


@_or_fails("a permutation has no negative entry", tfl.TransposeOp)
def permutation_is_positive(op: tfl.TransposeOp) -> str | None:
    perm = constant_ints(op.perm) or (0,)
    return f"it is {list(perm)}" if min(perm) < 0 else None


@_or_fails("a dequantized constant has rank 4, or a first axis of 1", tfl.DequantizeOp)
def dequantized_constant_lines_up(op: tfl.DequantizeOp) -> str | None:
    return (
        f"it is {shown(op.input)}" if _has_short_batch(op.input) and is_constant(op.input) else None
    )


@_or_fails("TOPK_V2 ranks more than one element", tfl.TopKV2Op)
def ranks_several(op: tfl.TopKV2Op) -> str | None:
    return f"its input is {shown(op.input)}" if dims(op.input)[-1:] == (1,) else None


@_or_miscomputes("integer arithmetic has no fused activation", tfl.Arithmetic)
@by_form
def integers_are_not_clamped(op: tfl.Arithmetic) -> str | None:
    activation = op.fused_activation_function
    return None if activation == "NONE" or is_real(op.output) else f"it has {activation}"


@_or_fails("an embedding table is a matrix", tfl.EmbeddingLookupOp)
def table_is_a_matrix(op: tfl.EmbeddingLookupOp) -> str | None:
    return None if rank(op.value) == 2 else f"it is {shown(op.value)}"


@_or_fails("an embedding's indices are computed at run time", tfl.EmbeddingLookupOp)
@by_form
def lookup_is_computed(op: tfl.EmbeddingLookupOp) -> str | None:
    return "they are a constant" if is_constant(op.lookup) else None


@_or_fails("a slope for each element goes with a batch of 1", tfl.PReluOp)
def full_slope_has_no_batch(op: tfl.PReluOp) -> str | None:
    is_full = facts(op.rhs).size != dims(op.rhs)[-1]
    return f"the input is {shown(op.lhs)}" if is_full and dims(op.lhs)[0] > 1 else None


@_or_miscomputes("no operand comes from DENSIFY")
@by_operands
def reads_nothing_densified(op: Operation) -> str | None:
    for value in operands_of(op):
        source: object = value.op if type(value) is OpResult else None
        if type(source) is tfl.DequantizeOp:
            source = source.input.owner
        if type(source) is tfl.DensifyOp:
            return f"one ({shown(value)}) does"
    return None


@_or_miscomputes("a constant operand lines up with the result's axes", tfl.Binary, tfl.AddNOp)
@by_form
def constant_lines_up(op: tfl.Elementwise) -> str | None:
    """A float constant is laid out from its last axis, and any other tensor by its own rank."""
    x, constant = operands_of(op)
    if is_constant(x):
        x, constant = constant, x
    if not is_constant(constant) or isinstance(op, tfl.PReluOp):
        return None
    wanted = places(op.output)
    layouts = (x, places(x)), (constant, "BHWC" if is_real(constant) else places(constant))
    for value, held in layouts:
        if held != wanted and lengths_by_place(value, held) != lengths_by_place(value, wanted):
            return f"it combines {shown(x)} with a constant of {shown(constant)}"
    if lengths_by_place(x, wanted).get("B") != lengths_by_place(op.output, wanted).get("B"):
        return f"a constant of {shown(constant)} widens the batch of {shown(x)}"
    return None


@_or_miscomputes("quantized operands that are computed have the same rank", tfl.Binary)
@by_form
def quantized_ranks_agree(op: tfl.Binary) -> str | None:
    if rank(op.lhs) != rank(op.rhs) and facts(op.lhs).quantization and runtime_count(op) == 2:
        return f"they are {shown(op.lhs)} and {shown(op.rhs)}"
    return None


@_or_miscomputes("a condition that is broadcast has the result's rank", tfl.SelectV2Op)
def condition_lines_up(op: tfl.SelectV2Op) -> str | None:
    held = lengths_by_place(op.condition, places(op.condition))
    if held != lengths_by_place(op.condition, places(op.output)):
        return f"it is {shown(op.condition)}, and the result is {shown(op.output)}"
    return None


@_or_miscomputes("padding leaves alone a batch of 1, and rank 3 has one", tfl.Padding)
def batch_is_not_padded(op: tfl.Padding) -> str | None:
    first = (constant_ints(op.padding) or ())[:2]
    is_single = dims(op.input)[:1] == (1,)
    if any(first) if is_single else rank(op.input) == 3:
        return f"it pads {shown(op.input)} to {shown(op.output)}"
    return None


@_or_miscomputes("a padded tensor is float or quantized", tfl.Padding)
def pads_real_numbers(op: tfl.Padding) -> str | None:
    return None if is_real(op.input) else f"it is {facts(op.input).kind}"


@_or_miscomputes("a concatenation has several operands, and none is empty", tfl.ConcatenationOp)
@by_form
def joins_something(op: tfl.ConcatenationOp) -> str | None:
    if len(op.values) == 1:
        return "it has one"
    return "one is empty" if any(facts(value).size == 0 for value in op.values) else None


@_or_miscomputes(
    "SOFTMAX and FULLY_CONNECTED do not read a vector", tfl.SoftmaxOp, tfl.FullyConnectedOp
)
def reads_a_matrix(op: tfl.SoftmaxOp) -> str | None:
    return f"it is {shown(op.input)}" if rank(op.input) == 1 and facts(op.input).size > 1 else None


@_or_miscomputes("FULLY_CONNECTED reads whole rows of its input", tfl.FullyConnectedOp)
def depth_is_last_axis(op: tfl.FullyConnectedOp) -> str | None:
    fits = (facts(op.input).shape or ())[-1:] in (dims(op.filter)[-1:], (DYNAMIC,), ())
    return None if fits else f"it is {shown(op.input)}, and the weights are {shown(op.filter)}"


@_or_miscomputes("FULLY_CONNECTED with computed weights has no bias", tfl.FullyConnectedOp)
def bias_goes_with_constant_weights(op: tfl.FullyConnectedOp) -> str | None:
    if not is_runtime(op.filter) or is_absent(op.bias):
        return None
    stored = constant_array(op.bias)
    return "it has one, which is ignored" if stored is None or stored.any() else None


@_or_miscomputes("a grouped convolution has a constant filter", tfl.Conv2DOp)
def groups_are_constant(op: tfl.Conv2DOp) -> str | None:
    is_grouped = dims(op.input)[-1:] not in (dims(op.filter)[-1:], ())
    return "it is computed at run time" if is_grouped and is_runtime(op.filter) else None


@_or_miscomputes("a 1x1 depthwise filter has a multiplier of 1", tfl.DepthwiseConv2DOp)
def point_filter_is_plain(op: tfl.DepthwiseConv2DOp) -> str | None:
    multiplies = (
        op.depth_multiplier > 1 and dims(op.filter)[1:3] == (1, 1) and dims(op.input)[-1] > 1
    )
    return f"it is {op.depth_multiplier}" if multiplies else None


@_or_miscomputes(
    "a SAME transposed convolution crops what a convolution of its input would pad",
    *(tfl.TransposeConvOp, tfl.CustomOp),
)
def crops_as_it_would_pad(op: tfl.TransposeConvOp | tfl.CustomOp) -> str | None:
    is_custom = isinstance(op, tfl.CustomOp)
    options = transpose_conv_options(op) if isinstance(op, tfl.CustomOp) else op.option_values()
    if not options or options["padding"] != "SAME":
        return None
    image, weights, result = op.operands[0 if is_custom else 2], op.operands[1], op.results[0]
    sides = (dims(x)[1:3] for x in (image, weights, result))
    strides = options["stride_h"], options["stride_w"]
    for n, window, made, stride in zip(*sides, strides, strict=False):
        cropped = max((n - 1) * stride + window - made, 0) // 2
        if cropped != max(window - (n - 1) % stride - 1, 0) // 2:
            return f"it makes {shown(result)} from {shown(image)}"
    return None


@_or_miscomputes("CUMSUM is inclusive and runs forwards, on an axis that it can find", tfl.CumsumOp)
def sums_plainly(op: tfl.CumsumOp) -> str | None:
    if op.exclusive or op.reverse:
        return "it is exclusive" if op.exclusive else "it is reversed"
    (axis,) = constant_ints(op.axis) or (1,)
    lines_up = (rank(op.input) == 4) == (dims(op.input)[0] > 1)
    return f"its axis is {axis}" if axis < 0 or (axis == 0 and not lines_up) else None


@_or_miscomputes(
    "channels that are reversed or ranked are a multiple of 4", tfl.ReverseV2Op, tfl.TopKV2Op
)
def channels_fill_their_slices(op: tfl.ReverseV2Op | tfl.TopKV2Op) -> str | None:
    axes = (constant_ints(op.axis) or ()) if isinstance(op, tfl.ReverseV2Op) else (-1,)
    shape = dims(op.input)
    is_channels = isinstance(op, tfl.TopKV2Op) or len(shape) > 1
    if is_channels and {-1, len(shape) - 1} & set(axes) and shape[-1] % 4 and shape[-1] > 1:
        return f"there are {shape[-1]}"
    return None


@_or_miscomputes("an updated tensor has rank 4, or a first axis of 1", tfl.DynamicUpdateSliceOp)
def update_lines_up(op: tfl.DynamicUpdateSliceOp) -> str | None:
    return f"it is {shown(op.input)}" if _has_short_batch(op.input) else None


@_or_miscomputes("GATHER has no batch axes", tfl.GatherOp)
def gathers_without_batch(op: tfl.GatherOp) -> str | None:
    return f"batch_dims is {op.batch_dims}" if op.batch_dims else None


@_or_miscomputes("ONE_HOT's indices are not a scalar, and at rank 3 have one row", tfl.OneHotOp)
def indices_line_up(op: tfl.OneHotOp) -> str | None:
    shape = dims(op.indices)
    return f"they are {shown(op.indices)}" if not shape or shape[1:-1] not in ((), (1,)) else None
