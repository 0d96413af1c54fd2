"""The four forms that the classic GPU delegate refuses or gets wrong: models with them, and a
search for them that reads a file through LiteRT's own schema."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.gpu_cases import Q, c, graph, x
from support.graphs import quantized
from xtac.dialects import tfl

_OP = schema.BuiltinOperator


def forms_in(data):
    """Return {(subgraph, operator): form} for the bytes of a .tflite file."""
    model, found = schema.ModelT.InitFromPackedBuf(data, 0), {}
    for number, subgraph in enumerate(model.subgraphs):
        stored = [model.buffers[tensor.buffer] for tensor in subgraph.tensors or ()]
        constants = {i for i, held in enumerate(stored) if held.data is not None or held.size}
        for index, op in enumerate(subgraph.operators or ()):
            code = model.operatorCodes[op.opcodeIndex]
            kind = max(code.builtinCode, code.deprecatedBuiltinCode)
            tensors = [subgraph.tensors[i] for i in op.inputs] if op.inputs is not None else []
            ranks = {
                at: np.size(tensor.shape) * (tensor.shape is not None)
                for at, tensor in enumerate(tensors)
                if op.inputs[at] in constants
            }
            options, where = op.builtinOptions, (number, index)
            if kind == _OP.DEQUANTIZE and ranks and tensors[0].type == schema.TensorType.FLOAT16:
                constants.add(op.outputs[0])
            elif kind == _OP.BATCH_MATMUL and options and (options.adjX or options.adjY):
                found[where] = "adjoint"
            elif kind == _OP.BATCH_MATMUL and ranks.get(1, 2) != 2:
                found[where] = "constant factor"
            elif kind == _OP.CONCATENATION and min(ranks.values(), default=4) < 4:
                found[where] = "joined constant"
            elif kind == _OP.TRANSPOSE and code.version > 4:
                found[where] = "new transpose"
    return found


def product(left, right, **options):
    def body(b, *operands):
        return b.op(tfl.BatchMatMulOp, *operands, **options)

    return graph(body, left, right)


def joined(*operands, axis=1):
    return graph(lambda b, *values: b.concatenation(values, axis), *operands)


def transposed(kind):
    return graph(lambda b, v: b.op(tfl.TransposeOp, v, b.ints([0, 2, 1])), x(2, 4, 8, of=kind))


def through_int16(b, value):
    return b.cast(b.transpose(b.cast(value, "int16"), [0, 2, 1]), "int32")


def models():
    """Each has a form, or gets one from the cure for what the accelerator refuses."""
    wide = {"element": quantized(0.2)}
    by_row = quantized([0.01, 0.02, 0.03, 0.04], axis=1)
    return {
        "adj_x": product(x(2, 8, 3), x(2, 8, 4), adj_x=True),
        "adj_y": product(x(2, 2, 3, 8), x(2, 2, 5, 8), adj_y=True),
        "both, of matrices": product(x(8, 3), x(5, 8), adj_x=True, adj_y=True),
        "adj_y, dynamic": product(x(1, -1, 8), x(1, -1, 8), adj_y=True),
        "adj_y, int8": product(
            x(1, 3, 8, of=Q), x(1, 4, 8, of=Q), adj_y=True, element=quantized(1)
        ),
        "adj_y, constant": product(x(2, 3, 8), c(4, 8), adj_y=True),
        "adj_y, float16": product(x(2, 3, 8), c(4, 8, of="float16"), adj_y=True),
        "adj_y, int8 weights": product(x(1, 3, 8), c(4, 8, of=Q), adj_y=True),
        "adj_y, scaled rows": product(x(1, 3, 8), c(1, 4, 8, of=by_row), adj_y=True),
        "constant on the left": product(c(4, 8), x(2, 8, 3)),
        "constants on the left": product(c(2, 4, 8), x(2, 8, 3)),
        "unit batch": product(x(1, -1, 8), c(1, 8, 4)),
        "unit batch, float16": product(x(1, 3, 8), c(1, 8, 4, of="float16")),
        "unit batch, higher rank": product(x(3, 8), c(1, 1, 8, 4)),
        "batch": product(x(3, 2, 8), c(3, 8, 4)),
        "batch, int8": product(x(3, 2, 8, of=Q), c(3, 8, 4, of=Q), **wide),
        "batch, dynamic rows": product(x(3, -1, 8), c(3, 8, 4)),
        "batch, dynamic outer axis": product(x(-1, 3, 2, 8), c(3, 8, 4)),
        "two batch axes": product(x(2, 1, 2, 8), c(2, 3, 8, 4)),
        "class token": joined(c(1, 1, 8), x(1, 5, 8)),
        "class token, int8": joined(c(1, 1, 8, of=Q), x(1, 5, 8, of=Q)),
        "class token, float16": joined(c(1, 1, 8, of="float16"), x(1, 5, 8)),
        "class token, dynamic": joined(c(1, 1, 8), x(1, -1, 8)),
        "joined columns": joined(x(3, 5), c(3, 2)),
        "joined integers": joined(x(3, of="int32"), c(2, of="int32"), axis=0),
        "guarded integers": joined(x(3, 5, of="int32"), c(3, 2, of="int32")),
        "guarded integers, dynamic": joined(c(1, 1, 8, of="int32"), x(1, -1, 8, of="int32")),
        "transposed int16": graph(through_int16, x(2, 4, 8, of="int32")),
        "transposed float16": transposed("float16"),
    }
