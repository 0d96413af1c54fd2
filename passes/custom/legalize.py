"""The pass that replaces Flex ops and MediaPipe's custom ops by builtins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import functions_of, is_public
from xtac.dialects.tensors import Shape, Value, facts
from xtac.dialects.tfl import mediapipe
from xtac.dialects.tfl.flex import flex_name
from xtac.passes.custom.tensor_lists import lists_as_tensors
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.rule import Declined, Rule, Use
from xtac.passes.resizing.guards import Guards
from xtac.passes.resizing.rewriting import ResizableRewriting, free_lengths
from xtac.passes.rewrites.control.shapes import shape_is_inferred
from xtac.passes.rewrites.decompose.convolutions import custom_transpose_conv_is_builtin
from xtac.passes.rewrites.decompose.custom_ops import (
    complex_part_is_real_arithmetic,
    flex_op_is_builtins,
    mediapipe_op_is_builtins,
)
from xtac.passes.rewrites.engine.editor import Change, Editor
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.target import Answer, Resizing, Target

_MEDIAPIPE = {
    mediapipe.TRANSPOSE_CONV: custom_transpose_conv_is_builtin,
    **dict.fromkeys(mediapipe.WITH_KERNELS, mediapipe_op_is_builtins),
}


@dataclass(frozen=True)
class LegalizeCustomOps(Pass):
    """Replace Flex ops and MediaPipe's custom ops by builtins, whatever that costs.

    A list of tensors becomes one tensor. An op that is sure to stay gets a warning with the reason.
    """

    name = "tfl-legalize-custom-ops"

    target: str = ""
    """Leave the ops that both this target and XNNPACK run, and keep resizing as safe as it asks."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if why_fixed(module):
            return
        target = ctx.targets[self.target] if self.target else None
        legalizer = _Legalizer(ctx, target or ctx.targets["generic-cpu"], is_guarded=bool(target))
        functions = [f for f in functions_of(module).values() if len(f.body.blocks) == 1]
        legalizer.lists(module, filter(is_public, functions))
        legalizer.functions(functions)
        staying: dict[tuple[str, str], list[Operation]] = {}
        for op, reason in legalizer.reasons.items():
            staying.setdefault((tfl.builtin_name(op), reason), []).append(op)
        for (name, reason), (first, *others) in staying.items():
            more = f" (and {len(others)} more)" if others else ""
            runtime = "TensorFlow's runtime" if flex_name(first) else "MediaPipe's kernel"
            ctx.emit("warning", f"{name}{more} stays, and needs {runtime}: {reason}", first)


class _Legalizer:
    def __init__(self, ctx: PassContext, target: Target, *, is_guarded: bool) -> None:
        self._ctx = ctx
        self._target = target if is_guarded else target.changed(resizing=Resizing.FIXED)
        self._editor = Editor(ctx, target.precision, target.rewrite_limits)
        self._lists: dict[Operation, str] = {}
        self.reasons: dict[Operation, str] = {}
        """Why each op that should have gone is still there."""

    def lists(self, module: ModuleOp, entries: Iterable[FuncOp]) -> None:
        """A list's tensor has the static lengths of its items, which only the inputs can check."""
        count, self._lists = lists_as_tensors(self._editor, module)
        self.reasons |= self._lists
        self._ctx.count("changes", count)
        for function in entries if count and self._target.resizing is not Resizing.FIXED else ():
            Guards(self._target, {x: facts(x).shape or () for x in function.args})

    def functions(self, functions: Sequence[FuncOp]) -> None:
        callees = [function for function in functions if not is_public(function)]
        free = free_lengths(self._target, filter(is_public, functions), callees)
        for function in functions:
            # Keeping the batch resizable is worth less than losing the op.
            if free.get(function):
                self._function(function, free[function])
            self._function(function, {})

    def _function(self, function: FuncOp, free: dict[Value, Shape]) -> None:
        if not any(map(self._rule_for, all_ops(function))):
            return
        rewriting, changes = ResizableRewriting(self._target, function, free), list[Change]()
        # In order, so that each op finds its operands' shapes, and the parts of a complex one.
        for op in all_ops(function):
            own = op.parent and self._rule_for(op)
            if not op.parent or not (rule := own or _preparing(op, is_after_one=bool(changes))):
                continue
            self.reasons.pop(op, None)
            if _is_unranked(op):  # The results then keep the shapes that the rule finds.
                rule = replace(rule, use=Use.FIRST)
            if not isinstance(outcome := self._editor.apply(rule, op), Declined):
                outcome.suits_any_shape |= _holds_no_length(op, outcome.created)
                changes.append(outcome)
            elif own and not self._is_left_to_fitting(op):
                self.reasons[op] = outcome.reason
        rewriting.finish(changes)
        if changes:
            protect_shared_tensors(function)
            self._ctx.count("changes", len(changes))

    def _is_left_to_fitting(self, op: Operation) -> bool:
        """That may yet learn the shapes, as by unrolling a loop, and else it gives the reason."""
        return not self._target.is_generic and not all(facts(x).is_static for x in op.operands)

    def _rule_for(self, op: Operation) -> Rule | None:
        if not isinstance(op, tfl.CustomOp) or op in self._lists:
            return None
        if flex_name(op):
            return flex_op_is_builtins
        if op.custom_code not in _MEDIAPIPE:
            return None
        # An op that XNNPACK lacks would keep the model from loading wherever it falls to the CPU.
        stacks = self._target, self._ctx.targets["xnnpack"]
        is_run = all(not x.is_generic and x.verdict(op).answer is Answer.TAKES for x in stacks)
        return None if is_run else _MEDIAPIPE[op.custom_code]


def _preparing(op: Operation, *, is_after_one: bool) -> Rule | None:
    """Return the rule for a builtin beside the custom ops, if it needs one."""
    if is_after_one and isinstance(op, complex_part_is_real_arithmetic.ops):
        return complex_part_is_real_arithmetic
    return shape_is_inferred if _is_unranked(op) else None


def _is_unranked(op: Operation) -> bool:
    return isinstance(op, tfl.LiteOp) and any(facts(y).shape is None for y in op.results)


def _holds_no_length(op: Operation, made: Iterable[Operation]) -> bool:
    from xtac.dialects.custom.flex import POINTWISE_OPS  # It loads the `tf` dialect.

    return flex_name(op) in POINTWISE_OPS and all(
        not facts(new.results[0]).shape
        if is_tensor_source(new)
        else isinstance(new, tfl.Elementwise)
        for new in made
    )
