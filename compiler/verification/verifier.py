"""Whether a model computes what a reference does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.files.local import PathLike, display_name, read_file
from xtac.compiler.formats.tflite.entries import entries_of, interface_difference
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.runtime.children import Outcome, two_children
from xtac.compiler.runtime.inputs import Inputs, named
from xtac.compiler.runtime.model_files import as_scratch_file, as_tflite_file
from xtac.compiler.verification import tolerance
from xtac.compiler.verification.adapters import adapted
from xtac.compiler.verification.changes import Change, changes_between, name_uniquely
from xtac.compiler.verification.comparison import Comparison, Findings
from xtac.compiler.verification.judge import Model, Ruling, Standard
from xtac.compiler.verification.local_checks import LocalCheck, Shown
from xtac.compiler.verification.probes import PROBES, Probe
from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import functions_of
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.inputs.input_ranges import stating
from xtac.passes.interface.record import changes_since
from xtac.passes.tac.attributes import AppliedRewrite
from xtac.passes.tac.configure_target import configured
from xtac.targets.partitioning import operators
from xtac.targets.target import Resizing, Target

_SMALL = 100
"""A model is small if the free work pays for so many calls."""


@dataclass(frozen=True)
class Verification:
    status: Literal["same", "different", "unverified"]
    detail: str
    """What was compared, or the first difference, or why nothing could be compared."""
    error: float | None = None
    """The largest change of an output, as a share of its magnitude or of its type's range."""


@dataclass(frozen=True)
class Compiled(Model):
    """A result of compiling the reference."""

    named: Callable[[], ModuleOp]
    """Returns the result for a reference that has been through `name_uniquely`."""
    is_rewritten: bool
    has_passes: bool = False
    """Whether more than its rewrites changed it."""
    names_hold: bool = True
    """Whether a tensor's name still means the same."""


@dataclass(frozen=True)
class Report:
    verification: Verification
    repeats: Callable[[Model], bool] = lambda other: False
    """Says whether another model has the same difference, which is quicker to find out."""
    is_partial: bool = False
    """Whether some of the ops that differ could not be run."""
    unchecked: tuple[AppliedRewrite, ...] = ()
    why_unchecked: str = ""


class Verifier:
    """Compares .tflite files with one reference.

    `module` is the reference's, with its stated ranges. `target` says what must stay resizable,
    and in which precision the results have to hold.
    """

    def __init__(
        self,
        reference: str,
        module: ModuleOp | None = None,
        *,
        inputs: Inputs | None = None,
        inexact: bool = False,
        target: Target | None = None,
        probes: Sequence[Probe] = PROBES,
    ) -> None:
        self._reference = Model(reference, module or import_tflite(read_file(reference)))
        self._given, self._probes = named(inputs), probes
        ops = all_ops(self._reference.module)
        self._is_random = any(
            isinstance(op, tfl.Random) and not op.seed and not op.seed2 for op in ops
        )
        self._standard = Standard(
            tolerance.share_for(self._reference.module, inexact),
            tolerance.is_quantized(self._reference.module),
            target.resizing if target else Resizing.DYNAMIC_AXES,
            target if target and target.precision is Precision.FP16 else None,
        )

    def compare(self, candidate: str) -> Verification:
        return self.check(Model(candidate, import_tflite(read_file(candidate)))).verification

    def check(self, model: Model) -> Report:
        def other_interface(other: Model) -> str | None:
            return interface_difference(self._reference.entries, other.entries)

        if text := other_interface(model):
            return Report(Verification("different", text), lambda x: bool(other_interface(x)))
        is_rewritten = not isinstance(model, Compiled) or model.is_rewritten
        standard = self._standard if is_rewritten else replace(self._standard, half=None)

        def whole(other: Model) -> Comparison:
            return Comparison(self._reference, other, standard, self._given)

        with two_children():
            comparison = whole(model)
            if self._is_random:
                why = Outcome(error="it draws random numbers with no seed")
                found = Findings(failures=dict.fromkeys(self._reference.entries, why))
            else:
                found = comparison.run(self._probes, is_brief=not is_rewritten)
            if difference := found.difference:
                return _different(difference[1], lambda other: whole(other).repeats(*difference))
            is_small = isinstance(model, Compiled) and comparison.spare_calls > _SMALL
            checks = list(self._local_checks(model, found, is_small)) if is_rewritten else []
            only_rewrites = isinstance(model, Compiled) and not model.has_passes
            return self._with_local_checks(found, checks, only_rewrites)

    @cached_property
    def _named_reference(self) -> ModuleOp:
        return name_uniquely(clone_op(self._reference.module))

    def _changes(self, model: Model) -> list[Change]:
        first, second = self._reference.module, model.module
        if isinstance(model, Compiled):
            first, second = self._named_reference, model.named()
        theirs = entries_of(second)
        pairs = [(x, theirs[k]) for k, x in entries_of(first).items()]
        names_hold = not isinstance(model, Compiled) or model.names_hold
        return [replace(c, names_hold=names_hold) for c in changes_between(first, second, pairs)]

    def _local_checks(self, model: Model, found: Findings, is_small: bool) -> Iterator[LocalCheck]:
        """Yield the changed functions whose rewrites the calls may not have shown."""
        shown = dict.fromkeys(functions_of(self._reference.module), Shown.NOT)
        for key, entry in self._reference.entries.items():
            how = Shown.WELL if found.responds else Shown.HARDLY
            if key in found.failures:
                how = Shown.ON_GIVEN if key in found.given_keys else Shown.NOT
            if key in found.failures or key in found.keys:
                shown[entry.function.sym_name.data] = how
                starts = (op for op in operators(entry.function) if isinstance(op, tfl.CallOnceOp))
                shown |= {op.session_init_function: how for op in starts if key in found.keys}
        # Even an output that responds may hide a branch, so a small model is always looked into.
        unsure = {symbol for symbol, how in shown.items() if how is not Shown.WELL or is_small}
        for change in self._changes(model) if unsure else ():
            if (symbol := change.first.sym_name.data) in unsure:
                yield LocalCheck(change, shown[symbol], self._standard)

    def _with_local_checks(
        self, found: Findings, checks: list[LocalCheck], only_rewrites: bool
    ) -> Report:
        for check in checks:
            if ruling := check.compare():
                return _different(ruling, lambda x: check.repeats(self._changes(x)))  # noqa: B023
        partial = [check for check in checks if check.is_partial]
        unchecked = tuple(rewrite for check in partial for rewrite in check.unchecked_rewrites())
        compared = [check.error for check in checks if check.error is not None]
        why = next((f"the input does not run here: {x.error}" for x in found.failures.values()), "")
        is_open = bool(unchecked if only_rewrites else partial)
        has_not_run = bool(found.failures.keys() - found.given_keys)
        reason = why or "a subgraph that the calls may not have reached does not run on its own"
        # `compile` goes on to leave out the rewrites that were not checked, unless they are exact.
        if (has_not_run and (is_open or not compared)) or (is_open and not only_rewrites):
            verification = Verification("unverified", reason)
        else:
            detail = _detail(found, bool(compared), why)
            detail += ", with custom ops on NumPy" * bool(self._reference.numpy_ops and not why)
            verification = Verification("same", detail, max([found.error, *compared]))
        return Report(
            verification, is_partial=bool(partial), unchecked=unchecked, why_unchecked=reason
        )


