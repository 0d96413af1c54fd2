"""`xtac run`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from xtac.compiler.driver import running
from xtac.compiler.files.arrays import write_arrays
from xtac.compiler.files.local import STANDARD_STREAM, display_name
from xtac.compiler.files.outputs import Output, check_ending, claiming
from xtac.compiler.formats.tensorflow import files_of
from xtac.compiler.runtime.allocator import keep_freed_memory
from xtac.compiler.runtime.inputs import named
from xtac.dialects.tensors import describe_shape, dtype_kind
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.urls import local_path
from xtac.tools.commands import registry_for
from xtac.tools.console import Console

if TYPE_CHECKING:
    from xtac.compiler.runtime.request import Task


@contextmanager
def _as_task(flags: Namespace, console: Console) -> Iterator[Task | None]:
    given = [value is not None for value in (flags.coordinator, flags.task, flags.tasks)]
    if not all(given):
        if any(given):
            raise CompileError("--coordinator, --task and --tasks go together")
        if flags.listen is not None:
            raise CompileError("--listen needs --coordinator, --task and --tasks")
        yield None
        return
    from xtac.compiler.runtime.request import Task

    results = os.dup(1)
    os.dup2(2, 1)  # The collectives' library announces itself on standard output.
    try:
        yield Task(
            flags.coordinator, flags.task, flags.tasks, flags.task_timeout, flags.listen or ""
        )
    except CompileError as error:
        console.show(error.diagnostic)
        os._exit(1)  # An orderly exit would wait for a collective that can never end.
    finally:
        os.dup2(results, 1)


def run(flags: Namespace, console: Console) -> int:
    console.file = display_name(flags.program)
    check_ending(flags.output, [".npz"])
    inputs = named(flags.inputs)
    if flags.save_state == STANDARD_STREAM:
        raise CompileError("--save-state needs the name of a file")
    if flags.steps > 1:
        keep_freed_memory()
    # A state may replace the one that the run started from, and the results may not.
    output, saved = Output(flags.output), Output(flags.save_state or "")
    parts = [*files_of(flags.program), *Path(local_path(flags.program)).glob("*.bin")]
    with (
        claiming(output, [saved], [flags.program, *parts, flags.inputs, *flags.plugin]),
        claiming(Output(""), [output], [flags.state]),
        _as_task(flags, console) as task,
    ):
        results = running.run(
            flags.program,
            inputs,
            signature=flags.signature,
            numpy=flags.numpy,
            dump=flags.dump,
            registry=registry_for(flags),
            steps=flags.steps,
            state=flags.state,
            save_state=flags.save_state,
            task=task,
            report=console.show,
        )
    write_arrays(flags.output, results)
    stream = sys.stderr if flags.output == STANDARD_STREAM else sys.stdout
    for name, array in results.items():
        print(f"{name}: {describe_shape(array.shape)} of {dtype_kind(array.dtype)}", file=stream)
    return 0
