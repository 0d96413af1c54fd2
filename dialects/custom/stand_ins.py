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

_KINDS = ("float32", "complex64", "int32", "int64", "bool")
_SHORTEST = 257
"""No tensor of this length is folded."""
_LONGEST = 1 << 20
_NO_BOUND = (1 << 31) - 1
"""As the end of a slice, it lies past any axis."""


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


class StandIns:
    """Raises `Unknown`."""

    def __init__(self, values: Sequence[Value]) -> None:
        for found in map(facts, values):
            if found.kind not in _KINDS or found.quantization:
                raise Unknown(f"an operand is of {found.element}")
        self.is_dynamic = any(DYNAMIC in ranked_shape(x) for x in values)
        # They lie past the bounds of any slice, and no stride divides both.
        first = max(_SHORTEST, _largest_bound(values) + 1) | 1 if self.is_dynamic else 1
        if first > _LONGEST:
            raise depends_on_a_length()
        self._lengths = first, first + 2
        self.runs = [
            [_stand_in(x, n) for x in values] for n in self._lengths[: 1 + self.is_dynamic]
        ]
        """The operands for each run."""

    def shape(self, tensors: Sequence[Tensor]) -> Shape:
        """Return that of a tensor of each run, whose lengths are fixed or grow in proportion."""
        first, last = tensors[0].shape, tensors[-1].shape
        pairs = list(zip(first, last, strict=False))
        fits = all(m == n or m * self._lengths[1] == n * self._lengths[0] for m, n in pairs)
        # A slice may be empty only for lengths as long as these.
        if len(first) != len(last) or not fits or (self.is_dynamic and 0 in first):
            raise depends_on_a_length()
        return tuple(m if m == n else DYNAMIC for m, n in pairs)


def _largest_bound(values: Sequence[Value]) -> int:
    vectors = (x for x in values if "int" in facts(x).kind and len(ranked_shape(x)) == 1)
    arrays = (array for x in vectors if (array := constant_array(x)) is not None)
    return max((abs(n) for a in arrays for n in a.tolist() if abs(n) < _NO_BOUND), default=0)


def _stand_in(x: Value, length: int) -> Tensor:
    shape = [length if n == DYNAMIC else n for n in ranked_shape(x)]
    tensor = Tensor(shape, numpy_dtype(facts(x).kind), x)
    tensor.array = constant_array(x)
    return tensor
