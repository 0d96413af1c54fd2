"""The rules on quantized weights and tables, and on 16-bit activations.

The accelerator computes 8-bit tensors in floats, and has a kernel of its own for products with
quantized weights. It takes a 16-bit tensor for plain integers.
"""

from __future__ import annotations

from functools import partial

from xtac.dialects import tfl
from xtac.dialects.quant import Blockwise
from xtac.dialects.tensors import all_tensors, bits, dims, facts, scales, uniform
from xtac.targets.litert_gpu.operands import is_constant, lengths_by_place, places, shown
from xtac.targets.litert_gpu.repeats import by_form
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_or_fails = partial(TARGET.requires, otherwise=Answer.FAILS_LATE)
_or_miscomputes = partial(TARGET.requires, otherwise=Answer.MISCOMPUTES)


@TARGET.requires("a constant that is dequantized is float16, or has 4 or 8 bits", tfl.DequantizeOp)
@by_form
def dequantized_constant_converts(op: tfl.DequantizeOp) -> str | None:
    kind = facts(op.input).kind
    converts = kind in ("float16", "int8", "uint8", "int4")
    return f"it is {kind}" if is_constant(op.input) and not converts else None


@_or_fails(
    "a constant that is read as a tensor is not int16",
    *(tfl.ConcatenationOp, tfl.PackOp, tfl.GatherOp, tfl.Select, tfl.Binary),
)
@by_form
def wide_constant_is_not_read(op: tfl.LiteOp) -> str | None:
    wide = (x for x in op.operands if facts(x).kind == "int16" and is_constant(x))
    return next((f"one ({shown(x)}) is" for x in wide), None)


@_or_fails("an embedding table is not quantized in blocks", tfl.EmbeddingLookupOp)
def table_has_no_blocks(op: tfl.EmbeddingLookupOp) -> str | None:
    return "it is" if isinstance(facts(op.value).quantization, Blockwise) else None


@_or_fails("weights that are quantized in blocks are int4", tfl.FullyConnectedOp)
@by_form
def blocks_are_int4(op: tfl.FullyConnectedOp) -> str | None:
    weights = facts(op.filter)
    has_blocks = isinstance(weights.quantization, Blockwise)
    return f"they are {weights.kind}" if has_blocks and weights.kind != "int4" else None


@_or_fails("a filter has more than 2 bits", tfl.Conv2DOp)
@by_form
def filter_converts(op: tfl.Conv2DOp) -> str | None:
    return "it is int2" if facts(op.filter).kind == "int2" else None


@_or_miscomputes("a quantized embedding table has a scale for each row", tfl.EmbeddingLookupOp)
def table_has_row_scales(op: tfl.EmbeddingLookupOp) -> str | None:
    """It copies what scales there are, and leaves those of the other rows at 0."""
    is_short = len(scales(op.value)) == 1 and dims(op.value)[:1] != (1,)
    return f"it is {shown(op.value)}, with one scale" if is_short else None


@_or_miscomputes("the rows of a packed embedding table fill whole bytes", tfl.EmbeddingLookupOp)
def rows_fill_bytes(op: tfl.EmbeddingLookupOp) -> str | None:
    kind = facts(op.value).kind
    is_ragged = (0, *dims(op.value))[-1] * bits(kind) % 8
    return f"it is {shown(op.value)} {kind}" if is_ragged else None


@_or_miscomputes(
    "FULLY_CONNECTED with quantized weights keeps the axes of its input", tfl.FullyConnectedOp
)
@by_form
def quantized_product_keeps_axes(op: tfl.FullyConnectedOp) -> str | None:
    """Only the float kernel reshapes its result. With this one, the next op may not even load."""
    if not facts(op.filter).quantization or not is_constant(op.filter):
        return None
    given, made = (lengths_by_place(x, places(x)) | {"C": 0} for x in (op.input, op.output))
    return None if given == made else f"it makes {shown(op.output)} from {shown(op.input)}"


@_or_miscomputes("a 1x1 filter of int8 or int4 has neither strides nor groups", tfl.Conv2DOp)
@by_form
def quantized_point_filter_is_plain(op: tfl.Conv2DOp) -> str | None:
    """It runs as FULLY_CONNECTED, whatever the options are."""
    shape = dims(op.filter)
    is_narrow = uniform(op.filter) and facts(op.filter).kind in ("int8", "int4")
    if not is_narrow or shape[1:3] != (1, 1) or not is_constant(op.filter):
        return None
    if (op.stride_h, op.stride_w) != (1, 1):
        return f"its strides are {op.stride_h}x{op.stride_w}"
    is_grouped = dims(op.input)[-1:] not in (shape[-1:], ())
    return f"it is {shown(op.filter)}, for {shown(op.input)}" if is_grouped else None


@_or_miscomputes("the quantized filter of a float convolution is signed", tfl.Conv2DOp)
@by_form
def hybrid_filter_is_signed(op: tfl.Conv2DOp) -> str | None:
    """The CPU reads it as int8, whatever its type says, and old converters relied on that."""
    kinds = facts(op.input).kind, facts(op.filter).kind
    return "it is uint8" if kinds == ("float32", "uint8") else None


@_or_miscomputes(
    "an op on quantized int16 only moves or picks values",
    *(tfl.Arithmetic, tfl.AbsOp, tfl.Comparison, tfl.SumOp, tfl.ReduceProdOp),
)
@by_form
def wide_values_are_not_scaled(op: tfl.LiteOp) -> str | None:
    held = {uniform(x) for x in all_tensors(op) if facts(x).kind == "int16"} - {None}
    only_picks = isinstance(op, tfl.AbsOp | tfl.Comparison) and len(held) == 1
    return "it ignores the scales" if held and not only_picks else None
