"""Building a StableHLO function from what the definitions of `tf` ops emit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.dialects.attributes import attribute_for
from xtac.dialects.elements import from_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.stablehlo import StableHLO
from xtac.dialects.stablehlo import attributes as a
from xtac.dialects.tensors import Value, dtype_kind, tensor_type
from xtac.dialects.tf.kernels.tensor import Body, Emitter, Tensor, emitting

_OPS = {op.name.removeprefix("stablehlo."): op for op in StableHLO.operations}
_DIMENSIONS: dict[str, type[a.DimensionNumbers]] = {
    "convolution": a.ConvDimensions,
    "dot_general": a.DotDimensions,
    "gather": a.GatherDimensions,
    "scatter": a.ScatterDimensions,
}
_LARGEST_COMPARED = 1024  # Larger constants are shared only if they are the same array.


def _attribute(op: str, value: Any) -> Attribute:
    match value:
        case str():
            return a.ComparisonDirectionAttr(value)
        case dict():
            fields = ((k, v if isinstance(v, int) else tuple(v)) for k, v in value.items())
            return _DIMENSIONS[op](tuple(fields))
    return attribute_for(value)


def _type(tensor: Tensor) -> Attribute:
    return tensor_type(dtype_kind(tensor.dtype), tensor.shape)


class _FunctionEmitter(Emitter):
    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._constants: dict[Hashable, tuple[Tensor, Value]] = {}

    def _value(self, tensor: Tensor) -> Value:
        if tensor.value is not None:
            return tensor.value
        array = tensor.known()
        key = (
            tensor.shape,
            tensor.dtype,
            array.tobytes() if array.size <= _LARGEST_COMPARED else id(array),
        )
        if key not in self._constants:  # At the top, where every region can see it.
            op = _OPS["constant"].create(
                result_types=[_type(tensor)], properties={"value": from_array(array)}
            )
            entry = self._blocks[0]
            entry.insert_op_before(op, entry.first_op) if entry.first_op else entry.add_op(op)
            self._constants[key] = (tensor, op.results[0])
        return self._constants[key][1]

    def region(self, body: Body, terminator: type[Operation]) -> Region:
        parameters, function = body
        block = Block(arg_types=map(_type, parameters))
        self._blocks.append(block)
        pairs = zip(parameters, block.args, strict=True)
        results = function(*(Tensor(x.shape, x.dtype, argument) for x, argument in pairs))
        block.add_op(terminator.create(operands=[self._value(x) for x in results]))
        return Region(self._blocks.pop())

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attributes: Mapping[str, Any],
        regions: Sequence[Body] = (),
    ) -> list[Tensor]:
        if name not in _OPS:
            raise Unknown("only the host can compute it")
        op = _OPS[name].create(
            operands=[self._value(x) for x in operands],
            result_types=[_type(x) for x in results],
            attributes={key: _attribute(name, value) for key, value in attributes.items()},
            regions=[self.region(body, _OPS["return"]) for body in regions],
        )
        self._blocks[-1].add_op(op)
        return [
            Tensor(x.shape, x.dtype, value) for x, value in zip(results, op.results, strict=True)
        ]


def emit_function(
    name: str, parameters: Sequence[Tensor], compute: Callable[..., Sequence[Tensor]]
) -> FuncOp:
    """Return `compute`, for tensors of the types of `parameters`, as a StableHLO function."""
    emitter = _FunctionEmitter()
    with emitting(emitter):
        body = emitter.region((parameters, compute), ReturnOp)
    for op in list(body.walk(reverse=True)):  # No op has an effect beyond its results.
        if op.parent and op.results and all(result.first_use is None for result in op.results):
            op.detach()
            op.drop_all_references()
    assert body.block.last_op is not None
    return FuncOp(name, (body.block.arg_types, body.block.last_op.operand_types), body)
