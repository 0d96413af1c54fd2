"""Taking a module apart: the one function that is called, what runs before it, and the values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from xtac.compiler.formats.tensorflow import DEFAULT_SIGNATURE, chosen_signature
from xtac.dialects.attributes import plain
from xtac.dialects.constants import constant_elements
from xtac.dialects.construction import clone_op
from xtac.dialects.elements import Elements
from xtac.dialects.notes import ENTRY_FUNCTION, EXPORTED_NAMES, INDEX_PATH
from xtac.dialects.open import op_name
from xtac.dialects.symbols import argument_attributes, functions_of, symbols_within
from xtac.dialects.tensors import bits, facts, held_type, tensor_type
from xtac.dialects.tf_saved_model import (
    FIRST_TYPE,
    INITIALIZER,
    GlobalTensorOp,
    bound_inputs,
    bound_to,
)
from xtac.dialects.tf_type import ResourceType
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.functions.symbol_dce import remove_unused_symbols
from xtac.passes.legalize.signature import entry_of

_MOST_IN_TEXT = 4096  # Elements. A constant that decides a shape is far smaller.


@dataclass(frozen=True)
class Parts:
    """What a program has besides its main function."""

    inputs: tuple[str, ...] = ()
    """The name of each argument, or "", up to the last that has one."""
    outputs: tuple[str, ...] = ()
    variables: Mapping[str, Elements | None] = field(default_factory=dict)
    """With their first values. The initializer sets those that have none."""
    constants: Mapping[str, Elements] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    """The variables of the model that only other signatures use."""
    initializer: ModuleOp | None = None
    signature: str | None = None


def take_apart(module: ModuleOp, signature: str | None) -> Parts:
    """Leave in `module` only the function of one signature, with what it calls.

    Raises `CompileError`.
    """
    functions = functions_of(module).values()
    tensors = [op for op in module.ops if isinstance(op, GlobalTensorOp)]
    for op in tensors:
        module.body.block.detach_op(op)
    exported = {
        str(key): function
        for function in functions
        if isinstance(keys := function.attributes.get(EXPORTED_NAMES), ArrayAttr)
        for key in plain(keys)
    }
    is_plain = DEFAULT_SIGNATURE not in exported and "main" in functions_of(module)
    if signature is not None and not exported:
        raise CompileError("this program has no signatures; its main function is called")
    if signature is None and (is_plain or not exported):
        main = entry_of(module)
    else:
        main = exported[signature := chosen_signature(exported, signature)]
    first = next((function for function in functions if INITIALIZER in function.attributes), None)
    used = {name for f in (main, first) if f for name in bound_inputs(f).values()}
    initializer = _only(clone_op(module), first.sym_name.data) if first else None
    if first or len(exported) > 1:
        _only(module, main.sym_name.data)
    variables = {op.symbol: op.value for op in tensors if op.is_mutable and op.symbol in used}
    _note_first_types(main, variables)
    return Parts(
        _names(main.arg_attrs),
        _names(main.res_attrs),
        variables,
        {op.symbol: op.value for op in tensors if not op.is_mutable and op.value is not None},
        tuple(op.symbol for op in tensors if op.is_mutable and op.symbol not in used),
        initializer,
        signature,
    )


def _note_first_types(main: FuncOp, variables: Mapping[str, Elements | None]) -> None:
    """So the clusters are legalized for the saved shapes, and nothing is folded with those."""
    notes = [dict(argument_attributes(main, x.index)) for x in main.args]
    for i, name in bound_inputs(main).items():
        value, held = variables.get(name), held_type(main.args[i].type)
        if value is not None and value.type != held:
            notes[i][FIRST_TYPE] = tensor_type(ResourceType([value.type]), ())
    if any(notes):
        main.arg_attrs = ArrayAttr(map(DictionaryAttr, notes))


def _only(module: ModuleOp, kept: str) -> ModuleOp:
    for name, function in functions_of(module).items():
        if name != kept:
            function.sym_visibility = StringAttr("private")
    remove_unused_symbols(module)
    return module


def _names(attributes: ArrayAttr[DictionaryAttr] | None) -> tuple[str, ...]:
    paths = (held.data.get(INDEX_PATH) for held in attributes or ())
    names = ["/".join(map(str, plain(x))) if isinstance(x, ArrayAttr) else "" for x in paths]
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def bind_weights(module: ModuleOp, taken: set[str]) -> dict[str, Elements]:
    """Make arguments of the main function's large constants, so that no text has to hold them."""
    main, weights = entry_of(module), dict[str, Elements]()
    if symbols_within(module)[main.sym_name.data]:
        return weights
    notes = [argument_attributes(main, x.index) for x in main.args]
    for op in [op for op in main.body.block.ops if op_name(op) == "tf.Const"]:
        (value,) = op.results
        found, name = facts(value), f"constant_{len(weights)}"
        if bits(found.kind) and found.size > _MOST_IN_TEXT and (held := constant_elements(value)):
            while name in taken:
                name += "_"
            weights[name] = held
            notes.append(bound_to(name))
            value.replace_all_uses_with(main.body.block.insert_arg(value.type, len(main.args)))
            main.body.block.erase_op(op)
    if weights:
        _retype(main, ArrayAttr(map(DictionaryAttr, notes)))
    return weights


def _retype(main: FuncOp, notes: ArrayAttr[DictionaryAttr]) -> None:
    main.arg_attrs = notes
    main.attributes.pop(ENTRY_FUNCTION, None)  # It has a name for each argument.
    outputs = main.function_type.outputs.data
    main.function_type = FunctionType.from_lists(main.body.block.arg_types, outputs)
