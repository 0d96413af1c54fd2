"""The pipeline that `xtac compile` runs on a LiteRT model, with the user's passes in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xtac.compiler.driver.needs import (
    CHANGE_INTERFACE,
    EXPAND_RECURRENT,
    LEGALIZE_CUSTOM_OPS,
    WIDE_IN_FLOAT,
    Needs,
)
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.pipeline.steps import Fallback, Step, parse_pipeline, passes_of, substituted
from xtac.compiler.registry.dialect_registry import SHORT_NAMES, DialectRegistry
from xtac.compiler.registry.pass_options import format_value
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.functions.symbol_dce import SymbolDCE
from xtac.passes.inputs.input_ranges import stating
from xtac.passes.inputs.shape_flags import shape_entries
from xtac.passes.memory.limit_memory import LimitMemory
from xtac.passes.tac.configure_target import ConfigureTarget
from xtac.passes.tac.fit_to_target import FitToTarget
from xtac.passes.tac.rescale import Rescale
from xtac.passes.tac.target_annotation import TargetAnnotation
from xtac.passes.tac.use_profile import UseProfile
from xtac.targets.target import Target

_REQUIRED = (
    *("tfl-infer-shapes", "tfl-state-ranges", "tfl-tac-filter"),
    *(ConfigureTarget.name, UseProfile.name, TargetAnnotation.name, SymbolDCE.name),
)
"""These say what is to be compiled, or change nothing that runs. Verification leaves them in."""
_LOWER = "tfl-lower-to-target"


@dataclass(frozen=True)
class TacPipeline:
    """Everything that decides the result. All of it shows in the text, as options of passes."""

    target: str
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    allow_inexact: bool = False
    skip: tuple[str, ...] = ()
    stop_after: str = ""
    profile: str = ""
    pins: tuple[str, ...] = ()
    filter: str = ""
    force: tuple[str, ...] = ()
    """Rewrites to apply first, wherever they hold: tuning measured that they pay."""
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    precision: str = ""
    """By default, the target's own."""
    exact_only: bool = False
    before: str = ""
    after: str = ""
    """With `before`, the text of the user's passes around fitting."""
    text: str | None = None
    """The user's own pipeline. The other fields add to it."""
    left_out: frozenset[int] = frozenset()
    """The numbers of the `stages` that do not run."""
    sizes: tuple[str, ...] = ()
    """Of the tensors that a run of the result showed not to fit the device, for `tfl-rescale`."""
    allow_interface_change: bool = False
    needs: Needs = field(default_factory=Needs)
    max_memory: str = ""
    """Bytes or `min`, for `tfl-limit-memory`."""
    cure_memory: int | None = 0
    """The bytes to which cures may raise the memory: 0 for the usual bound, and None for any."""

    @property
    def spec(self) -> str:
        """The target, as the passes name it. To them, `gpu` would be one of TAC's devices."""
        return SHORT_NAMES.get(self.target.lower(), self.target)

    def device(self, registry: DialectRegistry) -> Target:
        """Return the target as the passes will see it. Raises `CompileError`."""
        ctx = registry.context()
        self.run_only((ConfigureTarget, UseProfile), registry, ctx, ModuleOp([]))
        return ctx.targets[self.spec]

    def run_only(
        self, kinds: tuple[type, ...], registry: DialectRegistry, ctx: PassContext, module: ModuleOp
    ) -> None:
        for pass_ in passes_of(self._steps(registry)):
            if isinstance(pass_, kinds):
                pass_.apply(ctx, module)

    def stages(self, registry: DialectRegistry) -> dict[int, ModulePass]:
        """Return the passes that could change a result, by number: fitting, and the added ones."""
        stages = (p for p in passes_of(self._steps(registry)) if p.name not in _REQUIRED)
        return {
            number: self._fitting(pass_) if isinstance(pass_, FitToTarget) else pass_
            for number, pass_ in enumerate(stages)
            if number not in self.left_out
        }

    def fitting(self, registry: DialectRegistry) -> FitToTarget | None:
        return next((p for p in self.stages(registry).values() if isinstance(p, FitToTarget)), None)

    def limits(self, registry: DialectRegistry) -> list[LimitMemory]:
        """Return the budgets that the result must keep, whatever is left out."""
        return [p for p in passes_of(self._steps(registry)) if isinstance(p, LimitMemory)]

    def manager(self, registry: DialectRegistry) -> PassManager:
        """Raises `CompileError`."""
        numbers, target = count(), format_value(self.spec)
        force = (
            f"tfl-apply-rewrites{{rules={format_value(r)} target={target}}}" for r in self.force
        )
        forced = parse_pipeline(",".join(force), registry)

        def adjusted(pass_: ModulePass) -> Iterable[Step]:
            if pass_.name not in _REQUIRED and next(numbers) in self.left_out:
                return ()
            return (*forced, self._fitting(pass_)) if isinstance(pass_, FitToTarget) else (pass_,)

        steps = substituted(self._steps(registry), adjusted)
        last = [pass_ for pass_ in passes_of(steps) if not isinstance(pass_, SymbolDCE)][-1:]
        if not (last and isinstance(last[0], TargetAnnotation | FitToTarget)):
            steps += (TargetAnnotation((self.spec,)),)  # Exporters read where each op runs.
        # Otherwise it is enough that the fallback around fitting verifies once, at its end.
        is_open = self.text is not None or len(self.stages(registry)) > 1
        return PassManager(steps, verify_each=is_open)

    def _fitting(self, written: FitToTarget) -> FitToTarget:
        return FitToTarget(
            allow_inexact=self.allow_inexact or written.allow_inexact,
            exact_only=self.exact_only or written.exact_only,
            skip=tuple(dict.fromkeys((*written.skip, *self.skip))),
            stop_after=self.stop_after or written.stop_after,
            max_memory=self.cure_memory or written.max_memory,
            any_memory=self.cure_memory is None or written.any_memory,
        )

    def lowering(self, registry: DialectRegistry) -> tuple[Step, ...]:
        """Return the steps that take the fitted model to the target's dialect, if it has one."""
        return self._halves(registry, self._all_steps(registry))[1]

    def _steps(self, registry: DialectRegistry) -> tuple[Step, ...]:
        """Return the steps whose result is a .tflite model."""
        return self._halves(registry, self._all_steps(registry))[0]

    def _halves(
        self, registry: DialectRegistry, steps: tuple[Step, ...]
    ) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
        """The lowering starts at its pass, or with the target's `prepare` just before that."""
        lowers = (any(p.name == _LOWER for p in passes_of([step])) for step in steps)
        at = next((i for i, found in enumerate(lowers) if found), len(steps))
        if at < len(steps):
            if not (own := self._own_lowering(registry)):
                raise CompileError(f"the target {self.spec} has no lowering")
            lead = own[: next(i for i, x in enumerate(own) if getattr(x, "name", "") == _LOWER)]
            at -= len(lead) * (steps[max(at - len(lead), 0) : at] == lead)
        return steps[:at], steps[at:]

    def _own_lowering(self, registry: DialectRegistry) -> tuple[Step, ...]:
        """Only a `LoweringTarget` has these members. Asking for its class would import it."""
        target = vars(registry.targets[self.target])
        if "lowering" not in target:
            return ()
        texts = target["prepare"], f"{_LOWER}{{target={format_value(self.spec)}}}", target["finish"]
        return _parsed(f"the passes of {self.spec}", ",".join(filter(None, texts)), registry)

    def _all_steps(self, registry: DialectRegistry) -> tuple[Step, ...]:
        """Return the steps as the user asked for them. Raises `CompileError`."""
        target, spec = registry.targets[self.target], format_value(self.spec)
        settings = parse_pipeline(",".join(self._settings()), registry)
        pinning = filtering(spec, self.filter, self.pins) if self.pins or self.filter else ""
        pins = parse_pipeline(pinning, registry)
        options = f"{{target={spec}{' allow-inexact' * self.allow_inexact}}}"
        changing = (CHANGE_INTERFACE + options) * self.allow_interface_change
        expanding = (EXPAND_RECURRENT + options) * self.needs.recurrent_layers
        legalizing = f"{LEGALIZE_CUSTOM_OPS}{{target={spec}}}" * self.needs.custom_ops
        floats = self.needs.wide_activations and self.allow_inexact
        floating = f"{WIDE_IN_FLOAT}{{target={spec}}}" * floats
        replanning = target.memory.replanning if target.memory and self.needs.arena_plan else ""
        limit = [LimitMemory(self.spec, self.max_memory)] if self.max_memory else []
        for pass_ in limit:
            pass_.checked(target)
        if self.text is None:
            steps = (
                *settings,
                *_optional("--before", self.before, registry),
                *_optional(f"the passes of {target.name}", target.before, registry),
                *_optional("the pipeline", legalizing, registry),
                *pins,
                *_optional("the pipeline", ",".join(filter(None, (changing, expanding))), registry),
                *_optional("the pipeline", floating, registry),
                Fallback((TargetAnnotation((self.spec,)), FitToTarget(), SymbolDCE())),
                *_optional("--after", self.after, registry),
                *_optional(f"the passes of {target.name}", target.after, registry),
                *([Fallback((Rescale(self.sizes),))] if self.sizes else []),
                *_optional("the pipeline", replanning, registry),
                *limit,
                *self._own_lowering(registry),
            )
        elif self.before or self.after:
            raise CompileError("--pass-pipeline gives every pass, so --before and --after cannot")
        else:
            written = _parsed("--pass-pipeline", self.text, registry)
            held = list(passes_of(written))
            is_held = any(pass_.name == CHANGE_INTERFACE for pass_ in held)
            added = (
                *settings,
                *pins,
                *_optional("the pipeline", changing * (not is_held), registry),
            )
            fitting, lowering = self._halves(registry, written)
            steps = (*(step for step in added if step not in held), *fitting)
            steps += (*(step for step in limit if step not in held), *lowering)
        self._check(list(passes_of(steps)))
        return steps

    def _settings(self) -> Iterator[str]:
        """The user asked for these, so their failure is fatal."""
        target = format_value(self.spec)
        if self.input_shapes:
            shapes = shape_entries(self.input_shapes)
            yield f"tfl-infer-shapes{{input-shapes={format_value(shapes)}}}"
        if self.input_ranges:
            ranges = format_value(stating(self.input_ranges).input_ranges)
            yield f"tfl-state-ranges{{input-ranges={ranges}}}"
        if self.precision or self.input_shapes:
            options = f"precision={format_value(self.precision)} target={target}"
            options += " fixed-shapes" * bool(self.input_shapes)
            yield f"tfl-configure-target{{{options}}}"
        if self.profile:
            yield f"tfl-use-profile{{file={format_value(self.profile)} target={target}}}"

    def _check(self, passes: Sequence[ModulePass]) -> None:
        if (fits := sum(isinstance(pass_, FitToTarget) for pass_ in passes)) > 1:
            why = "so that each rewrite has one site to roll back"
            raise CompileError(f"a compilation may fit a model once, {why}; this has {fits}")
        for pass_ in passes:
            if isinstance(pass_, TargetAnnotation) and pass_.device_specs != (self.spec,):
                specs = ",".join(pass_.device_specs)
                raise CompileError(
                    f"the pipeline must annotate for the target, {self.spec}; it has '{specs}'"
                )


def _parsed(source: str, text: str, registry: DialectRegistry) -> tuple[Step, ...]:
    try:
        return parse_pipeline(text, registry)
    except CompileError as error:
        cause = error.diagnostic
        raise CompileError(f"in {source}: {cause.message}", cause.place, cause.notes) from None


def _optional(source: str, text: str, registry: DialectRegistry) -> list[Fallback]:
    steps = _parsed(source, text, registry)
    return [step if isinstance(step, Fallback) else Fallback((step,)) for step in steps]


def filtering(specs: str, file: str, pins: Sequence[str]) -> str:
    options = f"file={format_value(file)} pins={format_value(pins)} device-specs={specs}"
    return f"tfl-tac-filter{{{options} quiet}}"
