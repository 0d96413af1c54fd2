"""The pass that scales the tensors that were seen to leave float16's range."""

from __future__ import annotations

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Rule, Use
from xtac.passes.resizing.rewriting import ResizableRewriting
from xtac.passes.rewrites.engine.search import Search
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.passes.rewrites.protect.rescaling import SCALABLE, Rescaler
from xtac.passes.tac.devices import annotated_target, rules_of
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement

_SIZE = re.compile(r"(\d+)\.(arg)?(\d+)=(-?\d+)")


@dataclass(frozen=True)
class Rescale(Pass):
    """Divide the tensors that do not fit float16 by powers of two, and multiply back later.

    It changes the ops that reach the one target that the module is annotated for. In float32 the
    results stay the same, whatever the sizes say.
    """

    name = "tfl-rescale"

    sizes: tuple[str, ...] = ()
    """`F.N=E`: the result of op N of function F stays below 2 ** E. `F.argN` is an argument."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = annotated_target(ctx, module)
        for function, sizes in self._sizes(module).items():
            self._rescale(ctx, Placement(target, function), sizes)

    def _rescale(self, ctx: PassContext, given: Placement, sizes: dict[Value, int]) -> None:
        target, function = given.target, given.function
        rules = [r for r in rules_of(ctx, target) if r.use is Use.CURE and not r.inexact]
        rules.append(Rule(self.name, SCALABLE, Rescaler(sizes), Use.PROTECT, any_shape=True))
        listed = [any(x in sizes for x in op.results) for op in given.verdicts]
        rewriting = ResizableRewriting(target, function, {})
        search = Search(ctx, target, function, given.verdicts, rules, lambda _, n: not listed[n])
        ctx.count("changes", search.protect())
        rewriting.finish([rewrite.change for rewrite in search.rewrites])
        protect_shared_tensors(function)

    def _sizes(self, module: ModuleOp) -> dict[FuncOp, dict[Value, int]]:
        functions = [(f, operators(f)) for f in functions_of(module).values()]
        found: dict[FuncOp, dict[Value, int]] = {}
        for entry in self.sizes:
            if not (match := _SIZE.fullmatch(entry)):
                raise CompileError(f"a size must be like 0.12=17 or 0.arg1=8; it is '{entry}'")
            number, is_argument, index, size = match.groups()
            try:
                function, ops = functions[int(number)]
                values = [function.args[int(index)]] if is_argument else ops[int(index)].results
            except IndexError:
                raise CompileError(f"the module has no tensor for the size '{entry}'") from None
            found.setdefault(function, {}).update(dict.fromkeys(values, int(size)))
        return found
