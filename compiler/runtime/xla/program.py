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

from xtac.compiler import modules
from xtac.compiler.files.arrays import write_arrays
from xtac.compiler.files.local import PathLike, Source, display_name
from xtac.compiler.files.outputs import check_ending
from xtac.compiler.formats.tensorflow import Selection, graph_file, refuse_partial_model
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.runtime.dumps import Dump
from xtac.compiler.runtime.inputs import (
    Inputs,
    Layout,
    Parameter,
    Samples,
    binding_of,
    fit,
    named,
)
from xtac.compiler.runtime.request import Request
from xtac.compiler.runtime.xla import arrays, manifest
from xtac.compiler.runtime.xla.clusters import Clusters
from xtac.compiler.runtime.xla.devices import Devices, DeviceTensor, first_line, jax_module
from xtac.compiler.runtime.xla.folder import read_parts
from xtac.compiler.runtime.xla.host import Host
from xtac.compiler.runtime.xla.interface import Interface
from xtac.compiler.runtime.xla.parts import Parts, take_apart
from xtac.compiler.runtime.xla.state import State
from xtac.dialects.construction import clone_op
from xtac.dialects.open import op_name
from xtac.dialects.tensors import Array, dtype_kind, shapes_agree
from xtac.dialects.tf.kernels.evaluator import OpFailure
from xtac.dialects.tf.kernels.store import storing
from xtac.dialects.tf.kernels.tensor import Tensor
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.framework.urls import local_path
from xtac.passes.legalize.signature import entry_of
from xtac.targets.xla import XlaTarget

if TYPE_CHECKING:
    from xtac.compiler.runtime.request import Task
    from xtac.compiler.runtime.xla.tasks import Job

_T = TypeVar("_T")


