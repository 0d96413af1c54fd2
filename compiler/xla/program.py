"""A TensorFlow program that is ready to be called, again and again."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler import modules, running
from xtac.compiler.dumps import Dump
from xtac.compiler.files import PathLike
from xtac.compiler.plugins import default_registry
from xtac.compiler.registry import DialectRegistry
from xtac.compiler.xla import arrays, manifest
from xtac.compiler.xla.clusters import Clusters
from xtac.compiler.xla.devices import Devices, DeviceTensor, first_line, jax_module
from xtac.compiler.xla.host import Host
from xtac.dialects.open import op_name
from xtac.dialects.tensors import Array, Value, dtype_kind, type_facts
from xtac.dialects.tf.kernels.definition import held_type
from xtac.dialects.tf.kernels.evaluator import OpFailure
from xtac.dialects.tf.kernels.store import Store, Variable, storing
from xtac.dialects.tf.kernels.tensor import Tensor
from xtac.passes.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.legalize.signature import entry_of
from xtac.targets.xla import XlaTarget

if TYPE_CHECKING:
    from xtac.compiler.xla.tasks import Job, Task

_T = TypeVar("_T")


def _to_stderr(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


class Program:
    """A folder that `compile` wrote for an XLA target, or a module that runs on NumPy alone.

    Everything here raises `CompileError`. With a `task`, use it in a `with` block.
    """

    def __init__(
        self,
        source: PathLike | ModuleOp,
        *,
        task: Task | None = None,
        registry: DialectRegistry | None = None,
        report: Callable[[Diagnostic], None] = _to_stderr,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Of "compilations", "xla launches" and "host launches" so far."""
        self._store: Store = {}
        self._job: Job | None = None
        if task is not None:
            from xtac.compiler.xla import tasks

            self._job = tasks.Job(task)
        self._host = self._guarded(
            lambda: self._loaded(source, registry or default_registry(), report)
        )
        self._main = entry_of(self._host.module)
        self._parameters = [_parameter(i, argument) for i, argument in enumerate(self._main.args)]
        self._variables = {
            i: Variable(f"arg{i}")
            for i, argument in enumerate(self._main.args)
            if type_facts(argument.type).kind == "resource"
        }

    def _loaded(
        self,
        source: PathLike | ModuleOp,
        registry: DialectRegistry,
        report: Callable[[Diagnostic], None],
    ) -> Host:
        clusters = None
        if not isinstance(source, ModuleOp) and os.path.isdir(source):
            folder = Path(source)
            described = manifest.read_manifest(folder / manifest.NAME)
            target, source = registry.targets.get(described.target), folder / manifest.HOST
            if not isinstance(target, XlaTarget):
                message = f"expected a target such as xla-cpu; it is '{described.target}'"
                raise CompileError(message, Place(str(folder / manifest.NAME)))
            client = self._job and self._job.client(target.platform, described.replicas)
            devices = Devices(target.platform, described.replicas, client)
            clusters = Clusters(folder, described, target, devices, report, self.counts)
            jax_module("jax")  # jaxlib needs it for arrays. It loads while XLA compiles.
        module = source if isinstance(source, ModuleOp) else modules.load(source, registry)
        return Host(registry.context(), module, self.counts, clusters, self._job)

    def _guarded(self, work: Callable[[], _T]) -> _T:
        def explained() -> _T:
            try:
                return work()
            except OpFailure as failure:
                raise CompileError(
                    f"cannot run '{op_name(failure.op)}': {failure}", failure.op
                ) from None
            except RuntimeError as error:  # XLA runs ahead, so its failure may surface anywhere.
                if type(error).__name__ != "JaxRuntimeError":
                    raise
                raise CompileError(f"XLA failed: {first_line(error)}") from None

        return self._job.guard(explained) if self._job else explained()

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Call `@main` with the arrays `arg<i>`, and return `out<i>`.

        A variable needs a value in the first call only, and then keeps what each call leaves.
        """
        return self._guarded(lambda: self._call(inputs))

    def _call(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        optional = [self._parameters[i] for i, v in self._variables.items() if v in self._store]
        keys = running.match(self._parameters, inputs, optional)
        arguments: list[Any] = [self._variables.get(i) for i in range(len(self._parameters))]
        store, lent = dict(self._store), []
        for i, parameter in enumerate(self._parameters):
            if parameter in keys:
                tensor = _checked(keys[parameter], inputs[keys[parameter]], parameter)
                if i in self._variables:
                    store[self._variables[i]] = arrays.owned(tensor)
                else:
                    arguments[i] = tensor
                    lent.append(tensor)
        with storing(store):
            results = self._host.call(self._main, arguments)
        if not all(isinstance(result, Tensor) for result in results):
            raise CompileError(
                "its results must be tensors, and one is a list or a variable", self._main
            )
        for variable, tensor in store.items():
            if tensor is not self._store.get(variable):
                store[variable] = _detached(tensor, lent, results)
        self._store = store
        return {f"out{i}": arrays.given(result) for i, result in enumerate(results)}

    def variables(self) -> dict[str, Any]:
        """Return what each variable argument holds now, read-only, as `arg<i>`."""
        held = (variable for variable in self._variables.values() if variable in self._store)
        return {variable.name: arrays.given(self._store[variable]) for variable in held}

    def close(self) -> None:
        """Wait for the other tasks, if there are any, and leave them."""
        if self._job:
            self._job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


def _parameter(index: int, argument: Value) -> running.Parameter:
    found = type_facts(held_type(argument.type) or argument.type)
    return running.Parameter(
        (f"arg{index}",), found.kind, None if found.kind == "resource" else found.shape
    )


def _checked(key: str, value: Any, parameter: running.Parameter) -> Tensor:
    tensor = arrays.taken(key, value)
    kind = dtype_kind(tensor.dtype)
    if parameter.kind not in (kind, "resource"):
        raise CompileError(f"the input '{key}' must be of {parameter.kind}; it is of {kind}")
    running.check_shape(key, tensor.shape, parameter)
    return tensor


def _detached(tensor: Tensor, lent: list[Tensor], results: Any) -> Tensor:
    """Return a variable's new value, complete, and where the caller cannot change it."""
    if isinstance(tensor, DeviceTensor) and not any(tensor is x for x in lent):
        tensor.buffer.block_until_ready()
        return tensor
    array = tensor.known()
    shared = (x for x in (*lent, *results) if x is tensor or not isinstance(x, DeviceTensor))
    if any(np.may_share_memory(array, x.known()) for x in shared):
        return arrays.owned(tensor)
    array.flags.writeable = False
    return tensor


def _dump_results(dump: Dump, op: Operation, results: Sequence[Any]) -> None:
    for value, result in zip(op.results, results, strict=True):
        if isinstance(result, Tensor):
            dump(value, result.known())


def run_program(request: running.Request) -> dict[str, Array]:
    """Run the text of a module, or else the folder whose manifest the request names."""
    if request.signature is not None:
        raise CompileError("a TensorFlow program has no signatures; its main function is called")
    source: str | ModuleOp = os.path.dirname(request.program) or os.curdir
    if request.contents:
        registry, name = request.registry, modules.display_name(request.program)
        source = modules.import_contents(registry, registry.context(), request.contents, name)
    with Program(
        source, task=request.task, registry=request.registry, report=request.report or _to_stderr
    ) as program:
        dump = Dump(request.dump)
        if request.dump:
            program._host.observe = partial(_dump_results, dump)
        results = program(request.inputs)
        variables = program.variables()
        others = {key: array for key, array in request.inputs.items() if key not in variables}
        for _ in range(request.steps - 1):
            results = program(others)
        results |= {key.replace("arg", "final"): x for key, x in program.variables().items()}
        return {key: np.asarray(array) for key, array in results.items()} | dump.checked()
