"""The functions of a module, and who refers to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from xtac.dialects.construction import all_ops
from xtac.dialects.notes import RESULT_NOTES
from xtac.dialects.tf_type import FuncAttr

_CALLEES = {
    "func.call": "callee",
    "stablehlo.composite": "decomposition",
    "tf.LegacyCall": "f",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
}


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}


def function_named(user: Operation, symbol: str) -> FuncOp | None:
    """Return the function of this name in the nearest module around `user`.

    xDSL's lookup goes through the module each time. This one keeps a table on the module, and
    checks each entry as it reads it, so that no edit has to keep the table up.
    """
    module = user.parent_op()
    while module is not None and not isinstance(module, ModuleOp):
        module = module.parent_op()
    if module is None:
        return None
    if "_functions" not in vars(module):
        vars(module)["_functions"] = dict(_named_from_last(module))
    table: dict[str, FuncOp] = vars(module)["_functions"]
    known = table.get(symbol)
    if known and known.parent_op() is module and known.sym_name.data == symbol:
        return known
    for name, function in _named_from_last(module):  # New functions are added at the end.
        table[name] = function
        if name == symbol:
            return function
    return None


def _named_from_last(module: ModuleOp) -> Iterator[tuple[str, FuncOp]]:
    """The module need not have been verified."""
    for op in reversed(module.ops):
        if isinstance(op, FuncOp) and isinstance(name := op.properties.get("sym_name"), StringAttr):
            yield name.data, op


def all_functions(module: ModuleOp) -> dict[str, FuncOp]:
    """As `functions_of`, with those of the modules in it, where a lowering may have put some."""
    inner = (functions_of(op) for op in module.ops if isinstance(op, ModuleOp))
    return {name: f for found in (*inner, functions_of(module)) for name, f in found.items()}


def is_public(op: Operation) -> bool:
    visibility = op.get_attr_or_prop("sym_visibility")
    return not isinstance(visibility, StringAttr) or visibility.data == "public"


def main_function(module: ModuleOp) -> FuncOp | None:
    """Return `@main`, or else the first public function, or else the first."""
    functions = functions_of(module)
    ordered = sorted(functions.values(), key=lambda function: not is_public(function))
    return functions.get("main") or next(iter(ordered), None)


def argument_attributes(function: FuncOp, index: int) -> Mapping[str, Attribute]:
    held = function.arg_attrs.data if function.arg_attrs else ()
    return held[index].data if index < len(held) else {}


def callee_of(op: Operation) -> str | None:
    """Return the function that `op` runs on its operands, if it is a call of any dialect."""
    symbol = op.get_attr_or_prop(_CALLEES[op.name]) if op.name in _CALLEES else None
    return symbol.root_reference.data if isinstance(symbol, SymbolRefAttr) else None


def referenced_symbols(op: Operation) -> Iterator[str]:
    """Yield the symbols that the attributes of `op` itself refer to."""
    pending: list[Attribute] = [*op.properties.values()]
    pending += [value for key, value in op.attributes.items() if key != RESULT_NOTES]
    while pending:
        attribute = pending.pop()
        if type(attribute) is SymbolRefAttr:
            yield attribute.root_reference.data
        elif type(attribute) is ArrayAttr:
            pending += attribute.data
        elif type(attribute) is DictionaryAttr:
            pending += attribute.data.values()
        elif type(attribute) is FuncAttr:
            pending += attribute.parameters
    initializer = op.properties.get("session_init_function")  # tfl.call_once uses a string.
    if isinstance(initializer, StringAttr):
        yield initializer.data


def symbols_within(root: Operation) -> Counter[str]:
    """Return how often `root` and the ops in it refer to each symbol, in order of first use."""
    return Counter(symbol for op in all_ops(root) for symbol in referenced_symbols(op))


def functions_reached(entries: Iterable[FuncOp]) -> dict[str, FuncOp]:
    """Return these functions, and then all that they refer to, however indirectly."""
    found = {function.sym_name.data: function for function in entries}
    pending = list(found.values())
    for function in pending:
        for symbol in symbols_within(function):
            if symbol not in found and (callee := function_named(function, symbol)):
                found[symbol] = callee
                pending.append(callee)
    return found
