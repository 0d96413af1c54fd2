"""Tensors whose number of rows depends on data, as what `tf.where` finds does.

On a device such a tensor has the most rows that it can have, and a scalar says how many count. The
others hold anything. Only the ops in the table here can take one, since each must ignore those.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import forms
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.elementwise import cast
from xtac.dialects.tf.kernels.forms import Container, Slot
from xtac.dialects.tf.kernels.indexing import COMBINATIONS, unravel
from xtac.dialects.tf.kernels.reductions import REDUCTIONS
from xtac.dialects.tf.kernels.shapes import IDENTITIES, pack
from xtac.dialects.tf.kernels.sums import neutral, reduce
from xtac.dialects.tf.kernels.tensor import BOOL, INT32, Tensor, broadcast, constant, convert, where

Compute: TypeAlias = Callable[[Values], Values]
"""What an op gives for plain tensors."""
_Rule: TypeAlias = Callable[[Compute, Operation, Values], Values]

SOURCE = "tf.Where"
"""The op that makes a bounded tensor from a plain one."""

_NO_RULE = "the shape of its operand depends on data"


@dataclass(frozen=True, eq=False)
class Bounded(Container):
    rows: Tensor
    length: Tensor

    @property
    def most(self) -> int:
        return self.rows.shape[0]

    def filling(self, value: Tensor | int) -> Tensor:
        """Return the rows, with `value` in those that do not count."""
        return where(m.iota(self.rows.shape, 0) < self.length, self.rows, value)

    def adopt(self, other: Any) -> Any:
        return _bounded(other) if isinstance(other, Tensor) else other

    def join(self, other: Bounded) -> Bounded:
        x, y = self.rows, other.rows
        if (x.shape[1:], x.dtype) != (y.shape[1:], y.dtype):
            raise Unknown(f"a value is at most {x} on one path and {y} on another")
        if isinstance(self.length, Slot) and self.most >= other.most:
            return self
        return Bounded(Slot((max(self.most, other.most), *x.shape[1:]), x.dtype), Slot((), INT32))

    def fill(self, take: Callable[[Tensor], Tensor]) -> Bounded:
        is_form = isinstance(self.length, Slot)
        return Bounded(take(self.rows), take(self.length)) if is_form else self

    def parts(self, value: Any, lead: Shape) -> Iterator[Tensor]:
        value = self.adopt(value)
        yield from forms.parts(value and value.rows, self.rows, lead)
        yield from forms.parts(value and value.length, self.length, lead)

    def zeros_like(self) -> Bounded:
        return replace(self, rows=self.rows.zeros_like())


class _Length(Tensor):
    """The first length in the shape of a bounded tensor."""

    __slots__ = ("of",)

    def __init__(self, scalar: Tensor, of: Bounded) -> None:
        super().__init__((), scalar.dtype, scalar.value)
        self.array, self.of = scalar.array, of


def _bounded(x: Tensor | Bounded) -> Bounded:
    if isinstance(x, Bounded):
        return x
    if not x.rank:
        raise Unknown(_NO_RULE)
    return Bounded(x, constant(x.shape[0], INT32))


def _rows(x: Any) -> Any:
    return x.rows if isinstance(x, Bounded) else x


def _resized(x: Tensor, rows: int) -> Tensor:
    return m.pad(x, [(0, rows - x.shape[0]), *[(0, 0)] * (x.rank - 1)])


def _stretched(x: Tensor | Bounded, like: Bounded) -> Tensor:
    """Return as many rows as `like` has. A single one stands for all, as in any broadcast."""
    if isinstance(x, Tensor) and (x.rank < like.rows.rank or x.shape[0] == 1):
        return x
    x = _bounded(x)
    if x.rows.rank != like.rows.rank:
        raise Unknown(_NO_RULE)
    rows = _resized(x.rows, like.most)
    if x.length is like.length or not like.most:
        return rows
    return where(x.length.equals(1), m.section(rows, 0, 0, 1), rows)


_rules: dict[str, _Rule] = {}


def _rule(names: str) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        _rules.update({f"tf.{name}": rule for name in names.split()})
        return rule

    return add


def _length_in(shape: Any) -> _Length | None:
    first = shape.parts[0] if isinstance(shape, Tensor) and shape.parts else None
    return first if isinstance(first, _Length) else None


def bounds_among(name: str, inputs: Values) -> list[Bounded]:
    """Return the bounded tensors that an op takes, or whose length its result will have."""
    lengths = map(_length_in, inputs if _rules.get(name) is _spread else ())
    return [*(x for x in inputs if isinstance(x, Bounded)), *(n.of for n in lengths if n)]


def with_bounds(compute: Compute, op: Operation, inputs: Values) -> Values:
    """Return the results of an op that makes or takes a bounded tensor. Raises `Unknown`."""
    if op_name(op) not in _rules:
        raise Unknown(_NO_RULE)
    return _rules[op_name(op)](compute, op, inputs)


_rule(IDENTITIES)(lambda compute, op, inputs: inputs)


@_rule("Where")
def _find(compute: Compute, op: Operation, inputs: Values) -> Values:
    (x,) = inputs
    mask = x.filling(0) if isinstance(x, Bounded) else _bounded(x).rows
    flat = convert(cast(m.reshape(mask, [mask.size]), dtype=BOOL), INT32)
    places = m.transpose(unravel(m.sort_descending(flat)[1], constant(mask.shape, INT32)), [1, 0])
    return [Bounded(convert(places, np.dtype(np.int64)), reduce("add", flat, [0]))]


@_rule("Shape")
def _shape(compute: Compute, op: Operation, inputs: Values) -> Values:
    (x,) = inputs
    most, *rest = m.scalars(compute([x.rows])[0])
    return [pack(_Length(convert(x.length, most.dtype), x), *rest)]


@_rule("Fill BroadcastTo")
def _spread(compute: Compute, op: Operation, inputs: Values) -> Values:
    shape, x = inputs if op_name(op) == "tf.Fill" else inputs[::-1]
    if (length := _length_in(shape)) is None:
        room = Tensor(shape.ints(), INT32)
        return [broadcast(_stretched(x, _bounded(room)), room.shape)]
    room = Tensor((length.of.most, *(n.item() for n in shape.parts[1:])), INT32)
    like = replace(length.of, rows=room)
    return [replace(like, rows=broadcast(_stretched(x, like), room.shape))]


@_rule("Abs Cast Exp Floor IsFinite IsNan Log LogicalNot Neg OnesLike Reciprocal Relu Round Rsqrt")
@_rule("Sigmoid Sign Sqrt Square Tanh ZerosLike")
@_rule("Add AddN AddV2 ClipByValue Div DivNoNan Maximum Minimum Mul Pow RealDiv SelectV2 Sub")
@_rule("Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr NotEqual SquaredDifference")
def _elementwise(compute: Compute, op: Operation, inputs: Values) -> Values:
    rank = max(_rows(x).rank for x in inputs)
    full = (x for x in inputs if _rows(x).rank == rank)
    tall = [_bounded(x) for x in full if isinstance(x, Bounded) or x.shape[0] != 1]
    if not tall:
        raise Unknown(_NO_RULE)
    like = max(tall, key=lambda x: x.most)
    for x in tall:
        if x.length is not like.length:
            like = replace(like, length=where(like.length.equals(1), x.length, like.length))
    return [replace(like, rows=compute([_stretched(x, like) for x in inputs])[0])]


def _by_row(compute: Compute, inputs: Values, place: int, keeps_rows: bool) -> Values:
    """Each row of the result follows from that row of one operand, if `keeps_rows`."""
    x = inputs[place]
    if not keeps_rows or [y for y in inputs if isinstance(y, Bounded)] != [x]:
        raise Unknown(_NO_RULE)
    return [replace(x, rows=compute(list(map(_rows, inputs)))[0])]


@_rule("ExpandDims")
def _expand(compute: Compute, op: Operation, inputs: Values) -> Values:
    x, axis = map(_rows, inputs)
    return _by_row(compute, inputs, 0, axis.item() % (x.rank + 1) != 0)


@_rule("Squeeze")
def _squeeze(compute: Compute, op: Operation, inputs: Values) -> Values:
    axes = map(inputs[0].rows.axis, attribute_of(op, "squeeze_dims", ()) or [0])
    return _by_row(compute, inputs, 0, 0 not in axes)


@_rule("Gather GatherV2 ResourceGather")
def _gather(compute: Compute, op: Operation, inputs: Values) -> Values:
    is_first_axis = not inputs[2:] or _rows(inputs[0]).axis(_rows(inputs[2]).item()) == 0
    return _by_row(compute, inputs, 1, is_first_axis and not attribute_of(op, "batch_dims", 0))


@_rule("GatherNd ResourceGatherNd")
def _gather_nd(compute: Compute, op: Operation, inputs: Values) -> Values:
    return _by_row(compute, inputs, 1, _rows(inputs[1]).rank > 1)


def _reduction(name: str, combine: str) -> None:
    @_rule(name)
    def reduction(compute: Compute, op: Operation, inputs: Values) -> Values:
        x, axes = inputs
        if 0 not in map(_rows(x).axis, _rows(axes).ints()):
            return _by_row(compute, inputs, 0, True)
        return compute([x.filling(neutral(combine, x.rows.dtype)), axes])


for _name, _combine in REDUCTIONS.items():
    _reduction(_name, _combine)


def _scatter(names: str, at: int, of: int, least_rank: int) -> None:
    """`at` and `of` are the places of the indices and the updates among the operands."""

    @_rule(names)
    def scatter(compute: Compute, op: Operation, inputs: Values) -> Values:
        given, indices, updates = list(inputs), _bounded(inputs[at]), _rows(inputs[of])
        given[at] = indices.filling(-1)  # An update that is out of range is dropped.
        given[of] = _resized(updates, indices.most) if updates.rank else updates
        if indices.rows.rank < least_rank or any(isinstance(x, Bounded) for x in given):
            raise Unknown(_NO_RULE)
        return compute(given)


_scatter("ScatterNd", 0, 1, 2)
for _name in COMBINATIONS:
    _scatter(f"TensorScatter{_name} ResourceScatterNd{_name}", 1, 2, 2)
    _scatter(f"ResourceScatter{_name}", 1, 2, 1)
_scatter("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin", 1, 0, 1)
