"""A tensor that is either known, or stands for what a device will compute.

Each `tf` op is defined once, on these. With NumPy arrays the definition is the op's kernel; with an
`Emitter` in place it is the op's legalization, or its shape rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, describe_shape

DType: TypeAlias = np.dtype[Any]
Like: TypeAlias = "Tensor | float"
Body: TypeAlias = tuple[Sequence["Tensor"], Callable[..., Sequence["Tensor"]]]
"""A region: tensors of the types of its arguments, and the function that it computes."""

BOOL, INT32, FLOAT32 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.float32)

# Shapes and axes must fold. Larger results would only make the program's text longer.
_MOST_FOLDED = 256


class NotConstant(Unknown):
    """An operand decides a shape, and only the running program knows its value."""

    def __init__(self, operand: Tensor) -> None:
        super().__init__("an operand that decides a shape or an axis is not constant")
        self.operand = operand


def _operator(name: str, *, swapped: bool = False) -> Callable[[Tensor, Like], Tensor]:
    return lambda x, y: binary(name, y, x) if swapped else binary(name, x, y)


def _comparison(direction: str) -> Callable[[Tensor, Like], Tensor]:
    return lambda x, y: compare(direction, x, y)


class Tensor:
    """Operators broadcast as NumPy's do, and a Python number takes the other side's type."""

    __slots__ = ("__weakref__", "array", "dtype", "is_pending", "least", "parts", "shape", "value")

    def __init__(self, shape: Sequence[int], dtype: DType, value: Value | None = None) -> None:
        self.shape: Shape = tuple(map(int, shape))
        self.dtype = dtype
        self.value = value
        self.array: Array | None = None
        self.is_pending = False
        """Whether it will be known at launch, since it follows from small integer arguments."""
        self.least: int | None = None
        """What an integer scalar is known not to be below."""
        self.parts: Sequence[Tensor] | None = None
        """The scalars that a vector was packed from, of which some may be known."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    def known(self) -> Array:
        if self.array is None:
            raise NotConstant(self)
        return self.array

    def ints(self) -> list[int]:
        return [int(n) for n in self.known().ravel()]

    def item(self) -> int:
        return int(self.known().item())

    def axis(self, axis: int) -> int:
        """Return an axis that may count from the end, counted from the start."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"an axis must be less than the rank, {self.rank}; it is {axis}")
        return axis % self.rank

    def zeros_like(self) -> Tensor:
        return full(self.shape, 0, self.dtype)

    def __str__(self) -> str:
        return f"{describe_shape(self.shape)} {self.dtype.name}"

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__ = _comparison("LT"), _comparison("LE")
    __gt__, __ge__ = _comparison("GT"), _comparison("GE")
    equals, differs = _comparison("EQ"), _comparison("NE")

    def __neg__(self) -> Tensor:
        return unary("negate", self)

    def __invert__(self) -> Tensor:
        return unary("not", self)


def constant(values: Any, dtype: DType | None = None) -> Tensor:
    array = np.asarray(values) if dtype is None else np.asarray(values).astype(dtype, copy=False)
    tensor = Tensor(array.shape, array.dtype)
    tensor.array = array
    return tensor


class Emitter:
    """Is told each StableHLO op that does not fold. This base keeps only the types."""

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attributes: Mapping[str, Any],
        regions: Sequence[Body] = (),
    ) -> list[Tensor]:
        """`results` gives the types. Returns the tensors that the op defines."""
        return [Tensor(result.shape, result.dtype) for result in results]


_emitter: ContextVar[Emitter | None] = ContextVar("emitter", default=None)


@contextmanager
def emitting(emitter: Emitter) -> Iterator[None]:
    token = _emitter.set(emitter)
    try:
        yield
    finally:
        _emitter.reset(token)


def current_emitter() -> Emitter:
    emitter = _emitter.get()
    assert emitter is not None
    return emitter


def is_emitting() -> bool:
    return _emitter.get() is not None


def folds(operands: Sequence[Tensor], size: int) -> bool:
    if _emitter.get() is None:
        return True
    return size <= _MOST_FOLDED and all(operand.array is not None for operand in operands)


def apply(
    name: str,
    compute: Callable[..., Any],
    operands: Sequence[Tensor],
    shape: Sequence[int],
    dtype: DType | None = None,
    regions: Sequence[Body] = (),
    **attributes: Any,
) -> Tensor:
    """Compute the StableHLO op `name` with NumPy if that is possible, and else emit it."""
    result = Tensor(shape, operands[0].dtype if dtype is None else dtype)
    if min(result.shape, default=0) < 0:
        raise ValueError(f"the result would have the shape {list(result.shape)}")
    if not result.size:
        return constant(np.zeros(result.shape, result.dtype))
    if folds(operands, result.size):
        with np.errstate(all="ignore"):
            computed = compute(*(x.known() for x in operands))
            # NumPy would make a bare `bytes` a string of fixed width, which drops its last zeros.
            return constant(
                np.array(computed, object) if type(computed) is bytes else computed, result.dtype
            )
    (emitted,) = current_emitter().emit(name, operands, [result], attributes, regions)
    if result.size <= _MOST_FOLDED:
        emitted.is_pending = all(x.is_pending or x.array is not None for x in operands)
    return emitted


def broadcast_in_dim(x: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    """`axes`, in rising order, are where the axes of `x` go."""
    if x.shape == tuple(shape):
        return x
    lengths = dict(zip(axes, x.shape, strict=True))
    if any(axis < 0 or n not in (1, shape[axis]) for axis, n in lengths.items()):
        raise ValueError(f"cannot broadcast {x} to {describe_shape(tuple(shape))}")
    spread = [lengths.get(axis, 1) for axis in range(len(shape))]
    return apply(
        "broadcast_in_dim",
        lambda a: np.broadcast_to(a.reshape(spread), shape),
        [x],
        shape,
        broadcast_dimensions=list(axes),
    )


def broadcast(x: Tensor, shape: Sequence[int]) -> Tensor:
    return broadcast_in_dim(x, shape, range(len(shape) - x.rank, len(shape)))


def full(shape: Sequence[int], value: float, dtype: DType) -> Tensor:
    return broadcast(constant(value, dtype), shape)


def _typed(*values: Like) -> list[Tensor]:
    dtype = next(value.dtype for value in values if isinstance(value, Tensor))
    tensors = [v if isinstance(v, Tensor) else constant(v, dtype) for v in values]
    if any(tensor.dtype != dtype for tensor in tensors):
        raise ValueError(f"operands must have one type; they are {', '.join(map(str, tensors))}")
    return tensors


def _aligned(*tensors: Tensor) -> list[Tensor]:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [broadcast(tensor, shape) for tensor in tensors]


def _divide(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


_UNARY: dict[str, Callable[[Array], Any]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cosine": np.cos,
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "negate": np.negative,
    "not": np.invert,
    "round_nearest_even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": np.sign,
    "sine": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}

BINARY: dict[str, Any] = {
    "add": np.add,
    "and": np.bitwise_and,
    "atan2": np.arctan2,
    "divide": _divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "or": np.bitwise_or,
    "power": np.power,
    "remainder": np.fmod,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": np.right_shift,
    "subtract": np.subtract,
    "xor": np.bitwise_xor,
}

_COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


def unary(name: str, x: Tensor) -> Tensor:
    return apply(name, _UNARY[name], [x], x.shape)


def binary(name: str, x: Like, y: Like) -> Tensor:
    operands = _aligned(*_typed(x, y))
    return apply(name, BINARY[name], operands, operands[0].shape)


def compare(direction: str, x: Like, y: Like) -> Tensor:
    operands = _aligned(*_typed(x, y))
    compute, shape = _COMPARISONS[direction], operands[0].shape
    return apply("compare", compute, operands, shape, BOOL, comparison_direction=direction)


def where(condition: Tensor, x: Like, y: Like) -> Tensor:
    operands = _aligned(condition, *_typed(x, y))
    return apply("select", np.where, operands, operands[0].shape, operands[1].dtype)


def convert(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else apply("convert", np.asarray, [x], x.shape, dtype)


def widened(x: Tensor) -> Tensor:
    """Return 16-bit floats as 32-bit ones, in which long sums keep their digits."""
    return convert(x, FLOAT32) if x.dtype.kind not in "iub" and x.dtype.itemsize < 4 else x
