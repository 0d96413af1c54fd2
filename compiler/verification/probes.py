"""The calls that two models are compared on."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from xtac.compiler.formats.tflite.entries import Entry, Port
from xtac.compiler.runtime.children import Call
from xtac.compiler.runtime.inputs import Parameter, bind_each
from xtac.compiler.runtime.spilling import spilled
from xtac.compiler.verification import patterns as p
from xtac.compiler.verification.patterns import Pattern, filled, stored_limits
from xtac.compiler.verification.roles import Roles
from xtac.dialects.ranges import ANY, Range
from xtac.dialects.tensors import DYNAMIC, Array, Shape, bits
from xtac.dialects.tfl.range_analysis import stated_range
from xtac.passes.framework.diagnostics import CompileError

_STRETCH = 3  # For dynamic axes, whose usual length of 1 hides mistakes.


class Resize(Enum):
    DYNAMIC = "longer dynamic axes"
    BATCH = "another batch size"
    FIRST_BATCH = "another batch size for the first input alone"
    INNER = "longer inner axes"
    LAST = "a longer last axis"


@dataclass(frozen=True)
class Probe:
    """One way to fill the inputs."""

    pattern: Pattern
    resize: Resize | None = None
    is_plain: bool = False
    """Whether a model is expected to be well-conditioned there."""
    in_half: bool = False
    """Whether float16 can hold it, and it can tell something about float16."""
    sample: int | None = None
    """Which of the user's samples it starts from."""
    seed: int = 0

    def __str__(self) -> str:
        if self.sample is not None:
            return f"your inputs (sample {self.sample + 1})" if self.sample else "your inputs"
        return self.resize.value if self.resize else self.pattern.name


PROBES = (
    Probe(p.NOISE, is_plain=True, in_half=True),
    Probe(p.NOISE, Resize.DYNAMIC, is_plain=True),
    Probe(p.LARGE, in_half=True),
    Probe(p.ZEROS, in_half=True),
    Probe(p.NOISE, Resize.BATCH, is_plain=True),
    Probe(p.OFFSET),
    Probe(p.TONE, in_half=True),
    Probe(p.SMALL, in_half=True),
    Probe(p.NEGATIVE, in_half=True),
    Probe(p.POSITIVE, is_plain=True, in_half=True),
    Probe(p.TENS, in_half=True),
    Probe(p.CONSTANT, in_half=True),
    Probe(p.EXTREMES),
    Probe(p.NOISE, Resize.INNER, is_plain=True),
    Probe(p.PIXELS, in_half=True),
    Probe(p.TIES, in_half=True),
    Probe(p.HUGE),
    Probe(p.TINY),
    Probe(p.INFINITIES),
    Probe(p.NOISE, Resize.FIRST_BATCH, is_plain=True),
    Probe(p.NOISE, Resize.LAST, is_plain=True),
    Probe(p.NOISE, is_plain=True, seed=1),
    Probe(p.NOISE, is_plain=True, seed=2),
)
"""A large model gets only the first few, so those are the ones that find the most."""

OWN_SHAPES = tuple(probe for probe in PROBES if probe.resize in (None, Resize.DYNAMIC))
"""Those that keep every static length."""

TAME = (p.NOISE, p.POSITIVE, p.ZEROS)
"""What to try for integers, where the model raises on a probe's own: 0 or 1, ones, and zeros."""


