"""The random ops: stateless ones, those of a `tf.random.Generator`, and those with hidden state."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.distributions import CompiledDraws, KernelDraws
from xtac.dialects.tf.kernels.generators import (
    AUTO_SELECT,
    PHILOX,
    RESERVED,
    THREEFRY,
    UINT64,
    Stream,
    advanced,
)
from xtac.dialects.tf.kernels.shapes import pack
from xtac.dialects.tf.kernels.store import Variable, current_store
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, constant, convert, is_emitting
from xtac.dialects.tf.stored_names import STREAM_PREFIX

_HOST_STATE = "the host keeps its generator's state"


def _algorithm(number: Tensor) -> int:
    if number.item() not in (PHILOX, THREEFRY, AUTO_SELECT):
        raise ValueError(f"the algorithm must be 1, 2 or 3; it is {number.item()}")
    return THREEFRY if number.item() == THREEFRY else PHILOX


def _draws(stream: Stream, is_compiled: bool) -> KernelDraws:
    """Only XLA has ThreeFry."""
    return (CompiledDraws if is_compiled or stream.algorithm == THREEFRY else KernelDraws)(stream)


@defines("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def key_and_counter(seed: Tensor, *, result_count: int, is_compiled: bool) -> list[Tensor]:
    stream = Stream.of_seed(seed, is_compiled)
    return [pack(stream.key), pack(*stream.counter), constant(PHILOX, INT32)][:result_count]


defines("StatelessRandomGetAlg")(lambda: constant(PHILOX, INT32))


def _stateless(keyed_name: str, seeded_name: str, method: str) -> None:
    @defines(keyed_name)
    def keyed(
        shape: Tensor,
        key: Tensor,
        counter: Tensor,
        algorithm: Tensor,
        *rest: Tensor,
        dtype: DType,
        is_compiled: bool,
    ) -> Tensor:
        stream = Stream(m.scalars(key)[0], m.scalars(counter), _algorithm(algorithm))
        drawn: Tensor = getattr(_draws(stream, is_compiled), method)(shape.ints(), dtype, *rest)
        return drawn

    @defines(seeded_name)
    def seeded(
        shape: Tensor, seed: Tensor, *rest: Tensor, dtype: DType, is_compiled: bool
    ) -> Tensor:
        state = key_and_counter(seed, result_count=3, is_compiled=is_compiled)
        return keyed(shape, *state, *rest, dtype=dtype, is_compiled=is_compiled)


for _name, _method in {
    "RandomUniform": "uniform",
    "RandomNormal": "normal",
    "TruncatedNormal": "truncated_normal",
    "RandomUniformInt": "integers",
    "RandomUniformFullInt": "bits",
}.items():
    _stateless(f"Stateless{_name}V2", f"Stateless{_name}", _method)
_stateless("StatelessRandomGammaV3", "StatelessRandomGammaV2", "gamma")


@defines("StatelessRandomBinomial")
def binomial(shape: Tensor, seed: Tensor, counts: Tensor, p: Tensor, *, dtype: DType) -> Tensor:
    return KernelDraws(Stream.of_seed(seed, False)).binomial(shape.ints(), dtype, counts, p)


@defines("StatelessMultinomial")
def stateless_classes(
    logits: Tensor, count: Tensor, seed: Tensor, *, dtype: DType, is_compiled: bool
) -> Tensor:
    draws = _draws(Stream.of_seed(seed, is_compiled), is_compiled)
    return draws.classes((logits.shape[0], count.item()), dtype, logits)


@defines("RngReadAndSkip")
def read_and_skip(state: Variable, algorithm: Tensor, draws: Tensor) -> Tensor:
    """The state of a `tf.random.Generator` is its counter, then its key. The result has three."""
    old, size = state.read(), 1 if _algorithm(algorithm) == THREEFRY else 2
    parts = m.scalars(convert(old, UINT64))
    moved = advanced(parts[:size], convert(draws, UINT64) * RESERVED)
    state.write(convert(pack(*moved, *parts[size:]), old.dtype))
    return m.pad(old, [(0, 3 - old.size)])


def _next(seed: int, seed2: int, site: int, blocks: int) -> KernelDraws:
    """Each seeded op has a stream of its own, which each use moves on by `blocks`."""
    if is_emitting():
        return KernelDraws(Stream(Tensor((), UINT64), [Tensor((), UINT64)] * 2))
    if not seed and not seed2:
        key, *counter = map(constant, np.random.default_rng().integers(0, 1 << 64, 3, np.uint64))
        return KernelDraws(Stream(key, counter))
    state = Variable(f"{STREAM_PREFIX}{seed}/{seed2}/{site}")
    counter = list(m.scalars(current_store().get(state) or constant([0, seed2], UINT64)))
    state.write(pack(*advanced(counter, constant(blocks, UINT64))))
    return KernelDraws(Stream(constant(seed, UINT64), counter))


def _stateful(name: str, method: str) -> None:
    @defines(name, host_only=_HOST_STATE)
    def stateful(
        shape: Tensor, *rest: Tensor, dtype: DType, site: int, seed: int = 0, seed2: int = 0
    ) -> Tensor:
        lengths: Sequence[int] = [*shape.ints(), *(rest[0].shape if method == "gamma" else ())]
        draws = _next(seed, seed2, site, RESERVED * math.prod(lengths))
        drawn: Tensor = getattr(draws, method)(lengths, dtype, *rest)
        return drawn


_stateful("RandomUniform", "uniform")
_stateful("RandomStandardNormal", "normal")
_stateful("TruncatedNormal", "truncated_normal")
_stateful("RandomUniformInt", "integers")
_stateful("RandomGamma", "gamma")


@defines("Multinomial", host_only=_HOST_STATE)
def classes(
    logits: Tensor, count: Tensor, *, dtype: DType, site: int, seed: int = 0, seed2: int = 0
) -> Tensor:
    rows, n = logits.shape[0], count.item()
    draws = _next(seed, seed2, site, RESERVED * rows * 8 * -(-n // 4))
    return draws.classes((rows, n), dtype, logits)


@defines("RandomShuffle", host_only=_HOST_STATE)
def shuffle(x: Tensor, *, site: int, seed: int = 0, seed2: int = 0) -> Tensor:
    """Each row in turn changes places with one of those from it on."""
    if is_emitting() or not x.rank or x.shape[0] < 2:
        return Tensor(x.shape, x.dtype) if is_emitting() else x
    order = list(range(x.shape[0]))
    words = _next(seed, seed2, site, (len(order) + 2) // 4).stream.bits([len(order) - 1])
    for i, word in enumerate(words.ints()):
        other = i + word % (len(order) - i)
        order[i], order[other] = order[other], order[i]
    return constant(x.known()[order])
