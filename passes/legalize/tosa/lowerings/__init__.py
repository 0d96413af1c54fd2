"""The ops that are lowered directly. Rewrites bring the others to these."""

from __future__ import annotations

from importlib import import_module

from xtac.passes.legalize.tosa.lowering import Lowering

_FAMILIES = (
    *("movement", "elementwise", "conversions", "quantized", "curves", "softmax", "layers"),
    *("pools", "resizes", "reductions", "spectra", "control", "recurrent"),
)


def all_lowerings() -> list[Lowering]:
    modules = (import_module(f"{__name__}.{family}") for family in _FAMILIES)
    return [x for module in modules for x in vars(module).values() if isinstance(x, Lowering)]
