"""What a lowering builds with: TOSA tensors that have operators, and broadcast as NumPy's do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import DenseArrayBase, FloatAttr, IntegerAttr, f32, i32
from xdsl.ir import Attribute, Region

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, bits, facts, tensor_type, type_facts
from xtac.dialects.tosa import op_class
from xtac.passes.legalize.conversion import ConversionBuilder
from xtac.passes.legalize.tosa import ops
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.types import UNSIGNED_OFFSET

PROPAGATE, IGNORE = (ops.mode("nan_mode", choice) for choice in ("PROPAGATE", "IGNORE"))
Operand: TypeAlias = "Tensor | ArrayLike"
"""Numbers take the kind of the tensors beside them."""

_COMPARISONS = ("equal", "greater", "greater_equal")
_MOST_JOINED = 64


class Emitter:
    def __init__(self, b: ConversionBuilder, environment: Environment) -> None:
        self.b, self.environment = b, environment

    def of(self, value: Value) -> Tensor:
        """Return a `tfl` value as `types` says that it is held."""
        held, kind = type_facts(self.b.type_of(value)), facts(value).kind
        self.require_held(value)
        sparse = tfl.sparse_constant(value)
        stored = sparse.densified() if sparse else constant_array(value)
        if stored is None:
            return Tensor(self, self.b.converted(value))
        if kind == "uint8":
            stored = (stored ^ UNSIGNED_OFFSET).view(np.int8)
        elif kind == "complex64":
            stored = np.stack([stored.real, stored.imag], -1)
        return self.const(stored.reshape(held.shape or ()), held.kind)

    def require_held(self, value: Value) -> None:
        if facts(value).kind == "int64":
            reach = self.b.range(value)
            if facts(value).quantization or not -(2**31) <= reach.low <= reach.high < 2**31:
                raise Unknown("TOSA has no int64, and a tensor is not known to fit int32")

    def const(self, numbers: ArrayLike, kind: str) -> Tensor:
        array = np.asarray(numbers)
        made = self.make("const", shape=array.shape, kind=kind, values=ops.elements(array, kind))
        return Tensor(self, made.value, array)

    def shape(self, lengths: Sequence[int]) -> Value:
        type, values = ops.shape_type(len(lengths)), ops.shape_elements(lengths)
        return self.insert("const_shape", [], [type], values=values)[0]

    def insert(
        self,
        name: str,
        operands: Sequence[Tensor | Value],
        types: Sequence[Attribute],
        /,
        regions: Sequence[Region] = (),
        **options: Any,
    ) -> Sequence[Value]:
        op = op_class(name).create(
            operands=[x.value if isinstance(x, Tensor) else x for x in operands],
            result_types=types,
            properties={key: ops.attribute(option) for key, option in options.items()},
            regions=regions,
        )
        return self.b.insert(op)

    def make(
        self,
        name: str,
        /,
        *operands: Tensor | Value,
        shape: Sequence[int] | None = None,
        kind: str | None = None,
        **options: Any,
    ) -> Tensor:
        """Make an op with one result, which by default is like the first operand."""
        first: Any = operands[0] if operands else None
        kind = kind or first.kind
        element = ops.element_of(kind) if kind == ops.INT48 else kind  # A name hashes faster.
        type = tensor_type(element, first.shape if shape is None else shape)
        return Tensor(self, self.insert(name, operands, [type], **options)[0])

    def each(self, name: str, *operands: Operand, **options: Any) -> Tensor:
        """Make an elementwise op. TOSA broadcasts only between tensors of one rank."""
        data = operands[name == "select" :]
        kind = next((x.kind for x in data if isinstance(x, Tensor)), "float32")
        tensors = [x if isinstance(x, Tensor) else self.const(x, kind) for x in operands]
        if any(x.kind != kind for x in tensors[name == "select" :]):
            raise Unknown("its operands are of different types")
        shape = np.broadcast_shapes(*(x.shape for x in tensors))
        tensors = [x.at_rank(len(shape)) for x in tensors]
        if name == "mul":
            tensors.append(self.const([options.pop("shift", 0)], "int8"))
        if name in ("maximum", "minimum"):
            options.setdefault("nan_mode", PROPAGATE)
        kind = "bool" if name in _COMPARISONS else kind
        return self.make(name, *tensors, shape=shape, kind=kind, **options)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        if all(x.array is not None for x in parts):
            return self.const(
                np.concatenate([np.asarray(x.array) for x in parts], axis), parts[0].kind
            )
        if parts[0].kind == "int16":  # TOSA 1.0 does not join these.
            return self.concat([x.cast("int32") for x in parts], axis).cast("int16")
        if len(parts) > _MOST_JOINED:
            starts = range(0, len(parts), _MOST_JOINED)
            groups = [self.concat(parts[i : i + _MOST_JOINED], axis) for i in starts]
            return self.concat(groups, axis)
        shape = tfl.with_length(parts[0].shape, axis, sum(x.shape[axis] for x in parts))
        return self.make("concat", *parts, shape=shape, axis=axis % len(shape))


class Tensor:
    """A method gives the tensor itself where it would do nothing, and moves constants at once."""

    def __init__(self, t: Emitter, value: Value, array: Array | None = None) -> None:
        self.t, self.value, self.array = t, value, array
        self.shape: Shape = facts(value).shape or ()
        self.kind = facts(value).kind

    def __add__(self, other: Operand) -> Tensor:
        return self if _is(other, 0) else self.t.each("add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return self if _is(other, 0) else self.t.each("sub", self, other)

    def __rsub__(self, other: float) -> Tensor:
        return self.t.each("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self if _is(other, 1) else self.t.each("mul", self, other)

    def __neg__(self) -> Tensor:
        return self.t.make("negate", self, *[self.t.const([0], self.kind)] * 2)

    def __abs__(self) -> Tensor:
        return self.through("abs")

    def __gt__(self, other: Operand) -> Tensor:
        return self.t.each("greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return self.t.each("greater_equal", self, other)

    def __lt__(self, other: Operand) -> Tensor:
        return self.t.each("greater", other, self)

    def __le__(self, other: Operand) -> Tensor:
        return self.t.each("greater_equal", other, self)

    def __and__(self, other: Operand) -> Tensor:
        return self.t.each("logical_and" if self.kind == "bool" else "bitwise_and", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return self.t.each("logical_or" if self.kind == "bool" else "bitwise_or", self, other)

    def __invert__(self) -> Tensor:
        return self.through("logical_not" if self.kind == "bool" else "bitwise_not")

    def __lshift__(self, other: Operand) -> Tensor:
        return self if _is(other, 0) else self.t.each("logical_left_shift", self, other)

    def __rshift__(self, other: Operand) -> Tensor:
        return self.shifted_right(other, rounds=False)

    def shifted_right(self, places: Operand, rounds: bool = True) -> Tensor:
        """A tie rounds upwards."""
        if _is(places, 0):
            return self
        return self.t.each("arithmetic_right_shift", self, places, round=rounds)

    def equals(self, other: Operand) -> Tensor:
        if self.kind == "bool":
            return ~self.t.each("logical_xor", self, other)
        return self.t.each("equal", self, other)

    def choose(self, if_true: Operand, if_false: Operand) -> Tensor:
        return self.t.each("select", self, if_true, if_false)

    def at_least(self, other: Operand) -> Tensor:
        return self.t.each("maximum", self, other)

    def at_most(self, other: Operand) -> Tensor:
        return self.t.each("minimum", self, other)

    def through(self, name: str) -> Tensor:
        return self.t.make(name, self)

    def cast(self, kind: str) -> Tensor:
        """A float goes to the nearest integer and saturates. An integer wraps."""
        if kind == self.kind:
            return self
        if "bool" in (kind, self.kind) and "float" in kind + self.kind:
            return ~self.equals(0) if kind == "bool" else self.choose(1.0, 0.0).cast(kind)
        return self.t.make("cast", self, kind=kind)

    def clamp(self, low: float, high: float, nan_mode: Attribute = PROPAGATE) -> Tensor:
        """NaN stays, or with `IGNORE` becomes `low`."""
        is_float = self.kind == "float32"
        limit = math.inf if is_float else 1 << bits(self.kind) - 1
        low, high = max(low, -limit), min(high, limit - 1)
        if (low, high) == (-limit, limit - 1):
            return self
        if self.kind in ("float16", "bool"):
            raise Unknown(f"it clamps {self.kind}")
        if self.kind == "int32":
            above = self.at_least(low) if low > -limit else self
            return above.at_most(high) if high < limit - 1 else above
        least, most = (
            FloatAttr(float(np.float32(x)), f32)
            if is_float
            else IntegerAttr(int(x), bits(self.kind))
            for x in (low, high)
        )
        return self.t.make("clamp", self, min_val=least, max_val=most, nan_mode=nan_mode)

    def reduce(self, name: str, *axes: int) -> Tensor:
        """The axes stay, with a length of 1."""
        x = self
        options: dict[str, Any] = {"nan_mode": PROPAGATE} if name in ("max", "min") else {}
        for axis in sorted((axis % len(self.shape) for axis in axes), reverse=True):
            if x.shape[axis] > 1:
                shape = tfl.with_length(x.shape, axis, 1)
                x = self.t.make(f"reduce_{name}", x, shape=shape, axis=axis, **options)
        return x

    def reshape(self, *lengths: int) -> Tensor:
        size = math.prod(self.shape)
        shape = tuple(size // -math.prod(lengths) if n < 0 else n for n in lengths)
        if math.prod(shape) != size:
            raise Unknown("its operands do not fit each other")
        if shape == self.shape:
            return self
        if self.array is not None:
            return self.t.const(self.array.reshape(shape), self.kind)
        return self.t.make("reshape", self, self.t.shape(shape), shape=shape)

    def at_rank(self, rank: int) -> Tensor:
        return self.reshape(*[1] * (rank - len(self.shape)), *self.shape)

    def transpose(self, *order: int) -> Tensor:
        order = tuple(axis % len(order) for axis in order)
        shape, moved = [self.shape[i] for i in order], [i for i in order if self.shape[i] > 1]
        if moved == sorted(moved):
            return self.reshape(*shape)
        if self.array is not None:
            return self.t.const(self.array.transpose(order), self.kind)
        return self.t.make(
            "transpose", self, shape=shape, perms=DenseArrayBase.from_list(i32, order)
        )

    def slice(self, starts: Sequence[int], sizes: Sequence[int]) -> Tensor:
        spans = list(zip(starts, sizes, self.shape, strict=True))
        if not all(0 <= start < start + size <= n for start, size, n in spans):
            raise Unknown("the slice is empty or out of range")
        if tuple(sizes) == self.shape:
            return self
        if self.array is not None:
            return self.t.const(self.array[tuple(slice(a, a + n) for a, n, _ in spans)], self.kind)
        return self.t.make("slice", self, self.t.shape(starts), self.t.shape(sizes), shape=sizes)

    def part(self, axis: int, start: int, size: int) -> Tensor:
        starts = tfl.with_length((0,) * len(self.shape), axis, start)
        return self.slice(starts, tfl.with_length(self.shape, axis, size))

    def pad(self, amounts: Sequence[Sequence[int]], fill: float = 0) -> Tensor:
        flat = [n for pair in amounts for n in pair]
        if min(flat, default=0) < 0:
            raise Unknown("an amount of padding is negative")
        if not any(flat):
            return self
        shape = [n + sum(pair) for n, pair in zip(self.shape, amounts, strict=True)]
        value = self.t.const([fill], self.kind)
        return self.t.make("pad", self, self.t.shape(flat), value, shape=shape)

    def pad_axis(self, axis: int, before: int, after: int) -> Tensor:
        rank = len(self.shape)
        return self.pad([(before, after) if i == axis % rank else (0, 0) for i in range(rank)])

    def reverse(self, axis: int) -> Tensor:
        return self.t.make("reverse", self, axis=axis) if self.shape[axis] > 1 else self

    def tile(self, *times: int) -> Tensor:
        shape = tuple(n * k for n, k in zip(self.shape, times, strict=True))
        if shape == self.shape:
            return self
        return self.t.make("tile", self, self.t.shape(times), shape=shape)

    def broadcast(self, *shape: int) -> Tensor:
        x = self.at_rank(len(shape))
        return x.tile(*(n // given for n, given in zip(shape, x.shape, strict=True)))

    def take(self, indices: Tensor, axis: int, batch_axes: int = 0) -> Tensor:
        """As GATHER. TOSA's takes [n, rows, columns] and [n, indices]."""
        if self.kind == "bool":
            return self.cast("int8").take(indices, axis, batch_axes).cast("bool")
        outer, batch = math.prod(self.shape[:axis]), math.prod(self.shape[:batch_axes])
        rows = self.reshape(outer, self.shape[axis], -1)
        places = indices.reshape(batch, 1, -1).tile(1, outer // batch, 1).reshape(outer, -1)
        taken = self.t.make("gather", rows, places, shape=(*places.shape, rows.shape[2]))
        return taken.reshape(*tfl.with_length(self.shape, axis, *indices.shape[batch_axes:]))


def _is(operand: Operand, number: int) -> bool:
    return isinstance(operand, int | float) and operand == number
