"""The version that an op needs: the oldest kernel that supports its types and options.

Each builtin has a list of (version, feature). The first feature that the op uses decides, in the
order in which LiteRT's converter decides, so that both write the same number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr
from xdsl.ir import Attribute, Operation

from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import facts, is_absent, rank, scales
from xtac.dialects.tfl.op import INPUT_COUNT, LiteOp
from xtac.dialects.tfl.options import int_attr
from xtac.dialects.tfl.sources import sparse_constant

VERSION = "xtac.version"
"""A version that overrides the computed one: an integer, or {stored, computed}.

The second form is for a file that gave another version than we compute. It lapses when a pass
changes the op so that it needs something else.
"""

Feature: TypeAlias = Callable[[Any], object]
_FLOAT8 = "float8_e4m3fn float8_e5m2"


def op_version(op: LiteOp) -> int:
    """Return the version that `op` is exported with."""
    computed = computed_version(op)
    pinned = op.attributes.get(VERSION)
    if isinstance(pinned, DictionaryAttr) and pinned.data.get("computed") == int_attr(computed):
        pinned = pinned.data.get("stored")
    return pinned.value.data if isinstance(pinned, IntegerAttr) else computed


def has_spare_version(op: Operation) -> bool:
    """Say whether the file gave `op` a later version than it is known to need."""
    if not isinstance(op.attributes.get(VERSION), DictionaryAttr) or not isinstance(op, LiteOp):
        return False
    # A version that no feature here explains may stand for a later one. A custom op's is its own.
    newest = max((version for version, _ in _FEATURES.get(op.declaration.builtin, ())), default=1)
    return computed_version(op) < op_version(op) <= newest and not _has_unversioned_weights(op)


def _has_unversioned_weights(op: LiteOp) -> bool:
    """The converter has no entry for float layers with 4-bit weights, which old kernels lack."""
    return bool(_weighted("float32", "int4 uint4")(op))


def version_attribute(stored: int, computed: int) -> Attribute:
    return DictionaryAttr({"computed": int_attr(computed), "stored": int_attr(stored)})


def computed_version(op: LiteOp) -> int:
    if operands_of(op):
        for version, feature in _FEATURES.get(op.declaration.builtin, ()):
            if feature(op):
                return version
    return 1


def _operand(index: int, kinds: str) -> Feature:
    wanted = kinds.split()
    return lambda op: index < len(operands_of(op)) and facts(operands_of(op)[index]).kind in wanted


def _result(kinds: str, index: int = 0) -> Feature:
    wanted = kinds.split()
    return lambda op: index < len(op.results) and facts(op.results[index]).kind in wanted


def _both(*features: Feature) -> Feature:
    return lambda op: all(feature(op) for feature in features)


def _either_end(kinds: str) -> Feature:
    first, last = _operand(0, kinds), _result(kinds)
    return lambda op: first(op) or last(op)


def _by_kind(index: int = 0, **versions: int) -> list[tuple[int, Feature]]:
    """One entry for each kind that an operand may have."""
    return [(v, _operand(index, _FLOAT8 if k == "float8" else k)) for k, v in versions.items()]


def _weighted(data: str, weights: str, index: int = 1) -> Feature:
    return _both(_operand(0, data), _operand(index, weights), _result(data))


def _option(name: str, absent: object = False) -> Feature:
    return lambda op: getattr(op, name) != absent


def _rank_above(limit: int) -> Feature:
    return lambda op: rank(operands_of(op)[0]) > limit


def _filter_per_channel(axis: int) -> Feature:
    return lambda op: (len(scales(op.filter)),) == (facts(op.filter).shape or ())[axis:][:1]


def _broadcasts_above_rank_4(op: Any) -> bool:
    return max(rank(op.lhs), rank(op.rhs)) > 4 and facts(op.lhs).shape != facts(op.rhs).shape


def _is_grouped(op: Any) -> bool:
    source, filter = facts(op.input).shape, facts(op.filter).shape
    return bool(source and filter and source[-1] not in (filter[-1], -1))


def _rescales_up(op: Any) -> bool:
    lhs, rhs, result = map(scales, (op.lhs, op.rhs, op.output))
    return bool(lhs and rhs and result and result[0] and lhs[0] * rhs[0] / result[0] >= 1)


def _is_plain_int16(op: Any) -> bool:
    return facts(op.lhs).kind == "int16" and not scales(op.lhs)


_HYBRID = _weighted("float32", "int8")
_HYBRID_LSTM = _weighted("float32", "int8", 2)
_INT16_BY_INT8 = _weighted("int16", "int8")
_ASYMMETRIC = _option("asymmetric_quantize_inputs")
_BIAS_TYPE = _both(_INT16_BY_INT8, _option("quantized_bias_type", "float32"))
_ANY_SCALE_INT16 = _both(_operand(0, "int16"), _result("int16"), _option("pot_scale_int16", True))

_FAMILIES: dict[str, list[tuple[int, Feature]]] = {
    "ABS": [
        (4, lambda op: facts(op.input).kind == "int16" and not scales(op.input)),
        *_by_kind(int32=5, int16=3, int8=2, uint8=2),
    ],
    "ADD": [(5, _is_plain_int16), (3, _ANY_SCALE_INT16), *_by_kind(float16=6, int64=4, int8=2)],
    "ARG_MAX ARG_MIN": _by_kind(bool=3, int8=2),
    "AVERAGE_POOL_2D MAX_POOL_2D LOGISTIC TANH": [
        (3, _both(_operand(0, "int16"), _result("int16"))),
        *_by_kind(int8=2),
    ],
    "BATCH_MATMUL": [*_by_kind(int16=3, int8=2), (4, _both(_HYBRID, _ASYMMETRIC))],
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": [
        *_by_kind(int16=4),
        (3, lambda op: rank(op.input) != 4),
        *_by_kind(int8=2),
    ],
    "BROADCAST_TO": [*_by_kind(float8=4, int8=3, int16=3), (2, lambda op: True)],
    "CAST": [
        (9, _either_end(_FLOAT8)),
        (8, _either_end("int2 uint4")),
        (7, _either_end("bfloat16")),
        (6, _both(_operand(0, "int4"), _result("float32"))),
        (5, _either_end("float64 float16")),
        (4, _either_end("uint16")),
        (3, _either_end("int8")),
        (2, _either_end("uint32")),
    ],
    "CONCATENATION": _by_kind(float8=7, float16=6, int4=5, uint32=4, int16=3, int8=2),
    "CONV_2D": [
        (8, _BIAS_TYPE),
        (6, _is_grouped),
        (4, _weighted("int16", "int16")),
        (3, _weighted("int8", "int8")),
        (7, _weighted("int8", "int4")),
        (5, _both(_HYBRID, _filter_per_channel(0))),
        (2, _HYBRID),
    ],
    "COS SIN": _by_kind(float16=2),
    "DEPTHWISE_CONV_2D": [
        (5, _weighted("int16", "int16")),
        (6, _both(_HYBRID, _filter_per_channel(3))),
        (4, _HYBRID),
        (3, _weighted("int8", "int8")),
        (7, _weighted("int8", "int4")),
        (2, lambda op: (op.dilation_h_factor, op.dilation_w_factor) != (1, 1)),
    ],
    "DEPTH_TO_SPACE GREATER LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": _by_kind(
        int8=2
    ),
    "DEQUANTIZE": [
        (5, _both(_operand(0, "int8"), lambda op: len(scales(op.input)) > 1)),
        *_by_kind(float8=9, uint4=8, int2=7, int4=6, int16=3, float16=3, int8=2),
    ],
    "DIV": [(2, _broadcasts_above_rank_4)],
    "DYNAMIC_UPDATE_SLICE": [
        *_by_kind(bfloat16=6, int4=5, int16=4, float16=3),
        *_by_kind(2, int64=2),
    ],
    "EMBEDDING_LOOKUP": [(4, lambda op: len(scales(op.value)) > 1), *_by_kind(1, int4=4, int2=5)],
    "EQUAL": _by_kind(int16=5, string=3, int8=2),
    "EXP LOG REDUCE_PROD SQRT FLOOR_MOD": _by_kind(int8=2, int16=2),
    "FAKE_QUANT": [(2, _option("narrow_range"))],
    "FILL": _by_kind(1, float8=5, float16=4, int8=3, int16=3, bool=2, string=2),
    "FLOOR_DIV": _by_kind(int16=3, int8=3, float32=2),
    "FULLY_CONNECTED": [
        *_by_kind(1, int2=14),
        (13, _weighted("int16", "int4")),
        (12, _both(_HYBRID, _filter_per_channel(0))),
        (11, _BIAS_TYPE),
        (8, lambda op: sparse_constant(op.filter)),
        (7, _weighted("int16", "int16")),
        (6, lambda op: op.attributes.get(INPUT_COUNT) == int_attr(2)),
        (5, _option("keep_num_dims")),
        (4, _weighted("int8", "int8")),
        (10, _weighted("int8", "int4")),
        (9, _both(_HYBRID, _ASYMMETRIC)),
        (3, _HYBRID),
        (2, _option("weights_format", "DEFAULT")),
    ],
    "GATHER": [
        *_by_kind(float8=8, int4=7),
        *_by_kind(1, int16=6),
        (5, _option("batch_dims", 0)),
        *_by_kind(int16=4, bool=3, int8=2),
    ],
    "GATHER_ND": [*_by_kind(float8=6, bool=5), *_by_kind(1, int16=4), *_by_kind(int16=3, string=2)],
    "GELU": _by_kind(float16=3, int8=2, uint8=2),
    "GREATER_EQUAL LESS MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT": _by_kind(
        int16=3, int8=2
    ),
    "L2_NORMALIZATION": [(2, _result("int8"))],
    "LEAKY_RELU": _by_kind(int16=2),
    "LSTM": [
        (2, _option("kernel_type", "FULL")),
        (5, _weighted("int16", "int8", 2)),
        (4, _both(_HYBRID_LSTM, _ASYMMETRIC)),
        (3, _HYBRID_LSTM),
    ],
    "MAXIMUM MINIMUM": [*_by_kind(int16=4), (3, _broadcasts_above_rank_4), *_by_kind(int8=2)],
    "MUL": [
        (7, _is_plain_int16),
        *_by_kind(float16=8, uint32=7, complex64=6, int64=5, int16=4),
        (3, _rescales_up),
        *_by_kind(int8=2),
    ],
    "NOT_EQUAL": _by_kind(int16=4, string=3, int8=2),
    "PACK": _by_kind(float8=5, uint32=4, int16=3, int8=2),
    "PAD PADV2": [*_by_kind(float8=6, bool=5), (4, _rank_above(4)), *_by_kind(int16=3, int8=2)],
    "QUANTIZE": [
        (5, _either_end("uint4")),
        (4, _either_end("int4")),
        (3, lambda op: len(scales(op.output)) > 1),
        (2, _result("int16")),
    ],
    "RANGE": _by_kind(int64=2),
    "RELU": _by_kind(int16=3, int8=2, uint8=2),
    "RESIZE_BILINEAR": [*_by_kind(int16=4), (3, _option("half_pixel_centers")), *_by_kind(int8=2)],
    "RESIZE_NEAREST_NEIGHBOR": [
        *_by_kind(int16=4),
        (3, lambda op: op.half_pixel_centers or op.align_corners),
        *_by_kind(int8=2),
    ],
    "REVERSE_V2": _by_kind(float8=4, int8=3, bool=2),
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM": [
        (3, _both(_HYBRID, _ASYMMETRIC)),
        (2, _HYBRID),
    ],
    "SELECT": [*_by_kind(uint32=4), (3, lambda op: 5 in map(rank, op.operands)), *_by_kind(int8=2)],
    "SELECT_V2": _by_kind(uint32=2),
    "SIGN": _by_kind(int32=2),
    "SLICE": [
        *_by_kind(float16=8, int4=7, uint32=6),
        (5, _rank_above(4)),
        *_by_kind(int16=4, string=3, int8=2),
    ],
    "SOFTMAX": _by_kind(float16=4, int16=3, int8=2),
    "SPARSE_TO_DENSE": _by_kind(2, int8=3, uint8=3, int64=2),
    "SPLIT": _by_kind(1, float8=5, int16=4, int32=3, int8=2),
    "SPLIT_V": _by_kind(float8=3, int8=2),
    "SQUEEZE": _by_kind(string=2),
    "STRIDED_SLICE": [
        (8, _option("offset")),
        *_by_kind(uint32=7),
        (6, lambda op: op.ellipsis_mask or op.new_axis_mask),
        *_by_kind(string=5),
        (4, _rank_above(4)),
        *_by_kind(bool=3, int8=2),
    ],
    "SUB": [
        (5, _ANY_SCALE_INT16),
        *_by_kind(int64=4),
        (3, _broadcasts_above_rank_4),
        *_by_kind(int8=2),
    ],
    "SVDF": [*_by_kind(int8=3), (4, _both(_HYBRID, _ASYMMETRIC)), (2, _HYBRID)],
    "TILE": _by_kind(int8=3, string=2),
    "TOPK_V2": [(3, _result("int16", 1)), *_by_kind(1, int16=3), *_by_kind(int16=3, int8=2)],
    "TRANSPOSE": [
        *_by_kind(float16=9, bfloat16=8),
        (8, _rank_above(6)),
        *_by_kind(int4=7),
        (6, _rank_above(5)),
        *_by_kind(int16=5),
        (4, _rank_above(4)),
        *_by_kind(bool=3, int8=2),
    ],
    "TRANSPOSE_CONV": [
        (4, _option("fused_activation_function", "NONE")),
        (3, lambda op: not is_absent(op.bias)),
        *_by_kind(1, int8=2),
    ],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        (5, _weighted("int16", "int8", 2)),
        (4, _option("diagonal_recurrent_tensors")),
        (3, _both(_HYBRID_LSTM, _ASYMMETRIC)),
        (2, _HYBRID_LSTM),
    ],
    "UNPACK": _by_kind(float8=6, float16=5, bfloat16=5, int16=4, bool=3, int8=2, uint8=2),
    "WHERE": [(2, lambda op: facts(op.condition).kind != "bool")],
}
_FEATURES = {name: features for names, features in _FAMILIES.items() for name in names.split()}
