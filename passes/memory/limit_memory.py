"""The pass behind `--max-memory`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xtac.dialects import tfl
from xtac.dialects.notes import op_label
from xtac.dialects.tensors import describe_shape, dims
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.memory.budget import LEAST, parse_budget
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.memory.model import Buffer, Memory, MemoryModel
from xtac.targets.target import Target

_MOST_NAMED = 4


@dataclass(frozen=True)
class LimitMemory(Pass):
    """Fit a model into a target's memory by folds, stripes, the order of ops and an offline plan.

    The outputs keep their bits. A model that fits stays as it is, and one that cannot is an error.
    Run it last, since a plan lapses when the graph changes.
    """

    name = "tfl-limit-memory"

    target: str = "micro"
    """It must have a model of its memory."""
    max_memory: str = LEAST
    """Bytes, where `k` is 1024 and `M` is 1024 k; or `min`, within 20% more multiplications."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        from xtac.passes.memory.shrinking import shrink

        target = ctx.targets[self.target]
        model, budget = self.checked(target)
        given, reached = model.measure(module).total, shrink(ctx, module, target, budget)
        if budget is not None and reached.total > budget:
            message = (
                f"the {model.name} cannot be brought down to {budget:,} bytes; "
                f"the least that was reached is {reached.total:,}"
            )
            fixed = [Diagnostic("note", why) for why in [why_fixed(module)] if why]
            raise CompileError(message, notes=(*fixed, *_peak_notes(reached)))
        ctx.count("changes", reached.total < given)

    def checked(self, target: Target) -> tuple[MemoryModel, int | None]:
        """Return the target's memory and the budget in bytes. Raises `CompileError`."""
        if target.memory is None:
            why = f"{target.name} has no model of its memory"
            raise CompileError(f"--max-memory needs a target such as micro; {why}")
        try:
            return target.memory, parse_budget(self.max_memory)
        except ValueError as error:
            raise CompileError(f"--max-memory: {error}") from None

    def require_held(
        self, ctx: PassContext, module: ModuleOp, notices: Sequence[Diagnostic]
    ) -> None:
        """Raise `CompileError`, with `notices`, if a finished module is over the budget."""
        model, budget = self.checked(ctx.targets[self.target])
        if budget is not None and (memory := model.measure(module)).total > budget:
            why = f"{self.name} was rolled back, or a later pass undid its work"
            message = f"the {model.name} needs {memory.total:,} bytes, not {budget:,}: {why}"
            raise CompileError(message, notes=(*notices, *_peak_notes(memory)))


def _peak_notes(memory: Memory) -> tuple[Diagnostic, ...]:
    parts = ", ".join(f"{size:,} for {part}" for part, size in memory.parts.items())
    steps = {op_label(memory.steps[step]): step for step in memory.peak_steps}
    found = [Diagnostic("note", f"that is {parts}")]
    for step in list(steps.values())[:_MOST_NAMED]:
        op, buffers = memory.steps[step], memory.in_use(step)
        held = ", ".join(map(_described, buffers[:_MOST_NAMED]))
        held += f" and {len(buffers) - _MOST_NAMED} more" * (len(buffers) > _MOST_NAMED)
        message = f"the peak is at this {tfl.builtin_name(op)}, with {held}"
        found.append(Diagnostic("note", message, Place.of(op)))
    return tuple(found)


def _described(buffer: Buffer) -> str:
    what = "scratch" if buffer.value is None else describe_shape(dims(buffer.value))
    return f"{what} ({buffer.size:,} bytes)"
