"""What keeps a model from starting: a kernel is missing, or fails in Prepare or in Eval."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_elements, constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import (
    Value,
    all_tensors,
    facts,
    is_absent,
    rank,
    scales,
    zero_points,
)
from xtac.dialects.tfl.builder import data_operand
from xtac.dialects.tfl.detection import POST_PROCESS
from xtac.targets.micro.kernels import NPU_PROGRAM, kernel_of
from xtac.targets.micro.shapes import stored_shape
from xtac.targets.micro.target import LIMITS, TARGET, weights_of

needs = partial(TARGET.requires, stops_loading=True)

_INEXACT = "; a cure needs --allow-inexact"
_LAYERS = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.SVDFOp)
_CONVERSIONS = {
    "float32": ("int8", "int16"),
    "int8": ("int8", "uint8", "int16", "int32"),
    "uint8": ("int8",),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
}
_CAST_RESULTS = ("float32", "int8", "int16", "int32", "uint32", "bool")
_MOST_AXES: dict[type[Operation], int] = {
    **dict.fromkeys((tfl.StridedSliceOp, tfl.L2NormalizationOp, tfl.PReluOp), 4),
    **dict.fromkeys((tfl.SliceOp, tfl.PadOp, tfl.PadV2Op, tfl.TransposeOp), 5),
    **dict.fromkeys((tfl.BatchMatMulOp, tfl.BroadcastToOp), 5),
    **dict.fromkeys((tfl.ConcatenationOp, tfl.ReverseV2Op, tfl.DynamicUpdateSliceOp), 6),
}
_CONSTANT_OPERANDS: dict[type[Operation], tuple[str, ...]] = {
    tfl.BroadcastToOp: ("shape",),
    tfl.ExpandDimsOp: ("dim",),
    tfl.FillOp: ("dims",),
    tfl.TransposeOp: ("perm",),
    tfl.StridedSliceOp: ("begin", "end", "strides"),
    **dict.fromkeys((tfl.PadOp, tfl.PadV2Op), ("padding",)),
    **dict.fromkeys((tfl.ResizeBilinearOp, tfl.ResizeNearestNeighborOp), ("size",)),
    **dict.fromkeys((tfl.SplitOp, tfl.SplitVOp), ("split_dim",)),
}
_INT32_OPERANDS: dict[type[Operation], str] = {
    tfl.ExpandDimsOp: "dim",
    **dict.fromkeys((tfl.GatherOp, tfl.GatherNdOp), "indices"),
    **dict.fromkeys((tfl.PadOp, tfl.PadV2Op), "padding"),
}
_DEEPEST_INDEX = 5
_FURTHEST_SOURCE = 32
_LSTM_OPERANDS = 24
_PLAIN_LSTM = {*range(9), *range(12, 16), 18, 19}
"""The operands of an LSTM with four gates, and no peephole, projection or normalisation."""


def _kinds(values: Iterable[Value]) -> Iterator[str]:
    return (facts(value).kind for value in values)


@needs("TFLite Micro has a kernel for the op")
def has_a_kernel(op: Operation) -> str | None:
    if isinstance(op, tfl.CustomOp):
        if op.custom_code == NPU_PROGRAM:
            return "this is a program for an Ethos-U, which has targets of its own"
        return None if kernel_of(op) else f"{op.custom_code} has none, unless the app adds one"
    return None if kernel_of(op) else f"{tfl.builtin_name(op)} has none"


@needs("no tensor holds strings or lists")
def elements_have_a_size(op: Operation) -> str | None:
    odd = (kind for kind in _kinds(all_tensors(op)) if kind in ("string", "variant"))
    return next((f"one is {kind}" for kind in odd), None)


@needs("weights are not float16", tfl.DequantizeOp)
def reads_no_halves(op: tfl.DequantizeOp) -> str | None:
    return "these are" if facts(op.input).kind == "float16" else None


@needs("the kernel is written for the type of its data", tfl.LiteOp)
def data_has_a_kernel(op: tfl.LiteOp) -> str | None:
    kernel = kernel_of(op)
    if not (kernel and kernel.kinds) or (kind := facts(data_operand(op)).kind) in kernel.kinds:
        return None
    offer = _INEXACT * (kind == "uint8" and isinstance(op, _LAYERS))
    return f"it is {kind}, and the kernel takes {', '.join(kernel.kinds)}{offer}"


@needs(
    "weights are float32 for floats, int8 for integers, or int4 for int8; no layer is hybrid",
    *_LAYERS,
)
def weights_suit_the_data(op: tfl.LiteOp) -> str | None:
    data, weights = facts(data_operand(op)).kind, facts(weights_of(op)).kind
    is_per_row = isinstance(op, tfl.FullyConnectedOp) and len(scales(op.filter)) > 1
    unpacks = isinstance(op, tfl.Convolution | tfl.FullyConnectedOp) and not is_per_row
    allowed = {"float32": ["float32"], "int8": ["int8", *["int4"] * unpacks]}.get(data, ["int8"])
    scaled = " with a scale for each row" * (is_per_row and weights == "int4")
    offer = _INEXACT * (data == "float32" and bool(facts(weights_of(op)).quantization))
    return None if weights in allowed else f"they are {weights}{scaled}, for {data}{offer}"


@needs(
    "a layer's result has the type of its data, as have both factors of a BATCH_MATMUL",
    *(tfl.Conv2DOp, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
)
def layer_keeps_its_type(op: tfl.LiteOp) -> str | None:
    kind, others = facts(data_operand(op)).kind, list[Value](op.results)
    others += [op.y] if isinstance(op, tfl.BatchMatMulOp) else []
    return next((f"one is {other}, for {kind}" for other in _kinds(others) if other != kind), None)


@needs("a table that is looked up as floats has no zero point", tfl.EmbeddingLookupOp)
def table_is_symmetric(op: tfl.EmbeddingLookupOp) -> str | None:
    zeros = zero_points(op.value)[:1]
    return f"it is {zeros[0]}" if any(zeros) and facts(op.output).kind == "float32" else None


@needs("a PRELU of int16 has slopes of int8", tfl.PReluOp)
def slopes_are_narrow(op: tfl.PReluOp) -> str | None:
    return "they are int16" if facts(op.rhs).kind == "int16" else None


@needs("8- and 16-bit sums are quantized", tfl.AddOp, tfl.SubOp, tfl.SquaredDifferenceOp)
def narrow_sums_are_quantized(op: tfl.Binary) -> str | None:
    found = facts(op.output)
    is_plain = found.kind in ("int8", "int16") and not found.quantization
    return f"this is plain {found.kind}" if is_plain else None


@needs(
    "QUANTIZE makes one scale, makes uint8 only of int8, and makes only int8 of uint8",
    tfl.QuantizeOp,
)
def conversion_exists(op: tfl.QuantizeOp) -> str | None:
    given, made = facts(op.input).kind, facts(op.output).kind
    if made not in _CONVERSIONS.get(given, ()):
        return f"it makes {made} of {given}"
    return None if len(scales(op.output)) == 1 else f"it makes {len(scales(op.output))} scales"


@needs(f"CAST makes one of {', '.join(_CAST_RESULTS)}", tfl.CastOp)
def cast_makes_a_number(op: tfl.CastOp) -> str | None:
    return None if (kind := facts(op.output).kind) in _CAST_RESULTS else f"it makes {kind}"


@needs("a place or a shape comes out as int32", tfl.ArgReduction, tfl.ShapeOp)
def counts_in_int32(op: tfl.LiteOp) -> str | None:
    return None if (kind := facts(op.results[0]).kind) == "int32" else f"it is {kind}"


@needs("indices, amounts of padding and a new axis are int32", *_INT32_OPERANDS)
def indexes_in_int32(op: tfl.LiteOp) -> str | None:
    kind = facts(getattr(op, _INT32_OPERANDS[type(op)])).kind
    return None if kind == "int32" else f"they are {kind}"


@needs("int64 values come from inputs and constants, since no kernel makes them of another type")
def longs_are_given(op: Operation) -> str | None:
    pending, seen = [op], {op}
    for reader in islice(pending, _FURTHEST_SOURCE):
        longs = [x for x in operands_of(reader) if facts(x).kind == "int64"]
        if reader is not op and operands_of(reader) and not longs:
            return f"one comes from a {tfl.builtin_name(reader)}"
        sources = {x.op: None for x in longs if isinstance(x, OpResult) and x.op not in seen}
        seen.update(sources)
        pending += [source for source in sources if not isinstance(source, tfl.Stateful)]
    return None


@needs(f"GATHER_ND indexes at most {_DEEPEST_INDEX} axes", tfl.GatherNdOp)
def index_is_short(op: tfl.GatherNdOp) -> str | None:
    depth = (facts(op.indices).shape or (0,))[-1]
    return f"it indexes {depth}" if depth > _DEEPEST_INDEX else None


@needs("the operands that decide the result's shape are constant", *_CONSTANT_OPERANDS)
def sizes_are_constant(op: tfl.LiteOp) -> str | None:
    names = _CONSTANT_OPERANDS[type(op)]
    computed = (name for name in names if constant_elements(getattr(op, name)) is None)
    return next((f"'{name}' is computed" for name in computed), None)


@needs("the file gives a reshaped tensor as many elements as its operand", tfl.Reshaping)
def reshape_keeps_its_size(op: tfl.Reshaping) -> str | None:
    given, made = (math.prod(stored_shape(x)) for x in (op.input, op.output))
    return None if given == made else f"it has {made}, for {given}"


@needs(f"{POST_PROCESS} reads floats", tfl.CustomOp)
def detects_in_floats(op: tfl.CustomOp) -> str | None:
    kinds = _kinds(op.operands if op.custom_code == POST_PROCESS else ())
    return next((f"an operand is {kind}" for kind in kinds if kind != "float32"), None)


@needs(
    "the rank is at most 4 for STRIDED_SLICE, L2_NORMALIZATION and a float PRELU, 6 for "
    "CONCATENATION, REVERSE_V2 and DYNAMIC_UPDATE_SLICE, and else 5",
    *_MOST_AXES,
)
def rank_fits(op: tfl.LiteOp) -> str | None:
    if isinstance(op, tfl.PReluOp) and facts(op.output).kind != "float32":
        return None
    found = max(map(rank, all_tensors(op)))
    return f"it is {found}" if found > _MOST_AXES[type(op)] else None


@needs(f"a CONCATENATION has at most {LIMITS.most_joined} operands", tfl.ConcatenationOp)
def joins_few(op: tfl.ConcatenationOp) -> str | None:
    count = len(operands_of(op))
    return f"it has {count}" if count > LIMITS.most_joined else None


@needs("there is no fused activation", tfl.ConcatenationOp, tfl.L2NormalizationOp)
def has_no_activation(op: tfl.ConcatenationOp | tfl.L2NormalizationOp) -> str | None:
    activation = op.fused_activation_function
    return None if activation == "NONE" else f"it is {activation}"


@needs(
    "an op that picks among int8 values keeps their scale and zero point",
    *(tfl.ConcatenationOp, tfl.Pool, tfl.ReduceMaxOp, tfl.ReduceMinOp),
)
def picks_at_one_scale(op: tfl.LiteOp) -> str | None:
    (result,), slack = op.results, 1e-6 * isinstance(op, tfl.Pool)
    if not scales(result) or (facts(result).kind != "int8" and not slack):
        return None
    for value in operands_of(op):
        is_moved = scales(value) and abs(scales(value)[0] - scales(result)[0]) > slack
        if is_moved or zero_points(value)[:1] not in ((), zero_points(result)[:1]):
            return f"it makes {facts(result).element} of {facts(value).element}"
    return None


@needs("STRIDED_SLICE has a range for each axis, with no new axis or offset", tfl.StridedSliceOp)
def ranges_are_plain(op: tfl.StridedSliceOp) -> str | None:
    begin = constant_ints(op.begin) or ()
    if op.new_axis_mask or op.ellipsis_mask:
        return "it has a new axis" if op.new_axis_mask else "it has an ellipsis"
    if op.offset and any(begin):
        return "its ends are offsets"
    return None if len(begin) == rank(op.input) else f"it has {len(begin)}, for {rank(op.input)}"


@needs("a permutation has no negative axis", tfl.TransposeOp)
def axes_count_up(op: tfl.TransposeOp) -> str | None:
    perm = constant_ints(op.perm) or ()
    return f"it is {list(perm)}" if min(perm, default=0) < 0 else None


@needs(
    f"an LSTM has all {_LSTM_OPERANDS} operands and four gates, with no peephole, projection or "
    "layer normalisation",
    tfl.UnidirectionalSequenceLSTMOp,
)
def lstm_is_plain(op: tfl.UnidirectionalSequenceLSTMOp) -> str | None:
    operands = operands_of(op)
    if len(operands) != _LSTM_OPERANDS:
        return f"it has {len(operands)} operands"
    for slot, value in zip(op.declaration.operands, operands, strict=True):
        if is_absent(value) == (slot.index in _PLAIN_LSTM):
            return f"it {'lacks' if is_absent(value) else 'has'} {slot.name}"
    return None
