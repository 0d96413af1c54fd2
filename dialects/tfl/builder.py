"""Making `tfl` ops without spelling out their types."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import LocationAttr, NoneType, UnitAttr
from xdsl.ir import Attribute, Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements, constant_ints, is_mutable
from xtac.dialects.construction import operands_of, set_results
from xtac.dialects.elements import Elements, from_array, from_buffer, to_buffer
from xtac.dialects.precision import Precision
from xtac.dialects.quant import QuantizedType, Uniform
from xtac.dialects.ranges import Range
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS, RewriteLimits
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.tensors import (
    DYNAMIC,
    Value,
    dtype_kind,
    element_kind,
    element_type,
    facts,
    numpy_dtype,
    tensor_type,
    type_facts,
)
from xtac.dialects.tfl.matching import match
from xtac.dialects.tfl.options import Presence
from xtac.dialects.tfl.range_analysis import range_of

Element: TypeAlias = Attribute | str
"""An element type, or the name of a kind such as "float32"."""

_ELEMENT = (str, Attribute)
_MOST_PADDED_AXES = _MOST_STRIDED_AXES = 5
# Options that the flatbuffer defaults to 0, where the neutral value is 1.
_NEUTRAL = {"stride_h": 1, "stride_w": 1, "stride_d": 1, "depth_multiplier": 1, "beta": 1.0}


def _as_type(element: Element) -> Attribute:
    return element_type(element) if isinstance(element, str) else element


def data_operand(op: tfl.LiteOp) -> Value:
    """Return the operand whose element type the results have, unless told otherwise."""
    return operands_of(op)[_data_index(type(op))]


@cache
def _data_index(kind: type[tfl.LiteOp]) -> int:
    names = [slot.name for slot in kind.declaration.operands]
    usual = ("input", "x", "value", "on_value", "updates", "sparse_values")
    return next((names.index(n) for n in usual if n in names), 0)


@lru_cache(maxsize=1 << 12)
def _int_vector(values: tuple[int, ...]) -> Elements:
    """Layers repeat, and so do their shapes and axes."""
    return from_array(np.asarray(values).astype(np.int32), "int32")


def constant_op(elements: Elements, type: Attribute) -> tfl.Constant:
    """Return the op for a constant of `type`, which may be quantized."""
    if type_facts(type).quantization:
        properties = {"qtype": type, "value": elements}
        return tfl.QConstOp.create(result_types=[type], properties=properties)
    return tfl.ConstOp.create(result_types=[type], properties={"value": elements})


class Builder:
    """Makes ops at `location` and hands each to `insert`.

    Result shapes come from the shape rules, and element types, quantization included, from the
    data operand. Where a shape cannot be inferred, methods raise `Unknown`; in a rewrite, that
    is a decline. Methods return an existing value when the op would do nothing.
    """

    def __init__(
        self,
        insert: Callable[[Operation], object],
        location: LocationAttr | None = None,
        precision: Precision = Precision.FP32,
        limits: RewriteLimits = DEFAULT_LIMITS,
    ) -> None:
        self._insert = insert
        self.location = location
        self.precision = precision
        """The floats that the device will compute the new ops in."""
        self.limits = limits
        """The sizes that suit the device."""

    match = staticmethod(match)

    def range(self, value: Value) -> Range:
        """Return what `value` can hold. A conditional rule asks this."""
        return range_of(value)

    def insert(self, op: Operation) -> Sequence[OpResult]:
        """Add a finished op, and return its results."""
        if self.location is not None:
            op.location = self.location
        self._insert(op)
        return op.results

    def ops(
        self,
        kind: type[tfl.LiteOp],
        *operands: Value,
        element: Element | Sequence[Element] | None = None,
        shapes: Sequence[Sequence[int] | None] | None = None,
        **options: Any,
    ) -> Sequence[OpResult]:
        """Make any op, and return all of its results.

        Optional operands at the end and options may be left out. `element` gives the results'
        element type, or one for each; `shapes` overrides the shape rule.
        """
        declared = kind.declaration
        if unknown := options and options.keys() - declared.options.keys():
            raise TypeError(f"{kind.name} has no option {', '.join(sorted(unknown))}")
        absent = [self.none() for _ in declared.operands[len(operands) :]]
        op = kind.create(operands=[*operands, *absent])
        try:
            for name, option in declared.options.items():
                if option.presence is not Presence.EXTRA:
                    setattr(op, name, options.get(name, _NEUTRAL.get(name, option.default)))
            types = self._result_types(op, element, shapes)
        except BaseException:
            op.drop_all_references()
            raise
        set_results(op, types)
        for name, value in options.items():
            option = declared.options[name]
            if option.presence is Presence.EXTRA and not option.derive:
                setattr(op, name, value)
        if isinstance(op, tfl.QuantizeOp):
            op.properties["qtype"] = types[0]
        return self.insert(op)

    @staticmethod
    def _result_types(
        op: tfl.LiteOp,
        element: Element | Sequence[Element] | None,
        shapes: Sequence[Sequence[int] | None] | None,
    ) -> list[Attribute]:
        shapes = infer_shapes(op) if shapes is None else shapes
        if not shapes:
            return []
        if element is None:
            element = "bool" if isinstance(op, tfl.Comparison) else facts(data_operand(op)).element
        elements = [element] * len(shapes) if isinstance(element, _ELEMENT) else element
        return [tensor_type(e, shape) for e, shape in zip(elements, shapes, strict=True)]

    def op(
        self,
        kind: type[tfl.LiteOp],
        *operands: Value,
        element: Element | None = None,
        shape: Sequence[int] | None = None,
        **options: Any,
    ) -> Value:
        """Make any op that has one result, as `ops` does."""
        shapes = None if shape is None else [shape]
        return self.ops(kind, *operands, element=element, shapes=shapes, **options)[0]

    def like(self, op: tfl.LiteOp, *operands: Value, **changes: Any) -> Sequence[OpResult]:
        """Make `op` again on other operands, with its options and its results' element types.

        Raises `Unknown` if their shapes would have LiteRT compute a POW in another way.
        """
        if isinstance(op, tfl.PowOp) and _multiplies(*op.operands) != _multiplies(*operands):
            raise Unknown("LiteRT has a kernel of its own for one exponent that is broadcast")
        elements = [facts(result).element for result in op.results]
        options: dict[str, Any] = {"element": elements, **op.option_values(), **changes}
        return self.ops(type(op), *operands, **options)

    def none(self) -> Value:
        """Return an absent operand."""
        op = tfl.NoValueOp.create(result_types=[NoneType()], properties={"value": UnitAttr()})
        return self.insert(op)[0]

    def constant(self, stored: ArrayLike, element: Element | None = None) -> Value:
        """Return a constant with these stored values. Python numbers become 32-bit ones."""
        array = np.asarray(stored)
        if element is None:
            element = dtype_kind(array.dtype)
            if not isinstance(stored, np.ndarray | np.generic):
                element = element.replace("64", "32") if array.dtype.kind in "if" else element
        element = _as_type(element)
        kind = element_kind(element)
        elements = from_array(array.astype(numpy_dtype(kind), copy=False), kind)
        return self.insert(constant_op(elements, tensor_type(element, array.shape)))[0]

    def real_constant(self, real: ArrayLike, like: Value) -> Value:
        """Return a constant of the element type of `like`, quantizing the numbers if need be."""
        found = facts(like)
        if _follows_an_axis(like) and np.ndim(real) != len(found.shape or ()):
            raise Unknown("the quantization follows an axis")
        stored = tfl.quantize(np.asarray(real), found.quantization) if found.quantization else real
        return self.constant(stored, found.element)

    def ints(self, values: ArrayLike) -> Value:
        """Return an int32 constant: a shape, axes, a permutation."""
        if isinstance(values, tuple) and len(values) < 8 and all(type(n) is int for n in values):
            elements = _int_vector(values)
            return self.insert(constant_op(elements, elements.type))[0]
        return self.constant(values, "int32")

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """Reshape `x`. A reshape of a reshape is one op, and that of a constant shares its data."""
        found = facts(x)
        if found.is_static and -1 in shape and (known := -math.prod(shape)) > 0:
            shape = [found.size // known if n == -1 else n for n in shape]
        shape = tuple(shape)
        if shape.count(-1) > 1:
            raise Unknown("a reshape can leave only one length to run time")
        if found.is_static and found.size != math.prod(shape):
            raise Unknown(f"{found.shape} cannot be reshaped to {shape}")
        if found.shape == shape:
            return x
        while isinstance(x.owner, tfl.Reshaping) and _passes_through(x.owner):
            x = x.owner.input
            if facts(x).shape == shape:
                return x
        if _follows_an_axis(x):
            raise Unknown("the quantization follows an axis")
        if (elements := constant_elements(x)) is not None:
            held = from_buffer(tensor_type(found.kind, shape), to_buffer(elements))
            return self.insert(constant_op(held, tensor_type(found.element, shape)))[0]
        return self.op(tfl.ReshapeOp, x, self.ints(shape))

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        """Transpose `x`. Two transposes are one, and moving only unit axes is a reshape."""
        source, perm = x.owner, [axis + len(perm) * (axis < 0) for axis in perm]
        if isinstance(source, tfl.TransposeOp) and _passes_through(source):
            first = constant_ints(source.perm)
            if first is not None:
                x, perm = source.input, [first[axis] % len(first) for axis in perm]
        if list(perm) == sorted(perm):
            return x
        shape = facts(x).shape
        if shape and shape.count(DYNAMIC) + (0 in shape) <= 1 and not _follows_an_axis(x):
            moved = [axis for axis in perm if shape[axis] != 1]
            if moved == sorted(moved):
                return self.reshape(x, [shape[axis] for axis in perm])
        if _follows_an_axis(x):
            raise Unknown("the quantization follows an axis")
        return self.op(tfl.TransposeOp, x, self.ints(perm))

    def slice(self, x: Value, begin: Sequence[int], size: Sequence[int]) -> Value:
        """A size of -1 takes the rest of its axis."""
        if not any(begin) and facts(x).shape == tuple(size):
            return x
        if DYNAMIC in size and not facts(x).is_static and len(size) <= _MOST_STRIDED_AXES:
            # SLICE keeps the result's shape from the file, or else leaves it to run time.
            ends = [0 if n == DYNAMIC else at + n for at, n in zip(begin, size, strict=True)]
            bounds = map(self.ints, (begin, ends, [1] * len(size)))
            mask = sum(1 << axis for axis, n in enumerate(size) if n == DYNAMIC)
            return self.op(tfl.StridedSliceOp, x, *bounds, end_mask=mask)
        return self.op(tfl.SliceOp, x, self.ints(begin), self.ints(size))

    def concatenation(
        self, values: Sequence[Value], axis: int, element: Element | None = None
    ) -> Value:
        if len(values) == 1 and (element is None or _as_type(element) == facts(values[0]).element):
            return values[0]
        return self.op(tfl.ConcatenationOp, *values, axis=axis, element=element)

    def pad(self, x: Value, amounts: Sequence[Sequence[int]]) -> Value:
        """Pad with real zeros; `amounts` has (before, after) for each axis."""
        if len(amounts) > _MOST_PADDED_AXES and np.any(amounts):
            raise Unknown(f"LiteRT pads a rank of at most {_MOST_PADDED_AXES}")
        return self.op(tfl.PadOp, x, self.ints(amounts)) if np.any(amounts) else x

    def cast(self, x: Value, element: Element) -> Value:
        if facts(x).element == _as_type(element):
            return x
        return self.op(tfl.CastOp, x, element=element)

    def dequantize(self, x: Value) -> Value:
        if facts(x).kind == "float32":
            return x
        return self.op(tfl.DequantizeOp, x, element="float32")

    def quantize(self, x: Value, element: Attribute | Uniform) -> Value:
        element = QuantizedType(element) if isinstance(element, Uniform) else element
        if facts(x).element == element:
            return x
        return self.op(tfl.QuantizeOp, x, element=element)


def _multiplies(base: Value, exponent: Value) -> bool:
    """Say whether POW may take products. It does for one whole exponent, of another shape."""
    shape, stored = facts(exponent).shape, constant_array(exponent)
    if shape is None or not {*shape} <= {1} or shape == facts(base).shape:
        return False
    return stored is None or tfl.whole_exponent(stored.item()) is not None


def _passes_through(op: tfl.Rearrangement) -> bool:
    """Say whether later ops may read the operand of `op` in place of its result."""
    given, made = facts(op.input), facts(op.output)
    is_damaged = given.is_static and made.is_static and given.size != made.size
    return given.element == made.element and not is_damaged and not is_mutable(op.input)


def _follows_an_axis(x: Value) -> bool:
    quantization = facts(x).quantization
    if isinstance(quantization, Uniform):
        return quantization.axis is not None
    return quantization is not None
