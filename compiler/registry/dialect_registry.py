"""Everything that xtac knows by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.ir import Dialect, Operation
from xdsl.passes import ModulePass

from xtac.compiler.formats import Exporter, Importer, read_mlir_text
from xtac.compiler.registry.catalog import Catalog, UnknownName
from xtac.dialects import semantics
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Place

if TYPE_CHECKING:
    from xtac.compiler.registry.plugin_parts import Registration
    from xtac.dialects.gradients.step import Gradient
    from xtac.dialects.ranges import Range
    from xtac.dialects.semantics import OpKey
    from xtac.dialects.tensors import Array, Shape
    from xtac.passes.framework.rule import Rule
    from xtac.targets.target import Target

_T = TypeVar("_T")

OURS = "xtac"
"""The source of what is built in."""
SHORT_NAMES = {"gpu": "litert-gpu", "cpu": "generic-cpu", "nnapi": "generic-nnapi"}


@dataclass(frozen=True)
class NamedPipeline:
    """Pipeline text that can stand wherever a pass can."""

    name: str
    text: str
    summary: str = ""


class DialectRegistry:
    """Dialects, passes, pipelines, rewrites, targets, importers and exporters.

    A new one is empty; `default_registry()` has what is built in and installed. Each `add_` method
    takes the thing itself, or a name and a function that loads it when it is first needed. A
    mistake in what is added raises `CompileError`, then or when it shows.
    """

    def __init__(self) -> None:
        self.dialects: Catalog[Dialect] = Catalog("dialect")
        self.passes: Catalog[type[ModulePass]] = Catalog("pass", _xdsl_pass)
        self.pipelines: Catalog[NamedPipeline] = Catalog("pipeline")
        self.rewrites: Catalog[Rule] = Catalog("rewrite")
        self.targets: Catalog[Target] = Catalog("target", self._other_target)
        self.importers: Catalog[Importer] = Catalog("importer")
        self.exporters: Catalog[Exporter] = Catalog("exporter")
        self._described: dict[str, Target] = {}
        self.source: str | None = None
        """Who is registering, for messages about clashes. By default, the calling file."""

    def add_dialect(
        self, dialect: Dialect | str, load: Callable[[], Dialect] | None = None
    ) -> None:
        self._add(self.dialects, dialect, load, Dialect)

    def add_pass(
        self, cls: type[ModulePass] | str, load: Callable[[], type[ModulePass]] | None = None
    ) -> None:
        self._add(self.passes, cls, load, ModulePass)

    def add_pipeline(self, name: str, text: str, summary: str = "") -> None:
        """Name a pipeline, such as "canonicalize,func.func(cse)"."""
        if not isinstance(text, str):
            raise CompileError(f"add_pipeline takes the pipeline as text; it got {text!r}")
        self._add(self.pipelines, NamedPipeline(name, text, summary), None, NamedPipeline)

    def add_rewrite(self, rule: Rule | str, load: Callable[[], Rule] | None = None) -> None:
        from xtac.passes.framework.rule import Rule

        self._add(self.rewrites, rule, load, Rule)

    def add_target(self, target: Target | str, load: Callable[[], Target] | None = None) -> None:
        from xtac.targets.target import Target

        self._add(self.targets, target, load, Target)

    def add_importer(
        self, importer: Importer | str, load: Callable[[], Importer] | None = None
    ) -> None:
        self._add(self.importers, importer, load, Importer)

    def add_exporter(
        self, exporter: Exporter | str, load: Callable[[], Exporter] | None = None
    ) -> None:
        self._add(self.exporters, exporter, load, Exporter)

    def add_shape_rule(self, op: OpKey, rule: Callable[[Any], Shape | list[Shape]]) -> None:
        """`op` is a class, a name or "tfl.custom:CODE". What an op means holds process-wide."""
        self._define(semantics.shape_rules, op, rule)

    def add_kernel(self, op: OpKey, kernel: Callable[..., Array | list[Array]]) -> None:
        """Say what an op computes: `kernel(op, *arrays)`."""
        self._define(semantics.kernels, op, kernel)

    def add_range_rule(self, op: OpKey, rule: Callable[..., Range | list[Range]]) -> None:
        """Say what an op's results can hold: `rule(op, *ranges)`."""
        self._define(semantics.range_rules, op, rule)

    def add_gradient(self, op: OpKey, rule: Gradient) -> None:
        """Give a `rule(step)`, or `NoGradient(reason)`, or `Expansion(function)`."""
        from xtac.dialects.gradients.step import gradients

        self._define(gradients, op, rule, semantics.NoGradient, semantics.Expansion)

    def _define(
        self, entries: semantics.OpRegistry[Any], op: OpKey, entry: object, *declarations: type
    ) -> None:
        declared = isinstance(entry, declarations)
        if not (callable(entry) or declared):
            raise CompileError(f"a {entries.concern} must be a function; it is {entry!r}")
        if isinstance(op, str) and ":" not in op:  # Its class may have the entry of a family.
            known = self.context().get_optional_op(op)
            op = known if known and known.name == op else op
        elif not (isinstance(op, str) or (isinstance(op, type) and issubclass(op, Operation))):
            raise CompileError(f"a {entries.concern} is for an op's class or name; it got {op!r}")
        if not declared:
            entry = self._registration(
                f"the {entries.concern} of {getattr(op, 'name', op)}"
            ).guarded_meaning(entry)
        try:
            entries.extend(op, entry, self)
        except ValueError as clash:
            raise CompileError(str(clash)) from None

    def append(self, other: DialectRegistry) -> None:
        """Add everything in `other`, without loading it."""
        for name, catalog in vars(other).items():
            if isinstance(catalog, Catalog):
                getattr(self, name).append(catalog)

    def step_names(self) -> list[str]:
        """Return the passes and pipelines that pipeline text can name, xDSL's included."""
        return list(dict.fromkeys([*self.passes, *self.pipelines, *xdsl_passes()]))

    def context(self, *, allow_unregistered: bool = False) -> PassContext:
        """Return a context for parsing and for passes. It loads a dialect on first sight of it."""
        ctx = PassContext(allow_unregistered, targets=self.targets, rewrites=self.rewrites)
        ctx.reader = read_mlir_text
        ctx.format_op = _format_op
        for name in self.dialects:
            ctx.register_dialect(name, lambda name=name: self.dialects[name])  # type: ignore[misc]
        return ctx

    def _add(
        self, catalog: Catalog[_T], item: Any, load: Callable[[], _T] | None, kind: type
    ) -> None:
        wanted = "a subclass of ModulePass" if kind is ModulePass else f"a {kind.__name__} object"

        def fits(found: object) -> bool:
            if kind is ModulePass:
                return isinstance(found, type) and issubclass(found, kind)
            return isinstance(found, kind)

        is_lazy = load is not None and not fits(load)
        if not (
            fits(item) if load is None else isinstance(item, str) and (fits(load) or callable(load))
        ):
            got = repr(item) if load is None else f"{item!r} and {load!r}"
            takes = f"{wanted}, or a name and a function that returns one"
            raise CompileError(f"add_{catalog.kind} takes {takes}; it got {got}")
        name = getattr(item, "name", None) if load is None else item
        if not isinstance(name, str) or not name:
            raise CompileError(f"the {catalog.kind} {item!r} needs a `name`")
        source = self.source or _calling_line().file
        # Passes and pipelines are written alike, so they share their names.
        for one, other in ((self.passes, self.pipelines), (self.pipelines, self.passes)):
            if catalog is one and name in other:
                raise CompileError(
                    f"the {one.kind} '{name}' from {source} is already a {other.kind}"
                )
        given: Any = item if load is None else load
        if source != OURS:
            guard = self._registration(f"the {catalog.kind} '{name}'")
            if is_lazy:
                loader = guard.guarded("loader", load, (wanted, fits))
                catalog.add(name, lambda: guard.checked(loader()), source)
                return
            given = guard.checked(given)
        catalog.add(name, given if is_lazy else lambda: given, source)

    def _registration(self, part: str) -> Registration:
        from xtac.compiler.registry.plugin_parts import Registration

        place = _calling_line()
        return Registration(self.source or place.file, place, part)

    def _other_target(self, name: str) -> Target | None:
        """A target may be named in any case, by a short name, with options, or by a path."""
        if name.lower().endswith(".toml"):
            from xtac.compiler.registry.target_files import load_target

            if name not in self._described:
                self._described[name] = load_target(name, self.targets, self.rewrites)
            return self._described[name]
        if name.lower().endswith(".py"):
            raise CompileError(f"load {name} with --plugin, and give the name of its target")
        family, _, options = name.partition(":")
        if options:
            return self.targets[family].variant(options)
        wanted = SHORT_NAMES.get(name.lower(), name.lower())
        found = next((self.targets[x] for x in self.targets if x.lower() == wanted), None)
        if found or not wanted.startswith("ethos"):
            return found
        from xtac.targets.ethos_u.names import target_named

        try:
            return target_named(wanted)
        except ValueError as error:
            raise UnknownName(f"unknown target '{name}'; {error}") from None


def xdsl_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """Return loaders of xDSL's passes. Each answers to its name unless something registers that."""
    from xdsl.transforms import get_all_passes

    # `mlir-opt` starts any program that its options name, and a reproducer can give options.
    return {name: load for name, load in get_all_passes().items() if name != "mlir-opt"}


def _xdsl_pass(name: str) -> type[ModulePass] | None:
    load = xdsl_passes().get(name)
    return load() if load else None


def _format_op(op: Operation) -> str:
    from xtac.compiler.formats.mlir.printer import to_mlir

    return to_mlir(op)


def _calling_line() -> Place:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno, 1) if frame else Place("an unknown file")
