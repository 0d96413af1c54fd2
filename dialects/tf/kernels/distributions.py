"""How random bits become numbers: in TensorFlow's CPU kernels, and otherwise in its XLA ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.control import Values, loop
from xtac.dialects.tf.kernels.elementwise import (
    absolute,
    bitcast,
    exp,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    power,
    remainder,
    sqrt,
)
from xtac.dialects.tf.kernels.generators import (
    RESERVED,
    UINT32,
    UINT64,
    Pairing,
    Stream,
    counted,
    first_of,
    shifted_down,
    whole,
)
from xtac.dialects.tf.kernels.reductions import place_of
from xtac.dialects.tf.kernels.shapes import pack, unpack
from xtac.dialects.tf.kernels.special import erfinv, log_gamma
from xtac.dialects.tf.kernels.sums import accumulate, reduce
from xtac.dialects.tf.kernels.tensor import (
    BOOL,
    FLOAT32,
    INT32,
    DType,
    Tensor,
    broadcast,
    convert,
    full,
    unary,
    where,
)

_FLOAT64 = np.dtype(np.float64)
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}
_TRUNCATED_AT = 2
_CANDIDATES = 16  # Fewer than four of them lie within the bounds once in 1e14 times.


def _fraction(bits: Tensor, dtype: DType) -> Tensor:
    """Return the lowest bits as a number in [0, 1)."""
    scale = 1 << _MANTISSA_BITS[dtype.name]
    return convert(convert(bits & (scale - 1), _working(dtype)) * (1 / scale), dtype)


def _working(dtype: DType) -> DType:
    return _FLOAT64 if dtype == _FLOAT64 else FLOAT32


def _unsigned(dtype: DType) -> DType:
    return UINT64 if dtype.itemsize == 8 else UINT32


def _box_muller(x: Tensor, y: Tensor) -> list[Tensor]:
    radius, angle = sqrt(-2 * log(maximum(x, 1e-7))), y * (2 * math.pi)
    return [unary("sine", angle) * radius, unary("cosine", angle) * radius]


def _fractions_of(words: Sequence[Tensor], dtype: DType) -> list[Tensor]:
    """A block holds two doubles, each with its high word first, or four other floats."""
    if dtype == _FLOAT64:
        words = [whole(words[1], words[0]), whole(words[3], words[2])]
    return [_fraction(word, dtype) for word in words]


def _normals_of(words: Sequence[Tensor], dtype: DType) -> list[Tensor]:
    xs = _fractions_of(words, _working(dtype))
    return [y for pair in zip(xs[::2], xs[1::2], strict=True) for y in _box_muller(*pair)]


def _block_count(shape: Sequence[int], dtype: DType) -> int:
    return -(-math.prod(shape) * _working(dtype).itemsize // 16)


@dataclass(frozen=True)
class KernelDraws:
    """As TensorFlow's CPU kernels draw. Each method takes the shape and the type of its result."""

    stream: Stream

    def bits(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return convert(self.stream.bits(shape, _unsigned(dtype)), dtype)

    def integers(self, shape: Sequence[int], dtype: DType, low: Tensor, high: Tensor) -> Tensor:
        if (low >= high).array and 0 not in shape:
            raise ValueError(f"there is no integer in [{low.item()}, {high.item()})")
        bits = self.stream.bits(shape, _unsigned(dtype))
        return low + convert(remainder(bits, convert(high - low, bits.dtype)), dtype)

    def _fractions(self, places: Tensor, dtype: DType) -> list[Tensor]:
        return _fractions_of(self.stream.blocks(places), dtype)

    def _normals(self, places: Tensor, dtype: DType) -> list[Tensor]:
        return _normals_of(self.stream.blocks(places), dtype)

    def _first_blocks(self, shape: Sequence[int], dtype: DType) -> list[Tensor]:
        return unpack(self.stream.bits([_block_count(shape, dtype), 4]), axis=1)

    def uniform(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if dtype != _FLOAT64:
            return _fraction(self.stream.bits(shape), dtype)
        return first_of(
            pack(*_fractions_of(self._first_blocks(shape, dtype), dtype), axis=1), shape
        )

    def normal(self, shape: Sequence[int], dtype: DType) -> Tensor:
        normals = pack(*_normals_of(self._first_blocks(shape, dtype), dtype), axis=1)
        return convert(first_of(normals, shape), dtype)

    def truncated_normal(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """Each block's worth of results is the first of a stream of its own that are in bounds."""
        each, groups = 16 // _working(dtype).itemsize, counted([_block_count(shape, dtype)])
        places = m.expand(groups, 1) * (each * RESERVED // 4) + counted([_CANDIDATES // each])
        tried = m.reshape(pack(*self._normals(places, dtype), axis=2), [groups.size, _CANDIDATES])
        is_kept = absolute(tried) < _TRUNCATED_AT
        turns = where(is_kept, accumulate("add", convert(is_kept, INT32), 1), 0)
        kept = [reduce("add", where(turns.equals(i + 1), tried, 0), [1]) for i in range(each)]
        return convert(first_of(pack(*kept, axis=1), shape), dtype)

    def classes(self, shape: Sequence[int], dtype: DType, logits: Tensor) -> Tensor:
        """By the running sum of the chances. A logit that is not finite has no chance."""
        logits = convert(logits, _FLOAT64)
        logits = where(absolute(logits) < math.inf, logits, -math.inf)
        chances = exp(logits - reduce("maximum", logits, [1], keep=True))
        sums = accumulate("add", where(logits > -math.inf, chances, 0), 1)
        wanted = self.uniform(shape, _FLOAT64) * m.section(
            sums, 1, sums.shape[1] - 1, sums.shape[1]
        )
        return reduce("add", convert(m.expand(sums, 1) <= m.expand(wanted, 2), dtype), [2])

    def gamma(self, shape: Sequence[int], dtype: DType, alphas: Tensor) -> Tensor:
        """By Marsaglia and Tsang's rejection. The streams of one alpha follow one another."""
        grid = (math.prod(shape) // max(alphas.size, 1), alphas.size)
        alpha = m.reshape(broadcast(convert(alphas, _FLOAT64), shape), grid)
        starts = m.transpose(counted(grid[::-1]), (1, 0)) * RESERVED
        d = alpha + where(alpha < 1, full((), 2 / 3, _FLOAT64), -1 / 3)

        def attempt(state: Values) -> Values:
            result, is_open, place, *spares = state
            x, place, spares[:2] = _take(self._normals, is_open, place, *spares[:2])
            root = 1 + x / (3 * sqrt(d))
            v, is_tried = root * root * root, is_open & ~(root <= 0)
            u, place, spares[2:] = _take(self._fractions, is_tried, place, *spares[2:])
            is_taken = is_tried & ~(log(u) >= 0.5 * x * x + d * (1 - v + log(v)))
            boost, *_ = _take(self._fractions, is_taken, place, *spares[2:])
            drawn = d * v * where(alpha < 1, power(boost, 1 / alpha), 1)
            return [where(is_taken, drawn, result), is_open & ~is_taken, place, *spares]

        exponential = -log1p(-self._fractions(starts, _FLOAT64)[1])
        none = [full(grid, False, BOOL), alpha.zeros_like()]
        first = [exponential, alpha.differs(1), starts, *none, *none]
        result, *_ = loop(lambda state: reduce("or", state[1], [0, 1]), attempt, first)
        return convert(m.reshape(result, shape), dtype)

    def binomial(self, shape: Sequence[int], dtype: DType, n: Tensor, p: Tensor) -> Tensor:
        """Counts the rarer outcome. The streams of one pair of parameters follow one another."""
        size = math.prod(np.broadcast_shapes(n.shape, p.shape))
        order = m.transpose(counted((size, math.prod(shape) // max(size, 1))), (1, 0))
        order, rare = m.reshape(order, shape), maximum(minimum(p, 1 - p), 0)
        is_many = broadcast(n * rare >= 10, shape)
        count, q = convert(maximum(n, 0), _FLOAT64), convert(rare, _FLOAT64)

        def attempt(state: Values) -> Values:
            hits, trials, is_open, place = state
            second, first = self._fractions(place, _FLOAT64)
            guess, is_taken = _binomial_guess(count, q, first - 0.5, second)
            for u in (first, second):  # With few hits, add up the waits for each.
                trials = trials + unary("ceil", log(u) / log1p(-q))
                hits = hits + convert(is_open & (trials <= count), _FLOAT64)
            hits = where(is_open & is_many, guess, hits)
            return [hits, trials, is_open & where(is_many, ~is_taken, trials <= count), place + 1]

        zeros, steps = full(shape, 0, _FLOAT64), where(is_many, full((), RESERVED, UINT64), 42)
        start = [zeros, zeros, broadcast(count * q > 0, shape), order * steps]
        hits, *_ = loop(lambda state: reduce("or", state[2], range(len(shape))), attempt, start)
        return convert(where(p.differs(p), math.nan, where(p > 0.5, count - hits, hits)), dtype)


def _binomial_guess(n: Tensor, p: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Return a count, and whether Hörmann's transformed rejection takes it."""
    spread, mode, edge = sqrt(n * p * (1 - p)), floor((n + 1) * p), 0.5 - absolute(u)
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873
    k = floor((2 * a / edge + b) * u + n * p + 0.5)
    ways = [log_gamma(i + 1) + log_gamma(n - i + 1) for i in (mode, k)]
    height = log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b))
    is_under = (k >= 0) & (k <= n) & (height <= ways[0] - ways[1] + (k - mode) * log(p / (1 - p)))
    return k, is_under | ((edge >= 0.07) & (v <= 0.92 - 4.2 / b))


def _take(
    pairs: Callable[[Tensor, DType], list[Tensor]],
    is_wanted: Tensor,
    place: Tensor,
    has_spare: Tensor,
    spare: Tensor,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the next double, place and spare. Of a new block's two, the second is taken first."""
    first, second = pairs(place, _FLOAT64)
    is_new = is_wanted & ~has_spare
    kept = [has_spare ^ is_wanted, where(is_new, first, spare)]
    return where(has_spare, spare, second), place + convert(is_new, UINT64), kept


def _via_float32(dtype: DType) -> DType:
    return FLOAT32 if dtype.name == "bfloat16" else dtype


def _cut(x: Tensor, dtype: DType) -> Tensor:
    """XLA's kernels make a bfloat16 by dropping the last bits of a float32."""
    if x.dtype != dtype:
        x = bitcast(bitcast(x, dtype=UINT32) & 0xFFFF0000, dtype=FLOAT32)
    return convert(x, dtype)


class CompiledDraws(KernelDraws):
    """As TensorFlow draws under `jit_compile`, on a CPU or a GPU."""

    def uniform(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """The highest bits make the number, but for float16."""
        bits, own = self.stream.bits(shape, _unsigned(dtype)), _via_float32(dtype)
        if own.itemsize > 2:
            bits = shifted_down(bits, 8 * own.itemsize - _MANTISSA_BITS[own.name])
        return _cut(_fraction(bits, own), dtype)

    def normal(self, shape: Sequence[int], dtype: DType) -> Tensor:
        pairing = Pairing(tuple(shape))
        both = self.uniform(pairing.lengths(2), _via_float32(dtype))
        return _cut(pairing.joined(_box_muller(*unpack(both, axis=pairing.axis + 1))), dtype)

    def truncated_normal(self, shape: Sequence[int], dtype: DType) -> Tensor:
        """By the inverse of the distribution function."""
        share = math.erf(_TRUNCATED_AT / math.sqrt(2))
        chance = self.uniform(shape, _via_float32(dtype)) * share + (1 - share) / 2
        x = erfinv(2 * chance - 1) * math.sqrt(2)
        return _cut(minimum(maximum(x, -_TRUNCATED_AT), _TRUNCATED_AT), dtype)

    def classes(self, shape: Sequence[int], dtype: DType, logits: Tensor) -> Tensor:
        """By the largest logit, after Gumbel's noise."""
        u = self.uniform([*shape, logits.shape[1]], _working(logits.dtype))
        noise = log(-log(maximum(u, float(np.finfo(u.dtype).tiny))))
        return convert(
            place_of("maximum", m.expand(logits, 1) - convert(noise, logits.dtype), 2), dtype
        )
