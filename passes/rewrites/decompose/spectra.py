"""Rules that compute the magnitudes and the parts of a Fourier transform with matrix products.

LiteRT transforms in float64, so even its faintest bin is right. The products cancel, and leave on
every bin an error of the strongest one, which a logarithm brings out.
"""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable, known_ints
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import STATE_IT, Kind, rewrite
from xtac.passes.rewrites.reasoning.magnification import could_magnify, magnifier
from xtac.passes.rewrites.reasoning.shapes import known_shape

_LONGEST_TRANSFORM = 2048
_SHORTEST_SPLIT = 64


def _frames(op: tfl.Unary, b: Builder) -> tuple[Value, int]:
    """Return the rows whose transform `op` reads, and its length. Raises `Unknown`."""
    source = op.input.owner
    while isinstance(source, tfl.Reshaping):
        source = source.input.owner
    if not isinstance(source, tfl.RFFT2dOp) or is_mutable(source.input):
        raise Unknown("the operand is not a Fourier transform")
    *_, height, given = known_shape(source.input)
    rows, length = known_ints(source.fft_length)
    if (height, rows) != (1, 1) or given < 1:
        raise Unknown("the transform is not of single rows")
    if length > _LONGEST_TRANSFORM:
        raise Unknown(f"its length is {length}; the limit is {_LONGEST_TRANSFORM}")
    frames = b.reshape(source.input, (-1, given))
    return b.slice(frames, (0, 0), (known_shape(frames)[0], min(given, length))), length


def _require_harmless(op: tfl.ComplexAbsOp, b: Builder, frames: Value) -> None:
    if later := magnifier(op.output):
        raise Unknown(f"{could_magnify(later)}; --allow-inexact permits that")
    most = b.precision.largest / 2 / known_shape(frames)[1]
    if not b.range(frames).is_within(-most, most):
        raise Unknown(f"the sums could overflow {b.precision.value}{STATE_IT}")


def _magnitude(b: Builder, real: Value, imaginary: Value) -> Value:
    """The parts are divided by the larger, so that their squares neither overflow nor vanish."""
    larger = b.op(tfl.MaximumOp, b.op(tfl.AbsOp, real), b.op(tfl.AbsOp, imaginary))
    if b.precision is Precision.FP32:
        unit = b.op(tfl.MaximumOp, b.constant(b.precision.smallest), larger)
    else:  # The file runs in float32 too, and no one floor suits both. So a zero becomes 1.
        unit = b.op(tfl.AddOp, larger, b.op(tfl.SubOp, b.constant(1.0), b.op(tfl.SignOp, larger)))
    shares = [b.op(tfl.DivOp, part, unit) for part in (real, imaginary)]
    power = b.op(tfl.AddOp, *(b.op(tfl.MulOp, share, share) for share in shares))
    return b.op(tfl.MulOp, b.op(tfl.SqrtOp, power), unit)


@rewrite(tfl.ComplexAbsOp, kind=Kind.CONDITIONAL)
def spectrum_is_matrix_product(op: tfl.ComplexAbsOp, b: Builder) -> Value:
    """abs(rfft(x)) = hypot(x @ cosines, x @ sines)"""
    frames, length = _frames(op, b)
    _require_harmless(op, b, frames)
    return _in_one_stage(op, b, frames, length)


@rewrite(tfl.ComplexAbsOp, kind=Kind.CONDITIONAL)
def spectrum_in_two_stages(op: tfl.ComplexAbsOp, b: Builder) -> Value:
    """abs(rfft(x)) = abs(B @ (A @ x)), as Cooley and Tukey split a length m * n into m and n"""
    frames, length = _frames(op, b)
    _require_harmless(op, b, frames)
    return _in_two_stages(op, b, frames, length)


@rewrite(tfl.ComplexAbsOp, inexact=True)
def spectrum_is_nearly_matrix_product(op: tfl.ComplexAbsOp, b: Builder) -> Value:
    """abs(rfft(x)) = hypot(x @ cosines, x @ sines), nearly, whatever reads it"""
    return _in_one_stage(op, b, *_frames(op, b))


