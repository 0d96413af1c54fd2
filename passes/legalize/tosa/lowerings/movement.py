"""Constants, and ops that copy elements."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, dims, facts, is_absent, rank, type_facts
from xtac.dialects.tfl.numerics import half_away, scale_and_zero
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import looked_up, zero_of
from xtac.passes.legalize.tosa.lowering import lowers, require_alike
from xtac.passes.legalize.tosa.types import UNSIGNED_OFFSET


def _moved(value: Value, t: Emitter) -> Tensor:
    if facts(value).kind == "complex64":
        raise Unknown("TOSA has no complex numbers, and they are only reshaped")
    return t.of(value)


@lowers(tfl.Constant)
def constant(op: tfl.Constant, t: Emitter) -> Tensor:
    if not tfl.sparse_constant(op.output) and constant_array(op.output) is None:
        is_state = is_mutable(op.output)
        raise Unknown("it is written in place" if is_state else "the file has no data for it")
    return t.of(op.output)


@lowers(tfl.Reshaping, tfl.DensifyOp, tfl.StatsOp)
def reshape(op: tfl.Reshaping, t: Emitter) -> Tensor:
    return t.of(op.input).reshape(*type_facts(t.b.type_of(op.output)).shape or ())


@lowers(tfl.TransposeOp)
def transpose(op: tfl.TransposeOp, t: Emitter) -> Tensor:
    return _moved(op.input, t).transpose(*known_ints(op.perm))


@lowers(tfl.BroadcastToOp)
def broadcast(op: tfl.BroadcastToOp, t: Emitter) -> Tensor:
    return _moved(op.input, t).broadcast(*dims(op.output))


@lowers(tfl.TileOp)
def tile(op: tfl.TileOp, t: Emitter) -> Tensor:
    return _moved(op.input, t).tile(*known_ints(op.multiples))


@lowers(tfl.ReverseV2Op)
def reverse(op: tfl.ReverseV2Op, t: Emitter) -> Tensor:
    x = _moved(op.input, t)
    for axis in sorted({tfl.axis_index(axis, rank(op.input)) for axis in known_ints(op.axis)}):
        x = x.reverse(axis)
    return x


@lowers(tfl.PadOp, tfl.PadV2Op)
def pad(op: tfl.PadOp | tfl.PadV2Op, t: Emitter) -> Tensor:
    x, flat = _moved(op.input, t), known_ints(op.padding)
    amounts = list(zip(flat[::2], flat[1::2], strict=True))
    if isinstance(op, tfl.PadOp) or is_absent(op.constant_values):
        return x.pad(amounts, zero_of(op.output))
    fill = t.of(op.constant_values).array
    if fill is None:
        raise Unknown("the value that it pads with is computed")
    return x.pad(amounts, fill.item())


@lowers(tfl.ConcatenationOp)
def concatenation(op: tfl.ConcatenationOp, t: Emitter) -> Tensor:
    if op.fused_activation_function != "NONE":
        raise Unknown("LiteRT fuses no activation here")
    parts = [x for x in op.values if facts(x).size]
    if facts(op.output).kind == "uint8":  # Only that kernel rescales.
        return t.concat([_at_scale(_moved(x, t), x, op.output) for x in parts], op.axis)
    require_alike(*parts, op.output)
    return t.concat([_moved(x, t) for x in parts], op.axis)


def _at_scale(x: Tensor, source: Value, result: Value) -> Tensor:
    if facts(source).quantization == facts(result).quantization:
        return x
    (given, offset), (made, zero) = scale_and_zero(source), scale_and_zero(result)
    ratio = np.float32(given) * (1 / np.float32(made))
    steps = half_away(np.arange(256, dtype=np.float32) * ratio - np.float32(offset) * ratio)
    return looked_up(x, ((steps + zero).clip(0, 255) - UNSIGNED_OFFSET).astype(np.int8))


@lowers(tfl.SliceOp)
def plain_slice(op: tfl.SliceOp, t: Emitter) -> Tensor:
    return _moved(op.input, t).slice(known_ints(op.begin), dims(op.output))


@lowers(tfl.StridedSliceOp)
def strided_slice(op: tfl.StridedSliceOp, t: Emitter) -> Tensor:
    """TOSA's slice has no strides: an axis is cut into rows, of which the first column is kept."""
    x = _moved(op.input, t)
    entries = [entry for entry in op.constant_subscript() if entry is not None]
    picked = (range(n)[entry] for n, entry in zip(x.shape, entries, strict=True))
    runs = [range(run, run + 1) if isinstance(run, int) else run for run in picked]
    ends = [sorted((run[0], run[-1])) for run in runs]
    x = x.slice([low for low, _ in ends], [high - low + 1 for low, high in ends])
    for axis, run in enumerate(runs):
        if len(run) > 1 and (step := abs(run.step)) > 1:
            rows = x.pad_axis(axis, 0, step - 1).reshape(
                math.prod(x.shape[:axis]) * len(run), step, -1
            )
            x = rows.part(1, 0, 1).reshape(*tfl.with_length(x.shape, axis, len(run)))
        x = x.reverse(axis) if run.step < 0 else x
    return x.reshape(*dims(op.output))


@lowers(tfl.GatherOp)
def gather(op: tfl.GatherOp, t: Emitter) -> Tensor:
    x, indices = _moved(op.params, t), t.of(op.indices)
    axis = tfl.axis_index(op.axis, rank(op.params))
    if (
        indices.array is not None
        and not 0 <= indices.array.min() <= indices.array.max() < x.shape[axis]
    ):
        raise Unknown("an index is out of range")
    batch_axes = op.batch_dims + rank(op.indices) * (op.batch_dims < 0)
    return x.take(indices.cast("int32"), axis, batch_axes)


@lowers(tfl.SelectV2Op)
def select(op: tfl.SelectV2Op, t: Emitter) -> Tensor:
    return t.of(op.condition).choose(_moved(op.x, t), _moved(op.y, t))
