"""What the delegate accepts, and then fails to build. One such op costs the whole partition.

The source is each parser's `Parse` in model_builder.cc, the readers of tensors in
model_builder_helper.cc and object_reader.cc, and operation_selector.cc.
"""

from __future__ import annotations

from functools import partial

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_mutable
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import Value, dims, facts, rank, uniform
from xtac.targets.litert_gpu import arithmetic, common, dynamic, faults, movement, portable
from xtac.targets.litert_gpu.operands import is_constant, is_runtime, shown
from xtac.targets.litert_gpu.repeats import by_form
from xtac.targets.target import Answer
from xtac.targets.tflite_gpu.target import TARGET

_FAILS = Answer.FAILS_LATE
_or_fails = partial(TARGET.requires, otherwise=_FAILS)

TARGET.shares(dynamic.late_size, _FAILS)
TARGET.shares(common.activations_have_one_scale, _FAILS)
TARGET.shares(
    faults.data_is_not_constant,
    _FAILS,
    *(tfl.BatchMatMulOp, tfl.GatherOp, tfl.Select, tfl.SoftmaxOp, tfl.CumsumOp, tfl.OneHotOp),
    *(tfl.SliceOp, tfl.StridedSliceOp, tfl.SplitOp, tfl.SplitVOp, tfl.UnpackOp, tfl.PReluOp),
    *(tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op, tfl.LeakyReluOp),
    text="a left factor, a table, a condition or other data is computed at run time",
)
TARGET.shares(arithmetic.not_all_constant, _FAILS, tfl.Binary, tfl.AddNOp)
TARGET.shares(arithmetic.operands_differ, _FAILS)
TARGET.shares(arithmetic.slope_fits, _FAILS)
TARGET.shares(faults.reads_each_once, _FAILS, tfl.BatchMatMulOp, tfl.FullyConnectedOp, tfl.Select)
TARGET.shares(
    faults.bias_is_constant, _FAILS, tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp
)
TARGET.shares(faults.runtime_filter_is_plain, _FAILS)
TARGET.shares(faults.groups_are_constant, _FAILS)
TARGET.shares(faults.depth_is_last_axis, _FAILS)
TARGET.shares(faults.permutation_is_positive, _FAILS)
TARGET.shares(movement.transposes_a_matrix, _FAILS)
TARGET.shares(movement.stays_within_bounds, _FAILS)
TARGET.shares(
    portable.constant_factor_is_a_matrix,
    _FAILS,
    text="a constant operand of BATCH_MATMUL is a matrix",
)
TARGET.shares(
    portable.joined_constants_have_rank_4,
    _FAILS,
    *(tfl.ConcatenationOp, tfl.PackOp),
    text="a constant that is concatenated or packed has rank 4",
)


def _tensors(op: Operation) -> list[Value]:
    """Return the tensors that the delegate holds for `op`. It merges sparse weights away."""
    values = (*operands_of(op), *op.results)
    return [x for x in values if is_runtime(x) and not isinstance(x.owner, tfl.DensifyOp)]


@_or_fails("the op has an OpenCL kernel", tfl.FloorOp, tfl.FloorDivOp, tfl.FloorModOp)
@by_form
def has_an_opencl_kernel(op: tfl.LiteOp) -> str | None:
    return f"{op.declaration.builtin} has only an OpenGL one"


@_or_fails("a tensor computed at run time is not a scalar")
@by_form
def no_tensor_is_a_scalar(op: Operation) -> str | None:
    return "one is" if any(facts(x).shape == () for x in _tensors(op)) else None


@_or_fails("no tensor is empty")
@by_form
def no_tensor_is_empty(op: Operation) -> str | None:
    joined = op.values if isinstance(op, tfl.ConcatenationOp) else ()
    return next((f"one is {shown(x)}" for x in (*_tensors(op), *joined) if 0 in dims(x)), None)


@_or_fails("a tensor computed at run time is not float16, and has a scale if it has 8 bits")
def tensors_become_floats(op: Operation) -> str | None:
    for found in map(facts, _tensors(op)):
        if found.kind == "float16" or (found.kind in ("int8", "uint8") and not found.quantization):
            return f"one is plain {found.kind}"
    return None


@_or_fails("only LSTM reads a variable tensor")
def variables_belong_to_lstm(op: Operation) -> str | None:
    variables = () if isinstance(op, tfl.LSTMOp) else filter(is_mutable, operands_of(op))
    return next((f"one ({shown(x)}) is a variable" for x in variables), None)


@_or_fails("LSTM has a batch of 1", tfl.LSTMOp)
@by_form
def lstm_has_no_batch(op: tfl.LSTMOp) -> str | None:
    return f"its input is {shown(op.input)}" if dims(op.input)[0] != 1 else None


@_or_fails(
    "weights are floats, or have 8 bits and no blocks",
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    *(tfl.DequantizeOp, tfl.ConcatenationOp, tfl.PackOp),
)
@by_form
def weights_become_floats(op: tfl.LiteOp) -> str | None:
    is_layer = isinstance(op, tfl.Convolution | tfl.TransposeConvOp | tfl.FullyConnectedOp)
    for value in filter(is_constant, operands_of(op)[1:2] if is_layer else operands_of(op)):
        found = facts(value)
        if found.kind not in ("float32", "float16", "int8", "uint8"):
            return f"they are {found.kind}"
        if "int" in found.kind and not uniform(value):
            return "they have blocks" if found.quantization else "they have no scale"
    return None


@_or_fails("a constant that is dequantized has rank 4", tfl.DequantizeOp)
@by_form
def dequantized_constant_has_rank_4(op: tfl.DequantizeOp) -> str | None:
    return f"it is {shown(op.input)}" if is_constant(op.input) and rank(op.input) != 4 else None


@_or_fails("what DENSIFY makes is the filter of one convolution", tfl.DensifyOp)
def densifies_a_filter(op: tfl.DensifyOp) -> str | None:
    made: Value = op.output
    if isinstance(reader := made.get_user_of_unique_use(), tfl.DequantizeOp):
        made, reader = reader.output, reader.output.get_user_of_unique_use()
    return None if isinstance(reader, tfl.Convolution) and reader.filter is made else "it is not"


@_or_fails("a constant operand of rank 4 has a batch of 1", tfl.Binary, tfl.AddNOp)
@by_form
def constant_has_no_batch(op: tfl.Elementwise) -> str | None:
    batches = (x for x in op.operands if rank(x) == 4 and dims(x)[0] > 1 and is_constant(x))
    return next((f"it is {shown(x)}" for x in batches), None)


@_or_fails("a constant choice of a SELECT is one number, or has rank 4", tfl.Select)
@by_form
def constant_choices_have_rank_4(op: tfl.Select) -> str | None:
    for value in filter(is_constant, (op.x, op.y)):
        is_one_image = value is not op.x and rank(value) == 3 and dims(value)[0] == 1
        if facts(value).size > 1 and rank(value) != 4 and not is_one_image:
            return f"one is {shown(value)}"
    return None


@_or_fails("STRIDED_SLICE at rank 3 has a first axis of 1, or masks it", tfl.StridedSliceOp)
def strided_slice_skips_the_batch(op: tfl.StridedSliceOp) -> str | None:
    """It takes three entries to be for the height, width and channels, where the height is 1."""
    if rank(op.input) != 3 or dims(op.input)[0] == 1:
        return None
    from_start = op.begin_mask & 1 or (constant_ints(op.begin) or (1,))[0] == 0
    is_whole = from_start and op.end_mask & 1 and dims(op.output)[0] == dims(op.input)[0]
    return None if is_whole else f"it is {shown(op.input)}"
