"""What a model needs of a device's RAM and flash, as plain data that outlives the ops."""

from __future__ import annotations

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.formats.tflite.stored_numbers import stored_subgraphs
from xtac.compiler.report.placed_graph import described
from xtac.dialects import tfl
from xtac.dialects.elements import Bytes
from xtac.dialects.notes import op_label, tensor_name
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.memory.model import UNPLACED, Buffer, Memory, MemoryModel


@dataclass(frozen=True)
class Step:
    op: str
    name: str
    bytes: int
    """Of the tensors and scratch that are in use while it runs."""


@dataclass(frozen=True)
class Held:
    """A tensor, or an op's scratch. It is in use from the step `first` to the step `last`."""

    name: str
    type: str
    bytes: int
    first: int
    last: int
    offset: int | None


@dataclass(frozen=True)
class MemoryUse:
    """docs/memory.md describes the fields."""

    name: str
    bytes: int
    bytes_to_start: int
    flash_bytes: int | None
    parts: Mapping[str, int] = field(hash=False)
    has_offline_plan: bool
    steps: tuple[Step, ...]
    peak_step: int | None
    at_peak: tuple[Held, ...]


def memory_use(model: MemoryModel, module: ModuleOp, contents: Bytes = b"") -> MemoryUse:
    """`contents` is the file that `module` was read from, if no pass has changed its graph."""
    stored = stored_subgraphs(module, contents)
    memory = model.as_stored(module, stored) if stored else model.measure(module)
    return MemoryUse(
        model.name,
        memory.used,
        memory.total,
        len(contents) if stored else _file_size(module),
        dict(memory.parts),
        any(buffer.may_overlap for buffer in memory.buffers),
        tuple(map(_step, memory.steps, memory.over_steps)),
        next(iter(memory.peak_steps), None),
        tuple(_held(buffer, memory) for buffer in memory.at_peak),
    )


def _file_size(module: ModuleOp) -> int | None:
    with suppress(CompileError), io.BytesIO() as stream:  # Text may hold what no file can.
        export_tflite(module, stream)
        return stream.tell()
    return None


def _step(op: Operation, used: int) -> Step:
    return Step(tfl.builtin_name(op), op_label(op), used)


def _held(buffer: Buffer, memory: Memory) -> Held:
    value, first = buffer.value, max(buffer.first, 0)
    name = value and tensor_name(value)
    if not name:
        is_input = value is not None and not isinstance(value.owner, Operation)
        name = "an input" if is_input else op_label(memory.steps[first])
    offset = None if buffer.offset == UNPLACED else buffer.offset
    kind = "scratch" if value is None else described(value)
    return Held(name, kind, buffer.size, first, buffer.last, offset)
