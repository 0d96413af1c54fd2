"""The variables of a running program: their first values, and saving and restoring them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.runtime.inputs import Layout, Parameter, as_array, fit
from xtac.compiler.runtime.xla import arrays
from xtac.compiler.runtime.xla.interface import Interface, parameter_for
from xtac.compiler.runtime.xla.parts import Parts
from xtac.dialects.elements import to_array
from xtac.dialects.tensors import Array, describe_shape, dtype_kind
from xtac.dialects.tf.kernels.evaluator import Evaluator
from xtac.dialects.tf.kernels.store import Store, Variable, storing
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.dialects.tf.stored_names import STREAM_PREFIX
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.signature import entry_of

_MADE = "made:"
"""Starts the key of what the program itself made: a table, or the position of a random stream."""


class State:
    def __init__(self, interface: Interface, parts: Parts) -> None:
        self._parts = parts
        self._streams = f"{_MADE}{parts.signature}:" if parts.signature else _MADE
        tensors = {**parts.variables, **parts.constants}
        self.store: Store = {
            Variable(name): constant(to_array(x)) for name, x in tensors.items() if x is not None
        }
        self.arguments = self._arguments(interface)
        """Those of the main function, with None for each tensor that a caller gives."""
        self._names = dict.fromkeys(
            [*parts.variables, *(x.name for x in interface.variables.values())]
        )
        self._arguments_of = {
            x.name: interface.main.args[i] for i, x in interface.variables.items()
        }
        self._start: Store = self._others()
        """What the program gets anew whenever it is loaded, and a state need not have."""
        self._carried: dict[str, Array] = {}
        """What a restored state has for other signatures."""

    def _key(self, made: Variable) -> str:
        """Each signature numbers its own random ops, so they must not meet in a shared state."""
        return (self._streams if made.name.startswith(STREAM_PREFIX) else _MADE) + made.name

    def _arguments(self, interface: Interface) -> list[Any]:
        constants = {i: self.store.get(Variable(name)) for i, name in interface.bound.items()}
        given = constants | interface.variables
        return [given.get(argument.index) for argument in interface.main.args]

    def initialize(self, initializer: ModuleOp) -> None:
        """Raises `OpFailure`."""
        function = entry_of(initializer)
        with storing(self.store):
            Evaluator(initializer).call(function, self._arguments(Interface(function, self._parts)))
        self._start = self._others()

    def _others(self) -> Store:
        """A variable that has no name of its own lives for one call."""
        return {
            variable: tensor
            for variable, tensor in self.store.items()
            if variable.name not in self._names and not variable.name.startswith("#")
        }

    def _tensors(self) -> dict[str, Tensor]:
        return {name: self.store[x] for name in self._names if (x := Variable(name)) in self.store}

    def values(self) -> dict[str, Any]:
        return {name: arrays.given(x) for name, x in self._tensors().items()} | self._carried

    def for_file(self) -> dict[str, Array]:
        made = {self._key(v): x for v, x in self._others().items() if x is not self._start.get(v)}
        tensors = self._tensors() | made
        for name, tensor in tensors.items():
            if tensor.dtype.kind == "O" and any(x.endswith(b"\0") for x in tensor.known().flat):
                raise CompileError(
                    f"'{name}' has a string that ends in a zero byte, which an .npz file would lose"
                )
        return {name: np.asarray(arrays.given(x)) for name, x in tensors.items()} | self._carried

    def restore(self, state: Mapping[str, Any]) -> None:
        """Set all that `state` has, or nothing. Raises `CompileError`."""
        own = {key: key.removeprefix(_MADE) for key in state if key.startswith(_MADE)}
        streams = (key for key in state if key.startswith(self._streams + STREAM_PREFIX))
        own |= {key: key.removeprefix(self._streams) for key in streams}
        own |= {key: key for key in state if key in self._names}
        for name in sorted(state.keys() - {*own, *self._parts.unused}):
            raise CompileError(
                f"the state has '{name}', which is no variable of this program; "
                "give one that --save-state wrote for this model"
            )
        new = {Variable(name): self._fitted(name, state[key]) for key, name in own.items()}
        self._carried |= {k: np.array(as_array(k, x)) for k, x in state.items() if k not in own}
        self.store = self.store | new

    def _fitted(self, name: str, value: Any) -> Tensor:
        wanted = Parameter((name,), "resource", None)
        if name in self._arguments_of:
            wanted = parameter_for(self._arguments_of[name], name)
        elif (old := self.store.get(Variable(name))) is not None:
            wanted = Parameter((name,), dtype_kind(old.dtype), None)
        array = as_array(name, value)
        if wanted.kind != "resource":
            try:
                samples = fit(name, array, wanted)
            except CompileError as error:
                raise CompileError(
                    f"the state does not fit: {error}".replace("the input ", "")
                ) from None
            if samples.layout is not Layout.EXACT:
                raise CompileError(
                    f"the state does not fit: '{name}' must have the shape "
                    f"{describe_shape(wanted.shape)}; it has {describe_shape(array.shape)}"
                )
            array = samples.arrays[0]
        return arrays.owned(arrays.taken(name, array))
