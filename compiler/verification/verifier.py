"""Whether a model computes what a reference does."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.files import PathLike, read_file, scratch_file, write_bytes
from xtac.compiler.plugins import default_registry
from xtac.compiler.registry import DialectRegistry
from xtac.compiler.tflite.exporter import export_tflite
from xtac.compiler.tflite.importer import import_tflite
from xtac.compiler.verification import tolerance
from xtac.compiler.verification.entries import CALLS, Entry, Port, entries_of, make_calls
from xtac.compiler.verification.runtime import Call, Outcome, Run, started_early
from xtac.dialects import tfl
from xtac.dialects.notes import tensor_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Array, TensorFacts, bits, describe_shape, facts
from xtac.targets.partitioning import operators

_MOST_INNER_BYTES = 64 << 20  # For each call.


@dataclass(frozen=True)
class Verification:
    status: Literal["same", "different", "unverified"]
    detail: str
    """What was compared, or the first difference, or why nothing could be compared."""
    error: float | None = None
    """The largest change of an output, as a share of its magnitude or of its type's range."""


class Verifier:
    """Compares .tflite files with one reference, whose results it remembers."""

    def __init__(
        self,
        reference: str,
        *,
        inputs: Mapping[str, Array] | None = None,
        inexact: bool = False,
    ) -> None:
        self._path, self._given = reference, inputs or {}
        module = import_tflite(read_file(reference))
        self._entries = entries_of(module)
        ops = list(module.walk())
        self._is_random = any(
            isinstance(op, tfl.Random) and not op.seed and not op.seed2 for op in ops
        )
        values = (v for op in ops for v in (*op._operands, *op.results))
        self._is_quantized = any(facts(value).quantization for value in values)
        default = tolerance.FLOAT_AFTER_QUANTIZED if self._is_quantized else tolerance.FLOAT
        self._share = tolerance.INEXACT if inexact else default
        self._calls: list[Call] = []
        self._delegates = False
        self._wanted: Outcome | None = None

    def compare(self, candidate: str) -> Verification:
        entries = entries_of(import_tflite(read_file(candidate)))
        if difference := _interface_difference(self._entries, entries):
            return Verification("different", difference)
        if self._is_random:
            return Verification("unverified", "the model draws random numbers with no seed")
        try:
            wanted, got = self._outputs(candidate, entries)
        except Unknown as unknown:
            return Verification("unverified", str(unknown))
        if wanted.error:
            return Verification("unverified", f"the input does not run here: {wanted.error}")
        verdict = self._judge(wanted, got, self._share)
        if verdict.status == "different" or all(self._responses(wanted).values()):
            return verdict
        inner = self._compare_inner(candidate, entries)
        if inner.status == "different":
            return inner
        return Verification("same", f"{verdict.detail}, {inner.detail}", verdict.error)

    def _called(self) -> list[str | None]:
        """The main subgraph needs no call of its own if a signature shows all of it."""
        main = self._entries[None]
        is_covered = any(
            key is not None
            and entry.subgraph == 0
            and (len(entry.inputs), len(entry.outputs)) == (len(main.inputs), len(main.outputs))
            for key, entry in self._entries.items()
        )
        return [key for key in self._entries if key is not None or not is_covered]

    @contextmanager
    def _start(
        self, path: str, entries: Mapping[str | None, Entry], inner: Mapping[str | None, list[str]]
    ) -> Iterator[Run]:
        subgraphs = [entries[call.signature].subgraph for call in self._calls]
        kept = [() if call.optional else inner.get(call.signature, ()) for call in self._calls]
        with Run(path, self._calls, subgraphs, kept, delegates=self._delegates) as run:
            yield run

    def _run_both(
        self,
        candidate: str,
        entries: Mapping[str | None, Entry],
        inner: Mapping[str | None, list[str]],
    ) -> tuple[Outcome, Outcome]:
        with (
            self._start(self._path, self._entries, inner) as first,
            self._start(candidate, entries, inner) as second,
        ):
            return first.outcome(), second.outcome()

    def _outputs(self, path: str, entries: Mapping[str | None, Entry]) -> tuple[Outcome, Outcome]:
        """Run both models. The first time, find a way in which the reference runs at all."""
        if self._wanted is not None:
            with self._start(path, entries, {}) as run:
                return self._wanted, run.outcome()
        pairs = [(self._entries[key], entries[key]) for key in self._called()]
        tries = []
        for positive, self._delegates in ((False, False), (True, False), (False, True)):
            self._calls = make_calls(pairs, self._given, positive=positive)
            wanted, got = self._run_both(path, entries, {})
            tries.append((self._calls, self._delegates, wanted, got))
            floats = [a for a in wanted.arrays.values() if a.dtype.kind == "f" and a.size]
            is_all_nan = any(np.isnan(array).all() for array in floats) and not positive
            if (not wanted.error and not is_all_nan) or "custom op" in wanted.error:
                break
        ran = [one for one in tries if not one[2].error]
        self._calls, self._delegates, self._wanted, got = ran[-1] if ran else tries[0]
        return self._wanted, got

    def _judge(self, wanted: Outcome, got: Outcome, share: float) -> Verification:
        if got.error:
            return Verification("different", f"the second model does not run: {got.error}")
        worst = 0.0
        for (number, role, name), array in wanted.arrays.items():
            signature = self._calls[number].signature
            what = f"{role} '{name}'" + (f" of '{signature}'" if signature else "")
            if (number, role, name) not in got.arrays:
                return Verification("different", f"{what} is missing for a longer dynamic axis")
            moved = tolerance.deviation(array, got.arrays[number, role, name], share)
            if moved.excess:
                return Verification("different", f"{what} {moved.excess}", moved.error)
            worst = max(worst, moved.error)
        calls = len({number for number, _, _ in wanted.arrays})
        return Verification(
            "same", f"{calls} calls on {'your' if self._given else 'seeded'} inputs", worst
        )

    def _responses(self, wanted: Outcome) -> dict[tuple[object, ...], bool]:
        """Say of each tensor whether other inputs move it by more than it is allowed to move."""
        series: dict[tuple[object, ...], list[Array]] = {}
        for (number, role, name), array in wanted.arrays.items():
            if number < CALLS * len(self._called()):
                series.setdefault((self._calls[number].signature, role, name), []).append(array)
        return {
            key: any(_responds(first, other, self._share) for other in others)
            for key, (first, *others) in series.items()
        }

    def _compare_inner(self, path: str, entries: Mapping[str | None, Entry]) -> Verification:
        inner = {key: _common_tensors(self._entries[key], entries[key]) for key in self._called()}
        count = sum(map(len, inner.values()))
        wanted, got = self._run_both(path, entries, inner) if count else (Outcome(), Outcome())
        if wanted.error or not count:
            return Verification("same", "to which the outputs hardly respond")
        # Inside a quantized model, a rounding that flips in one layer grows in the next.
        verdict = self._judge(wanted, got, tolerance.INEXACT if self._is_quantized else self._share)
        detail = f"with {count} inner tensors" if verdict.status == "same" else verdict.detail
        return Verification(verdict.status, detail, verdict.error)


