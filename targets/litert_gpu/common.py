"""The rules on every op: which ops there are, and their versions, ranks and types."""

from __future__ import annotations

from functools import cache

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE
from xtac.dialects.construction import operands_of
from xtac.dialects.notes import has_note
from xtac.dialects.tensors import Value, facts, rank
from xtac.dialects.tfl.versions import op_version
from xtac.targets.litert_gpu.dynamic import (
    MAY_SIZE_LATE,
    has_computed_size,
    is_known_on_loading,
    late_size,
)
from xtac.targets.litert_gpu.operands import has_many_scales, is_runtime, shown
from xtac.targets.litert_gpu.repeats import by_form, by_form_unless, by_operands
from xtac.targets.litert_gpu.target import STATIC_SIZES, TARGET

_ANY = 1 << 30
_NEWEST_VERSIONS = {
    1: "CUMSUM ONE_HOT PRELU RESHAPE SELECT SELECT_V2 TOPK_V2",
    2: """ATAN2 AVERAGE_POOL_2D CEIL COS DIV ELU EQUAL EXP FLOOR FLOOR_MOD GREATER
        GREATER_EQUAL LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC
        MAX_POOL_2D NEG NOT_EQUAL POW QUANTIZE RELU RELU6 RELU_N1_TO_1 RIGHT_SHIFT ROUND RSQRT SIGN
        SIN SPACE_TO_DEPTH SQRT SQUARE SQUARED_DIFFERENCE STABLEHLO_SHIFT_LEFT STRIDED_SLICE SUB
        TANH""",
    3: "DEQUANTIZE FLOOR_DIV GELU RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "MAXIMUM MINIMUM SOFTMAX",
    5: "ABS MIRROR_PAD PAD PADV2",
    6: "ADD ADD_N CONCATENATION CONV_2D DEPTHWISE_CONV_2D",
    8: "MUL SLICE",
    9: "TRANSPOSE",
    14: "FULLY_CONNECTED",
    _ANY: """ARG_MAX BATCH_MATMUL BITCAST CAST CUSTOM DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE
        EMBEDDING_LOOKUP GATHER HARD_SWISH MEAN PACK REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN
        REDUCE_PROD REVERSE_V2 SPLIT SPLIT_V STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPOSITE
        STABLEHLO_REMAINDER SUM TILE UNPACK""",
}
_NEWEST = {name: version for version, names in _NEWEST_VERSIONS.items() for name in names.split()}

_SIGNED = "int8 int16 int32"
_INTEGERS = f"{_SIGNED} uint8 uint16 uint32"
# The ops that have more types than floats and 8-bit integers: (ops, operands, results).
_MORE_KINDS = [
    ("EMBEDDING_LOOKUP ONE_HOT", "int32", ""),
    ("ARG_MAX TOPK_V2", "", "int32"),
    ("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", _INTEGERS, "bool"),
    ("LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY", "", "bool"),
    (
        """ABS ADD ATAN2 CEIL CONV_2D COS DIV EXP FLOOR LOG LOGISTIC MAXIMUM MINIMUM MUL NEG POW
        ROUND RSQRT SIGN SIN SQRT STABLEHLO_CBRT STABLEHLO_CLAMP SUB TANH""",
        "bfloat16",
        "bfloat16",
    ),
    (
        """ABS ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG REDUCE_MAX REDUCE_MIN
        REDUCE_PROD RIGHT_SHIFT SIGN STABLEHLO_CLAMP STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT SUB
        SUM TILE""",
        _SIGNED,
        _SIGNED,
    ),
    (
        """BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2
        SELECT SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE""",
        f"{_INTEGERS} bfloat16",
        f"{_INTEGERS} bfloat16 bool",
    ),
]


