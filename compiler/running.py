"""Running a program once: a model, or a folder that an exporter wrote."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from xtac.compiler import modules
from xtac.compiler.builtin import loader
from xtac.compiler.files import PathLike, replacing
from xtac.compiler.formats import is_text
from xtac.compiler.plugins import default_registry
from xtac.compiler.registry import DialectRegistry
from xtac.dialects.tensors import DYNAMIC, Array, Shape, bits, describe_shape, numpy_dtype
from xtac.passes.diagnostics import CompileError, Diagnostic, Place

if TYPE_CHECKING:
    from xtac.compiler.xla.tasks import Task


@dataclass(frozen=True)
class Request:
    """What to run. For a folder, `program` is the path of the file that describes it."""

    program: str
    inputs: Mapping[str, Array]
    signature: str | None
    registry: DialectRegistry
    contents: memoryview | None = None
    """Of a file, which may be a stream that cannot be read again."""
    steps: int = 1
    task: Task | None = None
    report: Callable[[Diagnostic], None] | None = None
    dump: Sequence[str] = ()
    """Patterns for the names of tensors to return too."""


Runner: TypeAlias = Callable[[Request], dict[str, Array]]
"""Returns the arrays `out<i>`, and `final<i>` for each argument that is a variable."""

# A folder is told by the file in it that describes it. Runners are imported once chosen.
_TENSORFLOW = "compiler.xla.program:run_program"
_FOLDERS: dict[str, str] = {
    "manifest.json": _TENSORFLOW,
    "plan.json": "compiler.exporters.plan_running:run_plan",
}
_MODEL = "compiler.litert_running:run_model"
_MODEL_ON_NUMPY = "compiler.numpy_running:run_model"


def run(
    program: PathLike,
    inputs: Mapping[str, Array],
    *,
    signature: str | None = None,
    numpy: bool = False,
    dump: Sequence[str] = (),
    registry: DialectRegistry | None = None,
    steps: int = 1,
    task: Task | None = None,
    report: Callable[[Diagnostic], None] | None = None,
) -> dict[str, Array]:
    """Call a program with the arrays `arg<i>`, and return `out<i>` and `final<i>`.

    A TensorFlow program is called `steps` times, as one `task` of several if that is given, and
    its warnings go to `report`. With `numpy`, a file runs on the NumPy kernels. `dump` implies
    that, and adds each tensor whose name matches a pattern, as `tensor/<name>`. Raises
    `CompileError`.
    """
    path, runner = _runner_for(os.fspath(program))
    try:
        contents = modules.read_source(path) if runner == _MODEL else None
        if contents and is_text(contents) and _is_tensorflow(contents):
            runner = _TENSORFLOW
        if runner != _TENSORFLOW and (steps != 1 or task):
            raise CompileError("only a TensorFlow program runs for several steps, or as a task")
        if numpy or dump:
            if contents is None:
                raise CompileError("the NumPy kernels run a .tflite or .mlir file, not a folder")
            runner = _MODEL_ON_NUMPY if runner == _MODEL else runner
        registry = registry or default_registry()
        request = Request(path, inputs, signature, registry, contents, steps, task, report, dump)
        chosen: Runner = loader(runner)()
        return chosen(request)
    except CompileError as error:
        raise error.in_file(modules.display_name(path)) from None


def _is_tensorflow(text: memoryview) -> bool:
    marks = rb'"tf\.\w+"\(|tf_executor\.|tf_device\.|tf_type\.resource'
    return bool(re.search(marks, text)) and not re.search(rb'["\s]tfl\.\w+["\s(]+[(%]', text)


def _runner_for(path: str) -> tuple[str, str]:
    for name, runner in _FOLDERS.items():
        described = os.path.join(path, name) if os.path.isdir(path) else path
        if os.path.basename(described) == name and os.path.isfile(described):
            return described, runner
    if os.path.isdir(path) and not os.path.isfile(os.path.join(path, "saved_model.pb")):
        names = " or ".join(_FOLDERS) or "program"
        raise CompileError(f"this folder has no {names}, so xtac cannot run it", Place(path))
    return path, _MODEL


@dataclass(frozen=True)
class Parameter:
    """An input of a program. `names` are all that it may be given as, `arg<i>` first."""

    names: tuple[str, ...]
    kind: str
    shape: Shape | None

    def __str__(self) -> str:
        also = f" or '{self.names[1]}'" if self.names[1:] else ""
        return f"{self.names[0]}{also} ({describe_shape(self.shape)} of {self.kind})"


def bind(parameters: Sequence[Parameter], given: Mapping[str, Array]) -> list[Array]:
    """Return the array for each parameter, checked. Results among the arrays are ignored."""
    keys = match(parameters, given)
    return [_checked(keys[p], np.asarray(given[keys[p]]), p) for p in parameters]


def match(
    parameters: Sequence[Parameter], given: Iterable[str], optional: Container[Parameter] = ()
) -> dict[Parameter, str]:
    """Return the name under which each parameter is given."""
    expected = f"expected {', '.join(map(str, parameters)) or 'none'}"
    # `arg<i>` always means position i, even if another input has a tensor of that name.
    owners = {name: p for p in reversed(parameters) for name in p.names}
    owners |= {p.names[0]: p for p in parameters}
    keys: dict[Parameter, str] = {}
    for key in given:
        if key not in owners:
            if key.rstrip("0123456789") in ("out", "final"):
                continue
            raise CompileError(f"it has no input '{key}'; {expected}")
        if (other := keys.setdefault(owners[key], key)) != key:
            raise CompileError(f"one input is given twice, as '{other}' and as '{key}'")
    for parameter in parameters:
        if parameter not in keys and parameter not in optional:
            raise CompileError(f"the input {parameter.names[0]} is not given; {expected}")
    return keys


def _checked(key: str, array: Array, parameter: Parameter) -> Array:
    kind = parameter.kind
    if kind == "string" and array.dtype.kind in "SU":
        array = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
    elif not bits(kind) or array.dtype.newbyteorder("=") != numpy_dtype(kind):
        raise CompileError(f"the input '{key}' must be of {kind}; it is of {array.dtype}")
    check_shape(key, array.shape, parameter)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def check_shape(key: str, actual: Shape, parameter: Parameter) -> None:
    shape = parameter.shape
    lengths = zip(shape or (), actual, strict=False)
    if shape is not None and (
        len(shape) != len(actual) or any(n not in (m, DYNAMIC) for n, m in lengths)
    ):
        raise CompileError(
            f"the input '{key}' must have the shape {describe_shape(shape)}; "
            f"it has {describe_shape(actual)}"
        )


def write_arrays(path: PathLike, arrays: Mapping[str, Array]) -> None:
    """Write an .npz file whole or not at all. Unlike `numpy.savez`, this can write to a pipe."""
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
