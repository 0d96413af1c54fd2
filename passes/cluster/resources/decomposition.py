"""Writing each op on variables as reads, arithmetic and assignments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation

from xtac.dialects.tensors import DYNAMIC, Value, facts, held_type, tensor_type
from xtac.dialects.tf.attributes import OUTSIDE_COMPILATION, flag, integer
from xtac.dialects.tf.op import is_resource
from xtac.dialects.tf.optimizers import FORMULAS, Quantity
from xtac.dialects.tf.variables import VariableOp, VariableShapeOp
from xtac.passes.cluster.analysis.elements import Elements
from xtac.passes.cluster.calls import Functions, is_cluster
from xtac.passes.cluster.editing import Inserter, ops_in, replace_op
from xtac.passes.cluster.resources.quantities import Emitted, Variable, value_type
from xtac.passes.framework.context import Pass, PassContext

_Rule: TypeAlias = Callable[..., Value | None]
_RULES: dict[str, _Rule] = {}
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
        if untyped := [op for op in queries if not held_type(op.operands[0].type)]:
            _read_shapes(functions, untyped)
        for root in roots:
            _decompose(ctx, root)


def _read_shapes(functions: Functions, queries: Sequence[Operation]) -> None:
    """A read needs the type of the elements, which an imported handle may not state."""
    elements = Elements(functions)
    for op in queries:
        if OUTSIDE_COMPILATION not in op.attributes and (found := elements.of(op.operands[0])):
            new = Inserter(op)
            value = new.read(op.operands[0], tensor_type(found, None))
            replace_op(op, [new.value("Shape", [value], op.results[0].type)])


def _decompose(ctx: PassContext, root: Operation) -> None:
    for op in ops_in(root, VariableOp):
        rule = _RULES.get(op.name)
        if not rule or OUTSIDE_COMPILATION in op.attributes or not value_type(op.operands[0], op):
            continue
        new = Inserter(op)
        given = [Variable(new, v, op) if is_resource(v) else Emitted(new, v) for v in op.operands]
        result = rule(op, *given)
        replace_op(op, [result] if result else [])
        ctx.count("decomposed")


def _decomposes(names: str) -> Callable[[_Rule], None]:
    return lambda rule: _RULES.update({f"tf.{name}": rule for name in names.split()})


@_decomposes(" ".join(f"ResourceApply{name}" for name in FORMULAS))
def _optimizer_step(op: Operation, *operands: Quantity) -> None:
    formula = FORMULAS[op.name.removeprefix("tf.ResourceApply")]
    flags = formula.__kwdefaults__ or {}
    formula(*operands, **{name: flag(op, name, default) for name, default in flags.items()})


@_decomposes("AssignAddVariableOp")
def _add(op: Operation, var: Variable, delta: Quantity) -> None:
    var.set(var + delta)


@_decomposes("AssignSubVariableOp")
def _subtract(op: Operation, var: Variable, delta: Quantity) -> None:
    var.set(var - delta)


@_decomposes("VariableShape")
def _shape(op: Operation, var: Variable) -> Value:
    return var.new.value("Shape", [var.value], op.results[0].type)


@_decomposes("ResourceGather")
def _gather(op: Operation, var: Variable, indices: Quantity) -> Value:
    axis = integer(op, "batch_dims", 0)
    operands = [var.value, indices.value, var.new.constant(axis, "int64")]
    return var.new.value(
        "GatherV2", operands, op.results[0].type, batch_dims=IntegerAttr(axis, i64)
    )


@_decomposes("ResourceGatherNd")
def _gather_nd(op: Operation, var: Variable, indices: Quantity) -> Value:
    return var.new.value("GatherNd", [var.value, indices.value], op.results[0].type)


@_decomposes(
    "ResourceScatterAdd ResourceScatterSub ResourceScatterMax ResourceScatterMin "
    "ResourceScatterUpdate"
)
def _scatter(op: Operation, var: Variable, indices: Quantity, updates: Quantity) -> None:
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
def _scatter_nd(op: Operation, var: Variable, indices: Quantity, updates: Quantity) -> None:
    name = op.name.replace("tf.ResourceScatterNd", "TensorScatter")
    var.update(name, indices.value, updates.value)


@_decomposes("ResourceStridedSliceAssign")
def _slice_assign(op: Operation, var: Variable, *rest: Quantity) -> None:
    masks = {name: IntegerAttr(integer(op, name, 0), i64) for name in _MASKS}
    var.update("TensorStridedSliceUpdate", *(quantity.value for quantity in rest), **masks)


@_decomposes("RngReadAndSkip")
def _skip(op: Operation, state: Variable, algorithm: Quantity, draws: Quantity) -> Value:
    """A draw takes 256 steps of the counter, which has one word for ThreeFry, and else two."""
    new, old = state.new, state.value

    def make(name: str, kind: str, *operands: Value) -> Value:
        return new.value(name, operands, tensor_type(kind, None))

    def words(count: Value, *parts: Value) -> Value:
        joined = make("ConcatV2", "int64", *parts, new.constant([0], "int64"), axis)
        return make("Slice", "int64", joined, new.constant([0], "int32"), count)

    axis, size = new.constant(0, "int32"), make("Shape", "int32", old)
    steps = make("Mul", "int64", make("Cast", "int64", draws.value), new.constant([256], "int64"))
    low = words(new.constant([1], "int32"), old)
    moved = (make("Cast", "uint64", x) for x in (make("AddV2", "int64", low, steps), low))
    is_long = make("NotEqual", "bool", algorithm.value, algorithm.number(2).value)
    carry = make("LogicalAnd", "bool", make("Less", "bool", *moved), is_long)
    state.update("AddV2", words(size, steps, make("Cast", "int64", carry)))
    return new.cast(words(new.constant([3], "int32"), old), op.results[0].type)
