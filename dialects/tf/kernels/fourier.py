"""Fourier transforms, each as a transform along one axis after another."""

from __future__ import annotations

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.tensor import Tensor, apply


def transform(kind: str, x: Tensor, axis: int, length: int) -> Tensor:
    """`kind` is NumPy's name: fft, ifft, rfft or irfft. A longer axis is cut to fit `length`."""
    axis, half = x.axis(axis), length // 2 + 1
    if length < 1 or (x.dtype.kind == "c") == (kind == "rfft"):
        raise ValueError(f"there is no {kind} of {x} with the length {length}")
    x = m.move_axis(m.section(x, axis, 0, half if kind == "irfft" else length), axis, x.rank - 1)
    dtype = np.result_type(x.dtype, np.complex64)

    def compute(a: Array) -> Array:
        return np.asarray(getattr(np.fft, kind)(a.astype(np.result_type(a, np.float64)), length))

    shape = (*x.shape[:-1], half if kind == "rfft" else length)
    dtype = np.zeros((), dtype).real.dtype if kind == "irfft" else dtype
    y = apply("fft", compute, [x], shape, dtype, fft_type=kind.upper(), fft_length=[length])
    return m.move_axis(y, x.rank - 1, axis)


def _transforms(suffix: str, count: int) -> None:
    def along(kind: str, x: Tensor, axes: range, lengths: list[int]) -> Tensor:
        for axis, length in zip(axes, lengths, strict=True):
            x = transform(kind, x, axis, length)
        return x

    @defines(f"FFT{suffix}")
    def forward(x: Tensor) -> Tensor:
        return along("fft", x, range(-count, 0), list(x.shape[-count:]))

    @defines(f"IFFT{suffix}")
    def inverse(x: Tensor) -> Tensor:
        return along("ifft", x, range(-count, 0), list(x.shape[-count:]))

    @defines(f"RFFT{suffix}")
    def of_real(x: Tensor, lengths: Tensor) -> Tensor:
        *outer, last = lengths.ints()
        return along("fft", transform("rfft", x, -1, last), range(-count, -1), outer)

    @defines(f"IRFFT{suffix}")
    def to_real(x: Tensor, lengths: Tensor) -> Tensor:
        *outer, last = lengths.ints()
        return transform("irfft", along("ifft", x, range(-count, -1), outer), -1, last)


for _count, _suffix in enumerate(("", "2D", "3D"), 1):
    _transforms(_suffix, _count)
