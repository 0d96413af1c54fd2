"""What the delegate accepts, builds, and computes wrongly.

Its parsers in model_builder.cc ignore some options. It holds each tensor as batch, height, width
and channels by the tensor's own rank, and its kernels in common/tasks/ take those at face value.
"""

from __future__ import annotations

from functools import partial
from math import prod

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints
from xtac.dialects.tensors import Value, dims, facts, rank
from xtac.targets.litert_gpu import counting, faults, lanes, portable, values
from xtac.targets.litert_gpu.operands import (
    is_constant,
    lengths_by_place,
    places,
    runtime_count,
    shown,
)
from xtac.targets.litert_gpu.repeats import by_form
from xtac.targets.target import Answer
from xtac.targets.tflite_gpu.target import TARGET

_WRONG = Answer.MISCOMPUTES
_or_miscomputes = partial(TARGET.requires, otherwise=_WRONG)

TARGET.shares(portable.has_no_adjoint, _WRONG, text="BATCH_MATMUL transposes no operand")
TARGET.shares(faults.constant_lines_up, _WRONG)
TARGET.shares(faults.condition_lines_up, _WRONG)
TARGET.shares(faults.batch_is_not_padded, _WRONG)
TARGET.shares(faults.gathers_without_batch, _WRONG)
TARGET.shares(faults.crops_as_it_would_pad, _WRONG)
TARGET.shares(faults.reads_a_matrix, _WRONG)
TARGET.shares(lanes.spare_lanes_are_finite, _WRONG)
TARGET.shares(values.pool_stays_above_its_start, _WRONG)
TARGET.shares(values.compared_channels_are_finite, _WRONG)
TARGET.shares(values.padding_is_finite, _WRONG)
TARGET.shares(values.merged_padding_is_neutral, _WRONG)
TARGET.shares(values.floor_does_not_vanish, _WRONG)
TARGET.shares(counting.whole_floats_are_counted, _WRONG)


def _held(value: Value) -> dict[str, int]:
    """Return the lengths above 1 of a computed tensor, by where the delegate holds them."""
    return lengths_by_place(value, places(value))


@_or_miscomputes("computed factors have 3 or 4 dimensions, and one batch", tfl.BatchMatMulOp)
@by_form
def factors_have_one_batch(op: tfl.BatchMatMulOp) -> str | None:
    batches = {prod(dims(x)[:-2]) for x in (op.x, op.y, op.output)}
    if is_constant(op.y) or (min(rank(op.x), rank(op.y)) > 2 and len(batches) == 1):
        return None
    return f"they are {shown(op.x)} and {shown(op.y)}"


@_or_miscomputes("computed operands line up with the result's axes", tfl.Binary)
@by_form
def operands_line_up(op: tfl.Binary) -> str | None:
    wanted = places(op.output)
    if runtime_count(op) < 2 or all(_held(x) == lengths_by_place(x, wanted) for x in op.operands):
        return None
    return f"they are {shown(op.lhs)} and {shown(op.rhs)}"


@_or_miscomputes("ADD broadcasts only the operand that the delegate puts second", tfl.AddOp)
@by_form
def adds_to_a_whole_tensor(op: tfl.AddOp) -> str | None:
    """It swaps operands of equal channels if the first is no larger, whatever their batches."""
    first, second = op.lhs, op.rhs
    one, other = _held(first), _held(second)
    is_within = all(one.get(place, 1) <= other.get(place, 1) for place in "HW")
    is_swapped = is_within and one.get("C") == other.get("C")
    if is_constant(first) or (is_swapped and not is_constant(second)):
        first, second = second, first
    return None if _held(first) == _held(op.output) else f"it widens {shown(first)}"


@_or_miscomputes("FULLY_CONNECTED keeps the leading axes of its input", tfl.FullyConnectedOp)
@by_form
def rows_stay_in_place(op: tfl.FullyConnectedOp) -> str | None:
    if not is_constant(op.filter) or _held(op.input) | {"C": 0} == _held(op.output) | {"C": 0}:
        return None
    return f"it makes {shown(op.output)} from {shown(op.input)}"


@_or_miscomputes("the axes that MEAN drops move no other", tfl.MeanOp)
def mean_leaves_axes_in_place(op: tfl.MeanOp) -> str | None:
    if op.keep_dims or not rank(op.input):
        return None
    dropped = {places(op.input)[axis] for axis in op.reduced_axes()}
    kept = {place: n for place, n in _held(op.input).items() if place not in dropped}
    return (
        None if kept == _held(op.output) else f"it makes {shown(op.output)} from {shown(op.input)}"
    )


@_or_miscomputes("CUMSUM is inclusive and runs forwards, on an axis that it finds", tfl.CumsumOp)
def sums_where_it_should(op: tfl.CumsumOp) -> str | None:
    if op.exclusive or op.reverse:
        return "it is exclusive" if op.exclusive else "it is reversed"
    (axis,) = constant_ints(op.axis) or (-1,)
    is_found = axis >= 0 and places(op.input)[axis] == "BHWC"[axis - rank(op.input)]
    return None if is_found else f"it is axis {axis} of {shown(op.input)}"


@_or_miscomputes("a condition is not broadcast over 2 to 4 channels", tfl.Select)
@by_form
def condition_fills_the_lanes(op: tfl.Select) -> str | None:
    """The kernel only tells such a condition by its having fewer groups of 4 than the result."""
    is_narrow = "C" not in _held(op.condition) and facts(op.condition).size > 1
    channels = _held(op.output).get("C", 1)
    return f"there are {channels}" if is_narrow and 1 < channels <= 4 else None


@_or_miscomputes("TRANSPOSE_CONV has no fused activation", tfl.TransposeConvOp)
@by_form
def upsampling_has_no_activation(op: tfl.TransposeConvOp) -> str | None:
    """This matters where the file gives the op an older version than that needs."""
    activation = op.fused_activation_function
    return None if activation == "NONE" else f"it has {activation}, which is ignored"


@_or_miscomputes("PADV2 pads with a float32 that six decimals hold", tfl.PadV2Op)
def padding_survives_printing(op: tfl.PadV2Op) -> str | None:
    """The value is read as a float32 whatever its type, and printed into the kernel."""
    stored = constant_array(op.constant_values)
    if stored is None or facts(op.constant_values).kind != "float32":
        return "it is stored as another type"
    value = stored.item()
    return None if abs(round(value, 6) - value) <= 1e-4 * abs(value) else f"it is {value:g}"
