"""Writing each op on variables as reads, arithmetic and assignments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Attribute, Operation

from xtac.dialects.tensors import DYNAMIC, Value, facts, tensor_type, type_facts
from xtac.dialects.tf.attributes import OUTSIDE_COMPILATION, flag, integer
from xtac.dialects.tf.op import is_resource
from xtac.dialects.tf.variables import VariableOp, VariableShapeOp, held_type
from xtac.passes.cluster.aliases import Aliases
from xtac.passes.cluster.calls import CALLERS, Functions, arguments_of, is_cluster
from xtac.passes.cluster.editing import Inserter, ops_in, refined, replace_op
from xtac.passes.context import Pass, PassContext

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_rules: dict[str, Callable[..., Value | None]] = {}
_MASKS = ("begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")


@dataclass(frozen=True)
class DecomposeResourceOps(Pass):
    """Replace updates, gathers, scatters and optimizer steps on variables by plain ops.

    What is left of each is `tf.ReadVariableOp` and `tf.AssignVariableOp`, which can be lifted.
    """

    name = "tf-device-decompose-resource-ops"
    nestable: ClassVar[bool] = True

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        _decompose(ctx, module)


@dataclass(frozen=True)
class DecomposeResourceOpsInCluster(Pass):
    """As `tf-device-decompose-resource-ops`, in clusters and the functions that they run only."""

    name = "tf-device-decompose-resource-ops-in-cluster"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        clusters = list(filter(is_cluster, module.walk()))
        functions = Functions(module)
        roots = (*clusters, *functions.reachable(clusters))
        queries = (op for root in roots for op in ops_in(root, VariableShapeOp))
        if untyped := [op for op in queries if not held_type(op.operands[0])]:
            _read_shapes(functions, untyped)
        for root in roots:
            _decompose(ctx, root)


def _read_shapes(functions: Functions, queries: Sequence[Operation]) -> None:
    """An imported graph types a handle only where it enters, so its element is traced to there."""
    aliases = Aliases(functions)
    passed: dict[Value, set[Attribute | None]] = {}

    def element(handle: Value) -> Attribute | None:
        held = held_type(handle) or held_type(aliases.origin(handle))
        found = {type_facts(held).element} if held else passed.get(aliases.origin(handle), {None})
        return next(iter(found)) if len(found) == 1 else None

    for function in reversed(functions.callees_first):
        for call in (op for op in function.walk() if isinstance(op, CALLERS)):
            for callee in (f for f in functions.called_by(call) if f.body.blocks):
                for given, argument in zip(arguments_of(call), callee.args, strict=False):
                    if is_resource(given):
                        passed.setdefault(argument, set()).add(element(given))
    for op in queries:
        if OUTSIDE_COMPILATION not in op.attributes and (found := element(op.operands[0])):
            new = Inserter(op)
            value = new.read(op.operands[0], tensor_type(found, None))
            replace_op(op, [new.value("Shape", [value], op.results[0].type)])


def _decompose(ctx: PassContext, root: Operation) -> None:
    for op in ops_in(root, VariableOp):
        rule = _rules.get(op.name)
        if rule is None or OUTSIDE_COMPILATION in op.attributes or not _type(op.operands[0], op):
            continue
        new = Inserter(op)
        terms = [Variable(new, v, op) if is_resource(v) else Term(new, v) for v in op._operands]
        result = rule(op, *terms)
        replace_op(op, [result] if result else [])
        ctx.count("decomposed")


def _type(handle: Value, op: Operation) -> Attribute | None:
    """Return the type of a variable's value. Failing the handle, `op` may tell the element."""
    if held := held_type(handle):
        return held
    if op.name == "tf.VariableShape":
        return None
    return tensor_type(facts((*op._operands, *op.results)[-1]).element, None)


class Term:
    """A value in a formula."""

    def __init__(self, new: Inserter, value: Value) -> None:
        self.new, self.value = new, value

    def set(self, term: Term) -> None:
        raise self.new.error(f"requires a resource for what it updates; it has {self.value.type}")

    def apply(self, name: str, other: Term | None = None) -> Term:
        """The operands are scalars, or have the shape of the variable."""
        values = [self.value, other.value] if other else [self.value]
        types = [value.type for value in values if facts(value).shape != ()]
        return Term(self.new, self.new.value(name, values, refined(types or [self.value.type])))

    def __add__(self, other: Term) -> Term:
        return self.apply("AddV2", other)

    def __sub__(self, other: Term) -> Term:
        return self.apply("Sub", other)

    def __rsub__(self, number: int) -> Term:
        return Term(self.new, self.new.constant(number, facts(self.value).kind)) - self

    def __mul__(self, other: Term) -> Term:
        return self.apply("Mul", other)

    def __truediv__(self, other: Term) -> Term:
        return self.apply("RealDiv", other)

    def sqrt(self) -> Term:
        return self.apply("Sqrt")


class Variable(Term):
    """Stands for the variable's latest value."""

    def __init__(self, new: Inserter, handle: Value, op: Operation) -> None:
        type = _type(handle, op)
        assert type is not None
        super().__init__(new, new.read(handle, type))
        self._handle = handle

    def set(self, term: Term) -> None:
        self.value = term.value
        self.new.assign(self._handle, term.value)

    def update(self, name: str, *operands: Value, **options: Attribute) -> None:
        value = self.new.value(name, [self.value, *operands], self.value.type, **options)
        self.set(Term(self.new, value))


def _decomposes(names: str) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        _rules.update({f"tf.{name}": rule for name in names.split()})
        return rule

    return add


@_decomposes("AssignAddVariableOp")
def _add(op: Operation, var: Variable, delta: Term) -> None:
    var.set(var + delta)


