"""Telling a wrong result from one that the graph itself leaves undecided.

An equation may round floats in another order. After FLOOR, a comparison, a QUANTIZE or a
cancellation, that can move an output past any tolerance. So the input graph is run again with each
float32 tensor shaken by a few units in the last place. An element is excused only for as far as
that moves that very element, and integer arithmetic is never shaken.
"""

import numpy as np

from xtac.compiler.tflite.importer import import_tflite
from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.builder import Builder

SHAKES = 16
_SHAKE = 2.0**-20
_MARGIN = 2


def shaken(model, seed):
    """Return the module of a .tflite file, with rounding errors added to what it computes."""
    module, rng = import_tflite(memoryview(model)), np.random.default_rng(seed)
    for op in list(module.walk()):
        if is_tensor_source(op) or isinstance(op, tfl.Movement):
            continue
        for result in op.results:
            found = facts(result)
            if found.kind == "float32" and found.shape is not None:
                uses, made = list(result.uses), []
                b = Builder(made.append)
                factor = 1 + _SHAKE * rng.uniform(-1, 1, [abs(n) for n in found.shape])
                y = b.op(tfl.MulOp, result, b.constant(factor, "float32"), shape=found.shape)
                op.parent.insert_ops_after(made, op)
                for use in uses:
                    use.operation.operands[use.index] = y
    return module


def excused(wanted, got, shaken_outputs):
    """Return `got`, with `wanted` in the places that shaking moves about as far."""
    if wanted.shape != got.shape:
        return got
    a, b = wanted.astype(np.float64), got.astype(np.float64)
    moves = np.max([np.abs(other.astype(np.float64) - a) for other in shaken_outputs], axis=0)
    return np.where(np.abs(b - a) <= _MARGIN * moves, wanted, got)
