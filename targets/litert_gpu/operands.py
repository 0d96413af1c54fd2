"""Tensors as the accelerator sees them when it chooses its ops."""

from __future__ import annotations

from contextvars import ContextVar

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, NO_DATA, constant_ints, is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.precision import Precision
from xtac.dialects.tensors import Value, describe_shape, dims, facts, is_absent, rank, scales

PRECISION = ContextVar("precision", default=Precision.FP16)
"""The floats of the target that is judging an op."""


def is_half_weight(op: object) -> bool:
    """Say whether `op` widens a float16 constant. The accelerator reads through such an op."""
    return type(op) is tfl.DequantizeOp and facts(op.input).kind == "float16" and _is_data(op.input)


def _is_data(value: Value) -> bool:
    return type(value) is OpResult and is_tensor_source(value.op) and is_constant(value)


def is_constant(value: Value) -> bool:
    if type(value) is not OpResult:
        return False
    op = value.op
    if operands_of(op) or not is_tensor_source(op):
        return type(op) is tfl.DequantizeOp and is_half_weight(op)
    return not (IS_VARIABLE in op.attributes or NO_DATA in op.attributes or is_absent(value))


def is_runtime(value: Value) -> bool:
    return not is_constant(value) and not is_absent(value)


def runtime_count(op: Operation) -> int:
    return sum(map(is_runtime, operands_of(op)))


def shown(value: Value) -> str:
    return describe_shape(facts(value).shape)


def has_many_scales(value: Value) -> bool:
    return len(scales(value)) > 1


def is_real(value: Value) -> bool:
    """Say whether the accelerator holds `value` as floats, as it does quantized tensors."""
    found = facts(value)
    return found.kind in ("float32", "float16") or (
        found.quantization is not None and found.kind in ("int8", "uint8", "int4")
    )


# The accelerator holds every tensor as batch, height, width and channels.
_PLACES = ("", "B", "BC", "BWC", "BHWC")


def places(value: Value) -> str:
    """Return where the accelerator puts each axis of a tensor that it computes."""
    return _PLACES[rank(value)]


def reduces_channels(op: tfl.Reduction) -> bool:
    last = rank(op.input) - 1
    return last > 0 and not {-1, last}.isdisjoint(constant_ints(op.axes) or ())


def lengths_by_place(value: Value, letters: str) -> dict[str, int]:
    """Name the last axes of `value` by the last `letters`, and return those longer than 1."""
    return {p: n for p, n in zip(letters[::-1], dims(value)[::-1], strict=False) if n != 1}
