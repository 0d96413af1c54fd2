"""Finding the inputs of a model that a user names."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from xtac.dialects.notes import INDEX_PATH, interface_notes
from xtac.dialects.symbols import argument_attributes, functions_of, is_public
from xtac.passes.framework.diagnostics import CompileError


def entry_functions(module: ModuleOp) -> list[FuncOp]:
    return [f for f in functions_of(module).values() if is_public(f) and f.body.blocks]


def inputs_named(module: ModuleOp, name: str) -> list[BlockArgument]:
    """A name is a tensor's, a signature's, or `arg0`. Raises `CompileError` if none has it."""
    inputs = [pair for function in entry_functions(module) for pair in named_inputs(function)]
    arguments = [argument for names, argument in inputs if name in names]
    if not arguments:
        from xtac.dialects.tf_saved_model import bound_inputs  # A .tflite model does not load it.

        bound = {f.args[i] for f in entry_functions(module) for i in bound_inputs(f)}
        known = ", ".join(dict.fromkeys(x[0] for x, held in inputs if held not in bound)) or "none"
        raise CompileError(f"the model has no input '{name}'; its inputs are: {known}")
    return arguments


def named_inputs(function: FuncOp) -> list[tuple[list[str], BlockArgument]]:
    found: list[tuple[list[str], BlockArgument]] = []
    for i, noted in enumerate(interface_notes(function, "inputs")):
        path = argument_attributes(function, i).get(INDEX_PATH)
        names = (noted.get("name"), *(path.data if isinstance(path, ArrayAttr) else ()))
        given = [name.data for name in names if isinstance(name, StringAttr) and name.data]
        found.append(([*given, f"arg{i}"], function.args[i]))
    return found
