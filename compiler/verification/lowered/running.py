"""Running a lowered module on its target's runner or kernels, and what stays `tfl` on LiteRT."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TypeGuard

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, UnrealizedConversionCastOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, OpResult

from xtac.compiler.runtime.children import Call, Child
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.runtime.numpy_running import Arrays, Interpreter
from xtac.compiler.verification.excerpts import model_of, stands_alone
from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops
from xtac.dialects.effects import is_pure, is_terminator
from xtac.dialects.quant import StorageCastOp
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, Value, facts, numpy_dtype
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.conversion import LoweringTarget
from xtac.passes.legalize.conversion.partitions import PARTITION

REFERENCE_KERNELS = "xtac.compiler.runtime.reference_runner"
_INTERPRETED = (ModuleOp, FuncOp, CallOp, UnrealizedConversionCastOp, StorageCastOp, tfl.LiteOp)


class Machine:
    """Runs lowered modules, with `child` for LiteRT. Its scratch files last as long as `files`."""

    def __init__(
        self, ctx: PassContext, target: LoweringTarget, child: Child, files: ExitStack
    ) -> None:
        self._ctx, self._target, self._child, self._files = ctx, target, child, files
        self._models: dict[Operation, str] = {}

    def run(
        self, module: ModuleOp, function: FuncOp, calls: Sequence[Sequence[Array]]
    ) -> list[list[Array]]:
        """Raises `Unknown` if nothing here can run it, and `CompileError` if it does not run."""
        if self.is_for_the_runner(function):
            return self.on_runner(module, function, calls)
        here = (f for f in functions_of(module).values() if not self.is_for_the_runner(f))
        for op in (op for f in here for op in all_ops(f)):
            is_known = isinstance(op, _INTERPRETED) or is_tensor_source(op) or is_terminator(op)
            if not is_known and kernels.find(op) is None:
                raise Unknown(kernels.lacking(op))
        results = (_Program(module, self).call(function, arguments) for arguments in calls)
        return [[np.asarray(y) for y in each] for each in results]

    def is_for_the_runner(self, function: FuncOp) -> bool:
        is_lowered = not self._target.partial or PARTITION in function.attributes
        return is_lowered and self._target.runner is not None

    def on_runner(
        self, module: ModuleOp, function: FuncOp, calls: Sequence[Sequence[Array]]
    ) -> list[list[Array]]:
        assert self._target.runner is not None
        found = self._target.runner(self._ctx, module, function.sym_name.data, calls)
        count = len(function.function_type.outputs)
        if [len(results) for results in found] != [count] * len(calls):
            raise CompileError(f"the runner must give the {count} results of each call", function)
        return [[np.asarray(y) for y in results] for results in found]

    def on_litert(self, op: Operation, operands: Arrays) -> list[Array] | None:
        """Return the results of one op on the reference kernels, if it has them."""
        arrays = {x: a for x, a in zip(op.operands, operands, strict=True) if a is not None}
        sources = [x.op for x in dict.fromkeys(op.operands) if _is_source(x)]
        inputs = [x for x in arrays if not _is_source(x)]
        if op not in self._models:
            described = [DictionaryAttr({})] * len(inputs)
            model = model_of([*sources, op], inputs, op.results, described, {})
            self._models[op] = self._files.enter_context(as_scratch_file(model))
        call = Call(None, {str(i): arrays[x] for i, x in enumerate(inputs)})
        self._child.start(self._models[op], [call], runner=REFERENCE_KERNELS)
        outcome = self._child.outcome()
        return None if outcome.error else [*outcome.results[0].values()]


def _is_source(x: Value) -> TypeGuard[OpResult]:
    return isinstance(x, OpResult) and is_tensor_source(x.op)


class _Program(Interpreter):
    def __init__(self, module: ModuleOp, machine: Machine) -> None:
        super().__init__(module)
        self._module, self._machine = module, machine

    def call(self, function: FuncOp, arguments: Arrays) -> Arrays:
        if self._machine.is_for_the_runner(function):
            given = [np.asarray(x) for x in arguments]
            return self._machine.on_runner(self._module, function, [given])[0]
        return super().call(function, arguments)

    def _op(self, op: Operation, operands: Arrays, values: dict[Value, Array | None]) -> Arrays:
        if isinstance(op, StorageCastOp):
            return [np.asarray(operands[0]).view(numpy_dtype(facts(op.results[0]).kind))]
        is_plain = isinstance(op, tfl.LiteOp) and not is_tensor_source(op) and is_pure(op)
        found = self._machine.on_litert(op, operands) if is_plain and stands_alone(op) else None
        return found or super()._op(op, operands, values)
