"""Giving each of several models the options that name its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from xdsl.dialects.builtin import ModuleOp

from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.inputs.named_inputs import inputs_named

_Model = TypeVar("_Model")
_T = TypeVar("_T")


def has_input(module: ModuleOp, name: str, value: object) -> None:
    inputs_named(module, name)


def takes_array(module: ModuleOp, name: str, array: Any) -> None:
    from xtac.compiler.formats.tflite.entries import entries_of
    from xtac.compiler.runtime.inputs import Parameter, bind_each

    parameters = {
        key: [Parameter(x.names, x.facts.kind, x.facts.shape) for x in entry.inputs.values()]
        for key, entry in entries_of(module).items()
    }
    bind_each(parameters, {name: array})


class Shared(Generic[_Model, _T]):
    """Values by an input's name, or by MODEL/NAME. `fits` raises `CompileError` if one does not."""

    def __init__(
        self, values: Mapping[str, _T] | None, fits: Callable[[_Model, str, _T], None]
    ) -> None:
        self._values, self._fits = dict(values or {}), fits
        self._takers: dict[str, list[str]] = {key: [] for key in self._values}
        self._refusals: dict[str, list[str]] = {key: [] for key in self._values}

    def of(self, model: str, loaded: _Model) -> dict[str, _T]:
        """Return the values for one model. Those that name it win over those that do not."""
        found = {}
        for key in sorted(self._values, key=lambda key: key.startswith(f"{model}/")):
            name, value = key.removeprefix(f"{model}/"), self._values[key]
            try:
                self._fits(loaded, name, value)
            except CompileError as error:
                self._refusals[key].append(f"{model}: {error.diagnostic.message}")
            else:
                self._takers[key].append(model)
                found[name] = value
        return found

    def require_each_used(self, *, once: bool = False) -> None:
        """Raise `CompileError` if no model took a value or, with `once`, if several did."""
        for key, models in self._takers.items():
            if not models:
                raise CompileError(f"'{key}' suits no model; {'; '.join(self._refusals[key])}")
            if once and len(models) > 1:
                choices = " or ".join(f"{model}/{key}" for model in models)
                raise CompileError(f"several models have an input '{key}'; write {choices}")