class Caller:
    """Makes calls that suit both entries of each pair. Raises `CompileError` on bad `given`."""

    def __init__(
        self, pairs: Sequence[tuple[Entry, Entry]], roles: Roles, given: Mapping[str, Any]
    ) -> None:
        self._pairs, self._roles = {pair[0].signature: pair for pair in pairs}, roles
        parameters = {
            first.signature: [
                Parameter(port.names, port.facts.kind, _known(port, second.inputs[name]))
                for name, port in first.inputs.items()
            ]
            for first, second in pairs
        }
        self._samples = {key: b.calls for key, b in bind_each(parameters, given).items()}
        for key, samples in self._samples.items():
            for sample in samples:
                _check_ranges(self._pairs[key], sample)

    def given(self, keys: Sequence[str | None]) -> list[Probe]:
        """Return a probe for each sample that the user gave to these entries."""
        count = max(len(self._samples[key]) * any(self._samples[key]) for key in keys)
        return [Probe(p.NOISE, is_plain=True, in_half=True, sample=n) for n in range(count)]

    def growth(self, probe: Probe, keys: Sequence[str | None]) -> float | None:
        """Return how many times as large a probe's inputs are, or None if it resizes nothing."""
        pairs = [
            (math.prod(new), math.prod(old))
            for key in keys
            for old, new in zip(
                self._shapes(key, None), self._shapes(key, probe.resize), strict=True
            )
        ]
        if probe.resize and all(new == old for new, old in pairs):
            return None
        return max((new / old for new, old in pairs if old), default=1)

    def has_integers(self, keys: Sequence[str | None]) -> bool:
        return any(_is_wide(port) for key in keys for port in self._pairs[key][0].inputs.values())

    def calls(
        self, probe: Probe, keys: Sequence[str | None], rounds: int, tame: Pattern | None
    ) -> list[Call]:
        """Call each entry in each round, with `tame` for wide integers. Raises `Unknown`."""
        return [
            Call(key, spilled(dict(self._inputs(probe, key, turn, tame))))
            for turn in range(rounds)
            for key in keys
        ]

    def _inputs(
        self, probe: Probe, key: str | None, turn: int, tame: Pattern | None
    ) -> Iterator[tuple[str, Array]]:
        entry, samples = self._pairs[key][0], self._samples[key]
        given = {} if probe.sample is None else samples[probe.sample % len(samples)]
        ports = zip(entry.inputs.items(), self._shapes(key, probe.resize), strict=True)
        for i, ((name, port), shape) in enumerate(ports):
            argument, pattern = entry.function.args[port.position], probe.pattern
            rows = self._roles.rows(argument) if _is_wide(port) and not tame else None
            if _is_wide(port) and tame:
                pattern = tame
            elif argument in self._roles.steering:
                pattern, rows = pattern if probe.is_plain else p.NOISE, None
            rng = np.random.default_rng([zlib.crc32(str(probe).encode()), probe.seed, turn, i])
            stated = _stated(self._pairs[key], name) or ANY
            yield (
                name,
                given[i] if i in given else filled(pattern, rng, port.facts, shape, stated, rows),
            )

    def _shapes(self, key: str | None, resize: Resize | None) -> list[Shape]:
        first, second = self._pairs[key]
        ports = [(port, second.inputs[name]) for name, port in first.inputs.items()]
        shapes = [_shape(a, b, _STRETCH if resize is Resize.DYNAMIC else 1) for a, b in ports]
        if any(a.facts.shape != b.facts.shape for a, b in ports):  # Its shapes have been fixed.
            return shapes
        batch = max(shapes, key=len, default=())[:1]
        axes = {
            Resize.BATCH: [range(shape[:1] == batch) for shape in shapes],
            Resize.FIRST_BATCH: [range(i == 0 and len(shapes) > 1) for i in range(len(shapes))],
            Resize.INNER: [range(1, len(shape) - 1) for shape in shapes],
            Resize.LAST: [range(max(len(shape) - 1, 1), len(shape)) for shape in shapes],
        }
        if resize is None or resize not in axes:
            return shapes
        return [
            tuple(n * 2 if axis in doubled else n for axis, n in enumerate(shape))
            for shape, doubled in zip(shapes, axes[resize], strict=True)
        ]


def _stated(pair: tuple[Entry, Entry], name: str) -> Range | None:
    """A pass may have stated the range after the first model was kept."""
    first, second = (stated_range(x.function.args[x.inputs[name].position]) for x in pair)
    return first or second


def _is_wide(port: Port) -> bool:
    return "int" in port.facts.kind and bits(port.facts.kind) > 16


def _known(first: Port, second: Port) -> Shape | None:
    """Either model may have fixed a length that the other leaves open."""
    a, b = first.facts.shape, second.facts.shape
    return (b if a is None else a) if a is None or b is None else tuple(map(max, a, b))


def _shape(first: Port, second: Port, stretch: int) -> Shape:
    if first.facts.shape is None or second.facts.shape is None:
        return first.usual_shape or second.usual_shape
    lengths = zip(_known(first, second) or (), first.usual_shape, strict=True)
    return tuple(usual * stretch if n == DYNAMIC else n for n, usual in lengths)


def _check_ranges(pair: tuple[Entry, Entry], sample: Mapping[int, Array]) -> None:
    names, ports = list(pair[0].inputs), list(pair[0].inputs.values())
    for i, array in sample.items():
        if stated := _stated(pair, names[i]):
            least, greatest = stored_limits(ports[i].facts, stated)
            outside = array[~((array >= least) & (array <= greatest))]
            if outside.size:
                stored = ", as it is stored," * bool(ports[i].facts.quantization)
                raise CompileError(
                    f"the input '{ports[i].names[-1]}' must lie in its stated range, {stated}; "
                    f"it has{stored} the value {outside[0]}"
                )
