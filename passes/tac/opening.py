"""What is done to a function before the search: shapes are inferred, loops and branches opened."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.notes import INTERFACE_NOTE, notes, op_label
from xtac.dialects.symbols import function_named
from xtac.dialects.tensors import Value, facts
from xtac.passes.analysis.ranges import applying_rules
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Declined, Rule, RuleIndex, Use
from xtac.passes.functions.outlining import outline_region
from xtac.passes.rewrites.control.replay import FOLDING, TOO_LARGE, counts
from xtac.passes.rewrites.engine.editor import Change, Editor
from xtac.passes.rewrites.engine.search import Rewrite
from xtac.passes.rewrites.engine.shortlist import Shortlist
from xtac.passes.rewrites.reasoning.file_size import FileSize
from xtac.targets.target import Target
from xtac.targets.verdicts import SKIP


class Opening:
    """Applies the rules that come first to `ops`, a function's, wherever they hold.

    A rule's site is the op's position among those. The module's `size` may reach `most_bytes`.
    """

    def __init__(
        self,
        ctx: PassContext,
        target: Target,
        ops: Sequence[Operation],
        rules: Sequence[Rule],
        is_barred: Callable[[str, int], bool],
        size: FileSize,
        most_bytes: float,
    ) -> None:
        self._ops, self._is_barred, self._size, self._most_bytes = ops, is_barred, size, most_bytes
        self._editor = Editor(ctx, target.precision, target.rewrite_limits)
        self._first = RuleIndex(rule for rule in rules if rule.use is Use.FIRST)
        self._promising = Shortlist(self._first.rules, target.precision, target.rewrite_limits)
        self._folding = RuleIndex(rule for rule in FOLDING if rule in rules)
        self.sites = {op: site for site, op in enumerate(ops)}
        """For each op, the position of the one that it goes back to."""
        self.rewrites: list[Rewrite] = []
        self.tried: dict[Operation, dict[str, str]] = {}
        self.functions: list[FuncOp] = []
        """Those that it added to the module, for the regions of the loops that it made."""
        if _lacks_shapes(ops) or any(op.regions for op in ops):
            with applying_rules(ctx), size.serving():
                self._run()

    @property
    def opened(self) -> list[Rewrite]:
        """The rewrites of loops and branches."""
        return [rewrite for rewrite in self.rewrites if self._ops[rewrite.site].regions]

    def keep_only(self, count: int) -> None:
        """Undo all but the first `count` rewrites."""
        if count < len(self.rewrites):
            self._editor.undo(self.rewrites[count].mark)

    def _run(self) -> None:
        for op in self._ops:
            if op.parent and SKIP not in op.attributes:
                self._open(op)
        made = (x for rewrite in self.rewrites for op in rewrite.change.created for x in op.results)
        has_gained = (not is_tensor_source(x.op) and facts(x).shape for x in made)
        if not (self.opened or any(has_gained)):  # Folding alone is for the search to weigh.
            self.keep_only(0)

    def _rules_for(self, op: Operation) -> Sequence[Rule]:
        if op.regions:  # Each is attempted, for the reason why it does not hold.
            return self._first[op]
        for result in op.results:
            if not facts(result).is_static:
                return self._promising[op]
        return self._folding[op] if counts(op) else ()

    def _open(self, op: Operation) -> None:
        for rule in self._rules_for(op):
            site, mark = self.sites[op], self._editor.mark()
            change = self._apply(rule, op)
            if isinstance(change, Declined):
                self._editor.undo(mark)
                if op.regions and rule.ops != (tfl.LiteOp,):
                    self.tried.setdefault(op, {})[rule.name] = change.reason
                continue
            self.rewrites.append(Rewrite(rule.name, site, op_label(self._ops[site]), mark, change))
            self._editor.on_undo(self.rewrites.pop)
            self.sites |= dict.fromkeys(change.created, site)
            for made in change.created:
                if made.regions:
                    self.tried[made] = self.tried.get(op, {})
                elif not op.regions and not is_tensor_source(made) and counts(made):
                    self._open(made)
            return

    def _apply(self, rule: Rule, op: Operation) -> Change | Declined:
        if self._is_barred(rule.name, self.sites[op]):
            return Declined("it is switched off here")
        change = self._editor.apply(rule, op)
        if isinstance(change, Declined):
            return change
        self._note([*change.created, *change.erased])
        if not op.regions:
            return change
        for made in change.created:
            if isinstance(made, tfl.WhileOp):
                self._outline(made)
        return Declined(TOO_LARGE) if self._size.total() > self._most_bytes else change

    def _note(self, ops: list[Operation]) -> None:
        self._size.changed(ops)
        self._editor.on_undo(partial(self._size.changed, ops))

    def _outline(self, loop: tfl.WhileOp) -> None:
        """Only a function can be fitted, and a file holds each region as one anyway."""
        module = loop.get_toplevel_object()
        assert isinstance(module, ModuleOp)
        for region, role in zip(loop.regions, ("cond", "body"), strict=True):
            name, block = f"{op_label(loop)}_{role}", Block(arg_types=region.block.arg_types)
            while function_named(loop, name):
                name += "_"
            function, captured = outline_region(region, name)
            # Verification finds what was hoisted by these names.
            names = (notes(x).get("name") for x in loop.results)
            held = [{INTERFACE_NOTE: name} if name else {} for name in names]
            function.arg_attrs = ArrayAttr(map(DictionaryAttr, [*held, *[{}] * len(captured)]))
            call = CallOp(name, [*block.args, *captured], function.function_type.outputs.data)
            block.add_ops([call, tfl.YieldOp.create(operands=call.results)])
            region.add_block(block)
            module.body.block.add_op(function)
            self.functions.append(function)
            self._note([function])
            self._editor.on_undo(partial(self._remove, function))

    def _remove(self, function: FuncOp) -> None:
        self.functions.pop()
        function.detach()


def _lacks_shapes(ops: Sequence[Operation]) -> bool:
    """Say whether a result is unranked, or is dynamic though its op's operands are static."""
    for op in ops:
        for result in op.results:
            if (found := facts(result)).is_static:
                continue
            if found.shape is None or all(map(_may_fix_a_shape, operands_of(op))):
                return True
    return False


def _may_fix_a_shape(x: Value) -> bool:
    """The whole shape of a dynamic tensor is a static tensor, but no constant."""
    if not facts(x).is_static:
        return False
    return type(op := x.owner) is not tfl.ShapeOp or facts(op.input).is_static
