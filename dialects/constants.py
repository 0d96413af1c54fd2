"""Which values are constant, and what they hold."""

from __future__ import annotations

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation, OpResult

from xtac.dialects.construction import kept_on
from xtac.dialects.elements import ELEMENTS, Elements, expanded, to_array
from xtac.dialects.limits import MOST_RANK
from xtac.dialects.notes import has_note
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, numpy_dtype

# By name, so that asking does not load the `arith` and `tf` dialects.
_DENSE_CONSTANTS = frozenset(
    {"tfl.pseudo_const", "tfl.pseudo_qconst", "arith.constant", "tf.Const", "stablehlo.constant"}
)
_TENSOR_SOURCES = _DENSE_CONSTANTS | {
    "tfl.pseudo_sparse_const",
    "tfl.pseudo_sparse_qconst",
    "tfl.no_value",
}

_UNDECLARED = UnregisteredOp.name
_MAYBE_DENSE = _DENSE_CONSTANTS | {_UNDECLARED}

IS_VARIABLE = "tfl.is_variable"
"""Marks a constant op that stands for a tensor in which an op such as LSTM keeps its state."""

NO_DATA = "xtac.no_data"
"""Marks a constant op whose tensor has no data in the file: its zeros are a placeholder."""


WEIGHTS_OUTSIDE = "xtac.weights_outside"
"""Marks a module whose file has the data of its constants after the flatbuffer."""


def is_tensor_source(op: Operation) -> bool:
    """Say whether `op` only names a tensor, or the lack of one. A .tflite file has no op for it."""
    name = op.name
    return name in _TENSOR_SOURCES or (name == _UNDECLARED and op_name(op) in _TENSOR_SOURCES)


def is_mutable(value: Value) -> bool:
    """Say whether the tensor behind `value` is written in place, which SSA cannot show."""
    is_state = type(value) is OpResult and IS_VARIABLE in value.op.attributes
    return is_state or has_note(value, "slot")


def constant_elements(value: Value) -> Elements | None:
    """Return the attribute that holds `value`, if it is a dense constant."""
    if type(value) is not OpResult or value.op.name not in _MAYBE_DENSE:
        return None
    if value.op.name == _UNDECLARED and op_name(value.op) not in _DENSE_CONSTANTS:
        return None
    elements = value.op.get_attr_or_prop("value")
    if NO_DATA in value.op.attributes or is_mutable(value) or not isinstance(elements, ELEMENTS):
        return None
    return elements if elements.type is value._type else expanded(elements, value._type)


def constant_array(value: Value) -> Array | None:
    """Return the stored elements of `value`, read-only, if it is a dense constant."""
    elements = constant_elements(value)
    found = facts(value)
    if elements is None or found.kind in ("resource", "variant"):
        return None
    array = to_array(elements)
    # MLIR holds the data of an unsigned quantized constant as signless integers.
    return array.view(numpy_dtype(found.kind)) if found.quantization else array


def constant_ints(value: Value) -> tuple[int, ...] | None:
    """Return a constant of integers, such as a shape or a permutation, flattened."""
    elements, found = constant_elements(value), facts(value)
    if elements is None or found.size > MOST_RANK:  # A long one would be a copy of weights.
        return _ints(value)
    return kept_on(elements, ("ints", found.kind), lambda _: _ints(value))


def _ints(value: Value) -> tuple[int, ...] | None:
    array = constant_array(value)
    return tuple(array.ravel().tolist()) if array is not None and array.dtype.kind in "iu" else None


def known_ints(value: Value) -> tuple[int, ...]:
    """As `constant_ints`, for shape rules. Raises `Unknown`."""
    found = constant_ints(value)
    if found is None:
        raise Unknown("an operand that decides the shape is not constant")
    return found


def known_int(value: Value) -> int:
    """As `known_ints`, for an axis or a count."""
    found = known_ints(value)
    if len(found) != 1:
        raise Unknown(f"an axis or a count is one number; it is {len(found)}")
    return found[0]
