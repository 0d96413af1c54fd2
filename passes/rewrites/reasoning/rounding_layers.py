"""Float layers with quantized weights, before which a rewrite has to keep the last bits.

LiteRT rounds the input of such a layer to 8 bits, where a last bit can become a step. Each such
layer after it then turns that step into more.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.bodies import ops_run_by
from xtac.passes.framework.rule import Kind

MAGNIFIES = "a later layer rounds its input to 8 bits, which would magnify the error"

_LAYERS = (
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    tfl.Recurrent,
)


def _rounds_its_input(op: Operation) -> bool:
    if op.regions:
        return any(_rounds_its_input(inner) for inner in ops_run_by(op) if not inner.regions)
    is_float = isinstance(op, _LAYERS) and not facts(op.results[0]).quantization
    return is_float and any(facts(x).quantization for x in operands_of(op))


def before_rounding_layers(ops: Sequence[Operation]) -> set[int]:
    """Return the positions of the ops whose results reach such a layer. `ops` are in order."""
    found, read = set[int](), set[object]()
    for position, op in reversed(list(enumerate(ops))):
        if op in read:
            found.add(position)
        if op in read or _rounds_its_input(op):
            read.update(x.owner for inner in op.walk() for x in operands_of(inner))
    return found


def rounds_otherwise(kind: Kind, old: Iterable[Operation], new: Iterable[Operation]) -> bool:
    """Say whether a rule of this kind did more than repeat the same arithmetic on other parts."""
    made = _arithmetic(new)
    if kind is Kind.EXACT or not made:
        return False
    return kind is Kind.CONDITIONAL or made != _arithmetic(old)


def _arithmetic(ops: Iterable[Operation]) -> set[type[Operation]]:
    return {
        type(op)
        for op in ops
        if not (isinstance(op, tfl.Movement | tfl.DequantizeOp) or is_tensor_source(op))
        and any(facts(x).kind == "float32" for x in op.results)
    }
