"""The pipeline that `xtac compile` runs for a LiteRT target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xtac.compiler.pass_manager import PassManager
from xtac.compiler.pass_options import format_value
from xtac.compiler.registry import DialectRegistry


@dataclass(frozen=True)
class TacPipeline:
    """Everything that decides the result. All of it shows in the text, as options of passes."""

    target: str
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    allow_inexact: bool = False
    skip: tuple[str, ...] = ()
    stop_after: str = ""
    profile: str = ""

    def manager(self, registry: DialectRegistry) -> PassManager:
        alternatives = " ".join(
            f"{name}={format_value(value)}"
            for name, value in (
                ("allow-inexact", self.allow_inexact),
                ("skip", self.skip),
                ("stop-after", self.stop_after),
            )
        )
        fitting = (
            f"tfl-target-annotation{{device-specs={format_value(self.target)}}}",
            "tfl-raise-target-subgraphs",
            f"tfl-get-alternative-subgraph{{{alternatives}}}",
            "tfl-compute-cost",
            "tfl-pick-subgraphs",
            "tfl-inline-subgraphs",
            "symbol-dce",
        )
        steps = [f"fallback({','.join(fitting)})"]
        if self.profile:
            options = f"file={format_value(self.profile)} target={format_value(self.target)}"
            steps.insert(0, f"tfl-use-profile{{{options}}}")
        if self.input_shapes:  # The user asked for this, so its failure is fatal.
            shapes = [f"{name}={'x'.join(map(str, s))}" for name, s in self.input_shapes.items()]
            steps.insert(0, f"tfl-infer-shapes{{input-shapes={format_value(shapes)}}}")
        manager = PassManager.parse(",".join(steps), registry)
        manager.verify_each = False  # The fallback verifies once, at its end.
        return manager
