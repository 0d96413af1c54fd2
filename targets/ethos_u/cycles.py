"""The cycles of one job of an NPU: those of its slowest part.

It computes a result block by block. Each block fetches its operands and weights again, so the
shape of a block decides both how busy the multipliers are and what crosses the buses.
"""

from __future__ import annotations

import math
from collections import Counter
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xtac.targets.ethos_u.hardware import Bus, Npu

BRICK = 16
"""Inside a partition, the channels of a tensor are stored in groups of this many."""
BYTES_PER_FILTER = 10
"""Its bias and its scale."""

_LARGEST_BLOCK = 32, 64, 128
_LONGEST_WINDOW = 8
"""A longer window takes several passes."""
_STEP = 4
"""The cycles of one step of the multipliers."""

Size: TypeAlias = tuple[int, int, int]


class Unit(Enum):
    """What does the work of a job."""

    CONVOLUTION = auto()
    DEPTHWISE = auto()
    POOLING = auto()
    """It also copies, rescales and looks up."""
    CHANNEL_SUM = auto()
    ELEMENTWISE = auto()
    TRANSPOSITION = auto()


class Map(NamedTuple):
    """A tensor as one job sees it."""

    size: Size
    item: int
    """The bytes of an element."""
    is_bricked: bool
    bus: Bus | None
    """None if fetching it takes no time of its own."""

    @property
    def channels(self) -> int:
        return rounded(self.size[2], BRICK) if self.is_bricked else self.size[2]


class Job(NamedTuple):
    unit: Unit
    result: Map
    operands: tuple[Map, ...]
    rate: float
    """The output unit's cycles for an element."""
    window: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    weights: int = 0
    """Their bytes, once they are compressed."""


class Timing(NamedTuple):
    cycles: float
    computing: float
    """The cycles if no bus held it up."""
    fetches: int
    """How often it reads its weights."""


def rounded(count: int, multiple: int) -> int:
    return count + -count % multiple


