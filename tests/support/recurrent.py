"""Models of one recurrent layer, with every option that LiteRT's kernels have."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects.builtin import UnitAttr

from support.graphs import build, quantized, tensor, to_tflite
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE

GATES = "input", "forget", "cell", "output"


def variable(b, *shape, of="float32"):
    x = b.constant(np.zeros(shape), of)
    x.op.attributes[IS_VARIABLE] = UnitAttr()
    return x


class Parts:
    """Seeded operands. `weights` is float32, float16, dequantized, int8 or uint8."""

    def __init__(self, b, weights="float32", seed=0):
        self.b, self.kind, self.rng = b, weights, np.random.default_rng(seed)

    def vector(self, n):
        return self.b.constant(self.rng.uniform(-1, 1, n), "float32")

    def weights(self, *shape):
        b, size = self.b, self.rng.uniform(0.7, 1.2) / shape[-1] ** 0.5
        steps = self.rng.integers(-127, 128, shape).astype(np.int8)
        if self.kind in ("float32", "float16"):
            return b.dequantize(b.constant(steps * size / 127, self.kind))
        if self.kind == "uint8":
            return b.constant(steps.view(np.uint8), quantized(size / 127, signed=False))
        stored = b.constant(steps, quantized(size / 127))
        return stored if self.kind == "int8" else b.dequantize(stored)

    def lstm(self, batch, depth, units, features, aux_depth=0):
        """`features` has some of cifg, peephole, projection, projection_bias, norm and diagonal."""
        width = units + 1 if "projection" in features else units
        found = {}
        for gate in GATES["cifg" in features :]:
            found[f"input_to_{gate}_weights"] = self.weights(units, depth)
            found[f"recurrent_to_{gate}_weights"] = (
                self.vector(units) if "diagonal" in features else self.weights(units, width)
            )
            found["cell_bias" if gate == "cell" else f"{gate}_gate_bias"] = self.vector(units)
            if "peephole" in features and gate != "cell":
                found[f"cell_to_{gate}_weights"] = self.weights(units)
            if "norm" in features:
                found[f"{gate}_layer_norm_coefficients"] = self.vector(units)
            if aux_depth:
                found[f"aux_input_to_{gate}_weights"] = self.weights(units, aux_depth)
        if "projection" in features:
            found["projection_weights"] = self.weights(width, units)
            if "projection_bias" in features:
                found["projection_bias"] = self.vector(width)
        found["input_activation_state"] = variable(self.b, batch, width)
        return found | {"input_cell_state": variable(self.b, batch, units)}

    def rnn(self, batch, depth, units):
        weights = self.weights(units, depth), self.weights(units, units)
        return [*weights, self.vector(units), variable(self.b, batch, units)]


def _by_name(b, kind, operands, **options):
    listed = [operands.get(slot.name) or b.none() for slot in kind.declaration.operands]
    return list(b.ops(kind, *listed, **options))


def layer(
    kind, features=(), *, weights="float32", batch=2, steps=3, depth=5, units=6, aux=None, **options
):
    """Return a model of one layer. `aux` is "weighted", or "backward" for one with no weights."""
    is_sequence = "time_major" in kind.declaration.options
    if is_sequence:
        options.setdefault("time_major", False)
    lead = (
        ((steps, batch) if options["time_major"] else (batch, steps)) if is_sequence else (batch,)
    )
    aux_depth = depth * (aux == "weighted")
    options.setdefault("fused_activation_function", "TANH")

    def body(b, x, other=None):
        parts = Parts(b, weights)
        if issubclass(kind, tfl.OneWayLSTM):
            operands = parts.lstm(batch, depth, units, features)
            shapes = [(*lead, units + ("projection" in features))]
            return _by_name(b, kind, {"input": x, **operands}, shapes=shapes, **options)
        if kind is tfl.BidirectionalSequenceLSTMOp:
            operands = {"input": x, "aux_input": other}
            for side in ("fw_", "bw_"):
                own = parts.lstm(batch, depth, units, features, aux_depth)
                operands |= {side + name: value for name, value in own.items()}
            return _by_name(b, kind, operands, **options)
        if kind is tfl.BidirectionalSequenceRNNOp:
            operands = [*parts.rnn(batch, depth, units), *parts.rnn(batch, depth, units)]
            operands += [other] if other else []
            operands += [parts.weights(units, depth) for _ in range(2 if aux_depth else 0)]
        elif kind is tfl.SVDFOp:
            filters = units * options.setdefault("rank", 2)
            operands = [parts.weights(filters, depth), parts.weights(filters, steps)]
            operands += [b.none() if "no_bias" in features else parts.vector(units)]
            operands += [variable(b, batch, filters * steps)]
        elif kind is tfl.BasicLSTMOp:
            operands = [variable(b, batch, units), parts.weights(4 * units, depth + units)]
            operands += [parts.vector(4 * units), variable(b, batch, units)]
            return b.ops(kind, x, *operands, kernel_type="BASIC", **options)[0]
        else:
            operands = parts.rnn(batch, depth, units)
        return list(b.ops(kind, x, *operands, **options))

    return build(body, *[tensor(*lead, depth)] * (2 if aux else 1))


def run_in_turn(module, calls):
    """Return the outputs of each call, on one interpreter with LiteRT's own kernels."""
    interpreter = Interpreter(
        model_content=module if isinstance(module, bytes) else to_tflite(module),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    inputs, found = [x["index"] for x in interpreter.get_input_details()], []
    for index, array in zip(inputs, calls[0], strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for arrays in calls:
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        found.append([interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()])
    return found
