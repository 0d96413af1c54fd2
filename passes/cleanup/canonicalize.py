"""The simplifications that are right for every target."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriteWalker
from xdsl.traits import HasCanonicalizationPatternsTrait

from xtac.dialects.stablehlo.effects import only_computes
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.rule import Use
from xtac.passes.rewrites.engine.greedy import apply_greedily


def remove_dead_ops(root: Operation) -> int:
    """Remove the pure ops whose results nothing uses, and return their number."""
    removed = 0
    for op in reversed(list(root.walk())):
        is_unused = all(result.first_use is None for result in op.results)
        if op is not root and op.parent and is_unused and only_computes(op):
            op.parent.erase_op(op)
            removed += 1
    return removed


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Apply the canonical rewrites and xDSL's patterns, and remove unused pure ops."""

    name = "canonicalize"
    nestable: ClassVar[bool] = True

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        removed = remove_dead_ops(module)
        apply_greedily(ctx, module, (r for r in ctx.rewrites.values() if r.use is Use.CANONICAL))
        kinds = {type(op) for op in module.walk()}
        traits = (trait for kind in kinds for trait in kind.traits)
        if any(isinstance(trait, HasCanonicalizationPatternsTrait) for trait in traits):
            from xdsl.pattern_rewriter import GreedyRewritePatternApplier
            from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

            # xDSL's own removal of dead ops does not know of tensors that are written in place.
            patterns = GreedyRewritePatternApplier(
                [CanonicalizationRewritePattern()], ctx, folding_enabled=True, dce_enabled=False
            )
            PatternRewriteWalker(patterns).rewrite_module(module)
            removed += remove_dead_ops(module)
        ctx.count("dead-ops", removed)
