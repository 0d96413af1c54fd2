"""Checking the parts that a plugin registers, and what they give when they are called.

A wrong result would otherwise fail later, in xtac's own code, with no trace of where it came from.
"""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Integral, Real
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.formats import Exporter, Importer, Writer
from xtac.compiler.registry.pass_options import option_types
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.semantics import Unknown
from xtac.passes.framework.blame import defined_in_plugin, mistake, raised_in_plugin
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.rule import Kind, Rule, Use
from xtac.targets.costs import is_cost
from xtac.targets.target import Target, TargetError, Verdict

_Result = tuple[str, Callable[[Any], bool]]


def _all(found: Any, test: Callable[[Any], bool]) -> bool:
    return isinstance(found, list | tuple) and all(map(test, found))


_ANYTHING: _Result = "", lambda found: True
_COST: _Result = "a number of at least 0", is_cost
_COUNT: _Result = "an integer", lambda found: isinstance(found, Integral)
_CALLS: _Result = (
    "a list with the results of each call",
    lambda found: _all(found, lambda results: isinstance(results, list | tuple)),
)
_TARGET_METHODS: dict[str, _Result] = {
    **dict.fromkeys(("op_cost", "host_cost", "transfer_cost", "refusal_penalty"), _COST),
    **dict.fromkeys(("count_partitions", "partitions_in", "count_visible"), _COUNT),
    "verdict": ("a Verdict", lambda found: isinstance(found, Verdict)),
    "merit": ("a tuple of numbers", lambda found: _all(found, lambda x: isinstance(x, Real))),
    "partition": (
        "a list of lists of ops",
        lambda found: _all(found, lambda group: _all(group, lambda op: isinstance(op, Operation))),
    ),
    "why_incurable": ("a string or None", lambda found: isinstance(found, str | None)),
    "wants_static_shapes": _ANYTHING,
}


@dataclass(frozen=True)
class Registration:
    """One call of an `add_` method. `part` is as in "the pass 'x'"."""

    plugin: str
    place: Place
    part: str

    def error(self, what: str) -> CompileError:
        return mistake(self.plugin, self.place, f"{self.part} {what}")

    def guarded(
        self, role: str, function: Any, result: _Result = _ANYTHING, *answers: type[Exception]
    ) -> Any:
        """Return `function`, made to raise `PluginError` for all mistakes but `answers`."""
        if not callable(function):
            raise self.error(f"needs a function as its {role}; it has {function!r}")
        what = f"the {role} of {self.part}"

        def place() -> Place:
            found = defined_in_plugin(function)
            return found[1] if found and found[1].file else self.place

        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                found = function(*arguments, **options)
            except Exception as error:
                if isinstance(error, (CompileError, TargetError, MemoryError, *answers)):
                    raise
                if isinstance(error, OSError) and error.errno and not error.filename:
                    raise  # The stream that it was given failed, as on a full disk.
                raised = raised_in_plugin(error)
                cause = f"{what} raised {type(error).__name__}: {error}"
                raise mistake(self.plugin, raised[1] if raised else place(), cause) from error
            if not result[1](found):
                cause = f"{what} must return {result[0]}; it gave {reprlib.repr(found)}"
                raise mistake(self.plugin, place(), cause)
            return found

        return call

    def checked(self, item: Any) -> Any:
        """Return what to use for `item`. Raises `PluginError`."""
        match item:
            case type():
                self._check_pass(item)
            case Rule():
                self._check_rule(item)
            case Target():
                self._guard_target(item)
            case Importer():
                module = "a ModuleOp", lambda found: isinstance(found, ModuleOp)
                recognises = self.guarded("`recognises`", item.recognises)
                read = self.guarded("`read`", item.read, module)
                return replace(item, recognises=recognises, read=read)
            case Exporter():
                return self._guarded_exporter(item)
        return item

    def guarded_meaning(self, function: Any) -> Any:
        """For a shape rule, a kernel or a gradient, which may raise if it has no answer."""
        result = "a result", lambda found: found is not None
        return self.guarded("function", function, result, Unknown, ValueError)

    def _check_pass(self, cls: Any) -> None:
        if not isinstance(getattr(cls, "name", None), str):
            raise self.error("needs a `name`")
        if inspect.isabstract(cls):
            raise self.error(f"needs a method `{min(cls.__abstractmethods__)}`")
        self.guarded("declaration", option_types)(cls)

    def _check_rule(self, rule: Rule) -> None:
        if not _all(rule.ops, lambda op: isinstance(op, type) and issubclass(op, Operation)):
            raise self.error(f"must be for classes such as tfl.AddOp; it is for {rule.ops!r}")
        if not (isinstance(rule.use, Use) and isinstance(rule.kind, Kind)):
            raise self.error(f"needs a Use and a Kind; it has {rule.use!r} and {rule.kind!r}")

    def _guard_target(self, target: Target) -> None:
        """Targets get copied, so the guards go in a subclass, where they bind to each copy."""
        if "rules" not in vars(target):
            raise self.error("must call `super().__init__`")
        if not isinstance(given := target.rewrite_limits, RewriteLimits):
            raise self.error(f"needs a RewriteLimits as its `rewrite_limits`; it has {given!r}")
        if runner := vars(target).get("runner"):
            vars(target)["runner"] = self.guarded("runner", runner, _CALLS, Unknown)
        cls = type(target)
        guards = {
            name: self.guarded(f"`{name}`", getattr(cls, name), result)
            for name, result in _TARGET_METHODS.items()
            if inspect.isfunction(method := inspect.getattr_static(cls, name))
            and defined_in_plugin(method)
        }
        if guards:
            target.__class__ = type(cls.__name__, (cls,), {"__module__": cls.__module__, **guards})

    def _guarded_exporter(self, exporter: Exporter) -> Exporter:
        given: Any = exporter.endings
        endings = (given,) if isinstance(given, str) else given
        if not _all(endings, lambda ending: isinstance(ending, str)):
            raise self.error(f"needs endings such as ('.bin',); it has {given!r}")
        exporter = replace(exporter, endings=tuple(endings))
        if exporter.write:
            return replace(exporter, write=self.guarded("`write`", exporter.write))
        manager = "a context manager", lambda found: isinstance(found, AbstractContextManager)
        start = self.guarded("`write` or `open`", exporter.open, manager)

        @contextmanager
        def opened(path: str) -> Iterator[Writer]:
            with ExitStack() as stack:
                writer = self.guarded("`open`", stack.enter_context)(start(path))
                yield self.guarded("writer", writer)
                self.guarded("`open`", stack.close)()

        return replace(exporter, open=opened)
