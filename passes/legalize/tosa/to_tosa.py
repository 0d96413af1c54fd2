"""The conversion to TOSA, and the pass that runs it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.semantics import Unknown, contradiction
from xtac.dialects.symbols import functions_of, is_public, main_function
from xtac.dialects.tensors import all_tensors, facts
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Declined, Outcome
from xtac.passes.functions.inline import inline_calls
from xtac.passes.functions.symbol_dce import remove_unused_symbols
from xtac.passes.legalize.conversion import Conversion, ConversionBuilder, Pattern
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.interface import Interface
from xtac.passes.legalize.tosa.lowering import Lowering
from xtac.passes.legalize.tosa.lowerings import all_lowerings
from xtac.passes.legalize.tosa.tidying import tidy
from xtac.passes.legalize.tosa.types import TYPES
from xtac.passes.legalize.tosa.variables import (
    declared_variables,
    forward_variables,
    initial_values,
    name_states,
    variables_of,
)
from xtac.passes.rewrites.decompose import joining, limits, lookups

_REWRITES = (
    joining.pack_is_concat_of_reshapes,
    joining.unpack_is_slices,
    joining.split_is_slices,
    joining.select_is_select_v2,
    joining.space_to_batch_is_transpose,
    joining.batch_to_space_is_transpose,
    limits.block_move_is_transpose,
    lookups.embedding_lookup_is_gather,
)
"""Exact, and with no alternative, so there is nothing for the search to choose or to verify."""


def _lower(
    lowerings: Sequence[Lowering], environment: Environment, op: Operation, b: ConversionBuilder
) -> Outcome:
    t = Emitter(b, environment)
    found = next((x for x in lowerings if isinstance(op, x.ops) and x.when(op)), None)
    if found is None:
        tensors = map(facts, all_tensors(op))
        kinds = dict.fromkeys("quantized " * bool(x.quantization) + x.kind for x in tensors)
        return Declined(f"there is no lowering for {' and '.join(kinds)}")
    results = () if isinstance(op, tfl.VarHandleOp) else op.results
    types = [b.type_of(y) for y in results]
    for y in results:
        t.require_held(y)
    if fault := contradiction(op):
        return Declined(fault)
    made = found.function(op, t)
    values = [y.value for y in ([made] if isinstance(made, Tensor) else made)]
    if any(y.type != type for y, type in zip(values, types, strict=False)):
        return Declined("its results do not have the types that its operands give")
    return values


def _nesting(op: Operation) -> int:
    inner = (inner for region in op.regions for inner in region.ops if inner.regions)
    return max((1 + _nesting(x) for x in inner), default=0)


def _one_program_a_module(root: ModuleOp, declarations: Mapping[str, Operation]) -> None:
    """Arm's serializer takes one function, `@main`. Each other signature gets a module within.

    Signatures that share a variable stay side by side, since no module sees another's.
    """
    main, used = main_function(root), {f: variables_of(f) for f in functions_of(root).values()}
    users = Counter(name for names in used.values() for name in names)
    for function, names in used.items():
        module = root
        if function is main:
            function.sym_name = StringAttr("main")
        elif all(users[name] == 1 for name in names):
            function.detach()
            module = ModuleOp([function], sym_name=function.sym_name)
            root.body.block.add_op(module)
        own = [declarations[name] for name in names if declarations[name].parent is None]
        Rewriter.insert_op(own, InsertPoint.at_start(module.body.block))
    root.attributes.clear()


@dataclass(frozen=True, eq=False)
class TosaConversion(Conversion):
    """TOSA has no calls and no initialisers, so a whole module needs more than patterns."""

    environment: Environment = field(default_factory=Environment)

    def apply(self, root: Operation, barred: Mapping[Operation, str] = {}) -> int:
        assert isinstance(root, ModuleOp)
        inline_calls(root, lambda call: True)
        initial = name_states(root)
        for op in [op for op in all_ops(root) if isinstance(op, tfl.CallOnceOp)]:
            try:
                initial |= initial_values(op)
            except Unknown:
                continue  # The conversion reports it, with the other ops that are left.
            Rewriter.erase_op(op)
        remove_unused_symbols(root)
        functions = functions_of(root).values()
        interfaces = [Interface.of(f, self.environment) for f in functions if is_public(f)]
        count = super().apply(root, barred)
        if call := next((op for op in all_ops(root) if op.name == "func.call"), None):
            raise CompileError("TOSA has no calls, and this one is recursive", call)
        for function in functions:
            if (depth := _nesting(function)) >= self.environment.level.nesting:
                raise CompileError(
                    f"loops and branches nest {depth} deep, past TOSA's level", function
                )
        declarations = declared_variables(root, initial)
        forward_variables(root)
        for function in functions:
            tidy(function.body.block)
        for interface in interfaces:
            interface.restore()
        _one_program_a_module(root, declarations)
        return count


@cache
def conversion_for(environment: Environment) -> TosaConversion:
    lowerings = all_lowerings()
    ops = tuple(op for lowering in lowerings for op in lowering.ops)
    direct = Pattern("", ops, partial(_lower, lowerings, environment))
    patterns = direct, *_REWRITES
    return TosaConversion("TOSA", ["tosa"], patterns, TYPES, [environment.breach], environment)


@dataclass(frozen=True)
class ToTosa(Pass):
    """Lower a model to TOSA as it is, or fail with the reason for each op that is left.

    `xtac compile -t tosa` first rewrites the ops that have no lowering.
    """

    name = "tfl-to-tosa"

    profiles: tuple[str, ...] = ()
    """Of `pro_int` and `pro_fp`. By default both."""
    extensions: tuple[str, ...] = ()
    """By default all, unless `profiles` is given."""
    level: str = "none"
    """`8k` or `none`."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        environment = Environment.named((*self.profiles, *self.extensions, self.level))
        ctx.count("converted", conversion_for(environment).apply(module))
