"""Running one model on LiteRT, in a child process."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.files import read_file
from xtac.compiler.running import Parameter, Request, bind
from xtac.compiler.tflite.importer import import_tflite
from xtac.compiler.tflite.signatures import signatures_of
from xtac.compiler.verification.entries import Entry, entries_of
from xtac.compiler.verification.runtime import Call, Outcome, Run
from xtac.compiler.verification.verifier import as_tflite_file
from xtac.dialects.tensors import Array
from xtac.passes.diagnostics import CompileError


def run_model(request: Request) -> dict[str, Array]:
    with as_tflite_file(request.program, request.registry, request.contents) as path:
        module = import_tflite(read_file(path))
        entry = chosen_entry(module, request.signature)
        inputs, outputs = positions(module, entry)
        arrays = bind(parameters_of(entry, inputs), request.inputs)
        given = dict(zip(entry.inputs, arrays, strict=True))
        outcome = _outcome(path, Call(entry.signature, entry.function.sym_name.data, given), entry)
    if outcome.error:
        raise CompileError(f"LiteRT cannot run it: {outcome.error}")
    ordered = sorted(outputs, key=outputs.__getitem__)
    return {f"out{outputs[name]}": outcome.arrays[0, "output", name] for name in ordered}


def chosen_entry(module: ModuleOp, signature: str | None) -> Entry:
    entries = entries_of(module)
    if signature not in entries:
        keys = ", ".join(f"'{key}'" for key in entries if key is not None) or "none"
        raise CompileError(f"it has no signature '{signature}'; it has {keys}")
    return entries[signature]


def positions(module: ModuleOp, entry: Entry) -> tuple[dict[str, int], dict[str, int]]:
    """Return where each input and each output of an entry is among those of its subgraph."""
    if entry.signature is None:
        return {key: int(key) for key in entry.inputs}, {key: int(key) for key in entry.outputs}
    found = {s.key: s for s in signatures_of(module)}[entry.signature]
    return {str(n): i for n, i in found.inputs}, {str(n): i for n, i in found.outputs}


def parameters_of(entry: Entry, inputs: dict[str, int]) -> list[Parameter]:
    return [
        Parameter(
            tuple(dict.fromkeys([f"arg{inputs[key]}", *port.names])),
            port.facts.kind,
            port.facts.shape,
        )
        for key, port in entry.inputs.items()
    ]


def _outcome(path: str, call: Call, entry: Entry) -> Outcome:
    """Prefer LiteRT's own kernels, as verification does. A few ops exist only in XNNPACK."""
    failures = []
    for delegates in (False, True):
        with Run(path, [call], [entry.subgraph], [()], delegates=delegates) as child:
            outcome = child.outcome()
        if not outcome.error or "custom op" in outcome.error:
            return outcome
        failures.append(outcome)
    return failures[0]
