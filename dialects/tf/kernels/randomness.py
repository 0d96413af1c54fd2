"""Random numbers. The stateless ops give the Philox numbers of TensorFlow's CPU kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import log, maximum, remainder, right_shift, sqrt
from xtac.dialects.tf.kernels.shapes import pack
from xtac.dialects.tf.kernels.store import Variable, current_store
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    INT32,
    DType,
    Tensor,
    binary,
    constant,
    convert,
    is_emitting,
    unary,
)

_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
_PHILOX, _AUTO_SELECT = 1, 3
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23}


def _halves(x: Tensor) -> list[Tensor]:
    """Return the low and the high word of 64 bits."""
    return [
        convert(x & 0xFFFFFFFF, _UINT32),
        convert(right_shift(x, constant(32, _UINT64)), _UINT32),
    ]


def _whole(low: Tensor, high: Tensor) -> Tensor:
    return convert(low, _UINT64) | binary("shift_left", convert(high, _UINT64), 32)


def _philox(key: Sequence[Tensor], counter: Sequence[Tensor]) -> Sequence[Tensor]:
    """Ten rounds turn four words, under a key of two, into four random ones."""
    for _ in range(10):
        low0, high0 = _halves(convert(counter[0], _UINT64) * 0xD2511F53)
        low1, high1 = _halves(convert(counter[2], _UINT64) * 0xCD9E8D57)
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [key[0] + 0x9E3779B9, key[1] + 0xBB67AE85]
    return counter


def _advanced(low: Tensor, high: Tensor, steps: Tensor) -> list[Tensor]:
    moved = low + steps
    return [moved, high + convert(moved < low, _UINT64)]


def _words(count: int, key: Tensor, counter: Tensor) -> Tensor:
    blocks = -(-count // 4)
    low, high = _advanced(*m.scalars(counter)[:2], m.iota([blocks], 0, _UINT64))  # type: ignore[call-arg]
    words = _philox(_halves(m.scalars(key)[0]), _halves(low) + _halves(high))
    return m.section(m.reshape(pack(*words, axis=1), [4 * blocks]), 0, 0, count)


def _fractions(words: Tensor, dtype: DType) -> Tensor:
    if dtype.name not in _MANTISSA_BITS:
        raise Unknown(f"random numbers are defined for floats of up to 32 bits; these are {dtype}")
    scale = 1 << _MANTISSA_BITS[dtype.name]
    return convert(convert(words & (scale - 1), FLOAT32) * (1 / scale), dtype)


def _uniform(n: int, key: Tensor, counter: Tensor, dtype: DType) -> Tensor:
    return _fractions(_words(n, key, counter), dtype)


def _normal(n: int, key: Tensor, counter: Tensor, dtype: DType) -> Tensor:
    pairs = m.reshape(_uniform(n + n % 2, key, counter, FLOAT32), [-(-n // 2), 2])
    radius = sqrt(-2 * log(maximum(m.section(pairs, 1, 0, 1), 1e-7)))
    angle = m.section(pairs, 1, 1, 2) * (2 * math.pi)
    both = m.concatenate([unary("sine", angle), unary("cosine", angle)], 1) * radius
    return convert(m.section(m.reshape(both, [both.size]), 0, 0, n), dtype)


def _full_integers(n: int, key: Tensor, counter: Tensor, dtype: DType) -> Tensor:
    if dtype.itemsize == 4:
        return convert(_words(n, key, counter), dtype)
    pairs = m.reshape(_words(2 * n, key, counter), [n, 2])
    return m.reshape(
        convert(_whole(m.section(pairs, 1, 0, 1), m.section(pairs, 1, 1, 2)), dtype), [n]
    )


def _integers(
    n: int, key: Tensor, counter: Tensor, dtype: DType, low: Tensor, high: Tensor
) -> Tensor:
    unsigned = _UINT32 if dtype.itemsize == 4 else _UINT64
    offsets = remainder(_full_integers(n, key, counter, unsigned), convert(high - low, unsigned))
    return low + convert(offsets, dtype)


@defines("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def key_and_counter(seed: Tensor, *, result_count: int = 2) -> list[Tensor]:
    first, second = (convert(convert(x, np.dtype(np.int64)), _UINT64) for x in m.scalars(seed))
    key = [constant(0x3EC8F720, _UINT32), constant(0x02461E29, _UINT32)]
    mixed = _philox(key, _halves(first) + _halves(second))
    counter = pack(constant(0, _UINT64), _whole(*mixed[2:]))
    return [pack(_whole(*mixed[:2])), counter, constant(_PHILOX, INT32)][:result_count]


defines("StatelessRandomGetAlg")(lambda: constant(_PHILOX, INT32))


def _require_philox(algorithm: Tensor) -> None:
    if algorithm.array is not None and algorithm.item() not in (_PHILOX, _AUTO_SELECT):
        raise Unknown(f"only the Philox generator is defined; the algorithm is {algorithm.item()}")


def _next_state(seed: int, seed2: int, draws: int) -> list[Tensor]:
    """Seeded ops that have the same seeds share one stream, which each use moves on."""
    state = Variable(f"random/{seed}/{seed2}")
    if is_emitting():
        return [Tensor([1], _UINT64), Tensor([2], _UINT64)]
    if not seed and not seed2:
        fresh = np.random.default_rng().integers(0, 1 << 64, 3, np.uint64)
        return [constant(fresh[:1]), constant(fresh[1:])]
    counter = current_store().get(state) or constant([0, seed2], _UINT64)
    state.write(counter + constant([256 * draws, 0], _UINT64))
    return [constant([seed], _UINT64), counter]


def _distribution(name: str, stateful: str, draw: Callable[..., Tensor]) -> None:
    @defines(f"StatelessRandom{name}V2")
    def keyed(
        shape: Tensor,
        key: Tensor,
        counter: Tensor,
        algorithm: Tensor,
        *limits: Tensor,
        dtype: DType,
    ) -> Tensor:
        _require_philox(algorithm)
        return m.reshape(draw(math.prod(shape.ints()), key, counter, dtype, *limits), shape.ints())

    @defines(f"StatelessRandom{name}")
    def seeded(shape: Tensor, seed: Tensor, *limits: Tensor, dtype: DType) -> Tensor:
        return keyed(shape, *key_and_counter(seed, result_count=3), *limits, dtype=dtype)

    @defines(stateful, host_only="the host keeps its generator's state")
    def drawn(
        shape: Tensor, *limits: Tensor, dtype: DType, seed: int = 0, seed2: int = 0
    ) -> Tensor:
        state = _next_state(seed, seed2, math.prod(shape.ints()))
        return keyed(shape, *[*state, constant(_PHILOX)], *limits, dtype=dtype)


_distribution("Uniform", "RandomUniform", _uniform)
_distribution("Normal", "RandomStandardNormal", _normal)
_distribution("UniformInt", "RandomUniformInt", _integers)
_distribution("UniformFullInt", "", _full_integers)


@defines("RngReadAndSkip")
def read_and_skip(state: Variable, algorithm: Tensor, draws: Tensor) -> Tensor:
    """The state of a `tf.random.Generator` is its counter, then its key."""
    _require_philox(algorithm)
    old = state.read()
    low, high, *key = m.scalars(convert(old, _UINT64))
    state.write(
        convert(pack(*_advanced(low, high, convert(draws, _UINT64) * 256), *key), old.dtype)
    )
    return old
