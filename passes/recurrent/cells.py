"""What each kind of recurrent layer does in one step.

A sequence is [1, steps, batch, channels] here, and one step of it is [1, 1, batch, channels].
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.intervals import type_range
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts, is_absent, rank
from xtac.dialects.tfl.builder import Builder
from xtac.passes.recurrent.weights import Dense, joined, real

Map: TypeAlias = Callable[[Value], Value]
Step: TypeAlias = Callable[[Value, Sequence[Value]], list[Value]]
"""Takes one step of the drive and the state, and gives the next state. Its first is the output."""

_ACTIVATIONS = {
    "TANH": tfl.TanhOp,
    "RELU": tfl.ReluOp,
    "RELU6": tfl.Relu6Op,
    "RELU_N1_TO_1": tfl.Relu1Op,
}
_LEAST_DEVIATION = 1e-4
"""LiteRT's layer norm adds the square of this to the variance."""
_LARGEST_INTEGER_SUM = 8
"""The integer kernel holds a gate in 16 bits, 12 of them after the point."""


def is_integer(op: tfl.Recurrent) -> bool:
    return facts(op.input).quantization is not None


def activated(b: Builder, function: str, x: Value) -> Value:
    if function not in ("NONE", *_ACTIVATIONS):
        raise Unknown(f"its activation is {function}")
    return x if function == "NONE" else b.op(_ACTIVATIONS[function], x)


def clamp(b: Builder, clip: float, stored_in: Value) -> Map:
    """Clamp to +-`clip` if that is positive, and to what an integer layer can keep in its state."""
    low, high = (-clip, clip) if clip > 0 else (-np.inf, np.inf)
    if facts(stored_in).kind == "int8" and clip <= 0:  # Its steps are too coarse to ignore.
        return lambda x: b.dequantize(b.quantize(x, facts(stored_in).element))
    if facts(stored_in).quantization:
        held = type_range(facts(stored_in))
        low, high = max(low, held.low), min(high, held.high)
    if high == np.inf:
        return lambda x: x
    least, most = b.constant(low, "float32"), b.constant(high, "float32")
    return lambda x: b.op(tfl.MinimumOp, b.op(tfl.MaximumOp, x, least), most)


def channels(b: Builder, vector: Array) -> Value:
    return b.constant(vector.reshape(1, 1, 1, -1))


def dense(op: tfl.Recurrent, matrices: Sequence[Value], bias: Array | None = None) -> Dense:
    asymmetric = is_integer(op) or op.option_values()["asymmetric_quantize_inputs"]
    return Dense(matrices, bias, asymmetric)


class Cell(ABC):
    """One direction of a layer."""

    variables: Sequence[Value]
    """The tensors that the layer keeps its state in."""
    widths: Sequence[int]
    """The channels of each."""
    feeds: Sequence[Dense]
    """The products of the input and of the auxiliary input. They need no state."""

    @property
    def batch(self) -> int:
        return facts(self.variables[0]).size // max(self.widths[0], 1)

    def drive(self, b: Builder, sequences: Sequence[Value]) -> Value:
        """Return what the inputs add to the gates, for all steps at once."""
        parts = (feed.made_in(b)(x) for feed, x in zip(self.feeds, sequences, strict=True))
        return reduce(partial(b.op, tfl.AddOp), parts)

    @abstractmethod
    def made_in(self, b: Builder) -> Step:
        """Make the constants, and return what adds one step that shares them."""


class RNNCell(Cell):
    def __init__(
        self, op: tfl.OneWayRNN | tfl.BidirectionalSequenceRNNOp, *operands: Value
    ) -> None:
        """`operands`: the weights, the recurrent ones, the bias, the state, auxiliary weights."""
        weights, self._recurrent, bias, state, *auxiliary = operands
        self._op, self._function = op, op.option_values()["fused_activation_function"]
        self.variables, self.widths = [state], ranked_shape(weights)[:1]
        self.feeds = [dense(op, [weights], real(bias))]
        self.feeds += [dense(op, [x]) for x in auxiliary if not is_absent(x)]

    def made_in(self, b: Builder) -> Step:
        recur = dense(self._op, [self._recurrent]).made_in(b)
        return lambda drive, state: [
            activated(b, self._function, b.op(tfl.AddOp, drive, recur(state[0])))
        ]


