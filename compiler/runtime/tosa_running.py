"""Running a TOSA module on Arm's reference model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr

from xtac.compiler.formats.exporters.tosa import run_tool, serialize
from xtac.dialects.construction import clone_op
from xtac.dialects.symbols import all_functions
from xtac.dialects.tensors import Array, numpy_dtype, type_facts
from xtac.passes.framework.context import PassContext
from xtac.passes.legalize.tosa.environment import Environment


def run_program(
    program: Path, types: FunctionType, arguments: Sequence[Array], *flags: str
) -> list[Array]:
    """Call the `@main` of a flatbuffer once. The tensors pass through files beside it."""
    folder = program.parent
    inputs = [f"TosaInput_{i}" for i in range(len(types.inputs))]
    outputs = [f"TosaOutput_{i}" for i in range(len(types.outputs))]
    for name, type, array in zip(inputs, types.inputs, arguments, strict=True):
        kind = type_facts(type).kind
        np.save(folder / name, array.astype(numpy_dtype(kind.removeprefix("u"))))
    lists = [
        f"--{end}_{what}={','.join(name + ending for name in names)}"
        for end, names in (("ifm", inputs), ("ofm", outputs))
        for what, ending in (("name", ""), ("file", ".npy"))
        if names
    ]
    places = f"--tosa_file={program.name}", "--flatbuffer_dir=.", "--output_dir=."
    run_tool("tosa_reference_model", *places, "--tosa_level=NONE", *lists, *flags, folder=folder)
    return [
        np.load(folder / f"{name}.npy").astype(numpy_dtype(found.kind)).reshape(found.shape or ())
        for name, found in zip(outputs, map(type_facts, types.outputs), strict=True)
    ]


def run_on_reference_model(
    environment: Environment,
    ctx: PassContext,
    module: ModuleOp,
    function: str,
    calls: Sequence[Sequence[Array]],
) -> list[list[Array]]:
    """With its first argument bound, a `Runner`. The reference model runs only `@main`."""
    given = all_functions(module)[function]
    main, beside = clone_op(given), given.parent.ops if given.parent else ()
    main.sym_name = StringAttr("main")
    variables = [clone_op(op) for op in beside if op.name == "tosa.variable"]
    with TemporaryDirectory(prefix="xtac-") as folder:
        program = serialize(ModuleOp([*variables, main]), environment, Path(folder))
        return [run_program(program, main.function_type, arguments) for arguments in calls]
