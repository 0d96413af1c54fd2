"""TOSA's flatbuffer, as Arm's tools write it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats import write_mlir
from xtac.dialects.construction import all_ops
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import all_functions, functions_of
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, install_hint
from xtac.passes.legalize.tosa.environment import Environment


def run_tool(name: str, *arguments: object, folder: Path) -> None:
    """Run one of Arm's programs. Raises `Unknown` if it is missing, `CompileError` if it fails."""
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if (program := shutil.which(name, path=places)) is None:
        raise Unknown(f"Arm's {name} is not installed; {install_hint('tosa')}")
    command = [program, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        lines = (done.stderr + done.stdout).splitlines() or [f"status {done.returncode}"]
        line = next((x for x in lines if re.search("(?i)error|fail|require", x)), lines[-1])
        if "REQUIRE()" in line:
            line = f"a result is undefined in TOSA, as after an overflow or a bad index ({line})"
        raise CompileError(f"Arm's {name} fails: {line.rpartition('error: ')[2]:.300}")


def serialize(module: ModuleOp, environment: Environment, folder: Path) -> Path:
    """Validate `module` for `environment`, and return its flatbuffer, which lies in `folder`."""
    with (folder / "given.mlir").open("wb") as stream:
        write_mlir(module, stream)
    lists = {"profiles": environment.profiles, "extensions": environment.extensions}
    target = [f"{key}={','.join(names)}" for key, names in lists.items() if names]
    passes = (
        "--tosa-convert-integer-type-to-signless",
        f"--tosa-attach-target=level={environment.level_name} {' '.join(target)}",
        "--tosa-validate=strict-op-spec-alignment",
    )
    run_tool("tosa-opt", "given.mlir", *passes, "-o", "valid.mlir", folder=folder)
    run_tool("tosa-translate", "--serialize", "valid.mlir", "-o", "model.tosa", folder=folder)
    return folder / "model.tosa"


def write_tosa(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    for op in all_ops(module):
        if op_name(op).partition(".")[0] not in ("builtin", "func", "tosa"):
            message = f"a .tosa file cannot hold '{op_name(op)}'; compile with -t tosa"
            raise CompileError(message, op)
    if len(functions_of(module)) > 1:
        why = "signatures that share a variable need several"
        raise CompileError(f"a .tosa file holds one function, and {why}; write a .mlir", module)
    if others := [name for name in all_functions(module) if name not in functions_of(module)]:
        left = ", ".join(f"'{name}'" for name in others)
        ctx.emit("warning", f"a .tosa file holds only the main signature; a .mlir also has {left}")
    with TemporaryDirectory(prefix="xtac-") as folder:
        try:
            path = serialize(module, Environment(), Path(folder))
        except Unknown as missing:
            raise CompileError(f"cannot write a .tosa file: {missing}") from None
        with path.open("rb") as written:
            shutil.copyfileobj(written, stream)
