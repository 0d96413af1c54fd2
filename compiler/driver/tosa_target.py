"""TOSA as a target: the lowering, with Arm's reference model to verify it."""

from __future__ import annotations

from functools import cache, partial

from xdsl.ir import Operation

from xtac.compiler.runtime.tosa_running import run_on_reference_model
from xtac.passes.legalize.conversion import LoweringTarget
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.to_tosa import conversion_for
from xtac.passes.legalize.tosa.types import NOT_STATIC
from xtac.targets.placed import Placed
from xtac.targets.target import Resizing, Target, Verdict


class Tosa(LoweringTarget):
    resizing = Resizing.FIXED
    infers_shapes = False

    def variant(self, options: str) -> Target:
        """`tosa:pro_int+doubleround+8k` names profiles, extensions and a level."""
        return _target(f"tosa:{options}", Environment.named(options.split("+")))

    def wants_static_shapes(self, op: Operation, verdict: Verdict) -> bool:
        return NOT_STATIC in verdict.actual

    def merit(self, placement: Placed) -> tuple[float, ...]:
        """TOSA is no hardware, so time does not count: an op that lowers stays as it is."""
        return placement.left_on_host, 0.0


@cache
def _target(name: str, environment: Environment) -> Tosa:
    return Tosa(
        name,
        "TOSA 1.0, for the compilers that read it",
        conversion_for(environment),
        runner=partial(run_on_reference_model, environment),
        stack="tosa-tools 2026.11.0",
        device="TOSA device",
        rewrites=("*", "!tac-*", "!version-*"),
    )


TARGET = _target("tosa", Environment())
