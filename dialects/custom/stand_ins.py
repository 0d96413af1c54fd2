"""Using definitions, which need static shapes, on tensors with dynamic lengths.

A definition is run twice, with another number standing in for those lengths each time. What is the
same in both runs does not depend on them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, numpy_dtype
from xtac.dialects.tf.kernels.definition import MISFITS
from xtac.dialects.tf.kernels.tensor import Tensor

# Primes, which no stride divides, and so large that no tensor of that length is folded.
_LENGTHS = 263, 269
_KINDS = ("float32", "complex64", "int32", "int64", "bool")


def stand_ins(values: Sequence[Value]) -> list[list[Tensor]]:
    """Return the operands for each run: one if all are static, and else two. Raises `Unknown`."""
    for found in map(facts, values):
        if found.kind not in _KINDS or found.quantization:
            raise Unknown(f"an operand is of {found.element}")
    runs = 1 if all(facts(x).is_static for x in values) else 2
    return [[_stand_in(x, length) for x in values] for length in _LENGTHS[:runs]]


def _stand_in(x: Value, length: int) -> Tensor:
    shape = [length if n == DYNAMIC else n for n in ranked_shape(x)]
    tensor = Tensor(shape, numpy_dtype(facts(x).kind), x)
    tensor.array = constant_array(x)
    return tensor


def depends_on_a_length() -> Unknown:
    return Unknown("what it does depends on a dynamic length; --input-shape can fix that")


@contextmanager
def misfits_as_unknown(*, is_dynamic: bool = False) -> Iterator[None]:
    """Run a definition. With `is_dynamic`, a stand-in may be what does not fit."""
    try:
        yield
    except MISFITS as error:
        if is_dynamic:
            raise Unknown(f"{depends_on_a_length()}, unless it is damaged") from None
        raise Unknown(f"its operands and attributes do not fit each other: {error}") from None


def merged_shape(tensors: Sequence[Tensor]) -> Shape:
    """Return the shape of a tensor of each run. Raises `Unknown`.

    A length that differs must be a multiple of the dynamic one.
    """
    first, last = tensors[0].shape, tensors[-1].shape
    pairs = list(zip(first, last, strict=False))
    is_multiple = (m == n or m * _LENGTHS[1] == n * _LENGTHS[0] for m, n in pairs)
    if len(first) != len(last) or not all(is_multiple):
        raise depends_on_a_length()
    return tuple(m if m == n else DYNAMIC for m, n in pairs)
