"""What each of TFLite Micro's reference kernels takes from the arena, on a 64-bit machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from xtac.dialects.tensors import dims, facts
from xtac.dialects.tfl.op import builtin_name


class Needs(NamedTuple):
    options: int
    """The struct that the op's options are parsed into."""
    kept: Sequence[int]
    """Each buffer that its Init and Prepare keep for as long as the interpreter lives."""
    scratch: Sequence[int]
    """Each buffer that it has only while it runs."""


def needs(op: Operation) -> Needs:
    name = builtin_name(op)
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        channels = dims(op.results[0])[-1]
        return Needs(28, (80, 4 * channels, 4 * channels), ())
    if name in ("MEAN", "SUM"):
        return Needs(1, (64,), (4 * facts(op.results[0]).size, 16, 16))
    return Needs(8, {"SLICE": (), "RESHAPE": ()}.get(name, (80,)), ())
