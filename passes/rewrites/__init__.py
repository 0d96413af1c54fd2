"""Rewrite rules, by purpose and one family a module, and the engine that applies them."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module

from xtac.passes.framework.rule import Declined, Kind, Outcome, Rule, Use, rewrite

__all__ = ["Declined", "Kind", "Outcome", "Rule", "Use", "builtin_rules", "rewrite"]

# Of two rules that cost the same, the one from the earlier family is used.
_FAMILIES = (
    "control.shapes",
    "control.loops",
    "control.branches",
    "control.sequences",
    "simplify.folding",
    "simplify.kept_elements",
    "simplify.reshapes",
    "decompose.custom_ops",
    "decompose.transposes",
    "decompose.slices",
    "simplify.layout",
    "quantized.islands",
    "quantized.wide_islands",
    "decompose.limits",
    "decompose.resizes",
    "decompose.strides",
    "quantized.maxima",
    "quantized.matrices",
    "quantized.weights",
    "quantized.embeddings",
    "quantized.rotations",
    "decompose.rank",
    "decompose.joining",
    "decompose.borders",
    "decompose.lookups",
    "decompose.updates",
    "decompose.convolutions",
    "decompose.factors",
    "decompose.matmuls",
    "decompose.integers",
    "decompose.indices",
    "decompose.choices",
    "decompose.volumes",
    "decompose.responses",
    "decompose.windows",
    "decompose.segments",
    "decompose.diagonals",
    "decompose.staircases",
    "decompose.hlo",
    "decompose.composites",
    "decompose.formulas",
    "decompose.detours",
    "decompose.extremes",
    "decompose.spectra",
    "simplify.fusions",
    "simplify.affine",
    "simplify.normalisations",
    "simplify.moves",
    "speed.selections",
    "speed.parts",
    "speed.sampling",
    "speed.layers",
    "speed.upsampling",
    "speed.attention",
    "speed.inner_loops",
    "speed.reductions",
    "speed.filters",
    "speed.winograd",
    "speed.tiles",
    "quantized.restated",
    "quantized.fitted_floats",
    "quantized.softmax",
    "quantized.in_float",
    "quantized.wide_layers",
    "resorts.weights",
    "resorts.signs",
    "resorts.functions",
    "resorts.integers",
    "resorts.carriers",
    "decompose.tac_patterns",
    "protect.normalisations",
    "protect.sums",
    "protect.masks",
    "protect.floors",
    "protect.exponentials",
)


def builtin_rules() -> Iterator[Rule]:
    for family in _FAMILIES:
        module = import_module(f"{__name__}.{family}")
        for member in vars(module).values():
            if isinstance(member, Rule) and member.function.__module__ == module.__name__:
                yield member
