"""How far the float tensors of a model reach, on noise and on the user's inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from xtac.compiler.formats.tflite.entries import called_entries
from xtac.compiler.runtime.children import Call, Child, Outcome
from xtac.compiler.verification.excerpts import stands_alone
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.probes import PROBES, TAME, Caller, Probe
from xtac.compiler.verification.roles import Roles
from xtac.dialects import stablehlo, tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, Value, bits, facts, total_bytes
from xtac.targets.partitioning import operators

_LOOPS = (tfl.WhileOp, stablehlo.ops.WhileOp)
_RUNNER = "xtac.compiler.runtime.extent_runner"
_STAGED_RUNNER = "xtac.compiler.verification.staged_extents"
_MOST_BYTES_AT_ONCE = 256 << 20


@dataclass(frozen=True)
class Extent:
    """What a tensor held over all the calls. Infinities and NaN do not count."""

    extreme: float
    """The element of the largest magnitude."""
    on: str
    """The inputs that gave it."""
    unmasked: float
    """The largest magnitude, less the elements that are too far below zero for float16."""


@dataclass
class Observation:
    extents: dict[Value, Extent] = field(default_factory=dict)
    calls: dict[Probe, Sequence[Call]] = field(default_factory=dict)
    """Those that the model ran on."""
    failure: str = ""
    """Why it did not run on the user's inputs, or on any."""


def observe(child: Child, model: Model, given: Mapping[str, Any]) -> Observation:
    """Call each entry. Bodies of loops and branches are not seen. Raises `CompileError`."""
    keys = called_entries(model.entries)
    caller = Caller([(model.entries[key],) * 2 for key in keys], Roles(model.module), given)
    values, found = dict(_numbered(model)), Observation()
    has_loops = any(isinstance(op, _LOOPS) for op in all_ops(model.module))
    probes = [*caller.given(keys), *PROBES[: not has_loops]]
    found.failure = "" if probes else "its loops might not end on noise; give --inputs"
    for probe in probes:
        calls, outcome = _first_to_run(child, model, caller, probe)
        if not outcome.error:
            found.calls[probe] = calls
        elif probe.sample is not None or not found.calls:
            found.failure = found.failure or f"it does not run on {probe}: {outcome.error}"
        for name, array in (item for result in outcome.results for item in result.items()):
            if value := values.get(name):
                extent = _extent(array, str(probe))
                found.extents[value] = _joined(found.extents.get(value, extent), extent)
    return found


def _first_to_run(
    child: Child, model: Model, caller: Caller, probe: Probe
) -> tuple[Sequence[Call], Outcome]:
    """A model may raise on the integers of noise, and run on zeros and ones."""
    keys = called_entries(model.entries)
    may_tame = caller.has_integers(keys) and probe.sample is None
    for runner, tame in product(_runners_for(model), (None, *TAME * may_tame)):
        try:
            calls = caller.calls(probe, keys, 1, tame)
        except Unknown as unknown:
            return (), Outcome(error=str(unknown))
        child.start(model.path, calls, runner=runner, state=model.has_state)
        if not (outcome := child.outcome()).error or outcome.is_fatal:
            break
    return calls, outcome


def _runners_for(model: Model) -> list[str]:
    """LiteRT shows a tensor only if it keeps them all, which can take more than the weights."""
    functions = {entry.function for entry in model.entries.values()}
    ops = [op for function in functions for op in operators(function)]
    results = [y for op in ops for y in op.results]
    if total_bytes(results) <= _MOST_BYTES_AT_ONCE or model.has_state:
        return [_RUNNER]
    are_arrays = all(bits(facts(y).kind) >= 8 for y in results)
    is_plain = all(op.results and not op.regions and stands_alone(op) for op in ops)
    return [_STAGED_RUNNER, _RUNNER] if are_arrays and is_plain else [_RUNNER]


def _numbered(model: Model) -> Iterator[tuple[str, Value]]:
    for number, function in enumerate(functions_of(model.module).values()):
        if function.body.blocks:
            yield from ((f"{number}.arg{x.index}", x) for x in function.args)
        for n, op in enumerate(operators(function)):
            yield from ((f"{number}.{n}.{x.index}", x) for x in op.results)


def _extent(array: Array, on: str) -> Extent:
    low, high, least_held = array.tolist()
    return Extent(max(low, high, key=abs), on, max(high, -least_held))


def _joined(first: Extent, second: Extent) -> Extent:
    wider = max(first, second, key=lambda extent: abs(extent.extreme))
    return Extent(wider.extreme, wider.on, max(first.unmasked, second.unmasked))
