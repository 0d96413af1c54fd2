"""Turning a formula into `tfl` ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.custom.stand_ins import StandIns, depends_on_a_length, misfits_as_unknown
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Array, Shape, Value, dtype_kind, facts
from xtac.dialects.tf.kernels.tensor import Tensor, emitting
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.formulas.steps import Recorder, Step
from xtac.passes.rewrites.reasoning.shapes import RANK, Grouping

_FLOATS, _TRUTHS = ("float32",), ("bool",)
_NUMBERS = (*_FLOATS, "int32", "int64")
_ALL = (*_NUMBERS, *_TRUTHS)

# Each op with the kinds that LiteRT's kernel takes.
_ELEMENTWISE: dict[str, tuple[type[tfl.LiteOp], tuple[str, ...]]] = {
    "abs": (tfl.AbsOp, (*_FLOATS, "int32")),
    "add": (tfl.AddOp, _NUMBERS),
    "and": (tfl.LogicalAndOp, _TRUTHS),
    "atan2": (tfl.Atan2Op, _FLOATS),
    "ceil": (tfl.CeilOp, _FLOATS),
    "convert": (tfl.CastOp, _ALL),
    "cosine": (tfl.CosOp, _FLOATS),
    "divide": (tfl.DivOp, (*_FLOATS, "int32")),
    "exponential": (tfl.ExpOp, _FLOATS),
    "floor": (tfl.FloorOp, _FLOATS),
    "log": (tfl.LogOp, _FLOATS),
    "logistic": (tfl.LogisticOp, _FLOATS),
    "maximum": (tfl.MaximumOp, _NUMBERS),
    "minimum": (tfl.MinimumOp, _NUMBERS),
    "multiply": (tfl.MulOp, _NUMBERS),
    "negate": (tfl.NegOp, _NUMBERS),
    "not": (tfl.LogicalNotOp, _TRUTHS),
    "or": (tfl.LogicalOrOp, _TRUTHS),
    "power": (tfl.PowOp, _FLOATS),
    "round_nearest_even": (tfl.RoundOp, _FLOATS),
    "rsqrt": (tfl.RsqrtOp, _FLOATS),
    "select": (tfl.SelectV2Op, _ALL),
    "sign": (tfl.SignOp, (*_FLOATS, "int32")),
    "sine": (tfl.SinOp, _FLOATS),
    "sqrt": (tfl.SqrtOp, _FLOATS),
    "subtract": (tfl.SubOp, _NUMBERS),
    "tanh": (tfl.TanhOp, _FLOATS),
    "EQ": (tfl.EqualOp, _ALL),
    "NE": (tfl.NotEqualOp, _ALL),
    "LT": (tfl.LessOp, _NUMBERS),
    "LE": (tfl.LessEqualOp, _NUMBERS),
    "GT": (tfl.GreaterOp, _NUMBERS),
    "GE": (tfl.GreaterEqualOp, _NUMBERS),
}
_REDUCTIONS: dict[str, type[tfl.LiteOp]] = {
    "add": tfl.SumOp,
    "and": tfl.ReduceAllOp,
    "maximum": tfl.ReduceMaxOp,
    "minimum": tfl.ReduceMinOp,
    "multiply": tfl.ReduceProdOp,
    "or": tfl.ReduceAnyOp,
}
_OTHERS = (
    *("broadcast_in_dim", "builtin", "concatenate", "pad", "reduce"),
    *("reshape", "reverse", "slice", "transpose"),
)
"""Each has a method."""
_MOST_SLICED_AXES, _MOST_TRANSPOSED_AXES = 5, 6


def lowered(
    b: Builder, formula: Callable[..., Sequence[Tensor]], operands: Sequence[Value]
) -> list[Value]:
    """Make the ops for `formula`, which takes and gives real tensors. Raises `Unknown`."""
    runs: list[tuple[list[Step], Sequence[Tensor]]] = []
    given = StandIns(operands)
    for tensors in given.runs:
        with misfits_as_unknown(is_dynamic=given.is_dynamic), emitting(recorder := Recorder()):
            runs.append((recorder.steps, formula(*tensors)))
    if given.is_dynamic and list(_outline(*runs[0])) != list(_outline(*runs[1])):
        raise depends_on_a_length()
    lowering = _Lowering(b, given.runs[0])
    for steps in zip(*(steps for steps, _ in runs), strict=True):
        lowering.add(steps[0], given.shape([step.result for step in steps]))
    return [lowering.whole(result) for result in runs[0][1]]


def _outline(steps: Sequence[Step], results: Sequence[Tensor]) -> Iterator[object]:
    """Yield all that a run did, but for the shapes."""
    numbers = {step.result: i for i, step in enumerate(steps)}

    def key(x: Tensor) -> Hashable:
        return x.value or (numbers[x] if x.array is None else (x.shape, x.array.tobytes()))

    for step in steps:
        yield step.name, repr(step.attributes), [key(x) for x in step.operands]
    yield [key(x) for x in results]


class _Lowering:
    """A tensor's value may be smaller than the tensor, since LiteRT's ops broadcast."""

    def __init__(self, b: Builder, given: Sequence[Tensor]) -> None:
        self._b = b
        self._values = {x: x.value for x in given if x.value is not None}
        self._shapes = {x: ranked_shape(value) for x, value in self._values.items()}
        self._constants: dict[Hashable, Value] = {}

    def add(self, step: Step, shape: Shape) -> None:
        name = step.attributes.get("comparison_direction", step.name)
        if name in _ELEMENTWISE:
            made = self._elementwise(name, step, shape)
        elif name in _OTHERS:
            made = getattr(self, f"_{name}")(shape, *step.operands, **step.attributes)
        else:
            raise Unknown(f"it needs StableHLO's {name}, which LiteRT has no op for")
        self._values[step.result], self._shapes[step.result] = made, shape

    def value(self, x: Tensor) -> Value:
        """Return what broadcasts to `x`."""
        if x in self._values:
            return self._values[x]
        array = x.known()
        small = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        return self._constant(small.reshape(()) if small.size == 1 else small)

    def _constant(self, array: Array) -> Value:
        """A transform multiplies by each of its matrices several times."""
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self._b.constant(array)
        return self._constants[key]

    def whole(self, x: Tensor) -> Value:
        b = self._b
        if x not in self._values:
            return self._constant(x.known())
        value, shape = self._values[x], self._shapes[x]
        small = (1,) * (len(shape) - len(ranked_shape(value))) + ranked_shape(value)
        pairs = list(zip(small, shape, strict=True))
        if (1, DYNAMIC) in pairs:
            like = next((v for v in self._values.values() if facts(v).shape == shape), None)
            if like is None:
                raise depends_on_a_length()
            return b.op(tfl.SelectV2Op, b.op(tfl.EqualOp, like, like), value, value)
        value = b.reshape(value, small) if small != facts(value).shape else value
        times = [n if m == 1 else 1 for m, n in pairs]
        return b.op(tfl.TileOp, value, b.ints(times)) if max(times, default=1) > 1 else value

    def _elementwise(self, name: str, step: Step, shape: Shape) -> Value:
        b, (kind, takes) = self._b, _ELEMENTWISE[name]
        element = dtype_kind(step.result.dtype)
        if (given := dtype_kind(step.operands[-1].dtype)) not in takes or element not in _ALL:
            wrong = given if given not in takes else element
            raise Unknown(f"it needs {kind.declaration.builtin} in {wrong}")
        values = [*map(self.whole if kind is tfl.Atan2Op else self.value, step.operands)]
        shapes = [(1,) * (len(shape) - len(s)) + s for s in map(ranked_shape, values)]
        if len(shape) <= RANK or len({ranked_shape(x) for x in values}) == 1:
            return b.op(kind, *values, element=element)
        # Several kernels broadcast only up to rank 4.
        axes = list(zip(*shapes, strict=True))
        roles = [tuple(n == 1 for n in ns) if set(ns) != {1} else None for ns in axes]
        if not (grouping := Grouping(roles)).fits:
            raise Unknown(f"it broadcasts along more than {RANK} groups of axes")
        made = b.op(kind, *(grouping.of(b, x) for x in values), element=element)
        return b.reshape(made, [next((n for n in ns if n != 1), 1) for ns in axes])

    def _builtin(
        self, shape: Shape, *operands: Tensor, kind: type[tfl.LiteOp], **options: Any
    ) -> Value:
        return self._b.op(kind, *map(self.whole, operands), shape=shape, **options)

    def _broadcast_in_dim(self, shape: Shape, x: Tensor, broadcast_dimensions: list[int]) -> Value:
        value = self.value(x)
        small = ranked_shape(value)
        axes = broadcast_dimensions[x.rank - len(small) :]
        if axes == list(range(len(shape) - len(small), len(shape))):
            return value
        lengths = dict(zip(axes, small, strict=True))
        return self._b.reshape(value, [lengths.get(axis, 1) for axis in range(len(shape))])

    def _reshape(self, shape: Shape, x: Tensor) -> Value:
        if shape.count(DYNAMIC) > 1:
            raise depends_on_a_length()
        return self._b.reshape(self.whole(x), shape)

    def _transpose(self, shape: Shape, x: Tensor, permutation: list[int]) -> Value:
        if x.rank > _MOST_TRANSPOSED_AXES:
            raise Unknown(f"LiteRT transposes a rank of at most {_MOST_TRANSPOSED_AXES}")
        return self._b.transpose(self.whole(x), permutation)

    def _reverse(self, shape: Shape, x: Tensor, dimensions: list[int]) -> Value:
        value = self.whole(x)
        for axis in dimensions:
            value = self._b.op(tfl.ReverseV2Op, value, self._b.ints([axis]))
        return value

    def _concatenate(self, shape: Shape, *parts: Tensor, dimension: int) -> Value:
        return self._b.concatenation([*map(self.whole, parts)], dimension)

    def _reduce(
        self, shape: Shape, x: Tensor, _: Tensor, *, combine: str, dimensions: list[int]
    ) -> Value:
        return self._b.op(_REDUCTIONS[combine], self.whole(x), self._b.ints(dimensions))

    def _slice(
        self,
        shape: Shape,
        x: Tensor,
        start_indices: list[int],
        limit_indices: list[int | None],
        strides: list[int],
    ) -> Value:
        return self._sliced(self.whole(x), [*map(slice, start_indices, limit_indices, strides)])

    def _sliced(self, value: Value, slices: Sequence[slice]) -> Value:
        b = self._b
        cut = {axis: s for axis, s in enumerate(slices) if s != slice(0, None, 1)}
        if not cut:
            return value
        shape = ranked_shape(value)
        if len(shape) > _MOST_SLICED_AXES:
            for axis, s in cut.items():
                grouping = Grouping.around(shape, [axis])
                only = grouping.spread({axis: s}, [slice(0, None, 1)] * RANK)
                part = self._sliced(grouping.of(b, value), only)
                shape = tfl.with_length(shape, axis, ranked_shape(part)[grouping.axis(axis)])
                value = b.reshape(part, shape)
            return value
        starts, steps = [s.start for s in slices], [s.step for s in slices]
        if max(steps) == 1 and DYNAMIC not in shape:
            sizes = [len(range(n)[s]) for n, s in zip(shape, slices, strict=True)]
            return b.slice(value, starts, sizes)
        bounds = map(b.ints, (starts, [s.stop or 0 for s in slices], steps))
        mask = sum(1 << axis for axis, s in enumerate(slices) if s.stop is None)
        return b.op(tfl.StridedSliceOp, value, *bounds, end_mask=mask)

    def _pad(
        self,
        shape: Shape,
        x: Tensor,
        fill: Tensor,
        edge_padding_low: list[int],
        edge_padding_high: list[int],
        interior_padding: list[int],
    ) -> Value:
        b, pairs = self._b, list(zip(edge_padding_low, edge_padding_high, strict=True))
        if any(interior_padding):
            raise Unknown("it pads between the elements")
        cuts = [slice(max(-low, 0), min(high, 0) or None, 1) for low, high in pairs]
        value, amounts = self._sliced(self.whole(x), cuts), np.maximum(pairs, 0).tolist()
        if not np.any(amounts):
            return value
        if len(shape) > RANK:
            padded = {axis: pair for axis, pair in enumerate(amounts) if any(pair)}
            if (grouping := Grouping.around(ranked_shape(value), padded)).fits:
                value, amounts = grouping.of(b, value), grouping.spread(padded, [[0, 0]] * RANK)
        if len(amounts) > _MOST_SLICED_AXES:
            raise Unknown(f"LiteRT pads a rank of at most {_MOST_SLICED_AXES}")
        if fill.array is not None and not fill.array.any():
            value = b.pad(value, amounts)
        else:
            value = b.op(tfl.PadV2Op, value, b.ints(amounts), self.whole(fill))
        return b.reshape(value, shape) if len(amounts) < len(shape) else value
