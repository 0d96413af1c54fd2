"""Building a StableHLO function from what the definitions of `tf` ops emit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects.attributes import attribute_for
from xtac.dialects.elements import from_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.stablehlo import StableHLO
from xtac.dialects.stablehlo import attributes as a
from xtac.dialects.tensors import Value, dtype_kind, tensor_type
from xtac.dialects.tf.kernels.tensor import Body, Emitter, Tensor, emitting
from xtac.passes.legalize.conversion import ConversionBuilder

_OPS = {op.name.removeprefix("stablehlo."): op for op in StableHLO.operations}
_DIMENSIONS: dict[str, type[a.DimensionNumbers]] = {
    "convolution": a.ConvDimensions,
    "dot_general": a.DotDimensions,
    "gather": a.GatherDimensions,
    "scatter": a.ScatterDimensions,
}
_KEYWORDS = {
    "compare": a.ComparisonDirectionAttr,
    "fft": a.FftTypeAttr,
    "rng_bit_generator": a.RngAlgorithmAttr,
}
_LARGEST_COMPARED = 1024  # Larger constants are shared only if they are the same array.


def _attribute(op: str, value: Any) -> Attribute:
    match value:
        case str():
            return _KEYWORDS[op](value)
        case dict():
            fields = ((k, v if isinstance(v, int) else tuple(v)) for k, v in value.items())
            return _DIMENSIONS[op](tuple(fields))
    return attribute_for(value)


def _type(tensor: Tensor) -> Attribute:
    return tensor_type(dtype_kind(tensor.dtype), tensor.shape)


def _standing_for(tensors: Sequence[Tensor], values: Sequence[Value]) -> list[Tensor]:
    return [Tensor(x.shape, x.dtype, value) for x, value in zip(tensors, values, strict=True)]


class _FunctionEmitter(Emitter):
    def __init__(self, b: ConversionBuilder) -> None:
        self._b = b
        self.constants: dict[Hashable, tuple[Tensor, Operation]] = {}
        """They go at the top, where every region can see them."""

    def _value(self, tensor: Tensor) -> Value:
        if tensor.value is not None:
            return tensor.value
        array = tensor.known()
        key = (
            tensor.shape,
            tensor.dtype,
            array.tobytes() if array.size <= _LARGEST_COMPARED else id(array),
        )
        if key not in self.constants:
            op = _OPS["constant"].create(
                result_types=[_type(tensor)], properties={"value": from_array(array)}
            )
            self.constants[key] = (tensor, op)
        return self.constants[key][1].results[0]

    def region(self, body: Body, terminator: type[Operation]) -> Region:
        parameters, function = body

        def build(*arguments: Value) -> list[Value]:
            return [*map(self._value, function(*_standing_for(parameters, arguments)))]

        return self._b.new_region(map(_type, parameters), build, terminator)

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
        return _standing_for(results, self._b.insert(op))


def emit_function(
    b: ConversionBuilder,
    name: str,
    parameters: Sequence[Tensor],
    compute: Callable[..., Sequence[Tensor]],
) -> FuncOp:
    """Return `compute`, for tensors of the types of `parameters`, as a StableHLO function."""
    emitter = _FunctionEmitter(b)
    with emitting(emitter):
        body = emitter.region((parameters, compute), ReturnOp)
    constants = [op for _, op in reversed(emitter.constants.values())]
    Rewriter.insert_op(constants, InsertPoint.at_start(body.block))
    for op in list(body.walk(reverse=True)):  # No op has an effect beyond its results.
        if op.parent and op.results and all(result.first_use is None for result in op.results):
            op.detach()
            op.drop_all_references()
    assert body.block.last_op is not None
    return FuncOp(name, (body.block.arg_types, body.block.last_op.operand_types), body)