def _to_stderr(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


class Program:
    """A folder that `compile` wrote for an XLA target, or a program that runs on NumPy alone.

    Everything here raises `CompileError`. With a `task`, use it in a `with` block.
    """

    def __init__(
        self,
        source: PathLike | ModuleOp,
        *,
        signature: str | None = None,
        task: Task | None = None,
        registry: DialectRegistry | None = None,
        report: Callable[[Diagnostic], None] = _to_stderr,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Of "compilations", "xla launches" and "host launches" so far."""
        self._job: Job | None = None
        if task is not None:
            from xtac.compiler.runtime.xla import tasks

            self._job = tasks.Job(task)
        registry = registry or default_registry()
        self._host, parts = self._guarded(lambda: self._loaded(source, signature, registry, report))
        self._main = entry_of(self._host.module)
        self._interface = Interface(self._main, parts)
        self._state = State(self._interface, parts)
        if parts.initializer is not None:
            self._guarded(partial(self._state.initialize, parts.initializer))

    def _loaded(
        self,
        source: PathLike | ModuleOp,
        signature: str | None,
        registry: DialectRegistry,
        report: Callable[[Diagnostic], None],
    ) -> tuple[Host, Parts]:
        if isinstance(source, ModuleOp) or not _is_compiled(path := local_path(os.fspath(source))):
            if isinstance(source, ModuleOp):
                module = clone_op(source)
            else:
                read = modules.source_of(source, tensorflow=True)
                module = modules.load_selected(read, registry, Selection(signature, is_one=True))
            parts = take_apart(module, signature)
            return Host(registry.context(), module, self.counts, None, self._job), parts
        folder = Path(path)
        described = manifest.read_manifest(folder / manifest.NAME)
        if signature not in (None, described.signature):
            raise CompileError(
                f"this folder was not compiled for the signature '{signature}'; "
                "leave --signature out, or compile the SavedModel with it",
                Place(path),
            )
        target = registry.targets.get(described.target)
        if not isinstance(target, XlaTarget):
            message = f"expected a target such as xla-cpu; it is '{described.target}'"
            raise CompileError(message, Place(str(folder / manifest.NAME)))
        client = self._job and self._job.client(target.platform, described.replicas)
        devices = Devices(target.platform, described.replicas, client)
        clusters = Clusters(folder, described, target, devices, report, self.counts)
        jax_module("jax")  # jaxlib needs it for arrays. It loads while XLA compiles.
        module = modules.load(folder / manifest.HOST, registry)
        host = Host(registry.context(), module, self.counts, clusters, self._job)
        return host, read_parts(folder, described, registry)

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

    def __call__(self, inputs: Inputs) -> dict[str, Any]:
        """Call it with arrays by the signature's names or as `arg<i>`, and return the outputs.

        A variable that is an input needs a value in the first call only. Every variable keeps what
        each call leaves. Samples that are stacked get a call each, in order, and their results are
        stacked.
        """
        given = named(inputs)
        return self._guarded(lambda: self._calls(given))

    def _calls(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        variables = self._interface.variables
        once: dict[int, Tensor] = {}
        samples: dict[int, Samples] = {}
        for i, key in self._interface.match(inputs, self._state.store).items():
            tensor, parameter = arrays.taken(key, inputs[key]), self._interface.parameters[i]
            if _fits_as_it_is(tensor, parameter):  # It is not copied, and may be on a device.
                once[i] = tensor
                continue
            samples[i] = fit(key, tensor.known(), parameter)
            if i in variables:
                if samples[i].layout >= Layout.STACKED:
                    raise CompileError(f"the variable '{key}' takes one value; it has a stack")
                once[i] = arrays.taken(key, samples.pop(i).arrays[0])
        binding, results = binding_of(samples), []
        for call in binding.calls:
            taken = {i: arrays.taken(samples[i].key, array) for i, array in call.items()}
            results.append(self._call(once | taken))
            once = {i: tensor for i, tensor in once.items() if i not in variables}
        return binding.joined(results)

    def _call(self, tensors: Mapping[int, Tensor]) -> dict[str, Any]:
        variables, arguments = self._interface.variables, list(self._state.arguments)
        store, lent = dict(self._state.store), []
        for i, tensor in tensors.items():
            if i in variables:
                store[variables[i]] = arrays.owned(tensor)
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
            if tensor is not self._state.store.get(variable):
                store[variable] = _detached(tensor, lent, results)
        self._state.store = store
        return dict(zip(self._interface.outputs, map(arrays.given, results), strict=True))

    def variables(self) -> dict[str, Any]:
        """Return what each variable holds now, read-only, by its name or as `arg<i>`."""
        return self._state.values()

    def restore(self, state: Inputs) -> None:
        """Give variables the values in what `variables` returned, or in what `save` wrote."""
        self._state.restore(named(state, may_be_empty=True))

    def save(self, path: PathLike) -> None:
        """Write `variables`, with the random streams, as an .npz file, whole or not at all."""
        check_ending(path, [".npz"])
        write_arrays(path, self._state.for_file())

    def close(self) -> None:
        """Wait for the other tasks, if there are any, and leave them."""
        if self._job:
            self._job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._job and error:
            self._job.fail(error)
        self.close()


def _is_compiled(path: str) -> bool:
    """Any folder that is not plainly a SavedModel has to be one that `compile` wrote."""
    if not os.path.isdir(path) or os.path.exists(os.path.join(path, manifest.NAME)):
        return os.path.isdir(path)
    if graph_file(path):
        return False
    refuse_partial_model(path)
    return True


def _fits_as_it_is(tensor: Tensor, parameter: Parameter) -> bool:
    return parameter.kind in (dtype_kind(tensor.dtype), "resource") and (
        parameter.shape is None or shapes_agree(tensor.shape, parameter.shape)
    )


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


def run_program(request: Request) -> dict[str, Array]:
    """Run the contents of a file, or else the folder whose manifest the request names."""
    source: PathLike = os.path.dirname(request.program) or os.curdir
    if request.contents is not None:
        source = Source(display_name(request.program), request.contents)
    with Program(
        source,
        signature=request.signature,
        task=request.task,
        registry=request.registry,
        report=request.report or _to_stderr,
    ) as program:
        dump, variables = Dump(request.dump), program._interface.variables
        if request.dump:
            program._host.observe = partial(_dump_results, dump)
        program.restore(request.state)
        keys = program._interface.match(request.inputs, program._state.store)
        first = {i: key for i, key in keys.items() if i in variables}
        others = {key: request.inputs[key] for i, key in keys.items() if i not in first}
        fresh = {k: request.inputs[k] for i, k in first.items() if f"arg{i}" not in request.state}
        results = program(others | fresh)
        for _ in range(request.steps - 1):
            results = program(others)
        held = program.variables()
        for i in filter(variables.__contains__, program._interface.parameters):
            if f"arg{i}" in held:
                results.setdefault(f"final{i}", held[f"arg{i}"])
        given = {key: np.asarray(array) for key, array in results.items()} | dump.checked()
        if request.keep_state:
            request.keep_state(program._state.for_file())
        return given