@cache
def _kinds(builtin: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the kinds that an op's run-time operands may have, and those of its results."""
    operands, results = "float32 float16 int8 uint8 int4 int2 bool", "float32 float16 int8 uint8"
    for names, more_operands, more_results in _MORE_KINDS:
        if builtin in names.split():
            operands, results = f"{operands} {more_operands}", f"{results} {more_results}"
    return frozenset(operands.split()), frozenset(results.split())


@TARGET.requires("the model loads only if it has no variable tensor", stops_loading=True)
@by_operands
def no_tensor_is_variable(op: Operation) -> str | None:
    for value in operands_of(op) + op.results:
        is_state = type(value) is OpResult and IS_VARIABLE in value.op.attributes
        if is_state or has_note(value, "is_variable"):
            return f"one ({shown(value)}) is a variable"
    return None


TARGET.requires(STATIC_SIZES, *MAY_SIZE_LATE, stops_loading=True)(
    by_form_unless(has_computed_size)(late_size)
)


@TARGET.requires("the op has a GPU kernel")
@by_form
def has_a_kernel(op: Operation) -> str | None:
    known = isinstance(op, tfl.LiteOp) and op.declaration.builtin in _NEWEST
    return None if known else f"{tfl.builtin_name(op)} has none"


@TARGET.requires("tensors have at most 4 dimensions")
@by_form
def rank_at_most_4(op: Operation) -> str | None:
    for value in (*operands_of(op), *op.results):
        if rank(value) > 4:
            return f"rank is {rank(value)} ({shown(value)})"
    return None


def _of_other_kinds(op: tfl.LiteOp) -> list[Value]:
    operand_kinds, result_kinds = _kinds(op.declaration.builtin)
    others = [value for value in operands_of(op) if facts(value).kind not in operand_kinds]
    others += [value for value in op.results if facts(value).kind not in result_kinds]
    return [value for value in others if is_runtime(value)]


@TARGET.requires("tensors computed at run time have a type that the op's kernel has", tfl.LiteOp)
@by_form_unless(_of_other_kinds)
def kinds_have_kernels(op: tfl.LiteOp) -> str | None:
    late = (value for value in _of_other_kinds(op) if not is_known_on_loading(value))
    return next((f"one is {facts(value).kind}" for value in late), None)


@TARGET.requires("the op's version is no newer than its GPU kernel", tfl.LiteOp)
@by_form
def version_is_known(op: tfl.LiteOp) -> str | None:
    newest = _NEWEST[op.declaration.builtin]
    version = 1 if newest == _ANY else op_version(op)
    return f"it is {version}, and the kernel is {newest}" if version > newest else None


@TARGET.requires("tensors computed at run time have one scale")
@by_form
def activations_have_one_scale(op: Operation) -> str | None:
    for value in (*operands_of(op), *op.results):
        if has_many_scales(value) and is_runtime(value):
            return f"one ({shown(value)}) has a scale for each channel"
    return None


@TARGET.requires(
    "the data operand is not a constant",
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.Pool, tfl.Resize),
    *(tfl.Reduction, tfl.ArgMaxOp, tfl.TopKV2Op, tfl.SoftmaxOp, tfl.Unary, tfl.BitcastOp),
    *(tfl.ReshapeOp, tfl.TransposeOp, tfl.TileOp, tfl.ReverseV2Op, tfl.Padding, tfl.SliceOp),
    *(tfl.SpaceToDepthOp, tfl.DepthToSpaceOp, tfl.SplitVOp),
)
@by_form
def data_is_computed(op: tfl.Unary) -> str | None:
    data = op.value if isinstance(op, tfl.SplitVOp) else op.input
    return None if is_runtime(data) or isinstance(op, tfl.DequantizeOp) else "it is"


@TARGET.requires(
    "axes, shapes and amounts are constants",
    *(tfl.Reduction, tfl.ArgMaxOp, tfl.CumsumOp, tfl.TopKV2Op, tfl.Resize, tfl.SplitVOp),
    *(tfl.ReshapeOp, tfl.TransposeOp, tfl.TileOp, tfl.ReverseV2Op, tfl.Padding),
    *(tfl.SliceOp, tfl.StridedSliceOp),
)
@by_form
def parameters_are_constant(op: tfl.LiteOp) -> str | None:
    for slot, value in zip(op.declaration.operands[1:], operands_of(op)[1:], strict=False):
        if is_runtime(value):
            return f"its '{slot.name}' is computed"
    return None
