"""Flex ops: custom ops that LiteRT hands to TensorFlow's runtime, if the app has linked that."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.control import CustomOp

PREFIX = "Flex"
NO_FLEX_OP = "without TensorFlow's runtime, the model loads only if it has no Flex op"


def flex_name(op: Operation) -> str:
    """Return TensorFlow's name for `op`, or "" if it is no Flex op."""
    code = op.custom_code if isinstance(op, CustomOp) else ""
    return code.removeprefix(PREFIX) if code.startswith(PREFIX) else ""


def needs_tensorflow(op: Operation) -> str | None:
    """The check of the support rule `NO_FLEX_OP`."""
    return f"it has {PREFIX}{name}" if (name := flex_name(op)) else None


def is_list(value: Value) -> bool:
    """Say whether `value` is a variant, as which Flex ops pass a list of tensors."""
    return facts(value).kind == "variant"
