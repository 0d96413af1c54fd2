"""Recording what a formula does, as steps on real numbers that LiteRT has ops for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.tensor import Body, Emitter, Tensor, emitting
from xtac.passes.rewrites.formulas.complex_numbers import on_parts
from xtac.passes.rewrites.formulas.compound_steps import COMPOUND
from xtac.passes.rewrites.formulas.fourier import fourier


@dataclass(frozen=True)
class Step:
    """`name` is that of a StableHLO op. One with a region has its op's name as `combine`."""

    name: str
    operands: Sequence[Tensor]
    result: Tensor
    attributes: Mapping[str, Any]


class Recorder(Emitter):
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attributes: Mapping[str, Any],
        regions: Sequence[Body] = (),
    ) -> list[Tensor]:
        (result,) = results
        if regions:
            attributes = {**attributes, "combine": _op_of(regions[0])}
        if name == "fft":
            kind, (length,) = attributes["fft_type"].lower(), attributes["fft_length"]
            return [fourier(*operands, kind=kind, length=length)]
        if any(x.dtype.kind == "c" for x in (*operands, result)):
            return [on_parts(name, operands, result, attributes)]
        if name in COMPOUND:
            return [COMPOUND[name](result, *operands, **attributes)]
        if name == "slice":  # So that taking all of a dynamic axis is the same step in each run.
            limits = zip(attributes["limit_indices"], operands[0].shape, strict=True)
            attributes = {**attributes, "limit_indices": [None if i == n else i for i, n in limits]}
        self.steps.append(Step(name, operands, Tensor(result.shape, result.dtype), attributes))
        return [self.steps[-1].result]


class _Namer(Emitter):
    name = ""

    def emit(self, name: str, *rest: Any, **named: Any) -> list[Tensor]:
        self.name = name
        return super().emit(name, *rest, **named)


def _op_of(region: Body) -> str:
    parameters, function = region
    with emitting(namer := _Namer()):
        function(*parameters)
    if not namer.name:
        raise Unknown("it writes to computed places")
    return namer.name
