"""A few signatures of a model, as a model of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xtac.compiler.formats.tflite.entries import Entry
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.excerpts import module_like
from xtac.compiler.verification.judge import Model
from xtac.dialects.construction import clone_op
from xtac.dialects.signatures import Signature, require_signatures
from xtac.dialects.symbols import functions_reached


@contextmanager
def part_of(model: Model, keys: Sequence[str | None]) -> Iterator[Model]:
    """Yield a model with these entries and what they run. The key None has to come first."""
    entries = [model.entries[key] for key in keys]
    functions = functions_reached(entry.function for entry in entries).values()
    module = module_like(model.module, [*map(clone_op, functions)])
    require_signatures(module, [_signature(x) for x in entries if x.signature is not None])
    with as_scratch_file(module) as path:
        yield Model(path, module)


def _signature(entry: Entry) -> Signature:
    inputs, outputs = (
        tuple((name, port.position) for name, port in ports.items())
        for ports in (entry.inputs, entry.outputs)
    )
    return Signature(entry.signature, entry.function.sym_name.data, inputs, outputs)
