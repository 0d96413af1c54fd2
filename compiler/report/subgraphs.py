"""The subgraphs that a runtime runs, each with its placement."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from xtac.compiler.formats.tflite.signatures import signatures_of
from xtac.compiler.formats.tflite.subgraph_export import forwarded_calls
from xtac.dialects import stablehlo, tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.symbols import (
    functions_of,
    is_public,
    main_function,
    referenced_symbols,
    symbols_within,
)
from xtac.dialects.tensors import Value
from xtac.passes.analysis.placement import placement_of
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.functions.inline import inline_calls
from xtac.targets.placement import Placement
from xtac.targets.target import Target

_VALIDATION = "VALIDATION:"  # LiteRT gives no subgraph of such a name to a delegate.


@dataclass(frozen=True)
class Subgraph:
    """`role` says what runs it, as docs/report.md lists."""

    name: str
    role: str
    signatures: tuple[str, ...] = ()
    model: str = ""
    """The name of its model, within a bundle."""

    def __str__(self) -> str:
        if self.signatures:
            return f"signature '{self.signatures[0]}'"
        return "main subgraph" if self.role == "main" else f"{self.role} '{self.name}'"


def place_subgraphs(
    module: ModuleOp, target: Target, ctx: PassContext | None = None
) -> dict[Subgraph, Placement]:
    """Return the main subgraph, the other entries, and then what those lead to.

    `ctx` may have analyses that hold for the module, and gets the new ones.
    """
    ctx = ctx or PassContext()
    main = main_function(module)
    if main is None or not main.body.blocks:
        raise CompileError("the module has no function with a body", module)
    if any(map(_differs_in_a_file, all_ops(module))):
        module, ctx = _as_in_a_file(module), PassContext()
    functions = {s: f for s, f in functions_of(module).items() if f.body.blocks}
    keys: dict[str, tuple[str, ...]] = {}
    for signature in signatures_of(module):
        if signature.key is not None:
            keys[signature.function] = (*keys.get(signature.function, ()), signature.key)
    roles = {main.sym_name.data: "main"}
    roles |= {symbol: "signature" for symbol in keys if symbol not in roles}
    if len(functions) > 1:
        run = symbols_within(module)
        for symbol, function in functions.items():
            if (is_public(function) or symbol not in run) and not symbol.startswith(_VALIDATION):
                roles.setdefault(symbol, "subgraph")
    placed, pending = {}, list(roles)
    for symbol in filter(functions.__contains__, pending):
        placement = placement_of(ctx, target, functions[symbol])
        placed[Subgraph(symbol, roles[symbol], keys.get(symbol, ()))] = placement
        for callee, role in _run_by(placement) if len(functions) > 1 else ():
            if callee not in roles:
                roles[callee] = role
                pending.append(callee)
    return placed


def _run_by(placement: Placement) -> Iterator[tuple[str, str]]:
    for op in placement.verdicts:
        if isinstance(op, stablehlo.CompositeOp):
            if op not in placement.partition_of:  # A device that takes it has its own kernel.
                yield op.decomposition, "decomposition"
            continue
        role = "initializer" if isinstance(op, tfl.CallOnceOp) else "subgraph"
        yield from ((symbol, role) for symbol in referenced_symbols(op))
        for number, region in enumerate(op.regions):
            if isinstance(op, tfl.WhileOp | stablehlo.ops.WhileOp):
                role = "loop body" if number else "loop condition"
            elif isinstance(op, tfl.RegionOp) and op.captures:
                role = "branch"
            yield from ((s, role) for inner in region.walk() for s in referenced_symbols(inner))


def _differs_in_a_file(op: Operation) -> bool:
    """A .tflite file has no calls, and has a subgraph for each region. Text may be otherwise."""
    if isinstance(op, tfl.RegionOp):
        return forwarded_calls(op) is None
    if type(op) is not CallOp:
        return False
    parent = op.parent_op()
    return not isinstance(parent, tfl.RegionOp) or _differs_in_a_file(parent)


def _as_in_a_file(module: ModuleOp) -> ModuleOp:
    module = clone_op(module)
    inline_calls(module, _differs_in_a_file)
    pending = list(functions_of(module).values())
    taken = set(functions_of(module))
    for function in pending:
        for op in [op for block in function.body.blocks for op in block.ops]:
            if isinstance(op, tfl.RegionOp) and _differs_in_a_file(op):
                for region in (region for region in op.regions if region.blocks):
                    symbol = f"{op.name}_region_{len(pending)}"
                    while symbol in taken:
                        symbol += "_"
                    pending.append(_outlined(region.block, symbol))
                    module.body.block.add_op(pending[-1])
    return module


def _outlined(block: Block, symbol: str) -> FuncOp:
    """Return a function of the block's ops, and leave a call of it in their place."""
    *ops, end = block.ops
    used = dict.fromkeys(x for op in block.walk() for x in op.operands)
    outer = [x for x in used if not block.is_ancestor(x.owner)]
    constants = [
        x.owner for x in outer if isinstance(x.owner, Operation) and is_tensor_source(x.owner)
    ]
    passed = [*block.args, *(x for x in outer if x.owner not in constants)]
    body = Block(arg_types=[x.type for x in passed])
    values: dict[Value, Value] = dict(zip(passed, body.args, strict=True))
    body.add_ops([clone_op(op, values) for op in (*constants, *ops)])
    body.add_op(ReturnOp(*(values[x] for x in end.operands)))
    call = CallOp(symbol, passed, end.operand_types)
    block.insert_op_before(call, end)
    end.operands = call.results
    for op in reversed(ops):
        block.erase_op(op)
    return FuncOp(symbol, (body.arg_types, call.result_types), Region(body), "private")
