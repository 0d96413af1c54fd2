"""Running a model with custom ops that LiteRT lacks: those on NumPy, and all between on LiteRT.

A child process imports this for a job that names it as its `runner`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Block, Operation

from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tflite.entries import entries_of
from xtac.compiler.formats.tflite.exporter import exported_operators
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.runtime import worker
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.runtime.numpy_running import Arrays, Interpreter
from xtac.compiler.verification.excerpts import has_numpy_kernel, model_of, stands_alone
from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import ops_in
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value
from xtac.dialects.tfl.flex import is_list

_NODE = re.compile(r"Node number (\d+)")


class _Failure(Exception):
    def __init__(self, op: Operation | None, reason: str) -> None:
        super().__init__(reason)
        self.op = op


class _Stretch:
    """Ops that follow each other, as a model of their own."""

    def __init__(self, ops: Sequence[Operation], delegates: bool) -> None:
        read = dict.fromkeys(x for op in ops for x in op.operands)
        sources = [x.owner for x in read if _is_source(x)]
        inside = {*ops, *sources}
        self.inputs = [x for x in read if x.owner not in inside]
        self.outputs = [
            y
            for op in ops
            for y in op.results
            if op is ops[-1] or any(use.operation not in inside for use in y.uses)
        ]
        copied = [op for op in sources if isinstance(op, Operation)] + list(ops)
        self._origins: dict[Operation, Operation] = {}
        described = [DictionaryAttr({})] * len(self.inputs)
        self._module = model_of(copied, self.inputs, self.outputs, described, self._origins)
        with as_scratch_file(self._module) as path:
            self._interpreter = worker.load(path, delegates)

    def __call__(self, arrays: Arrays) -> list[Array]:
        try:
            given = {str(i): array for i, array in enumerate(arrays)}
            return list(worker.invoke(self._interpreter, None, given).values())
        except (RuntimeError, ValueError) as error:
            nodes = _NODE.findall(str(error))
            op = exported_operators(self._module)[0][int(nodes[-1])] if nodes else None
            raise _Failure(op and self._origins.get(op), _NODE.sub(" The op", str(error))) from None


def _is_source(x: Value) -> bool:
    return isinstance(x.owner, Operation) and is_tensor_source(x.owner)


def _is_for_litert(op: Operation) -> bool:
    has_list = any(map(is_list, (*op.operands, *op.results)))
    is_op = isinstance(op, tfl.LiteOp) and not isinstance(op, tfl.StatsOp)
    is_alone = isinstance(op, tfl.Random) or stands_alone(op)
    return is_op and is_alone and not has_numpy_kernel(op) and not has_list


class MixedModel(Interpreter):
    """It keeps its state from call to call."""

    def __init__(self, module: ModuleOp, delegates: bool = False) -> None:
        super().__init__(module)
        self._module, self._entries, self._delegates = module, entries_of(module), delegates
        self._steps = cache(self._split)

    def invoke(self, signature: str | None, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """As LiteRT, it raises `RuntimeError` with the number of the operator that failed."""
        entry = self._entries[signature]
        arguments: list[Array | None] = [None] * len(entry.function.args)
        for name, port in entry.inputs.items():
            arguments[port.position] = inputs[name]
        try:
            results = self.call(entry.function, arguments)
        except _Failure as failure:
            ops = exported_operators(self._module)[entry.subgraph]
            node = f"\nNode number {ops.index(failure.op)}" if failure.op in ops else ""
            raise RuntimeError(f"{failure}{node}") from None
        return {name: worker.plain(results[port.position]) for name, port in entry.outputs.items()}

    def _split(self, block: Block) -> list[Operation | _Stretch]:
        steps: list[Operation | _Stretch] = []
        ops = (op for op in ops_in(block)[:-1] if not is_tensor_source(op))
        for is_stretch, group in groupby(ops, _is_for_litert):
            run = [*group]
            steps += [_Stretch(run, self._delegates)] if is_stretch else run
        return steps

    def _block(self, block: Block, arguments: Arrays, outer: dict[Value, Array | None]) -> Arrays:
        values = outer | dict(zip(block.args, arguments, strict=True))

        def read(operands: Sequence[Value]) -> Arrays:
            return [
                values[x] if x in values else self._computed(x.owner, [], {})[0] for x in operands
            ]

        for step in self._steps(block):
            if isinstance(step, _Stretch):
                values.update(zip(step.outputs, step(read(step.inputs)), strict=True))
            else:
                results = self._computed(step, read(step.operands), values)
                values.update(zip(step.results, results, strict=True))
        return read(ops_in(block)[-1].operands)

    def _computed(self, op: Any, operands: Arrays, values: dict[Value, Array | None]) -> Arrays:
        try:
            return self._op(op, operands, values)
        except Unknown as unknown:
            raise _Failure(op, f"{tfl.builtin_name(op)} cannot be run: {unknown}") from None


def load(path: str, delegates: bool) -> MixedModel:
    return MixedModel(import_tflite(read_file(path)), delegates)


invoke = MixedModel.invoke
