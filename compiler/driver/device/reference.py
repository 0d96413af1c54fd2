"""What a model gives on the CPU, and how far from that the GPU may be."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.ir import Operation

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite.entries import Entry
from xtac.compiler.runtime.children import Call, Outcome, two_children
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification import doubts, tolerance
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.patterns import POSITIVE, Pattern
from xtac.compiler.verification.probes import PROBES, TAME, Caller, Probe
from xtac.compiler.verification.roles import Roles
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, facts

_FLOAT = 1e-3
"""A GPU has its own EXP, LOG and division, and adds in another order."""
_QUANTIZED = 0.1
"""It computes quantized ops in float, where the CPU rounds their operands to 8 bits."""
_SEEDED = (
    *((probe, None) for probe in (PROBES[0], Probe(POSITIVE, is_plain=True))),
    *((PROBES[0], tame) for tame in TAME),
)
"""What to try in turn, until the CPU gives finite numbers."""


def on_cpu(path: str, calls: Sequence[Call], delegates: Sequence[bool] = (False, True)) -> Outcome:
    """Prefer LiteRT's own kernels. A few ops exist only in XNNPACK."""
    failures = []
    with two_children() as (child, _):
        for uses in delegates:
            child.start(path, calls, delegates=uses, state=True)
            if not (outcome := child.outcome()).error:
                return outcome
            failures.append(outcome)
    return failures[0]


@dataclass(frozen=True)
class Expected:
    """The calls of a probe, and what the CPU gave."""

    probe: Probe
    calls: Sequence[Call]
    wanted: Outcome


class Reference:
    """Raises `CompileError` on bad `given` arrays."""

    def __init__(self, model: Model, precision: Precision, given: Mapping[str, Any]) -> None:
        self._model, entries = model, model.entries
        # The accelerator's API calls the main subgraph only if there is no signature.
        self._keys: list[str | None] = [key for key in entries if key is not None] or [None]
        pairs = [(entries[key], entries[key]) for key in dict.fromkeys([*self._keys, None])]
        self._caller = Caller(pairs, Roles(model.module), given)
        values = (x for op in all_ops(model.module) for x in (*op.operands, *op.results))
        self._is_quantized = any(facts(x).quantization for x in values)
        floats = tolerance.INEXACT if precision is Precision.FP16 else _FLOAT
        self._share = _QUANTIZED if self._is_quantized else floats
        self._spreads: dict[Probe, list[Outcome]] = {}

    @cached_property
    def seeded(self) -> Expected:
        tried = []
        for probe, tame in _SEEDED:
            tried.append(found := self._expected(probe, tame))
            arrays = (x for outputs in found.wanted.results for x in outputs.values())
            if found.wanted.is_late or not (found.wanted.error or any(map(_has_nan, arrays))):
                return found
        return min(tried, key=lambda found: bool(found.wanted.error))

    def given(self) -> Iterator[Expected]:
        return (self._expected(probe, None) for probe in self._caller.given(self._keys))

    def _expected(self, probe: Probe, tame: Pattern | None) -> Expected:
        try:
            calls = self._caller.calls(probe, self._keys, 1 + self._model.has_state, tame)
        except Unknown as unknown:
            return Expected(probe, (), Outcome(error=str(unknown)))
        for call in calls:
            ports = self._model.entries[call.signature].inputs
            if any(x.shape != ports[name].usual_shape for name, x in call.inputs.items()):
                why = "the accelerator runs only the shapes that the file has; see --input-shape"
                return Expected(probe, (), Outcome(error=why))
        return Expected(probe, calls, on_cpu(self._model.path, calls))

    def compare(
        self, expected: Expected, call: int, outputs: Mapping[str, Array]
    ) -> tuple[float, str]:
        """Return the largest error of a call's outputs, and a text if one is too far off."""
        worst, signature = 0.0, expected.calls[call].signature
        for name in _computed(self._model.entries[signature]):
            wanted = expected.wanted.results[call][name]
            error = _error(wanted, outputs[name], self._share)
            step = 256.0**-wanted.itemsize * (wanted.dtype.kind in "iu" and wanted.itemsize <= 2)
            allowed = max(self._share, step)
            if error > allowed and (self._is_quantized or tolerance.is_discrete(wanted)):
                others = (x.results[call][name] for x in self._spread(expected))
                allowed += 2 * max(
                    (min(_error(wanted, x, self._share), 1) for x in others), default=0
                )
            if error > allowed:
                what = f"output '{name}'" + f" of '{signature}'" * bool(signature)
                how = f"is off by {error:.2g} of its range, where {allowed:.2g} is allowed"
                how = how if np.isfinite(error) else "has infinities, NaN or another shape"
                return error, f"{what} {how}, on {expected.probe}"
            worst = max(worst, error)
        return worst, ""

    def _spread(self, expected: Expected) -> list[Outcome]:
        """Return runs on the CPU that round otherwise. One flipped step can move a lot."""
        if expected.probe not in self._spreads:
            module, calls = self._model.module, expected.calls
            runs = [on_cpu(self._model.path, calls, [True])] if self._is_quantized else []
            for sign in 1, -1:
                nudged = doubts.nudged(module, doubts.half_errors(module), sign)
                nudged.attributes.pop(keys.METADATA, None)  # It describes the graph as it was.
                with as_scratch_file(nudged) as path:
                    runs.append(on_cpu(path, calls))
            self._spreads[expected.probe] = [run for run in runs if not run.error]
        return self._spreads[expected.probe]


def _computed(entry: Entry) -> list[str]:
    """The accelerator's API does not fill an output that is an input or a constant."""
    end = entry.function.get_return_op()
    assert end is not None
    owners = {name: end.operands[port.position].owner for name, port in entry.outputs.items()}
    return [n for n, op in owners.items() if isinstance(op, Operation) and not is_tensor_source(op)]


def _has_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array).any())


def _error(wanted: Array, got: Array, share: float) -> float:
    """Return a share of the range or, for indices and choices, of the elements."""
    if wanted.size != got.size:
        return np.inf
    got = got.reshape(wanted.shape)
    if tolerance.is_discrete(wanted):
        return tolerance.half_deviation(wanted, got, exact=share == _FLOAT).error
    finite = np.isfinite(wanted)  # A GPU need not have infinities or NaN.
    return tolerance.deviation(wanted[finite], got[finite], share).error
