"""A stage: a run of ops that is computed stripe by stripe, each with the halo that it needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation

from xtac.dialects.tensors import Value, dims, rank
from xtac.passes.memory.stripes.reach import Borders, Reach, Take, reach_of

Reaches: TypeAlias = Callable[[Operation, int], Reach | None]

_MOST_UNITS = 128
_CHANNELS_IN_A_UNIT = 16
"""Kernels work on several channels at once, and an NPU stores them in blocks."""


class Striping(NamedTuple):
    """What is to be done to a function, in numbers, so that it holds for a copy too."""

    start: int
    stop: int
    """With `start`, which of the function's operators make the stage."""
    axis: int
    """Of the last op's result."""
    stripes: tuple[range, ...]
    """The units of each stripe, in the order in which they are computed."""
    borders: Borders
    most_joined: int = 10
    """The operands of one CONCATENATION. TFLite Micro's kernel has room for no more than 10."""


@dataclass
class Stage:
    reaches: list[Reach]
    outputs: dict[Value, int]
    """The results that later ops read, with the axis along which each is put together."""
    units: int
    """Into how many stripes it can be cut. A unit is a row of its shortest output, or several."""

    @staticmethod
    def of(ops: Sequence[Operation], axis: int, reaches: Reaches = reach_of) -> Stage | None:
        """Return None unless each tensor within can be cut along one axis for all its readers."""
        inside, axes, found = set(ops), dict[Value, int](), list[Reach]()
        outputs: dict[Value, int] = {}
        for op in reversed(ops):
            if len(op.results) != 1 or not (result := op.results[0]).uses:
                return None
            if (reach := reaches(op, axes.setdefault(result, axis))) is None:
                return None
            found.append(reach)
            if any(use.operation not in inside for use in result.uses):
                outputs[result] = reach.axis
            for x, along in zip(op.operands, reach.axes, strict=True):
                if x.owner in inside and (along is None or axes.setdefault(x, along) != along):
                    return None
        rows = min(dims(x)[along] for x, along in outputs.items())
        is_channels = axis == rank(ops[-1].results[0]) - 1
        units = rows // max(-(-rows // _MOST_UNITS), _CHANNELS_IN_A_UNIT * is_channels)
        return Stage(found[::-1], outputs, units) if units > 1 else None

    def share(self, output: Value, stripe: range) -> range:
        """Return the rows of an output that a stripe gives."""
        length = dims(output)[self.outputs[output]]
        return range(stripe.start * length // self.units, stripe.stop * length // self.units)

    def takes(self, stripe: range, borders: Borders) -> list[Take]:
        """Return what each op reads and makes for a stripe."""
        wanted, takes = {x: self.share(x, stripe) for x in self.outputs}, []
        for reach in reversed(self.reaches):
            takes.append(take := reach.take(wanted[reach.result], borders))
            for x, _ in reach.cut:
                rows = wanted.get(x, read := take.read)
                wanted[x] = range(min(rows.start, read.start), max(rows.stop, read.stop))
        return takes[::-1]