def _different(ruling: Ruling, repeats: Callable[[Model], bool]) -> Report:
    return Report(Verification("different", ruling.text, ruling.error), repeats)


def _detail(found: Findings, has_local_checks: bool, why_not_whole: str) -> str:
    counts = {"your": found.given_calls, "seeded": found.calls - found.given_calls}
    parts = [f"{n} call{'s' * (n > 1)} on {whose} inputs" for whose, n in counts.items() if n]
    parts += ["in float16 too"] * found.in_half
    if has_local_checks:
        parts.append("the rewritten ops on their own")
    elif not found.responds:
        parts.append("to which the outputs hardly respond")
    if found.given_failure and not why_not_whole:
        why_not_whole = f"the input does not run on yours: {found.given_failure}"
    elif found.given_calls:
        why_not_whole = ""
    return "; ".join(filter(None, (", ".join(parts), why_not_whole)))


def with_adapters(verification: Verification, module: ModuleOp, first: ModuleOp) -> Verification:
    """Say so if `module` was compared with `first` in its `adapted` form."""
    names = dict.fromkeys(change.port for change in changes_since(first, module))
    if not names or verification.status != "same":
        return verification
    listed = f"{next(iter(names))}" + f" and {len(names) - 1} more" * (len(names) > 1)
    return replace(verification, detail=f"{verification.detail}, through adapters for {listed}")


def verify(
    first: PathLike,
    second: PathLike,
    *,
    inputs: Inputs | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    target: str = "",
    precision: str = "",
    allow_inexact: bool = False,
    registry: DialectRegistry | None = None,
) -> Verification:
    """Run two models on LiteRT and compare them. Raises `CompileError` on bad input.

    With a `target`, the second is held to what `compile` promises there, in its `precision`.
    If the second records changes to the first's interface, it is called as they say.
    """
    registry = registry or default_registry()
    if precision and not target:
        raise CompileError("a precision is that of a target; name one too")
    device = configured(registry.targets[target], precision) if target else None
    with ExitStack() as stack:
        stack.enter_context(two_children())
        paths = []
        for source in (first, second):
            contents = modules.read_source(source)
            name = display_name(source)
            modules.import_contents(registry, registry.context(), contents, name)  # Is it a model?
            paths.append(stack.enter_context(as_tflite_file(source, registry, contents)))
        ours, theirs = (import_tflite(read_file(path)) for path in paths)
        try:
            changed, theirs = theirs, adapted(theirs, ours)
        except CompileError as error:
            raise error.in_file(display_name(second)) from None
        if theirs is not changed:
            paths[1] = stack.enter_context(as_scratch_file(theirs))
        for module in (ours, theirs) if input_ranges else ():
            stating(input_ranges or {}).run(registry.context(), module)
        verifier = Verifier(paths[0], ours, inputs=inputs, inexact=allow_inexact, target=device)
        return with_adapters(verifier.check(Model(paths[1], theirs)).verification, changed, ours)
