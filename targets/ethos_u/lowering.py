"""The jobs that Vela makes of each op, and the tensors between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape, Value, bits, facts, is_absent
from xtac.targets.ethos_u.cycles import (
    BRICK,
    BYTES_PER_FILTER,
    Job,
    Map,
    Size,
    Unit,
    rounded,
    timing,
    weights_per_filter,
)
from xtac.targets.ethos_u.hardware import Mode, Npu
from xtac.targets.ethos_u.layout import ACTIVATIONS, JOINS, SLICES, Layout, is_reshape
from xtac.targets.ethos_u.operands import (
    data_operands,
    is_stored,
    kernel_size,
    shape_of,
    weights_of,
)
from xtac.targets.verdicts import Answer, Verdict

_LONGEST_STRIDE = 3
_SAMPLED_WEIGHTS = 2048
_STEPS_OF_A_RECIPROCAL = 22
_GATE_STEPS = 12
"""The small jobs of one turn of an LSTM, besides its products."""
_ROWS_OF_AN_ARG_MAX = 4


@dataclass(eq=False)
class Temporary:
    """A tensor that exists only between the jobs of one op."""

    size: int


class Access(NamedTuple):
    tensor: Value | Temporary | None
    map: Map


class Step(NamedTuple):
    job: Job
    times: int
    result: Value | Temporary | None
    operands: tuple[Value | Temporary | None, ...]


def size_of(shape: Shape) -> Size:
    """Return the rows, columns and channels. Leading axes count as rows, and no axis as empty."""
    *rows, columns, channels = (max(n, 1) for n in (1, 1, *shape))
    return math.prod(rows), columns, channels


def stored_bytes(size: Size, item: int, is_bricked: bool) -> int:
    return rounded(size[0] * size[1] * rounded(size[2], BRICK if is_bricked else 1) * item, 16)


def item_of(value: Value) -> int:
    return max(bits(facts(value).kind) // 8, 1)


def _spread(count: int, channels: int) -> Size:
    """Return a squarish image of so many pixels."""
    rows = max(n for n in range(1, min(math.isqrt(count), 64) + 1) if count % n == 0)
    return rows, count // rows, channels


def _flat(count: int) -> Size:
    return _spread(count // BRICK, BRICK) if count % BRICK == 0 else (1, 1, count)


def _compressed(weights: Value | None, count: int, padded: int) -> int:
    """Return their bytes: about their entropy, and that of where the padding is."""
    array, entropy = None if weights is None else constant_array(weights), 8.0 * bool(weights)
    if array is not None and array.size:
        sample = array.flat[:: array.size // _SAMPLED_WEIGHTS | 1]
        shares = np.unique(sample, return_counts=True)[1] / len(sample)
        entropy = float(-shares @ np.log2(shares))
    mixed = sum(-n * math.log2(n / padded) for n in (count, padded - count) if n > 0)
    return rounded(int(count * max(entropy, 1) + mixed) // 8 + 1, 16)


def cycles_of(op: Operation, npu: Npu, judge: Callable[[Operation], Verdict]) -> float:
    """Return what `op` takes on the NPU, between the neighbours that it has."""
    layout = Layout.around(op, lambda other: judge(other).answer is Answer.REFUSES)
    steps = Lowering(npu, layout).steps(op)
    return sum(timing(step.job, npu).cycles * step.times for step in steps)


class Lowering:
    def __init__(self, npu: Npu, layout: Layout) -> None:
        self._npu, self._layout, self._rates = npu, layout, npu.accelerator.rates
        self._steps: list[Step] = []

    def steps(self, op: Operation) -> list[Step]:
        """A movement that its neighbours do for it has none."""
        self._steps = []
        if op.results and operands_of(op) and not self._layout.is_fused(op):
            self._lower(op)
        return self._steps

    def copy(self, source: Value, result: Value) -> Step:
        """Return the step that moves all of the smaller of two tensors."""
        size = size_of(shape_of(min(source, result, key=lambda x: facts(x).size)))
        self._add(Unit.POOLING, self._access(result, size), self._access(source, size))
        return self._steps[-1]

    def _access(self, value: Value, size: Size | None = None) -> Access:
        npu, size = self._npu, size or size_of(shape_of(value))
        if is_stored(value):
            return Access(None, Map(size, item_of(value), False, npu.weights_bus))
        is_bricked, bus = self._layout.is_bricked(value), npu.system.sram
        # A cascade passes bricks on in stripes, and so through a cache that is too small for them.
        if npu.mode is Mode.DEDICATED_SRAM and not is_bricked:
            fits = facts(value).byte_size <= npu.cache and self._layout.is_inner(value)
            bus = bus if fits else npu.system.external
        return Access(value, Map(size, item_of(value), is_bricked, bus))

    def _temporary(self, size: Size, item: int, is_bricked: bool = True) -> Access:
        tensor = Temporary(stored_bytes(size, item, is_bricked))
        return Access(tensor, Map(size, item, is_bricked, self._npu.system.sram))

    def _add(
        self,
        unit: Unit,
        result: Access,
        *operands: Access,
        rate: float = 0,
        window: tuple[int, int] = (1, 1),
        stride: tuple[int, int] = (1, 1),
        weights: int = 0,
        times: int = 1,
    ) -> Access:
        is_wide = unit is Unit.ELEMENTWISE and operands[0].map.item >= 4
        rate = self._rates.wide if is_wide else rate or self._rates.plain
        job = Job(unit, result.map, tuple(x.map for x in operands), rate, window, stride, weights)
        self._steps.append(Step(job, times, result.tensor, tuple(x.tensor for x in operands)))
        return result

    def _lower(self, op: Operation) -> None:
        x, result = (*data_operands(op), *operands_of(op))[0], op.results[0]
        if is_reshape(op):
            if self._layout.is_copied(op) and not is_stored(x):
                self.copy(x, result)
        elif isinstance(op, SLICES):
            for piece in op.results:
                if not self._layout.is_read_in_place(piece):
                    self.copy(x, piece)
        elif isinstance(op, JOINS):
            for part in op.values:
                if not self._layout.is_written_in_place(part):
                    self.copy(part, result)
        elif isinstance(op, tfl.Window2D):
            self._window(op, x, result)
        elif isinstance(op, tfl.FullyConnectedOp):
            self._dense(self._access(x), op.filter, self._access(result))
        elif isinstance(op, tfl.BatchMatMulOp):
            self._product(op)
        elif isinstance(op, tfl.SquaredDifferenceOp):
            self._squared_difference(op)
        elif isinstance(op, tfl.Elementwise):
            self._elementwise(op)
        elif isinstance(op, tfl.Reduction):
            self._reduction(op)
        elif isinstance(op, tfl.SoftmaxOp):
            self._softmax(x, result)
        elif isinstance(op, tfl.ArgMaxOp):
            self._arg_max(x, result)
        elif isinstance(op, tfl.Resize) and not self._npu.is_u85:
            self._resize(op)
        elif isinstance(op, tfl.TransposeOp):
            self._transpose(op)
        elif isinstance(op, tfl.OneWayLSTM):
            self._recurrent(op)
        elif not isinstance(op, tfl.SpaceToBatchNdOp | tfl.BatchToSpaceNdOp | tfl.Opaque):
            size = size_of(shape_of(result))
            unit = Unit.TRANSPOSITION if isinstance(op, tfl.TileOp) else Unit.POOLING
            self._add(unit, self._access(result), self._access(x, size))

    def _filters(self, weights: Value | None, x: Map, taps: int, count: int) -> int:
        padded = weights_per_filter(x.size[2], taps, x.item) * rounded(count, 8)
        return _compressed(weights, x.size[2] * taps * count, padded) + BYTES_PER_FILTER * count

    def _window(self, op: tfl.Window2D, x: Value, result: Value) -> None:
        window, stride = kernel_size(op), (max(op.stride_h, 1), max(op.stride_w, 1))
        source, made = (size_of(shape_of(value)[-3:]) for value in (x, result))
        times, taps = max(facts(result).size // math.prod(made), 1), math.prod(window)
        if isinstance(op, tfl.TransposeConvOp):
            stride = 1, 1
        elif max(stride) > _LONGEST_STRIDE:  # A job for each pixel.
            times *= made[0] * made[1]
            source, made, stride = (*window, source[2]), (1, 1, made[2]), (1, 1)
        read, weights = self._access(x, source), 0
        if isinstance(op, tfl.Pool):
            unit = Unit.POOLING
        elif isinstance(op, tfl.DepthwiseConv2DOp) and source[2] == made[2]:
            padded = rounded(taps, 4) * rounded(made[2], 8)
            unit, weights = Unit.DEPTHWISE, _compressed(op.filter, taps * made[2], padded)
            weights += BYTES_PER_FILTER * made[2]
        else:
            assert isinstance(op, tfl.Convolution | tfl.TransposeConvOp)
            depth = min(size_of(shape_of(weights_of(op)))[2], source[2])
            groups = math.gcd(source[2] // depth, made[2])  # A job for each.
            times, made = times * groups, (*made[:2], made[2] // groups)
            read = _resized(read, (*source[:2], source[2] // groups))
            unit, weights = Unit.CONVOLUTION, self._filters(weights_of(op), read.map, taps, made[2])
        written = self._access(result, made)
        self._add(unit, written, read, window=window, stride=stride, weights=weights, times=times)

    def _dense(self, x: Access, weights: Value, result: Access, times: int = 1) -> None:
        channels = result.map.size[2]
        rows = math.prod(result.map.size[:2])
        depth = max(math.prod(x.map.size) // rows, 1)
        x, result = _resized(x, _spread(rows, depth)), _resized(result, _spread(rows, channels))
        size = self._filters(weights, x.map, 1, channels)
        self._add(Unit.CONVOLUTION, result, x, weights=size, times=times)

    def _product(self, op: tfl.BatchMatMulOp) -> None:
        """Before the U85, each column is a multiplication into 32 bits, and a sum."""
        x, y, result = map(self._access, (op.x, op.y, op.output))
        rows, columns, channels = result.map.size
        size = rows, columns, size_of(shape_of(op.x))[1 if op.adj_x else 2]
        if is_stored(op.y) and rows == 1:
            return self._dense(x, op.y, result)
        if op.adj_x:
            x = self._add(Unit.TRANSPOSITION, self._temporary(size, x.map.item, False), x)
        if not op.adj_y:
            y = self._add(Unit.TRANSPOSITION, self._temporary(y.map.size, y.map.item, False), y)
        x, y = _resized(x, size), _resized(y, size)
        if self._npu.is_u85:
            self._add(Unit.CONVOLUTION, result, x, y)
            return None
        terms = self._temporary(size, 4, False)
        terms = Access(terms.tensor, terms.map._replace(bus=None))
        self._add(Unit.ELEMENTWISE, terms, x, y, rate=2 * self._rates.plain, times=channels)
        self._add(Unit.CHANNEL_SUM, _resized(result, (rows, columns, 1)), terms, times=channels)
        self._add(Unit.TRANSPOSITION, result, x, y, times=0)  # They are needed to the end.
        return None

    def _elementwise(self, op: tfl.Elementwise) -> None:
        shape, times = shape_of(op.results[0]), 1
        tensors = [*sorted(operands_of(op), key=is_stored), op.results[0]]
        *operands, result = map(self._access, tensors)
        if self._layout.is_flattened(op):
            size = _flat(facts(op.results[0]).size)
            *operands, result = (
                _resized(x, size) if math.prod(x.map.size) > 1 else x for x in (*operands, result)
            )
        elif any(facts(x).size > 1 and shape_of(x) != shape for x in tensors):
            times = max(math.prod(shape[:-3]), 1)  # A job for each image.
            result = _resized(result, size_of(shape[-3:]))
        is_table = isinstance(op, tfl.LeakyReluOp) and result.map.item == 1
        if is_table or isinstance(op, (*ACTIVATIONS, tfl.QuantizeOp, tfl.CastOp)):
            self._add(Unit.POOLING, result, *operands)
            return
        rates = self._rates
        if isinstance(op, tfl.PReluOp) or (isinstance(op, tfl.LeakyReluOp) and result.map.item > 1):
            # The two sides of zero are scaled apart.
            below = self._temporary(result.map.size, result.map.item)
            self._add(Unit.ELEMENTWISE, below, *operands, rate=rates.multiply, times=times)
            operands = [below, operands[0]]
        if all(facts(x).size < facts(op.results[0]).size for x in tensors[:-1]):
            # Only one operand can be broadcast, so the other is first added to zeros.
            zeros = Access(
                None, Map(result.map.size, result.map.item, False, self._npu.weights_bus)
            )
            wide = self._temporary(result.map.size, operands[0].map.item)
            operands[0] = self._add(Unit.ELEMENTWISE, wide, operands[0], zeros, rate=rates.add)
        is_sum = isinstance(op, tfl.AddOp | tfl.SubOp)
        rate = rates.add if is_sum else rates.multiply if type(op) is tfl.MulOp else rates.plain
        self._add(Unit.ELEMENTWISE, result, *operands, rate=rate, times=times)

    def _squared_difference(self, op: tfl.SquaredDifferenceOp) -> None:
        """It is computed in 32 bits."""
        wide = []
        for x in map(self._access, reversed(operands_of(op))):
            cast = self._add(Unit.POOLING, self._temporary(x.map.size, 4, False), x)
            scaled = self._temporary(x.map.size, 4, x.map.size[2] >= BRICK)
            wide.append(self._add(Unit.ELEMENTWISE, scaled, cast))
        result = self._access(op.output)
        gap = self._add(Unit.ELEMENTWISE, self._temporary(result.map.size, 4), *wide)
        square = self._add(Unit.ELEMENTWISE, self._temporary(result.map.size, 4), gap, gap)
        self._add(Unit.ELEMENTWISE, result, square)

    def _reduction(self, op: tfl.Reduction) -> None:
        """A window covers the reduced axes. A sum then has 32 bits, and is scaled."""
        shape, count = shape_of(op.input), facts(op.output).size or 1
        try:
            last = max(op.reduced_axes(), default=0)
        except Unknown:
            last = len(shape) - 1
        taps = facts(op.input).size // count or 1
        channels = max(math.prod(shape[last + 1 :]), 1)
        rows, width = max(count // channels, 1), max(shape[last], 1) if shape else 1
        window, made = (max(taps // width, 1), width), (rows, 1, channels)
        x = self._access(op.input, (rows * window[0], width, channels))
        if not isinstance(op, tfl.MeanOp | tfl.SumOp):
            self._add(Unit.POOLING, self._access(op.output, made), x, window=window)
            return
        ones = _compressed(None, taps * channels, taps * channels) + BYTES_PER_FILTER * channels
        sums = self._temporary(made, 4, channels >= BRICK)
        self._add(Unit.DEPTHWISE, sums, x, window=window, weights=ones)
        self._add(
            Unit.ELEMENTWISE, self._access(op.output, _flat(count)), _resized(sums, _flat(count))
        )

    def _softmax(self, x: Value, result: Value) -> None:
        source = self._access(x)
        size = rows, columns, channels = source.map.size
        lines, each = (rows * columns, channels, 1), _flat(rows * columns)
        most = self._temporary((rows * columns, 1, 1), source.map.item, False)
        self._add(Unit.POOLING, most, _resized(source, lines), window=(1, channels))
        powers = self._add(Unit.ELEMENTWISE, self._temporary(size, 4), source, rate=1)
        terms = self._add(Unit.ELEMENTWISE, self._temporary(size, 4, False), powers)
        sums = self._add(Unit.CHANNEL_SUM, self._temporary((rows, columns, 1), 4, False), terms)
        share = self._temporary(each, 4)
        self._add(Unit.ELEMENTWISE, share, _resized(sums, each), times=_STEPS_OF_A_RECIPROCAL)
        scaled = self._add(Unit.ELEMENTWISE, self._temporary(size, 4), powers, share, times=2)
        self._add(Unit.ELEMENTWISE, self._access(result), scaled)

    def _arg_max(self, x: Value, result: Value) -> None:
        """Before the U85, each element gets its index as the low bits of 16, and is pooled."""
        source = self._access(x)
        size = rows, columns, channels = source.map.size
        made = self._access(result, _flat(rows * columns))
        if self._npu.is_u85:
            self._add(Unit.CHANNEL_SUM, _resized(made, (rows, columns, 1)), source)
            return
        marked, best = self._temporary(size, 2, False), self._temporary(made.map.size, 2, False)
        self._add(Unit.DEPTHWISE, marked, source, weights=(BYTES_PER_FILTER + 1) * channels)
        step = min(rows * columns, _ROWS_OF_AN_ARG_MAX)
        lines, times = _resized(marked, (step, channels, 1)), -(-rows * columns // step)
        self._add(
            Unit.POOLING, _resized(best, (step, 1, 1)), lines, window=(1, channels), times=times
        )
        self._add(Unit.POOLING, made, best)

    def _resize(self, op: tfl.Resize) -> None:
        """Each job doubles the image. For a bilinear resize, the last has a window."""
        x, result = self._access(op.input), self._access(op.output)
        (rows, columns, channels), made = x.map.size, result.map.size
        if rows == columns == 1:
            zeros = Access(None, Map(made, result.map.item, False, self._npu.weights_bus))
            self._add(Unit.ELEMENTWISE, result, x, zeros, rate=self._rates.add)
            return
        factor = 1
        while max(made[0] / rows, made[1] / columns) > 2.5 * factor:
            factor *= 2
            doubled = self._temporary((rows * factor, columns * factor, channels), x.map.item)
            x = self._add(Unit.POOLING, doubled, x)
        if not isinstance(op, tfl.ResizeBilinearOp):
            self._add(Unit.POOLING, result, x)
        elif op.half_pixel_centers:  # A job for each of the four phases.
            padded = self._temporary((rows + 2, columns + 2, channels), x.map.item, False)
            self._add(Unit.POOLING, padded, x)
            self._add(Unit.DEPTHWISE, result, _resized(padded, made), window=(2, 2), times=4)
        else:
            self._add(Unit.POOLING, result, _resized(x, made), window=(2 * factor, 2 * factor))

    def _transpose(self, op: tfl.TransposeOp) -> None:
        """Before the U85, a job swaps two axes."""
        shape, x = shape_of(op.input), self._access(op.input)
        order = [axis for axis in constant_ints(op.perm) or () if shape[axis:][:1] != (1,)]
        moved = sum(a != b for a, b in zip(order, sorted(order), strict=True))
        for _ in range(0 if self._npu.is_u85 else moved - 2):
            x = self._add(Unit.TRANSPOSITION, self._temporary(x.map.size, x.map.item, False), x)
        self._add(Unit.TRANSPOSITION, self._access(op.output, x.map.size), x)

    def _recurrent(self, op: tfl.OneWayLSTM) -> None:
        """It is unrolled, and fetches its weights in each turn."""
        result = self._access(op.results[0])
        turns, width = math.prod(result.map.size[:2]), result.map.size[2]
        gates = self._temporary((1, 1, 4 * width), 2)
        gate = _resized(gates, (1, 1, width))
        for weights in _matrices(operands_of(op)):
            x = self._access(operands_of(op)[0], (1, 1, size_of(shape_of(weights))[2]))
            self._dense(x, weights, gate, turns)
        self._add(Unit.POOLING, _resized(result, gate.map.size), gate, times=_GATE_STEPS * turns)


def _matrices(values: Sequence[Value]) -> list[Value]:
    return [x for x in values[1:9] if not is_absent(x)]


def _resized(x: Access, size: Size) -> Access:
    return Access(x.tensor, x.map._replace(size=size))
