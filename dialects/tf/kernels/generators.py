"""Random bits from a key and a counter: Philox 4x32 and ThreeFry 2x32, in TensorFlow's order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.shapes import pack
from xtac.dialects.tf.kernels.tensor import (
    DType,
    Tensor,
    binary,
    constant,
    convert,
    current_emitter,
    folds,
)

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3
_MIXING_KEY = 0x02461E293EC8F720

RESERVED = 256
"""The blocks that TensorFlow sets aside for a number, since some are drawn until one suits."""


def shifted_down(x: Tensor, bits: int) -> Tensor:
    return binary("shift_right_logical", x, bits)


def halves(x: Tensor) -> list[Tensor]:
    """Return the low and the high word of 64 bits."""
    return [convert(x & 0xFFFFFFFF, UINT32), convert(shifted_down(x, 32), UINT32)]


def whole(low: Tensor, high: Tensor) -> Tensor:
    return convert(low, UINT64) | binary("shift_left", convert(high, UINT64), 32)


def _philox(key: Sequence[Tensor], counter: Sequence[Tensor]) -> Sequence[Tensor]:
    """Ten rounds turn four words, under a key of two, into four random ones."""
    for _ in range(10):
        low0, high0 = halves(convert(counter[0], UINT64) * 0xD2511F53)
        low1, high1 = halves(convert(counter[2], UINT64) * 0xCD9E8D57)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [key[0] + 0x9E3779B9, key[1] + 0xBB67AE85]
    return counter


def _threefry(key: Sequence[Tensor], counter: Sequence[Tensor]) -> Sequence[Tensor]:
    """Five times four rounds turn two words, under a key of two, into two random ones."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for turn in range(1, 6):
        for bits in (13, 15, 26, 6) if turn % 2 else (17, 29, 16, 24):
            x = x + y
            y = x ^ (binary("shift_left", y, bits) | shifted_down(y, 32 - bits))
        x, y = x + keys[turn % 3], y + keys[(turn + 1) % 3] + turn
    return x, y


def advanced(counter: Sequence[Tensor], steps: Tensor) -> list[Tensor]:
    """A counter has a low half, and for Philox a high one."""
    low = counter[0] + steps
    return [low, *(high + convert(low < counter[0], UINT64) for high in counter[1:])]


@dataclass(frozen=True)
class Pairing:
    """XLA puts numbers that come in pairs side by side on the first even axis, or the longest."""

    shape: Shape

    @property
    def axis(self) -> int:
        even = [i for i, n in enumerate(self.shape) if n % 2 == 0]
        return even[0] if even else int(np.argmax(self.shape or [1]))

    def lengths(self, *inner: int) -> list[int]:
        """Return the shape with pairs counted on the axis, and `inner` after that."""
        lengths, axis = self.shape or (1,), self.axis
        return [*lengths[:axis], -(-lengths[axis] // 2), *inner, *lengths[axis + 1 :]]

    def joined(self, pair: Sequence[Tensor]) -> Tensor:
        lengths, axis = self.lengths(), self.axis
        lengths[axis] *= 2
        both = m.reshape(pack(*pair, axis=axis + 1), lengths)
        return m.reshape(m.section(both, axis, 0, (self.shape or (1,))[axis]), self.shape)


def counted(shape: Sequence[int]) -> Tensor:
    return m.reshape(m.iota([math.prod(shape)], 0, UINT64), shape)


def first_of(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Fill `shape` with the first elements of `x`."""
    return m.reshape(m.section(m.reshape(x, [x.size]), 0, 0, math.prod(shape)), shape)


@dataclass(frozen=True)
class Stream:
    """The key and the halves of the counter are scalars of 64 bits."""

    key: Tensor
    counter: Sequence[Tensor]
    algorithm: int = PHILOX

    @staticmethod
    def of_seed(seed: Tensor, is_compiled: bool) -> Stream:
        """XLA keeps 32 bits of each of the two numbers; TensorFlow's kernels keep the sign too."""
        narrow = convert(seed, UINT32 if is_compiled else np.dtype(np.int64))
        first, second = m.scalars(convert(narrow, UINT64))
        mixed = m.scalars(Stream(constant(_MIXING_KEY, UINT64), [first, second]).bits([4]))
        return Stream(whole(*mixed[:2]), [constant(0, UINT64), whole(*mixed[2:])])

    def blocks(self, places: Tensor) -> Sequence[Tensor]:
        """Return the words of the blocks at these distances from the counter."""
        if self.algorithm == THREEFRY:
            return _threefry(halves(self.key), halves(self.counter[0] + places))
        low, high = advanced(self.counter[:2], places)
        return _philox(halves(self.key), halves(low) + halves(high))

    def bits(self, shape: Sequence[int], dtype: DType = UINT32) -> Tensor:
        """`dtype` is unsigned, of 32 or 64 bits."""
        if self.algorithm == THREEFRY:
            if dtype == UINT64:
                return whole(*self.blocks(counted(shape)))
            pairing = Pairing(tuple(shape))
            return pairing.joined(self.blocks(counted(pairing.lengths())))
        if 0 not in shape and not folds([self.key, *self.counter], math.prod(shape)):
            # XLA has Philox as one op, which takes the place of some 300.
            state, flat = pack(self.key, *self.counter[:2]), Tensor([math.prod(shape)], dtype)
            named = {"rng_algorithm": "PHILOX"}
            _, flat = current_emitter().emit("rng_bit_generator", [state], [state, flat], named)
            return m.reshape(flat, shape)
        words = self.blocks(counted([-(-math.prod(shape) * dtype.itemsize // 16)]))
        if dtype == UINT64:
            words = [whole(*words[:2]), whole(*words[2:])]
        return first_of(pack(*words, axis=1), shape)
