"""The extents of a model whose tensors are too many to hold at once, a few ops at a time.

A child process imports this for a job that names it as its `runner`. It gives what
`runtime/extent_runner.py` does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tflite.entries import entries_of
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.runtime import worker
from xtac.compiler.runtime.extent_runner import extent_of
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.excerpts import model_of
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.tensors import Array, Value, facts, total_bytes
from xtac.targets.partitioning import operators

_STAGE_BYTES = 32 << 20


def load(path: str, delegates: bool) -> ModuleOp:
    return import_tflite(read_file(path))


def invoke(module: ModuleOp, key: str | None, inputs: Mapping[str, Array]) -> dict[str, Array]:
    entry = entries_of(module)[key]
    arguments, ops = entry.function.args, operators(entry.function)
    names: dict[Value, str] = {x: f"arg{x.index}" for x in arguments}
    names |= {y: f"{n}.{y.index}" for n, op in enumerate(ops) for y in op.results}
    last_readers = {x: op for op in ops for x in op.operands}
    live: dict[Value, Array] = {
        arguments[port.position]: inputs[name] for name, port in entry.inputs.items()
    }
    extents = {}

    def observe(arrays: Mapping[Value, Array]) -> None:
        for x, array in arrays.items():
            if facts(x).kind == "float32" and array.size:
                extents[f"{entry.subgraph}.{names[x]}"] = extent_of(array)

    observe(live)
    for stage in _stages(ops):
        observe(results := _run(stage, live))
        live = {
            x: array
            for x, array in (live | results).items()
            if x in last_readers and last_readers[x] not in stage
        }
        del results
    return extents


def _stages(ops: Sequence[Operation]) -> Iterator[list[Operation]]:
    stage, size = [], 0
    for op in ops:
        stage.append(op)
        size += total_bytes(op.results)
        if size >= _STAGE_BYTES or op is ops[-1]:
            yield stage
            stage, size = [], 0


def _run(ops: list[Operation], known: Mapping[Value, Array]) -> dict[Value, Array]:
    """Return every result of these ops."""
    read = dict.fromkeys(x for op in ops for x in op.operands)
    sources = [x.op for x in read if isinstance(x, OpResult) and is_tensor_source(x.op)]
    inputs, outputs = [x for x in read if x in known], [y for op in ops for y in op.results]
    module = model_of([*sources, *ops], inputs, outputs, [DictionaryAttr({})] * len(inputs), {})
    with as_scratch_file(module) as path:
        given = {str(i): known[x] for i, x in enumerate(inputs)}
        arrays = worker.invoke(worker.load(path, False), None, given).values()
    return dict(zip(outputs, arrays, strict=True))
