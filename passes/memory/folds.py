"""Removing copies that a model holds beside their operands: PAD before a window, and TRANSPOSE."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Rule
from xtac.passes.rewrites.engine.greedy import apply_greedily
from xtac.passes.rewrites.simplify.layout import merge_transposes
from xtac.passes.rewrites.speed.filters import pad_folds_into_convolution
from xtac.targets.target import Target

FREE_FOLDS = (pad_folds_into_convolution, merge_transposes)


def fold(ctx: PassContext, function: FuncOp, target: Target, rules: Sequence[Rule]) -> int:
    return len(apply_greedily(ctx, function, rules, limits=target.rewrite_limits))