def _responds(first: Array, other: Array, share: float) -> bool:
    """Wide integers are often a choice, of which a few that flip say little about the rest."""
    if first.dtype.kind in "iub" and first.itemsize > 2 and first.shape == other.shape:
        return bool(first.size and np.mean(first != other) > tolerance.INEXACT)
    return bool(tolerance.deviation(first, other, share).excess)


def _named_results(entry: Entry) -> dict[str, TensorFacts]:
    results = [result for op in operators(entry.function) for result in op.results]
    names = [tensor_name(result) for result in results]
    counts = Counter(names)
    return {n: facts(r) for n, r in zip(names, results, strict=True) if n and counts[n] == 1}


def _common_tensors(first: Entry, second: Entry) -> list[str]:
    """Return the tensors that both compute under one name and type, from the last backwards."""
    theirs, total = _named_results(second), 0
    names: list[str] = []
    for name, found in reversed(_named_results(first).items()):
        other = theirs.get(name)
        if other and _fit(found, other) and bits(found.kind) >= 8 and name.isprintable():
            total += other.byte_size
            if total > _MOST_INNER_BYTES and names:
                break
            names.append(name)
    return names


def _fit(a: TensorFacts, b: TensorFacts) -> bool:
    if a.element != b.element or a.shape is None or b.shape is None:
        return a.element == b.element
    lengths = zip(a.shape, b.shape, strict=False)
    return len(a.shape) == len(b.shape) and all(m == n or DYNAMIC in (m, n) for m, n in lengths)


def _interface_difference(
    first: Mapping[str | None, Entry], second: Mapping[str | None, Entry]
) -> str | None:
    def listed(keys: Sequence[str | None]) -> str:
        return ", ".join(sorted(filter(None, keys))) or "none"

    def described(port: Port) -> str:
        return f"{describe_shape(port.facts.shape)} of {port.facts.element}"

    if first.keys() != second.keys():
        return f"the signatures are {listed([*second])}, not {listed([*first])}"
    for key, entry in first.items():
        for side in ("inputs", "outputs"):
            ours, theirs = getattr(entry, side), getattr(second[key], side)
            if ours.keys() != theirs.keys():
                return f"{entry} has the {side} {listed([*theirs])}, not {listed([*ours])}"
            for name, port in ours.items():
                if not _fit(port.facts, theirs[name].facts):
                    types = f"{described(theirs[name])}, not {described(port)}"
                    return f"{side[:-1]} {name} of {entry} is {types}"
    return None


@contextmanager
def as_tflite_file(
    source: PathLike, registry: DialectRegistry, contents: memoryview | None = None
) -> Iterator[str]:
    """Yield the path of a .tflite file for any model, which may be a temporary one."""
    name = modules.display_name(source)
    contents = modules.read_source(source) if contents is None else contents
    is_tflite = modules.importer_for(registry, contents, name) is formats.TFLITE_IMPORTER
    # LiteRT cannot open every path that is not ASCII.
    if is_tflite and os.path.isfile(source) and name.isascii():
        yield name
        return
    scratch: AbstractContextManager[str]
    if is_tflite:
        scratch = scratch_file(lambda stream: write_bytes(stream, contents))
    else:
        scratch = as_scratch_file(
            modules.import_contents(registry, registry.context(), contents, name)
        )
    with scratch as path:
        yield path


def as_scratch_file(module: ModuleOp) -> AbstractContextManager[str]:
    return scratch_file(partial(export_tflite, module))


def verify(
    first: PathLike,
    second: PathLike,
    *,
    inputs: Mapping[str, Array] | None = None,
    allow_inexact: bool = False,
    registry: DialectRegistry | None = None,
) -> Verification:
    """Run two models on LiteRT and compare them. Raises `CompileError` on bad input."""
    registry = registry or default_registry()
    with ExitStack() as stack:
        stack.enter_context(started_early(2))
        paths = []
        for source in (first, second):
            contents = modules.read_source(source)
            name = modules.display_name(source)
            modules.import_contents(registry, registry.context(), contents, name)  # Is it a model?
            paths.append(stack.enter_context(as_tflite_file(source, registry, contents)))
        return Verifier(paths[0], inputs=inputs, inexact=allow_inexact).compare(paths[1])
