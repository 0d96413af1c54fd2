"""Complex arithmetic on real and imaginary parts. LiteRT has next to none of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.elementwise import absolute, atan2, exp, log, maximum, sqrt
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    Tensor,
    constant,
    convert,
    current_emitter,
    unary,
    where,
)

_COMPLEX64 = np.dtype(np.complex64)
_PART_BY_PART = (
    *("add", "subtract", "negate", "select", "builtin"),
    *("reshape", "transpose", "reverse", "slice", "broadcast_in_dim", "concatenate", "pad"),
)


class Complex(Tensor):
    """An imaginary part that is None is zero, and costs no op."""

    def __init__(self, real: Tensor, imaginary: Tensor | None) -> None:
        super().__init__(real.shape, _COMPLEX64)
        self.real, self._imaginary = real, imaginary
        self.is_real = imaginary is None

    @property
    def imaginary(self) -> Tensor:
        return self._imaginary or self.real.zeros_like()


def as_complex(x: Tensor) -> Complex:
    if isinstance(x, Complex):
        return x
    if x.dtype.kind != "c":
        return Complex(convert(x, FLOAT32), None)
    array = x.known()
    return Complex(constant(array.real), constant(array.imag) if array.imag.any() else None)


def _shares(x: Complex) -> tuple[Tensor, Tensor, Tensor]:
    """Return the parts over the larger of them, whose squares neither overflow nor vanish."""
    larger = maximum(absolute(x.real), absolute(x.imaginary))
    unit = where(larger > 0, larger, 1)
    return x.real / unit, x.imaginary / unit, unit


def magnitude(x: Complex) -> Tensor:
    if x.is_real:
        return absolute(x.real)
    a, b, unit = _shares(x)
    return sqrt(a * a + b * b) * unit


def _product(times: Callable[[Tensor, Tensor], Tensor], x: Complex, y: Complex) -> Complex:
    real = times(x.real, y.real)
    if x.is_real and y.is_real:
        return Complex(real, None)
    if x.is_real or y.is_real:
        return Complex(
            real, times(x.real, y.imaginary) if x.is_real else times(x.imaginary, y.real)
        )
    return Complex(
        real - times(x.imaginary, y.imaginary),
        times(x.real, y.imaginary) + times(x.imaginary, y.real),
    )


def _quotient(x: Complex, y: Complex) -> Complex:
    if y.is_real:
        return Complex(x.real / y.real, x.imaginary / y.real)
    a, b, unit = _shares(y)
    norm = a * a + b * b
    top = _product(Tensor.__mul__, x, Complex(a / norm, -b / norm))
    return Complex(top.real / unit, top.imaginary / unit)


def _exponential(x: Complex) -> Complex:
    size = exp(x.real)
    return Complex(size * unary("cosine", x.imaginary), size * unary("sine", x.imaginary))


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "abs": magnitude,
    "convert": lambda x: x,
    "divide": _quotient,
    "exponential": _exponential,
    "imag": lambda x: x.imaginary,
    "log": lambda x: Complex(log(magnitude(x)), atan2(x.imaginary, x.real)),
    "real": lambda x: x.real,
}


def on_parts(
    name: str, operands: Sequence[Tensor], result: Tensor, attributes: Mapping[str, Any]
) -> Tensor:
    """Do a step that has a complex operand or result. Raises `Unknown`."""

    def step(*parts: Tensor) -> Tensor:
        return current_emitter().emit(name, parts, [Tensor(result.shape, FLOAT32)], attributes)[0]

    if name == "complex":
        return Complex(*operands)
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*map(as_complex, operands))
    if name in ("multiply", "dot_general"):
        return _product(step, *map(as_complex, operands))
    if name not in _PART_BY_PART and (name, attributes.get("combine")) != ("reduce", "add"):
        raise Unknown(f"xtac has no formula for the complex {attributes.get('combine', name)}")
    given = [as_complex(x) if x.dtype.kind == "c" else x for x in operands]
    real = step(*(x.real if isinstance(x, Complex) else x for x in given))
    if all(x.is_real for x in given if isinstance(x, Complex)):
        return Complex(real, None)
    return Complex(real, step(*(x.imaginary if isinstance(x, Complex) else x for x in given)))