@_decomposes("AssignSubVariableOp")
def _subtract(op: Operation, var: Variable, delta: Term) -> None:
    var.set(var - delta)


@_decomposes("VariableShape")
def _shape(op: Operation, var: Variable) -> Value:
    return var.new.value("Shape", [var.value], op.results[0].type)


@_decomposes("ResourceGather")
def _gather(op: Operation, var: Variable, indices: Term) -> Value:
    axis = integer(op, "batch_dims", 0)
    operands = [var.value, indices.value, var.new.constant(axis, "int64")]
    return var.new.value(
        "GatherV2", operands, op.results[0].type, batch_dims=IntegerAttr(axis, i64)
    )


@_decomposes("ResourceGatherNd")
def _gather_nd(op: Operation, var: Variable, indices: Term) -> Value:
    return var.new.value("GatherNd", [var.value, indices.value], op.results[0].type)


@_decomposes(
    "ResourceScatterAdd ResourceScatterSub ResourceScatterMax ResourceScatterMin "
    "ResourceScatterUpdate"
)
def _scatter(op: Operation, var: Variable, indices: Term, updates: Term) -> None:
    new, found, values = var.new, facts(indices.value), updates.value
    if not facts(values).shape:  # One scalar may stand for every update.
        rows = tensor_type(facts(values).element, None)
        chosen = new.value("GatherV2", [var.value, indices.value, new.constant(0, "int32")], rows)
        shape = new.value("Shape", [chosen], tensor_type("int32", [DYNAMIC]))
        values = new.value("BroadcastTo", [values, shape], rows)
    type = tensor_type(found.element, None if found.shape is None else (*found.shape, 1))
    positions = new.value("ExpandDims", [indices.value, new.constant(-1, "int32")], type)
    var.update(op.name.replace("tf.Resource", "Tensor"), positions, values)


@_decomposes(
    "ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMax ResourceScatterNdMin "
    "ResourceScatterNdUpdate"
)
def _scatter_nd(op: Operation, var: Variable, indices: Term, updates: Term) -> None:
    name = op.name.replace("tf.ResourceScatterNd", "TensorScatter")
    var.update(name, indices.value, updates.value)


@_decomposes("ResourceStridedSliceAssign")
def _slice_assign(op: Operation, var: Variable, *rest: Term) -> None:
    masks = {name: IntegerAttr(integer(op, name, 0), i64) for name in _MASKS}
    var.update("TensorStridedSliceUpdate", *(term.value for term in rest), **masks)


@_decomposes("ResourceApplyGradientDescent")
def _gradient_descent(op: Operation, var: Variable, rate: Term, grad: Term) -> None:
    var.set(var - grad * rate)


@_decomposes("ResourceApplyMomentum")
def _momentum(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, grad, momentum = terms
    accum.set(accum * momentum + grad)
    var.set(var - (grad + accum * momentum if flag(op, "use_nesterov") else accum) * rate)


@_decomposes("ResourceApplyKerasMomentum")
def _keras_momentum(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, grad, momentum = terms
    step = grad * rate
    accum.set(accum * momentum - step)
    var.set(var + (accum * momentum - step if flag(op, "use_nesterov") else accum))


@_decomposes("ResourceApplyAdagrad ResourceApplyAdagradV2")
def _adagrad(op: Operation, var: Variable, accum: Variable, *terms: Term) -> None:
    rate, *epsilon, grad = terms
    if flag(op, "update_slots", True):
        accum.set(accum + grad * grad)
    var.set(var - grad * rate / sum(epsilon, accum.sqrt()))


@_decomposes("ResourceApplyAdadelta")
def _adadelta(op: Operation, var: Variable, accum: Variable, moved: Variable, *terms: Term) -> None:
    rate, rho, epsilon, grad = terms
    accum.set(accum * rho + grad * grad * (1 - rho))
    step = (moved + epsilon).sqrt() / (accum + epsilon).sqrt() * grad
    var.set(var - step * rate)
    moved.set(moved * rho + step * step * (1 - rho))


@_decomposes("ResourceApplyRMSProp ResourceApplyCenteredRMSProp")
def _rms_prop(op: Operation, var: Variable, *terms: Variable) -> None:
    *means, square, velocity, rate, rho, momentum, epsilon, grad = terms
    square.set(square + (grad * grad - square) * (1 - rho))
    spread: Term = square
    for mean in means:
        mean.set(mean + (grad - mean) * (1 - rho))
        spread = square - mean * mean
    velocity.set(velocity * momentum + grad * rate / (spread + epsilon).sqrt())
    var.set(var - velocity)


@_decomposes("ResourceApplyAdam ResourceApplyAdamWithAmsgrad")
def _adam(op: Operation, var: Variable, m: Variable, v: Variable, *terms: Variable) -> None:
    *peaks, beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad = terms
    alpha = rate * (1 - beta2_power).sqrt() / (1 - beta1_power)
    m.set(m + (grad - m) * (1 - beta1))
    v.set(v + (grad * grad - v) * (1 - beta2))
    for peak in peaks:
        peak.set(peak.apply("Maximum", v))
    direction = grad * (1 - beta1) + m * beta1 if flag(op, "use_nesterov") else m
    var.set(var - direction * alpha / ((peaks[0] if peaks else v).sqrt() + epsilon))


@_decomposes("ResourceApplyAdaMax")
def _adamax(op: Operation, var: Variable, m: Variable, v: Variable, *terms: Term) -> None:
    beta1_power, rate, beta1, beta2, epsilon, grad = terms
    m.set(m + (grad - m) * (1 - beta1))
    v.set((v * beta2).apply("Maximum", grad.apply("Abs")))
    var.set(var - m / (v + epsilon) * (rate / (1 - beta1_power)))
