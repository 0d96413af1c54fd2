"""Ops through which the replicas of a program exchange values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.shapes import pack, split, unpack
from xtac.dialects.tf.kernels.tensor import (
    INT32,
    Tensor,
    binary,
    constant,
    convert,
    current_emitter,
    is_emitting,
    where,
)


class Replica:
    """One of `count` copies of a computation. This base has no others to talk to."""

    def __init__(self, index: int = 0, count: int = 1) -> None:
        self.index, self.count = index, count

    def exchange(self, x: Tensor) -> Sequence[Tensor]:
        """Return what each replica passes to this call."""
        return [x]


_ALONE = Replica()
_replica: ContextVar[Replica] = ContextVar("replica", default=_ALONE)


def current_replica() -> Replica:
    return _replica.get()


@contextmanager
def acting_as(replica: Replica) -> Iterator[None]:
    token = _replica.set(replica)
    try:
        yield
    finally:
        _replica.reset(token)


def _groups(assignment: Tensor) -> list[list[int]]:
    everyone = list(range(current_replica().count))
    groups: list[list[int]] = assignment.known().tolist() if assignment.size else [everyone]
    if assignment.size and (assignment.rank != 2 or sorted(assignment.ints()) != everyone):
        raise ValueError(
            f"the groups must name each of {len(everyone)} replicas once; they are {groups}"
        )
    return groups


def _own_group(x: Tensor, groups: list[list[int]]) -> list[Tensor]:
    values, me = current_replica().exchange(x), current_replica().index
    return [values[i] for group in groups if me in group for i in group]


def _all_reduce(combine: str, x: Tensor, groups: list[list[int]]) -> Tensor:
    if len(groups[0]) == 1 or not x.size:
        return x
    if not is_emitting():
        return reduce(lambda a, b: binary(combine, a, b), _own_group(x, groups))
    attributes, body = {"replica_groups": np.array(groups, np.int64)}, m.combiner(combine, x.dtype)
    return current_emitter().emit("all_reduce", [x], [x], attributes, [body])[0]


def _all_gather(x: Tensor, groups: list[list[int]]) -> Tensor:
    """The new first axis counts the members of the group."""
    if not is_emitting():
        return pack(*_own_group(x, groups))
    result = Tensor((len(groups[0]), *x.shape), x.dtype)
    attributes = {"all_gather_dim": 0, "replica_groups": np.array(groups, np.int64)}
    return current_emitter().emit("all_gather", [m.expand(x, 0)], [result], attributes)[0]


@defines("XlaReplicaId")
def replica_id() -> Tensor:
    if not is_emitting() or current_replica().count == 1:
        return constant(current_replica().index, INT32)
    unsigned = Tensor((), np.dtype(np.uint32))
    return convert(current_emitter().emit("replica_id", [], [unsigned], {})[0], INT32)


def _own_entry(table: Sequence[int]) -> Tensor:
    return m.reshape(m.dynamic_slice(constant(table, INT32), [replica_id()], [1]), ())


def _row(x: Tensor, index: Tensor) -> Tensor:
    return m.reshape(m.dynamic_slice(x, [index], (1, *x.shape[1:])), x.shape[1:])


defines("CrossReplicaSum")(lambda x, groups: _all_reduce("add", x, _groups(groups)))


@defines("XlaAllReduce")
def all_reduce(x: Tensor, assignment: Tensor, *, reduce_op: str) -> Tensor:
    groups = _groups(assignment)
    combine = {"Min": "minimum", "Max": "maximum", "Mul": "multiply"}.get(reduce_op, "add")
    total = _all_reduce(combine, x, groups)
    return total / len(groups[0]) if reduce_op == "Mean" else total


@defines("AllToAll")
def all_to_all(
    x: Tensor, assignment: Tensor, *, concat_dimension: int, split_dimension: int
) -> Tensor:
    groups = _groups(assignment)
    places = {replica: place for group in groups for place, replica in enumerate(group)}
    parts = pack(*split(constant(split_dimension), x, result_count=len(groups[0])))
    by_receiver = m.move_axis(_all_gather(parts, groups), 1, 0)  # receiver, sender, part
    received = _row(by_receiver, _own_entry([places[i] for i in sorted(places)]))
    return m.concatenate(unpack(received), x.axis(concat_dimension))


@defines("CollectivePermute")
def permute(x: Tensor, pairs: Tensor) -> Tensor:
    """A replica to which nothing is sent gets zeros."""
    everyone = list(range(current_replica().count))
    sources = {target: source for source, target in pairs.known().tolist()}
    source = _own_entry([sources.get(i, -1) for i in everyone])
    return where(source >= 0, _row(_all_gather(x, [everyone]), source), 0)
