"""The Fourier transform, and the ops that read its complex result."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.constants import known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import dims, tensor_type
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.floats import quotient, square_root
from xtac.passes.legalize.tosa.lowering import lowers


@lowers(tfl.RFFT2dOp)
def real_fft(op: tfl.RFFT2dOp, t: Emitter) -> Tensor:
    x, lengths = t.of(op.input), known_ints(op.fft_length)
    if any(n & n - 1 for n in lengths):
        raise Unknown("a length is not a power of 2")
    x = x.reshape(-1, *x.shape[-2:])
    for axis, n in enumerate(lengths, 1):
        x = x.pad_axis(axis, 0, max(n - x.shape[axis], 0)).part(axis, 0, n)
    type = tensor_type("float32", (x.shape[0], *dims(op.output)[-2:]))
    parts = t.insert("rfft2d", [x], [type, type])
    return t.concat([Tensor(t, part).reshape(*dims(op.output), 1) for part in parts], -1)


@lowers(tfl.RealOp, tfl.ImagOp)
def complex_part(op: tfl.Unary, t: Emitter) -> Tensor:
    return t.of(op.input).part(-1, isinstance(op, tfl.ImagOp), 1).reshape(*dims(op.output))


@lowers(tfl.ComplexAbsOp)
def complex_magnitude(op: tfl.ComplexAbsOp, t: Emitter) -> Tensor:
    """The parts are scaled first, since their squares could overflow or vanish."""
    x = t.of(op.input)
    size = abs(x).reduce("max", -1).clamp(2.0**-120, 2.0**120)
    parts = quotient(x, size)
    return (square_root((parts * parts).reduce("sum", -1)) * size).reshape(*dims(op.output))
