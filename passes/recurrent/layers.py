"""Each recurrent layer as plain ops that are given its state, and give the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Shape, Value, dims, facts, is_absent, rank
from xtac.dialects.tfl.builder import Builder
from xtac.passes.recurrent.cells import Cell, LSTMCell, RNNCell, activated, clamp, dense, is_integer
from xtac.passes.recurrent.steps import Stepper
from xtac.passes.recurrent.weights import joined, real

_TwoWay = tfl.BidirectionalSequenceLSTMOp | tfl.BidirectionalSequenceRNNOp


class Expansion:
    """The ops of one layer. `read` gives the floats in a variable tensor. Raises `Unknown`."""

    def __init__(
        self, op: tfl.Recurrent, b: Builder, stepper: Stepper, read: Callable[[Value], Value]
    ) -> None:
        self._op, self._b, self._stepper, self._read = op, b, stepper, read
        self._is_time_major = op.option_values().get("time_major", True)
        self._has_steps = "time_major" in op.declaration.options
        self.written: dict[Value, Value] = {}
        """The floats that each variable tensor is left with, in any shape."""
        made = self._outputs()
        if len(made) != len(op.results):
            raise Unknown(f"it should have {len(made)} results; it has {len(op.results)}")
        elements = (facts(result).element for result in op.results)
        self.results = [*map(b.quantize, made, elements)]

    def _outputs(self) -> list[Value]:
        op = self._op
        if isinstance(op, tfl.SVDFOp):
            return [self._svdf(op)]
        if isinstance(op, tfl.BasicLSTMOp):
            return self._basic_lstm(op)
        if isinstance(op, _TwoWay):
            return self._both_ways(op)
        assert isinstance(op, tfl.OneWayLSTM | tfl.OneWayRNN)
        cell = LSTMCell(op) if isinstance(op, tfl.OneWayLSTM) else RNNCell(op, *op.operands[1:5])
        return [self._as_given(self._run(cell, [op.input]))]

    def _both_ways(self, op: _TwoWay) -> list[Value]:
        cells: list[Cell]
        if isinstance(op, tfl.BidirectionalSequenceLSTMOp):
            cells = [LSTMCell(op, "fw_"), LSTMCell(op, "bw_")]
        else:
            cells = [RNNCell(op, *op.operands[1:5], op.fw_aux_weights)]
            cells.append(RNNCell(op, *op.operands[5:9], op.bw_aux_weights))
        if fault := _kernel_fault(op, cells[0]):
            raise Unknown(f"LiteRT's kernel does not compute what the layer means: {fault}")
        given = [x for x in (op.input, op.aux_input) if not is_absent(x)]
        inputs = [given, given]
        if len(cells[0].feeds) == 1:
            # An auxiliary input with no weights is the backward cell's, but one kernel ignores it.
            is_ignored = isinstance(op, tfl.BidirectionalSequenceRNNOp) and not op.time_major
            inputs = [given[:1], given[:1] if is_ignored else given[-1:]]
        outputs = [*map(self._run, cells, inputs, (False, True))]
        if op.merge_outputs:
            outputs = [self._b.concatenation(outputs, 3)]
        return [*map(self._as_given, outputs)]

    def _run(self, cell: Cell, inputs: Sequence[Value], backwards: bool = False) -> Value:
        if len(inputs) != len(cell.feeds):
            raise Unknown("it has auxiliary weights, and no auxiliary input")
        batch = cell.batch
        shapes = [(1, 1, batch, width) for width in cell.widths]
        state = [*map(self._state, cell.variables, shapes)]
        depths = (ranked_shape(feed.matrices[0])[-1] for feed in cell.feeds)
        drive = cell.drive(self._b, [*map(partial(self._sequence, batch), inputs, depths)])
        outputs, last = self._stepper.run(self._b, cell, drive, state, backwards)
        self.written.update(zip(cell.variables, last, strict=True))
        return outputs

    def _state(self, variable: Value, shape: Shape) -> Value:
        if 0 in shape:
            raise Unknown("its state is empty")
        return self._b.reshape(self._read(variable), shape)

    def _sequence(self, batch: int, x: Value, depth: int) -> Value:
        """The state and the weights fix all but the steps, so the reshape raises on a resize."""
        b, shape, steps = self._b, facts(x).shape, 1
        if shape is not None and len(shape) != 2 + self._has_steps:
            raise Unknown(f"its input has rank {len(shape)}")
        if self._has_steps:
            steps = shape[not self._is_time_major] if shape else DYNAMIC
        if not steps:
            raise Unknown("it has no steps")
        if self._is_time_major or 1 in (batch, steps):
            return b.reshape(b.dequantize(x), (1, steps, batch, depth))
        return b.transpose(b.reshape(b.dequantize(x), (1, batch, steps, depth)), (0, 2, 1, 3))

    def _as_given(self, y: Value) -> Value:
        """Return a sequence in the layout of the layer's input."""
        y = y if self._is_time_major else self._b.transpose(y, (0, 2, 1, 3))
        return self._b.reshape(y, ranked_shape(y)[2 - self._has_steps :])

    def _svdf(self, op: tfl.SVDFOp) -> Value:
        """The state holds each filter's last responses, oldest first."""
        b, variable = self._b, op.activation_state
        if rank(op.time_weights) != 2 or op.rank < 1 or not facts(op.time_weights).size:
            raise Unknown("its weights do not fit it")
        filters, memory = ranked_shape(op.time_weights)
        batch, units = facts(variable).size // (filters * memory), filters // op.rank
        state = self._state(variable, (1, batch, filters, memory))
        x = self._sequence(batch, op.input, ranked_shape(op.feature_weights)[-1])
        newest = clamp(b, 0, variable)(dense(op, [op.feature_weights]).made_in(b)(x))
        older = (
            [b.slice(state, (0, 0, 0, 1), (1, batch, filters, memory - 1))] if memory > 1 else []
        )
        state = b.concatenation([*older, b.reshape(newest, (1, batch, filters, 1))], 3)
        self.written[variable] = state
        times = b.constant(real(op.time_weights).reshape(1, 1, filters, memory))
        terms = b.reshape(b.op(tfl.MulOp, state, times), (1, batch, units, op.rank * memory))
        y = b.op(tfl.SumOp, terms, b.ints((3,)), keep_dims=True)
        if (bias := joined([op.input_gate_bias])) is not None:
            y = b.op(tfl.AddOp, y, b.constant(bias.reshape(1, 1, -1, 1)))
        # The integer kernel has no activation but the limits of its result.
        function = "NONE" if is_integer(op) else op.fused_activation_function
        return b.reshape(activated(b, function, y), (batch, units))

    def _basic_lstm(self, op: tfl.BasicLSTMOp) -> list[Value]:
        b = self._b
        mul, logistic, tanh = (partial(b.op, x) for x in (tfl.MulOp, tfl.LogisticOp, tfl.TanhOp))
        if is_integer(op):
            raise Unknown("it is a basic LSTM of integers")
        both = b.concatenation([op.input, self._read(op.prev_activ_input)], -1)
        sums = dense(op, [op.weights_input], real(op.biases_input)).made_in(b)(both)
        admit, news, forget, output = b.ops(tfl.SplitOp, b.ints(rank(sums) - 1), sums, num_splits=4)
        kept = mul(logistic(forget), self._read(op.prev_state_input))
        cell = b.op(tfl.AddOp, mul(logistic(admit), tanh(news)), kept)
        hidden = mul(logistic(output), tanh(cell))
        self.written |= {op.prev_activ_input: hidden, op.prev_state_input: cell}
        return [hidden, cell, both, sums]


def _kernel_fault(op: _TwoWay, forward: Cell) -> str | None:
    if isinstance(op, tfl.BidirectionalSequenceLSTMOp):
        strays = op.merge_outputs and not op.time_major and forward.batch > 1
        return "with merged outputs and a batch first, it reads past its state" if strays else None
    if op.time_major and facts(op.fw_weights).quantization:
        return "with quantized weights and time first, it runs the sequence once for each step"
    if not is_absent(op.aux_input) and dims(op.aux_input) != dims(op.input):
        return "it takes the auxiliary input to be as deep as the other"
    return None
