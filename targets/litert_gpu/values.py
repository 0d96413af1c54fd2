"""Ops that the accelerator computes wrongly for some values only. Noise shows few of these.

An op is taken where the range analysis rules those values out.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.precision import Precision
from xtac.dialects.tensors import dims, facts, numpy_dtype, rank
from xtac.dialects.tfl.range_analysis import range_of
from xtac.targets.litert_gpu.operands import PRECISION, is_real, reduces_channels
from xtac.targets.litert_gpu.repeats import by_form_unless
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_or_miscomputes = partial(TARGET.requires, otherwise=Answer.MISCOMPUTES)

_POOLING_STARTS_AT = -10000
_NARROW = ("int8", "uint8", "int16", "uint16")
_SPELLED_OUT_POWERS = (2, 3)


@_or_miscomputes("an int32 constant of one element is exact in float32", tfl.Binary, tfl.AddNOp)
@by_form_unless(lambda op: facts(operands_of(op)[0]).kind == "int32")
def scalar_survives_float(op: tfl.Elementwise) -> str | None:
    for value in operands_of(op):
        if facts(value).kind == "int32" and facts(value).size == 1:
            (number,) = constant_ints(value) or (0,)
            if int(np.float32(number)) != number:
                return f"it is {number}"
    return None


@_or_miscomputes("an integer that is cast to 8 or 16 bits fits them", tfl.CastOp)
def cast_does_not_wrap(op: tfl.CastOp) -> str | None:
    given, made = facts(op.input), facts(op.output)
    if made.kind not in _NARROW or "int" not in given.kind or is_real(op.input):
        return None
    limits, held = np.iinfo(numpy_dtype(made.kind)), range_of(op.input)
    return None if held.is_within(limits.min, limits.max) else f"it can be {held}"


@_or_miscomputes(f"a pooled maximum is at least {_POOLING_STARTS_AT}", tfl.MaxPool2DOp)
def pool_stays_above_its_start(op: tfl.MaxPool2DOp) -> str | None:
    low = max(range_of(op.input).low, range_of(op.output).low)  # An activation can lift it.
    return f"it can be {low:g}" if low < _POOLING_STARTS_AT else None


@_or_miscomputes(
    "channels whose maximum or minimum is taken are finite", tfl.ReduceMaxOp, tfl.ReduceMinOp
)
def compared_channels_are_finite(op: tfl.Reduction) -> str | None:
    """It masks lanes by multiplying with zero, and so loses the three beside an infinity."""
    if not is_real(op.input) or not reduces_channels(op):
        return None
    held = range_of(op.input)
    return f"they can be {held}" if held.magnitude > PRECISION.get().largest else None


@_or_miscomputes("what TOPK_V2 ranks is above the lowest float", tfl.TopKV2Op)
def ranked_values_beat_the_start(op: tfl.TopKV2Op) -> str | None:
    low = range_of(op.input).low
    return f"it can be {low:g}" if low <= -PRECISION.get().largest else None


@_or_miscomputes("PADV2 pads with a number that the GPU's floats hold", tfl.PadV2Op)
def padding_is_finite(op: tfl.PadV2Op) -> str | None:
    value = constant_array(op.constant_values)
    if value is None or (np.abs(value.astype(float)) <= PRECISION.get().largest).all():
        return None
    return f"it is {value.item():g}"


@_or_miscomputes(
    "padding that is merged into a convolution or a pool is like that op's own",
    *(tfl.Convolution, tfl.Pool),
)
def merged_padding_is_neutral(op: tfl.Convolution | tfl.Pool) -> str | None:
    """A convolution pads with 0, and a pool skips its padding."""
    pad = op.input.owner
    if not isinstance(pad, tfl.PadOp | tfl.PadV2Op) or not op.input.has_one_use():
        return None
    amounts = constant_ints(pad.padding) or ()
    if any(amounts[:2] + amounts[6:]) or not any(amounts) or facts(op.input).quantization:
        return None
    filler = range_of(pad.constant_values) if isinstance(pad, tfl.PadV2Op) else None
    value = filler.high if filler else 0
    if isinstance(op, tfl.MaxPool2DOp):
        window = (op.filter_height,) * 2 + (op.filter_width,) * 2
        sees_data = all(n < length for n, length in zip(amounts[2:6], window, strict=True))
        is_neutral = op.padding == "VALID" and sees_data and value <= range_of(pad.input).low
    else:
        is_neutral = isinstance(op, tfl.Convolution) and value == 0
    return None if is_neutral else f"{tfl.builtin_name(op)} reads padding of {value:g}"


@_or_miscomputes("a floor that keeps a LOG finite is one that the GPU's floats hold", tfl.LogOp)
def floor_does_not_vanish(op: tfl.LogOp) -> str | None:
    low = range_of(op.input).low
    vanishes = Precision.FP32.smallest <= low < PRECISION.get().smallest
    return f"it is {low:g}" if vanishes else None


@_or_miscomputes(
    "an update neither starts below 0 nor ends past the largest int32", tfl.DynamicUpdateSliceOp
)
def start_needs_no_clamp(op: tfl.DynamicUpdateSliceOp) -> str | None:
    held = range_of(op.start_indices)
    most = np.iinfo(np.int32).max - max(dims(op.update), default=0)
    return None if not rank(op.input) or held.is_within(0, most) else f"its start can be {held}"


@_or_miscomputes("a base that can be negative has a power of 2 or 3, or no whole one", tfl.PowOp)
def power_keeps_its_sign(op: tfl.PowOp) -> str | None:
    powers = constant_array(op.rhs)
    if powers is not None:
        is_spelled_out = powers.size == 1 and powers.item() in _SPELLED_OUT_POWERS
        if is_spelled_out or (powers != np.floor(powers)).all():
            return None
    low = range_of(op.lhs).low
    return f"the base can be {low:g}" if low < 0 else None


@_or_miscomputes("a constant base of one element is not 0, 2 or 3", tfl.PowOp)
def base_is_not_read_as_power(op: tfl.PowOp) -> str | None:
    """It computes 2 ** x as x ** 2, and 0 ** x as 0."""
    base = constant_array(op.lhs)
    is_wrong = base is not None and base.size == 1 and base.item() in (0, *_SPELLED_OUT_POWERS)
    return f"it is {base.item():g}" if base is not None and is_wrong else None
