"""What the arguments and the results of a program are called, and which a caller gives."""

from __future__ import annotations

from collections.abc import Collection, Container

from xdsl.dialects.func import FuncOp

from xtac.compiler.runtime.inputs import Parameter, match
from xtac.compiler.runtime.xla.parts import Parts
from xtac.dialects.tensors import Value, facts, held_type, type_facts
from xtac.dialects.tf.kernels.store import Variable
from xtac.dialects.tf_saved_model import bound_inputs

_GIVEN, _EXPECTED = "in/", "out/"


class Interface:
    """Everything is keyed by the positions of the function's arguments."""

    def __init__(self, main: FuncOp, parts: Parts) -> None:
        self.main = main
        self.bound = {
            i: name
            for i, name in bound_inputs(main).items()
            if name in parts.variables or name in parts.constants
        }
        names = dict(enumerate(parts.inputs))
        self.parameters = {
            i: parameter_for(argument, *filter(None, [names.get(i)]), f"arg{i}")
            for i, argument in enumerate(main.args)
            if i not in self.bound
        }
        self.variables = {
            i: Variable(self.bound.get(i, f"arg{i}"))
            for i, argument in enumerate(main.args)
            if facts(argument).kind == "resource"
        }
        names, count = dict(enumerate(parts.outputs)), len(main.function_type.outputs)
        self.outputs = [names.get(i) or f"out{i}" for i in range(count)]
        self._names = {name for x in self.parameters.values() for name in x.names}

    def match(self, given: Collection[str], held: Container[Variable]) -> dict[int, str]:
        """Return the key of each argument that is given. Raises `CompileError`.

        A recorded call, which has only `in/KEY` and `out/KEY`, gives its inputs.
        """
        keys = {key: key for key in given}
        if all(key.startswith((_GIVEN, _EXPECTED)) and key not in self._names for key in given):
            keys = {key.removeprefix(_GIVEN): key for key in given if key.startswith(_GIVEN)}
        places = list(self.parameters)
        optional = [n for n, i in enumerate(places) if self.variables.get(i) in held]
        found = match(list(self.parameters.values()), keys, optional)
        return {places[n]: keys[key] for n, key in found.items()}


def parameter_for(argument: Value, *names: str) -> Parameter:
    """A variable stands for what it holds."""
    found = type_facts(held_type(argument.type) or argument.type)
    shape = None if found.kind == "resource" else found.shape
    return Parameter(tuple(dict.fromkeys(names)), found.kind, shape)