@rewrite(tfl.ComplexAbsOp, inexact=True)
def spectrum_nearly_in_two_stages(op: tfl.ComplexAbsOp, b: Builder) -> Value:
    """abs(rfft(x)) = abs(B @ (A @ x)), nearly, whatever reads it"""
    return _in_two_stages(op, b, *_frames(op, b))


@rewrite(tfl.RealOp, tfl.ImagOp, kind=Kind.CONDITIONAL)
def spectrum_part_is_matrix_product(op: tfl.Unary, b: Builder) -> Value:
    """real(rfft(x)) = even(x) @ cosines, and imag(rfft(x)) = odd(x) @ sines"""
    frames, length = _frames(op, b)
    if later := magnifier(op.output, past_sums=True):
        raise Unknown(f"{could_magnify(later)}; --allow-inexact permits that")
    return _part(op, b, frames, length)


@rewrite(tfl.RealOp, tfl.ImagOp, inexact=True)
def spectrum_part_is_nearly_matrix_product(op: tfl.Unary, b: Builder) -> Value:
    """real(rfft(x)) = even(x) @ cosines, nearly, whatever reads it, and so for imag"""
    return _part(op, b, *_frames(op, b))


def _part(op: tfl.Unary, b: Builder, frames: Value, length: int) -> Value:
    """No range is asked for: a partial sum is at most a few times the largest result."""
    from xtac.passes.rewrites.formulas.fourier import part_of_spectrum
    from xtac.passes.rewrites.formulas.lowering import lowered

    is_imaginary = isinstance(op, tfl.ImagOp)
    (part,) = lowered(b, lambda x: [part_of_spectrum(x, length, imaginary=is_imaginary)], [frames])
    return b.reshape(part, known_shape(op.output))


def _in_one_stage(op: tfl.ComplexAbsOp, b: Builder, frames: Value, length: int) -> Value:
    times = np.arange(known_shape(frames)[1])
    angles = 2 * np.pi / length * (np.outer(np.arange(length // 2 + 1), times) % length)
    waves = (b.constant(wave(angles), "float32") for wave in (np.cos, np.sin))
    parts = [b.op(tfl.FullyConnectedOp, frames, weights) for weights in waves]
    return b.reshape(_magnitude(b, *parts), known_shape(op.output))


def _in_two_stages(op: tfl.ComplexAbsOp, b: Builder, frames: Value, length: int) -> Value:
    count, given = known_shape(frames)
    m = 1 << (length.bit_length() - 1) // 2
    if length < _SHORTEST_SPLIT or length % m:
        raise Unknown(f"a length of {length} is not worth splitting")
    if count == DYNAMIC:
        raise Unknown("the number of rows is not static")
    n, bins = length // m, length // 2 + 1
    high = -(-bins // m)
    frames = b.pad(frames, [(0, 0), (0, length - given)])
    # Time is i * n + j, and frequency is k + m * h. The first stage sums over i, and the second j.
    k, h, j = np.ogrid[:m, :high, :n]
    first = np.exp(-2j * np.pi / m * np.outer(range(m), range(m)))
    second = np.exp(-2j * np.pi / length * (j * (k + m * h) % length))
    real_first = np.stack([first.real, first.imag], 1).reshape(2 * m, m)
    real_second = np.block([[second.real, -second.imag], [second.imag, second.real]])
    x = b.reshape(b.transpose(frames, (1, 0)), (m, n * count))
    x = b.op(tfl.BatchMatMulOp, b.constant(real_first, "float32"), x)  # [k, part, j, row]
    x = b.reshape(x, (m, 2 * n, count))
    x = b.op(tfl.BatchMatMulOp, b.constant(real_second, "float32"), x)  # [k, part, h, row]
    parts = (b.slice(x, (0, part * high, 0), (m, high, count)) for part in (0, 1))
    x = b.transpose(_magnitude(b, *parts), (2, 1, 0))
    x = b.slice(b.reshape(x, (count, high * m)), (0, 0), (count, bins))
    return b.reshape(x, known_shape(op.output))
