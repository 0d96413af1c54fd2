"""Fourier transforms as products of real matrices: LiteRT has no complex arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.semantics import infer_shapes
from xtac.dialects.tensors import Value, tensor_type
from xtac.dialects.terms.term import Term, matmul, where


class Spectra:
    """Follows the real and imaginary parts of each complex tensor that RFFT2D leads to."""

    def __init__(self) -> None:
        self._parts: dict[Value, tuple[Term, Term]] = {}

    def follow(self, op: Operation, operands: Sequence[Term], results: list[Term]) -> list[Term]:
        """Return what is to stand for the results of `op`, which has just been added."""
        if isinstance(op, tfl.RFFT2dOp):
            self._parts[results[0].value] = _transform(operands[0], operands[1].ints())
        spectra = [x.value for x in operands if x.kind.startswith("complex")]
        if not spectra or not all(x in self._parts for x in spectra):
            return results
        real, imaginary = self._parts[spectra[0]]
        if isinstance(op, tfl.RealOp | tfl.ImagOp):
            return [real if isinstance(op, tfl.RealOp) else imaginary]
        if isinstance(op, tfl.ComplexAbsOp):
            power = real * real + imaginary * imaginary
            return [where(power > 0, where(power > 0, power, 1).sqrt(), 0)]
        if isinstance(op, tfl.Movement):
            moved = zip(*(self._moved(op, operands, side) for side in (0, 1)), strict=True)
            self._parts.update(zip((y.value for y in results), moved, strict=True))
        return results

    def _moved(self, op: Operation, operands: Sequence[Term], side: int) -> list[Term]:
        parts = [self._parts[x.value][side] if x.value in self._parts else x for x in operands]
        types = [tensor_type("float32", shape) for shape in infer_shapes(op)]
        values = [x.value for x in parts]
        return parts[0].graph.add(
            op.create(operands=values, result_types=types, properties=op.properties)
        )


def _basis(x: Term, length: int, taken: int, kept: int) -> tuple[Term, Term]:
    angles = np.outer(np.arange(taken), np.arange(kept)) % length * (-2 * np.pi / length)
    return x.like(np.cos(angles)), x.like(np.sin(angles))


def _transform(x: Term, lengths: Sequence[int]) -> tuple[Term, Term]:
    height, width = lengths
    x = x[..., :height, :width]
    shape = (*x.shape[:-2], height, width // 2 + 1)
    rows = x.reshape([-1, x.shape[-1]])
    real, imaginary = (rows @ part for part in _basis(x, width, x.shape[-1], shape[-1]))
    if height > 1:
        a, b = (part.reshape([-1, x.shape[-2], shape[-1]]) for part in (real, imaginary))
        cos, sin = _basis(x, height, x.shape[-2], height)
        real = matmul(cos, a, adj_x=True) - matmul(sin, b, adj_x=True)
        imaginary = matmul(sin, a, adj_x=True) + matmul(cos, b, adj_x=True)
    return real.reshape(shape), imaginary.reshape(shape)
