"""Recurrent layers of integers, with their state in variables. Those of floats are expanded."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i32

from xtac.dialects import tfl
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, dims, facts, is_absent, type_facts
from xtac.dialects.tfl.fixed_functions import gate_logistic, gate_tanh
from xtac.dialects.tfl.numerics import multiplier_and_shift
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import (
    multiplied,
    saturated,
    scale_of,
    scaled,
    shifted_away,
    short_ratio,
    zero_of,
)
from xtac.passes.legalize.tosa.lowering import in_bits, lowers
from xtac.passes.legalize.tosa.variables import read_variable, state_name, write_variable

_MOST_STEPS = 1024
"""Each is unrolled into about 70 ops."""
_GATE_SCALE = 2.0**-12


class _Product:
    """rows @ weights + bias, as a gate takes it: in int32, with each matrix at its own scale."""

    def __init__(
        self,
        source: Value,
        matrices: Sequence[Value],
        scale: float,
        biases: Sequence[Value],
        t: Emitter,
    ) -> None:
        if any(facts(x).kind != "int8" for x in (source, *matrices)):
            raise Unknown("its operands and its weights are not all int8")
        self._weights = t.concat([t.of(w) for w in matrices], 0)
        units, depth = self._weights.shape
        self._weights = self._weights.reshape(units, 1, 1, depth)
        zeros = t.const(np.zeros(units), "int32")
        self._bias = t.concat([t.of(x) for x in biases], 0) if biases else zeros
        self._zeros = t.const([zero_of(source)], "int8"), t.const([0], "int8")
        ratios = [short_ratio((scale_of(w), scale_of(source)), scale) for w in matrices]
        self._factors = [
            multiplier_and_shift(r) for r in ratios for _ in range(units // len(ratios))
        ]
        most_bias = 2**30 if self._bias.array is None else abs(self._bias.array.astype(float)).max()
        self._largest = depth * 255 * 128 + most_bias

    def __call__(self, x: Tensor) -> Tensor:
        rows, units = x.reshape(1, -1, 1, x.shape[-1]), self._weights.shape[0]
        operands = rows, self._weights, self._bias, *self._zeros
        window = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": i32}
        sums = x.t.make("conv2d", *operands, shape=(*rows.shape[:3], units), kind="int32", **window)
        return multiplied(sums, self._factors, largest=self._largest).reshape(*x.shape[:-1], units)


def _in_16_bits(x: Tensor) -> Tensor:
    return x.clamp(-(2**15), 2**15 - 1)


def _through(table: Tensor, x: Tensor) -> Tensor:
    """TABLE would interpolate, where these functions have a rounding error of their own."""
    return table.take(x + 2**15, 0).cast("int32")


@lowers(tfl.UnidirectionalSequenceLSTMOp, when=in_bits(8))
def lstm(op: tfl.UnidirectionalSequenceLSTMOp, t: Emitter) -> Tensor:
    """Gates are in Q3 before their functions, and in Q0 after them."""
    others = *op.operands[9:12], *op.operands[16:18], *op.operands[20:]
    if not all(map(is_absent, others)) or op.diagonal_recurrent_tensors:
        raise Unknown("it has peepholes, a projection or normalisation")
    hidden_type = op.properties.get(tfl.INTERMEDIATES[-1])
    hidden = hidden_type and type_facts(hidden_type).quantization
    output_state, cell_state = op.input_activation_state, op.input_cell_state
    whole_bits = 15 + round(math.log2(scale_of(cell_state)))
    if (
        not isinstance(hidden, Uniform)
        or facts(cell_state).kind != "int16"
        or not 0 <= whole_bits <= 6
    ):
        raise Unknown("its cell is not int16 with up to 6 whole bits, or its result has no scale")
    first = int(is_absent(op.input_to_input_weights))  # Then that gate is 1 less the next.
    x = t.of(op.input) if op.time_major else t.of(op.input).transpose(1, 0, 2)
    (steps, batch, _), units = x.shape, dims(op.output)[-1]
    if steps > _MOST_STEPS:
        raise Unknown(f"it has {steps} steps, and at most {_MOST_STEPS} are unrolled")
    weights, biases = op.operands[1 + first : 5], op.operands[12 + first : 16]
    drive = _in_16_bits(_Product(op.input, weights, _GATE_SCALE, biases, t)(x))
    feedback = _Product(output_state, op.operands[5 + first : 9], _GATE_SCALE, (), t)
    tables = gate_logistic(), gate_tanh(3), gate_tanh(whole_bits)
    logistic, tanh, cell_tanh = (t.const(table, "int16") for table in tables)
    limit = int(min(short_ratio([op.cell_clip], scale_of(cell_state)), 2**15 - 1))
    factor = multiplier_and_shift(short_ratio([2.0**-30], hidden.scales[0]))
    y, cell = (
        read_variable(state_name(s), s, t).reshape(batch, units) for s in (output_state, cell_state)
    )
    cell, results = cell.cast("int32"), []
    for step in range(steps):
        sums = _in_16_bits(drive.part(0, step, 1).reshape(batch, -1) + feedback(y))
        *gates, new, out = (sums.part(1, i * units, units) for i in range(4 - first))
        *taken, kept = (_through(logistic, gate) for gate in gates)
        added = (taken[0] if taken else 2**15 - 1 - kept) * _through(tanh, new)
        cell = _in_16_bits(shifted_away(kept * cell, 15) + shifted_away(added, 15 + whole_bits))
        cell = cell.clamp(-limit, limit) if limit > 0 else cell
        product = _through(logistic, out) * _through(cell_tanh, cell)
        y = multiplied(product, [factor], "int8", zeros=(0, hidden.zero_points[0]), largest=2**30)
        results.append(y.reshape(1, batch, units))
    write_variable(state_name(output_state), y.reshape(*dims(output_state)))
    write_variable(state_name(cell_state), cell.cast("int16").reshape(*dims(cell_state)))
    sequence = t.concat(results, 0)
    return sequence if op.time_major else sequence.transpose(1, 0, 2)


def _wrapping_sum(terms: Tensor) -> Tensor:
    """LiteRT's sum may wrap, where TOSA's would be undefined. Halves of 16 bits do neither."""
    if terms.shape[-1] >= 2**15:
        raise Unknown("its memory is too long")
    high, low = (half.reduce("sum", -1) for half in (terms >> 16, terms & 0xFFFF))
    return high + (low >> 16) << 16 | low & 0xFFFF


@lowers(tfl.SVDFOp, when=in_bits(8))
def svdf(op: tfl.SVDFOp, t: Emitter) -> Tensor:
    """Each filter remembers its last responses. The kernel demands a RELU, and applies none."""
    source, features, times, bias, state = op.operands
    if {facts(times).kind, facts(state).kind} != {"int16"}:
        raise Unknown("its memory is not int16")
    (filters, length), (batch, units) = dims(times), dims(op.output)
    memory = (
        read_variable(state_name(state), state, t).cast("int32").reshape(batch, filters, length)
    )
    newest = _in_16_bits(_Product(source, [features], scale_of(state), (), t)(t.of(source)))
    memory = t.concat([memory, newest.reshape(batch, filters, 1)], 2).part(2, 1, length)
    write_variable(state_name(state), memory.cast("int16").reshape(*dims(state)))
    terms = (memory * t.of(times).cast("int32")).reshape(batch, units, -1)
    if not is_absent(bias):
        terms = t.concat([terms, t.of(bias).reshape(units, 1).broadcast(batch, units, 1)], 2)
    sums = _wrapping_sum(terms).reshape(batch, units)
    factor = short_ratio((scale_of(state), scale_of(times)), scale_of(op.output))
    return saturated(scaled(sums, factor) + zero_of(op.output), "int8")
