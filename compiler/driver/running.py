"""Running a program once: a model, or a folder that an exporter wrote."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from xtac.compiler import modules
from xtac.compiler.files.arrays import write_arrays
from xtac.compiler.files.local import PathLike, Source, display_name
from xtac.compiler.files.outputs import check_ending
from xtac.compiler.formats import is_text
from xtac.compiler.formats.tensorflow import graph_file, refuse_partial_model
from xtac.compiler.registry.builtin import loader
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.runtime.inputs import Inputs, named
from xtac.compiler.runtime.request import Request, Runner, Task
from xtac.dialects.tensors import Array
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.framework.urls import local_path

# A folder is told by the file in it that describes it. Runners are imported once chosen.
_TENSORFLOW = "compiler.runtime.xla.program:run_program"
_FOLDERS: dict[str, str] = {
    "manifest.json": _TENSORFLOW,
    "plan.json": "compiler.runtime.plan_running:run_plan",
}
_MODEL = "compiler.runtime.litert_running:run_model"
_MODEL_ON_NUMPY = "compiler.runtime.numpy_running:run_model"
_FROM_JAX = rb"\bmodule @\w+ attributes \{[^}]*mhlo\.num_partitions"


def run(
    program: PathLike,
    inputs: Inputs | None,
    *,
    signature: str | None = None,
    numpy: bool = False,
    dump: Sequence[str] = (),
    registry: DialectRegistry | None = None,
    steps: int = 1,
    state: Inputs | None = None,
    save_state: PathLike | None = None,
    task: Task | None = None,
    report: Callable[[Diagnostic], None] | None = None,
) -> dict[str, Array]:
    """Call a program with the arrays `arg<i>`, and return `out<i>` and `final<i>`.

    A TensorFlow signature has its own names for these. Its variables start from `state`, if that
    is given, and go to the .npz file `save_state`.

    Samples that are stacked get a call each, and their results are stacked.
    A TensorFlow program is called `steps` times, as one `task` of several if that is given, and
    its warnings go to `report`. With `numpy`, a file runs on the NumPy kernels. `dump` implies
    that, and adds each tensor whose name matches a pattern, as `tensor/<name>`. Raises
    `CompileError`.
    """
    check_ending(save_state or "", [".npz"])
    given = named(inputs)
    path, runner = _runner_for(local_path(os.fspath(program)))
    contents = None
    try:
        contents = modules.read_source(path, tensorflow=True) if runner == _MODEL else None
        if contents is not None and _is_tensorflow(Source(path, contents)):
            runner = _TENSORFLOW
        if runner != _TENSORFLOW and (steps != 1 or task):
            raise CompileError("only a TensorFlow program runs for several steps, or as a task")
        if runner != _TENSORFLOW and (state is not None or save_state):
            raise CompileError("only a TensorFlow program has a state to start from, or to save")
        if numpy or dump:
            if contents is None:
                raise CompileError("the NumPy kernels run a .tflite or .mlir file, not a folder")
            runner = _MODEL_ON_NUMPY if runner == _MODEL else runner
        registry = registry or default_registry()
        request = Request(path, given, signature, registry, contents, steps, task, report, dump)
        keep = partial(write_arrays, save_state) if save_state else None
        request = replace(request, state=named(state, may_be_empty=True), keep_state=keep)
        chosen: Runner = loader(runner)()
        return chosen(request)
    except CompileError as error:
        if contents is not None and is_text(contents) and re.search(_FROM_JAX, contents):
            advice = "for XLA to run it, compile it with -t xla-cpu, and run the folder"
            error = CompileError(f"{error.diagnostic.message}; {advice}", error.diagnostic.place)
        raise error.in_file(display_name(path)) from None


def _is_tensorflow(source: Source) -> bool:
    if modules.is_tensorflow(source):
        return True
    if not is_text(text := source.contents):
        return False
    marks = rb'"tf\.\w+"\(|tf_executor\.|tf_device\.|tf_type\.resource'
    return bool(re.search(marks, text)) and not re.search(rb'["\s]tfl\.\w+["\s(]+[(%]', text)


def _runner_for(path: str) -> tuple[str, str]:
    for name, runner in _FOLDERS.items():
        described = os.path.join(path, name) if os.path.isdir(path) else path
        if os.path.basename(described) == name and os.path.isfile(described):
            return described, runner
    if os.path.isdir(path) and not graph_file(path):
        refuse_partial_model(path)
        names = " or ".join(_FOLDERS) or "program"
        raise CompileError(f"this folder has no {names}, so xtac cannot run it", Place(path))
    return path, _MODEL