def weights_per_filter(channels: int, taps: int, item: int) -> int:
    """Return them with their padding: the NPU fills its lanes with channels, or else with taps."""
    by_taps = rounded(channels, 8) * rounded(taps, max(4 // item, 1))
    return by_taps if channels <= 8 else min(by_taps, rounded(channels, 32 // item) * taps)


def _reach(job: Job, axis: int, length: Any) -> Any:
    return (length - 1) * job.stride[axis] + min(job.window[axis], _LONGEST_WINDOW)


def _passes(job: Job) -> Counter[int]:
    """Return how many passes over a part of the window have each number of taps."""
    down, across = (
        {_LONGEST_WINDOW: n // _LONGEST_WINDOW, n % _LONGEST_WINDOW: 1} for n in job.window
    )
    found = Counter[int]()
    for height, rows in down.items():
        for width, columns in across.items():
            found[height * width] += rows * columns * bool(height * width)
    return +found


def _mixes_channels(job: Job) -> bool:
    return job.unit in (Unit.CONVOLUTION, Unit.CHANNEL_SUM)


def _block(job: Job, npu: Npu) -> tuple[Size, Size]:
    """Return the blocks of the result and of the operand that fit the NPU and fetch the least."""
    unit, banks, granule = npu.accelerator.unit, npu.accelerator.banks, npu.accelerator.granule
    (height, width, depth), source = job.result.size, job.operands[0]
    most = [rounded(min(x), u) for *x, u in zip(job.result.size, _LARGEST_BLOCK, unit, strict=True)]
    depths = sorted({*range(max(BRICK, unit[2]), most[2], max(BRICK, unit[2])), most[2]})
    d, h, w = np.ix_(depths, *(range(u, n + 1, u) for n, u in zip(most[:2], unit, strict=False)))
    rows, columns = (-(-_reach(job, i, x) // unit[i]) * unit[i] for i, x in enumerate((h, w)))
    read = rounded(min(source.size[2], 32 // source.item), 8) if _mixes_channels(job) else d

    def taken(size: Any, group: int) -> Any:
        return -(-2 * -(-size // 1024) // group) * group

    held = taken(rows * columns * read * source.item, granule)
    if job.unit is Unit.ELEMENTWISE:
        held, cost = held * sum(math.prod(x.size) > 1 for x in job.operands), 1 / (d * h * w)
    else:
        held = held + taken(np.minimum(h, height) * w * d * 4, 2 * granule)
        cost = rows * columns * _passes(job).total() * (height / h) * (width / w) + 0 * d
        cost = cost * (-(-depth // d) if _mixes_channels(job) else 1)
        if job.weights:
            filters = depth if _mixes_channels(job) else 1
            cost = cost + math.prod(job.window) * filters * -(-height // h) * -(-width // w)
    best = np.unravel_index(np.argmin(np.where(held <= banks, cost, np.inf)), cost.shape)

    def chosen(*sizes: Any) -> Size:
        a, b, c = (int(np.broadcast_to(x, cost.shape)[best]) for x in sizes)
        return a, b, c

    return chosen(h, w, d), chosen(rows, columns, read)


def _steps(job: Job, npu: Npu, block: Size) -> float:
    """Return the multipliers' cycles for one block."""
    unit, source = npu.accelerator.unit, job.operands[0]
    if job.unit is Unit.CONVOLUTION and job.result.size[0] == job.window[0] == 1:
        unit = 1, unit[0] * unit[1], unit[2]
    down, across, deep = (-(-n // u) for n, u in zip(block, unit, strict=True))
    loading = _STEP * min(unit[2], 8)  # The next weights must have been loaded.
    total = 0.0
    for taps, count in _passes(job).items():
        if job.unit is Unit.POOLING:
            slowdown = 1 if npu.is_u85 or npu.accelerator.macs == 32 else 4 * source.item
            cycles: float = max(taps, _STEP) * down * across * slowdown
        elif job.unit is Unit.DEPTHWISE:
            cycles = max(loading, _STEP * down * across * source.item) * -(-taps // 4)
        else:
            item = source.item if job.unit is Unit.CONVOLUTION else 1
            steps = weights_per_filter(source.size[2], taps, item) * item / 32
            cycles = max(loading, _STEP * down * across) * steps
        total += count * cycles * deep
    return total


def _transfer(x: Map, block: Size, elements: float, *, is_written: bool = False) -> float:
    """Return the cycles of its bus."""
    if x.bus is None:
        return 0
    _, columns, channels = block
    if x.is_bricked:
        run = BRICK * columns
    elif x.size[2] * x.item == channels and (channels <= BRICK or not is_written):
        run = channels * columns
    else:
        run = min(channels, BRICK) if is_written else channels
    return elements * x.item * max(x.bus.burst / (run * x.item), 1) / x.bus.bytes_a_cycle


@lru_cache(1 << 12)
def timing(job: Job, npu: Npu) -> Timing:
    result, source = job.result, job.operands[0]
    (height, width, _), traffic = result.size, dict[Bus | None, float]()
    block, read = _block(job, npu)
    written = height * width * result.channels
    fetches = -(-height // block[0]) * -(-width // block[1])
    if job.unit is Unit.ELEMENTWISE:
        computing = written * job.rate
        fetched = [height * width * source._replace(size=result.size).channels] * 2
        fetched = [n * (math.prod(x.size) > 1) for n, x in zip(fetched, job.operands, strict=False)]
    elif job.unit is Unit.TRANSPOSITION:
        computing, fetched = 0, [math.prod(source.size)]
    else:
        unit = npu.accelerator.unit
        h, w, d = (min(*pair) for pair in zip(block, result.size, strict=True))
        blocks = math.prod(
            -(-n // u) / -(-m // u) for n, m, u in zip(result.size, (h, w, d), unit, strict=True)
        )
        steps, output = _steps(job, npu, (h, w, d)), h * w * d * job.rate
        computing = max(steps, output) * blocks + min(steps, output)
        area = min(read[0], source.size[0]) * min(read[1], source.size[1])
        again = -(-result.size[2] // d) if _mixes_channels(job) else 1
        fetched = [area * source.channels * _passes(job).total() * fetches * again]
        computing += sum(x.bus.latency + 32 for x in (source, result) if x.bus)
    for x, count in zip(job.operands, fetched, strict=False):
        traffic[x.bus] = traffic.get(x.bus, 0) + _transfer(x, read, count)
    writing = _transfer(result, block, written, is_written=True)
    traffic[result.bus] = traffic.get(result.bus, 0) + writing
    if job.weights:
        # Weights that are read more than once go through the SRAM, but their scales do not.
        scales = BYTES_PER_FILTER * result.size[2] * fetches
        buffered = job.weights * fetches * (fetches > 1)
        for bus, size in ((npu.weights_bus, job.weights + scales), (npu.system.sram, buffered)):
            traffic[bus] = traffic.get(bus, 0) + size / bus.bytes_a_cycle
    return Timing(max(computing, *traffic.values()), computing, fetches)
