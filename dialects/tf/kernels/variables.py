"""Ops that read and write variables."""

from __future__ import annotations

from functools import wraps
from itertools import count

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.indexing import COMBINATIONS, gather, update_slice
from xtac.dialects.tf.kernels.store import Variable, current_store
from xtac.dialects.tf.kernels.tensor import DType, Tensor, constant

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's name for "a new one each time".
_numbers = count()

defines("ReadVariableOp")(lambda v: v.read())
defines("AssignVariableOp")(lambda v, x: v.write(x))
defines("AssignAddVariableOp")(lambda v, x: v.write(v.read() + x))
defines("AssignSubVariableOp")(lambda v, x: v.write(v.read() - x))
defines("DisableCopyOnRead")(lambda v: None)
defines("VarIsInitializedOp")(lambda v: constant(v in current_store()))
defines("ResourceGatherNd")(lambda v, indices: m.gather_nd(v.read(), indices))


@defines("VarHandleOp", host_only="variables are made on the host")
def handle(*, container: str = "", shared_name: str = "") -> Variable:
    is_new = shared_name in ("", _ANONYMOUS)
    return Variable(f"#{next(_numbers)}" if is_new else f"{container}/{shared_name}")


@defines("DestroyResourceOp", host_only="variables are destroyed on the host")
def destroy(variable: Variable) -> None:
    current_store().pop(variable, None)


@defines("VariableShape")
def variable_shape(variable: Variable, *, dtype: DType) -> Tensor:
    return constant(variable.read().shape, dtype)


@defines("ResourceGather")
def resource_gather(variable: Variable, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return gather(variable.read(), indices, batch_dims=batch_dims)


@defines("ResourceStridedSliceAssign")
@wraps(update_slice)
def assign_slice(variable: Variable, *rest: Tensor, **masks: int) -> None:
    variable.write(update_slice(variable.read(), *rest, **masks))


def _scatter(name: str, combine: str) -> None:
    @defines(f"ResourceScatter{name}")
    def scatter_rows(variable: Variable, indices: Tensor, updates: Tensor) -> None:
        scatter(variable, m.expand(indices, indices.rank), updates)

    @defines(f"ResourceScatterNd{name}")
    def scatter(variable: Variable, indices: Tensor, updates: Tensor) -> None:
        variable.write(m.scatter_nd(combine, variable.read(), indices, updates))


for _name, _combine in (COMBINATIONS | {"Mul": "multiply", "Div": "divide"}).items():
    _scatter(_name, _combine)