class LSTMCell(Cell):
    def __init__(self, op: tfl.LSTMLayer, prefix: str = "") -> None:
        """`prefix` starts the names of this direction's operands."""
        self._op, self._prefix = op, prefix
        self._function = "TANH" if is_integer(op) else op.fused_activation_function
        if self._function == "NONE":
            raise Unknown("with no activation, LiteRT's kernel reads memory that it has not set")
        is_coupled = not self._find("input_to_input_weights")
        self._gates = ("input", "forget", "cell", "output")[is_coupled:]
        self._is_normalized = bool(self._find("forget_layer_norm_coefficients"))
        self._units = ranked_shape(self._get("input_to_output_weights"))[0]
        self.variables = [self._get("input_activation_state"), self._get("input_cell_state")]
        self.widths = [ranked_shape(self._get("recurrent_to_output_weights"))[-1], self._units]
        bias = None if self._is_normalized else joined([*map(self._bias, self._gates)])
        self.feeds = [dense(op, self._of_each_gate("input"), bias)]
        if self._find("aux_input_to_forget_weights"):
            self.feeds.append(dense(op, self._of_each_gate("aux_input")))

    def drive(self, b: Builder, sequences: Sequence[Value]) -> Value:
        total = super().drive(b, sequences)
        saturates = is_integer(self._op) and not self._is_normalized
        return clamp(b, _LARGEST_INTEGER_SUM * saturates, total)(total)

    def _find(self, name: str) -> Value | None:
        operand = getattr(self._op, self._prefix + name, None)
        return None if operand is None or is_absent(operand) else operand

    def _get(self, name: str) -> Value:
        if operand := self._find(name):
            return operand
        raise Unknown(f"the operand '{self._prefix}{name}' is absent")

    def _bias(self, gate: str) -> Value:
        return self._get("cell_bias" if gate == "cell" else f"{gate}_gate_bias")

    def _of_each_gate(self, source: str) -> list[Value]:
        return [self._get(f"{source}_to_{gate}_weights") for gate in self._gates]

    def made_in(self, b: Builder) -> Step:
        add, mul = partial(b.op, tfl.AddOp), partial(b.op, tfl.MulOp)
        recur, project = self._recurrence(b), self._projection(b)
        gates = {gate: self._gate(b, gate) for gate in self._gates}
        clip = clamp(b, self._op.cell_clip, self.variables[1])
        last_axis, one = b.ints(3), b.constant(1.0)

        def step(drive: Value, state: Sequence[Value]) -> list[Value]:
            hidden, cell = state
            parts = b.ops(tfl.SplitOp, last_axis, add(drive, recur(hidden)), num_splits=len(gates))
            sums = dict(zip(gates, parts, strict=True))

            def opening(gate: str) -> Value:
                return gates[gate](sums[gate], cell)

            forget = opening("forget")
            admit = opening("input") if "input" in gates else b.op(tfl.SubOp, one, forget)
            cell = clip(add(mul(forget, cell), mul(admit, opening("cell"))))
            return [project(mul(opening("output"), activated(b, self._function, cell))), cell]

        return step

    def _recurrence(self, b: Builder) -> Map:
        weights = self._of_each_gate("recurrent")
        if all(rank(x) == 2 for x in weights):
            return dense(self._op, weights).made_in(b)
        if any(rank(x) != 1 or facts(x).kind != "float32" for x in weights):
            raise Unknown("its recurrent weights are neither all matrices nor all float diagonals")
        diagonals = channels(b, np.concatenate([*map(real, weights)]))
        times = b.ints((1, 1, 1, len(weights)))
        return lambda hidden: b.op(tfl.MulOp, b.op(tfl.TileOp, hidden, times), diagonals)

    def _projection(self, b: Builder) -> Map:
        weights, bias = self._find("projection_weights"), self._find("projection_bias")
        clip = clamp(b, self._op.proj_clip if weights else 0, self.variables[0])
        if not weights:
            return clip
        product = dense(self._op, [weights], real(bias) if bias else None).made_in(b)
        return lambda x: clip(product(x))

    def _gate(self, b: Builder, gate: str) -> Callable[[Value, Value], Value]:
        """Return what opens a gate, given its sum and the cell."""
        found = self._find(f"cell_to_{gate}_weights")
        peephole = channels(b, real(found)) if found else None
        if self._is_normalized:
            normalize, bias = _normalization(b), channels(b, real(self._bias(gate)))
            scale = channels(b, real(self._get(f"{gate}_layer_norm_coefficients")))

        def opening(x: Value, cell: Value) -> Value:
            if peephole:
                x = b.op(tfl.AddOp, x, b.op(tfl.MulOp, cell, peephole))
            if self._is_normalized:
                x = b.op(tfl.AddOp, b.op(tfl.MulOp, normalize(x), scale), bias)
            return activated(b, self._function, x) if gate == "cell" else b.op(tfl.LogisticOp, x)

        return opening


def _normalization(b: Builder) -> Map:
    """Float16 holds neither large squares nor 1e-8, so there each row is scaled down first."""
    axis, is_half = b.ints((3,)), b.precision is Precision.FP16
    least = b.constant(_LEAST_DEVIATION if is_half else _LEAST_DEVIATION**2)

    def along(kind: type[tfl.Reduction], x: Value) -> Value:
        return b.op(kind, x, axis, keep_dims=True)

    def normalize(x: Value) -> Value:
        x, floor = b.op(tfl.SubOp, x, along(tfl.MeanOp, x)), least
        if is_half:
            size = b.op(tfl.MaximumOp, along(tfl.ReduceMaxOp, b.op(tfl.AbsOp, x)), least)
            x, floor = b.op(tfl.DivOp, x, size), b.op(tfl.SquareOp, b.op(tfl.DivOp, least, size))
        variance = b.op(tfl.AddOp, along(tfl.MeanOp, b.op(tfl.SquareOp, x)), floor)
        return b.op(tfl.MulOp, x, b.op(tfl.RsqrtOp, variance))

    return normalize
