"""The table of what `tf` ops compute. One entry gives a kernel, a shape rule and a legalization."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Attribute, Operation

from xtac.dialects.attributes import plain
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown, kernels, shape_rules
from xtac.dialects.tensors import Shape, Value, bits, facts, held_type, numpy_dtype, type_facts
from xtac.dialects.tf.attributes import DRAW_SITE, DRAWS_COMPILED, flag, integer
from xtac.dialects.tf.kernels.store import Variable, storing
from xtac.dialects.tf.kernels.tensor import DType, Emitter, Tensor, constant, emitting

_Function = TypeVar("_Function", bound=Callable[..., Any])

MISFITS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
"""What a definition raises when the operands or the attributes do not fit the op."""


def _dtype(kind: str) -> DType | None:
    return None if kind in ("resource", "variant") else numpy_dtype(kind)


# The keywords that are no attributes of the op: they follow from its types, or from a pass's notes.
_DERIVED: dict[str, Callable[[Operation], Any]] = {
    "dtype": lambda op: _dtype(facts(op.results[-1]).kind),
    "first_dtype": lambda op: _dtype(facts(op.results[0]).kind),
    "result_count": lambda op: len(op.results),
    "result_type": lambda op: facts(op.results[0]),
    "is_compiled": lambda op: flag(op, DRAWS_COMPILED),
    "site": lambda op: integer(op, DRAW_SITE, 0),
}


@dataclass(frozen=True)
class Definition:
    """`function` takes the operands, and by keyword the attributes that it names."""

    function: Callable[..., Any]
    host_only: str = ""
    """Why no device can run the op, or nothing."""

    def options(self, op: Operation) -> dict[str, Any]:
        function, options = inspect.unwrap(self.function), {}
        code = function.__code__
        for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]:
            if name in _DERIVED:
                options[name] = _DERIVED[name](op)
            elif (attribute := op.get_attr_or_prop(name)) is not None:
                options[name] = plain(attribute)
            elif name not in (function.__kwdefaults__ or ()):
                raise ValueError(f"it needs the attribute '{name}'")
        return options

    def __call__(
        self, op: Operation, operands: Sequence[Any], options: Mapping[str, Any] | None = None
    ) -> list[Any]:
        results = self.function(*operands, **(self.options(op) if options is None else options))
        results = results if type(results) is list else [] if results is None else [results]
        if len(results) != len(op.results):
            raise ValueError(f"it gives {len(results)} results, not {len(op.results)}")
        return results

    def kernel(self, op: Operation, *arrays: Any) -> list[Any]:
        """Variables and lists pass through as they are."""
        results = self(op, [constant(a) if isinstance(a, np.ndarray) else a for a in arrays])
        return [r.known() if isinstance(r, Tensor) else r for r in results]

    def abstractly(self, op: Operation) -> list[Tensor]:
        """Return the results' types, and the values of those that fold. Raises `Unknown`."""
        try:
            with emitting(Emitter()), storing({}):
                return self(op, [_abstract(value) for value in op.operands])
        except MISFITS as error:
            raise Unknown(str(error)) from None

    def shapes(self, op: Operation) -> list[Shape]:
        return [getattr(result, "shape", ()) for result in self.abstractly(op)]


def placeholder(type: Attribute) -> Tensor | None:
    """Return a tensor of this type whose elements are not known, if the type is static."""
    found = type_facts(type)
    if (
        found.shape is None
        or not found.is_static
        or not (bits(found.kind) or found.kind == "string")
    ):
        return None
    return Tensor(found.shape, numpy_dtype(found.kind))


def _abstract(value: Value) -> Tensor | Variable:
    array, held = constant_array(value), held_type(value.type)
    tensor = placeholder(held or value.type) if array is None else constant(array)
    if tensor is None:
        raise Unknown(f"an operand has the type {value.type}, which gives no static shape")
    if held is None:
        return tensor
    variable = Variable(str(id(value)))
    variable.write(tensor)
    return variable


definitions: dict[str, Definition] = {}


def defines(names: str, *, host_only: str = "") -> Callable[[_Function], _Function]:
    """Decorate the definition of these ops, which are named without `tf.`."""

    def add(function: _Function) -> _Function:
        definition = Definition(function, host_only)
        for name in (f"tf.{short}" for short in names.split()):
            definitions[name] = definition
            kernels.register(name)(definition.kernel)
            shape_rules.register(name)(definition.shapes)
        return function

    return add
