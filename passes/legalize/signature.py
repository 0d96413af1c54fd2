"""What legalization leaves in a program for the exporter and the runner to read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.attributes import attribute_of, plain
from xtac.dialects.symbols import argument_attributes, functions_of, main_function
from xtac.dialects.tensors import Shape, dtype_kind, facts
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee
from xtac.dialects.tf.kernels.store import Variable
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError

REFUSED = "xtac.refused"
"""On an op or a launch that stays on the host: the rule that it breaks, and how."""

DOUBTED = "xtac.doubted"
"""On a launch of which only the running program can tell whether XLA takes it: the same."""

UNTRIED = "the cluster can be tried before it runs"
"""The rule that such a launch breaks."""

CLUSTER = "xtac.cluster"
"""On a launch: the name of the module that holds its StableHLO."""

REPLICAS, UPDATES, CUT = "mhlo.num_replicas", "xtac.updates", "xtac.cut"
VARIABLE, CONSTANT = "xtac.variable", "xtac.constant"


@dataclass(frozen=True)
class Parameter:
    shape: Shape
    kind: str
    is_variable: bool = False
    """Whether the launch passes a handle, and the module takes what it holds."""
    constant: tuple[int, ...] | None = None
    """The only value for which the module is right, if the argument decides a shape."""

    def fits(self, x: object) -> bool:
        return (
            isinstance(x, Tensor)
            and (x.shape, dtype_kind(x.dtype)) == (self.shape, self.kind)
            and (self.constant is None or tuple(x.ints()) == self.constant)
        )


@dataclass(frozen=True)
class Signature:
    """How a legalized cluster is called."""

    parameters: tuple[Parameter, ...]
    updates: tuple[int, ...]
    """The variables whose new values follow the results, by their places among the parameters."""
    replicas: int
    cut: tuple[int, ...] = ()
    """The results of which only the first rows count. The numbers of those come last of all."""

    @classmethod
    def of(cls, module: ModuleOp) -> Signature:
        main = functions_of(module)["main"]
        parameters = []
        for argument in main.args:
            notes = argument_attributes(main, argument.index)
            found, baked = facts(argument), notes.get(CONSTANT)
            value = None if baked is None else tuple(constant(plain(baked)).ints())
            parameters.append(Parameter(found.shape or (), found.kind, VARIABLE in notes, value))
        return cls(
            tuple(parameters),
            tuple(attribute_of(module, UPDATES, ())),
            attribute_of(module, REPLICAS),
            tuple(attribute_of(module, CUT, ())),
        )

    def fits(self, tensors: Sequence[Tensor]) -> bool:
        return len(tensors) == len(self.parameters) and all(
            map(Parameter.fits, self.parameters, tensors)
        )

    def accepts(self, arguments: Values, replicas: int) -> bool:
        handles = [isinstance(x, Variable) for x in arguments]
        return (
            replicas == self.replicas
            and handles == [parameter.is_variable for parameter in self.parameters]
            and not (self.updates and has_aliases(arguments))
            and self.fits(held(arguments))
        )


def note_reason(op: Operation, key: str, rule: str, actual: str) -> None:
    op.attributes[key] = ArrayAttr([StringAttr(rule), StringAttr(actual)])


def held(arguments: Values) -> list[Tensor]:
    """Return the arguments, with each variable's value in its place."""
    return [x.read() if isinstance(x, Variable) else x for x in arguments]


def has_aliases(arguments: Values) -> bool:
    variables = [x for x in arguments if isinstance(x, Variable)]
    return len(set(variables)) < len(variables)


def entry_of(module: ModuleOp) -> FuncOp:
    main = main_function(module)
    if main is None or len(main.body.blocks) != 1:
        raise CompileError("the module needs a main function with one block", module)
    return main


def read_callee(ctx: PassContext, program: str | Callee) -> Callee:
    """Return the function that a launch runs. A TPU's is text, within the op that compiles it."""
    if isinstance(program, Callee):
        return program
    module = ctx.parse_module(program)
    return Callee(module, entry_of(module))
