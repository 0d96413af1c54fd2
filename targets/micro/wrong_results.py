"""What a kernel runs and gets wrong, because it ignores an option, a scale or a layout."""

from __future__ import annotations

from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import WEIGHTS_OUTSIDE, constant_elements, constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.quant import Blockwise
from xtac.dialects.tensors import Value, dims, facts, scales, zero_points
from xtac.dialects.tfl.builder import data_operand
from xtac.targets.micro.shapes import misfit
from xtac.targets.micro.target import TARGET, weights_of
from xtac.targets.target import Answer

assumes = partial(TARGET.requires, otherwise=Answer.MISCOMPUTES)

_TANH_SCALE = 2**-7


def _scale_count(value: Value) -> int:
    quantization = facts(value).quantization
    return quantization.scales.size if isinstance(quantization, Blockwise) else len(scales(value))


@assumes("weights are stored inside the flatbuffer")
def weights_are_inside(op: Operation) -> str | None:
    module = op.get_toplevel_object()
    is_outside = isinstance(module, ModuleOp) and WEIGHTS_OUTSIDE in module.attributes
    has_weights = is_outside and any(constant_elements(x) is not None for x in operands_of(op))
    return "they follow it in the file" if has_weights else None


@assumes("the file gives each result its true shape, since none is worked out on loading")
def shapes_are_stored(op: Operation) -> str | None:
    return misfit(op)


@assumes("weights are dense")
def weights_are_dense(op: Operation) -> str | None:
    return "they are sparse" if any(map(tfl.sparse_constant, operands_of(op))) else None


@assumes("what is made float has one scale", tfl.DequantizeOp, tfl.EmbeddingLookupOp)
def widens_by_one_scale(op: tfl.LiteOp) -> str | None:
    count = _scale_count(data_operand(op))
    return f"it has {count}" if count > 1 and facts(op.results[0]).kind == "float32" else None


@assumes("depth_multiplier is what the shapes say", tfl.DepthwiseConv2DOp)
def multiplier_is_true(op: tfl.DepthwiseConv2DOp) -> str | None:
    given, made = dims(op.input)[-1:], dims(op.filter)[-1:]
    is_true = not (given and facts(op.input).is_static) or given[0] * op.depth_multiplier == made[0]
    return None if is_true else f"it is {op.depth_multiplier}, for {given[0]} to {made[0]} channels"


@assumes("an ADD of int32 has no fused activation", tfl.AddOp)
def integer_sum_is_plain(op: tfl.AddOp) -> str | None:
    activation = op.fused_activation_function
    return (
        f"it is {activation}" if facts(op.output).kind == "int32" and activation != "NONE" else None
    )


@assumes("8- and 16-bit data is quantized", tfl.MulOp, tfl.SumOp)
def narrow_data_is_quantized(op: tfl.LiteOp) -> str | None:
    found = facts(op.results[0])
    is_plain = found.kind in ("int8", "int16") and not found.quantization
    return f"this is plain {found.kind}" if is_plain else None


@assumes("GREATER does not compare int16", tfl.GreaterOp)
def is_not_in_16_bits(op: tfl.GreaterOp) -> str | None:
    return "this one does" if facts(op.lhs).kind == "int16" else None


@assumes("RELU6 keeps the scale and the zero point", tfl.Relu6Op)
def clamp_keeps_its_scale(op: tfl.Relu6Op) -> str | None:
    given, made = ((scales(x), zero_points(x)) for x in (op.input, op.output))
    text = f"it makes {facts(op.output).element} of {facts(op.input).element}"
    return None if given == made else text


@assumes("an int8 TANH has a scale of 1/128 and no zero point", tfl.TanhOp)
def tanh_has_its_usual_scale(op: tfl.TanhOp) -> str | None:
    found = facts(op.output)
    if found.kind != "int8" or not scales(op.output):
        return None
    is_usual = abs(scales(op.output)[0] / _TANH_SCALE - 1) < _TANH_SCALE / 2  # Half a step.
    return None if is_usual and not zero_points(op.output)[0] else f"it is {found.element}"


@assumes("SPACE_TO_BATCH_ND does not pad", tfl.SpaceToBatchNdOp)
def does_not_pad(op: tfl.SpaceToBatchNdOp) -> str | None:
    """The kernel never sets its filler, which is 0 only in a clean and roomy arena."""
    amounts = constant_ints(op.paddings)
    return "it pads with what the arena held" if amounts is None or any(amounts) else None


@assumes(
    "a float LSTM has float weights, and every LSTM uses TANH", tfl.UnidirectionalSequenceLSTMOp
)
def lstm_is_usual(op: tfl.UnidirectionalSequenceLSTMOp) -> str | None:
    weights = facts(weights_of(op)).kind
    if facts(op.input).kind == "float32" != weights:
        return f"its weights are {weights}"
    activation = op.fused_activation_function
    return None if activation == "TANH" else f"it uses {activation}"
