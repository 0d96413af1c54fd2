"""The tables of a .tflite file as plain records, with their fields in the schema's order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xtac.compiler.formats.tflite.operators import UNION_MEMBERS
from xtac.compiler.formats.tflite.table_writer import Outside
from xtac.compiler.formats.tflite.tables import Tables, Union, table_of, wire
from xtac.dialects.elements import Bytes

Ints = tuple[int, ...]
Floats = tuple[float, ...]


def _union(*members: type) -> Union:
    return Union({number: table_of(member) for number, member in enumerate(members, 1)})


def _many(item: type) -> Any:
    return wire(Tables(table_of(item)))


@dataclass(slots=True, eq=False, repr=False)
class CustomQuantization:
    custom: Bytes | None = wire("bytes")


@dataclass(slots=True, eq=False, repr=False)
class BlockwiseQuantization:
    scales: int = wire("i")
    zero_points: int = wire("i")
    block_size: int = wire("i")
    block_shape: Ints | None = wire("[i")


@dataclass(slots=True, eq=False, repr=False)
class MultiAxisQuantization:
    scales: int = wire("i")
    zero_points: int = wire("i")
    block_size: int = wire("i")
    quantized_dimensions: Ints | None = wire("[i")


DETAILS = (CustomQuantization, BlockwiseQuantization, MultiAxisQuantization)


@dataclass(slots=True, eq=False, repr=False)
class QuantizationParameters:
    min: Floats | None = wire("[f")
    max: Floats | None = wire("[f")
    scale: Floats | None = wire("[f")
    zero_point: Ints | None = wire("[q")
    details_type: int = wire("B")
    details: CustomQuantization | BlockwiseQuantization | MultiAxisQuantization | None = wire(
        _union(*DETAILS)
    )
    quantized_dimension: int = wire("i")


@dataclass(slots=True, eq=False, repr=False)
class Int32Vector:
    values: Ints | None = wire("[i")


@dataclass(slots=True, eq=False, repr=False)
class Uint16Vector:
    values: Ints | None = wire("[H")


@dataclass(slots=True, eq=False, repr=False)
class Uint8Vector:
    values: Ints | None = wire("[B")


IndexVector = Int32Vector | Uint16Vector | Uint8Vector
INDEX_VECTORS = (Int32Vector, Uint16Vector, Uint8Vector)


@dataclass(slots=True, eq=False, repr=False)
class DimensionMetadata:
    format: int = wire("b")
    dense_size: int = wire("i")
    array_segments_type: int = wire("B")
    array_segments: IndexVector | None = wire(_union(*INDEX_VECTORS))
    array_indices_type: int = wire("B")
    array_indices: IndexVector | None = wire(_union(*INDEX_VECTORS))


@dataclass(slots=True, eq=False, repr=False)
class SparsityParameters:
    traversal_order: Ints | None = wire("[i")
    block_map: Ints | None = wire("[i")
    dim_metadata: list[DimensionMetadata] | None = _many(DimensionMetadata)


@dataclass(slots=True, eq=False, repr=False)
class VariantSubType:
    shape: Ints | None = wire("[i")
    type: int = wire("b")
    has_rank: bool = wire("?")


@dataclass(slots=True, eq=False, repr=False)
class Tensor:
    shape: Ints | None = wire("[i")
    type: int = wire("b")
    buffer: int = wire("I")
    name: str | None = wire("string")
    quantization: QuantizationParameters | None = wire(table_of(QuantizationParameters))
    is_variable: bool = wire("?")
    sparsity: SparsityParameters | None = wire(table_of(SparsityParameters))
    shape_signature: Ints | None = wire("[i")
    has_rank: bool = wire("?")
    variant_tensors: list[VariantSubType] | None = _many(VariantSubType)
    external_buffer: int = wire("I")
    arena_offset: int = -1
    """Not in the table: see memory_plan.py."""


@dataclass(slots=True, eq=False, repr=False)
class OperatorCode:
    deprecated_builtin_code: int = wire("b")
    custom_code: str | None = wire("string")
    version: int = wire("i", 1)
    builtin_code: int = wire("i")

    @property
    def code(self) -> int:
        """Old files set only the first field, and some new ones only the last."""
        return max(self.deprecated_builtin_code, self.builtin_code)


@dataclass(slots=True, eq=False, repr=False)
class Operator:
    opcode_index: int = wire("I")
    inputs: Ints | None = wire("[i")
    outputs: Ints | None = wire("[i")
    builtin_options_type: int = wire("B")
    builtin_options: tuple[Any, ...] | None = wire(Union(UNION_MEMBERS[0]))
    custom_options: Bytes | None = wire("bytes")
    custom_options_format: int = wire("b")
    mutating_variable_inputs: tuple[bool, ...] | None = wire("[?")
    intermediates: Ints | None = wire("[i")
    large_custom_options_offset: int | Outside = wire("Q")
    large_custom_options_size: int = wire("Q")
    builtin_options_2_type: int = wire("B")
    builtin_options_2: tuple[Any, ...] | None = wire(Union(UNION_MEMBERS[1]))
    debug_metadata_index: int = wire("i", -1)
    origin: Any = None
    """The op that it was exported from, which the file does not hold."""


@dataclass(slots=True, eq=False, repr=False)
class SubGraph:
    tensors: list[Tensor] | None = _many(Tensor)
    inputs: Ints | None = wire("[i")
    outputs: Ints | None = wire("[i")
    operators: list[Operator] | None = _many(Operator)
    name: str | None = wire("string")
    debug_metadata_index: int = wire("i", -1)


@dataclass(slots=True, eq=False, repr=False)
class Buffer:
    data: Bytes | None = wire("bytes")
    offset: int | Outside = wire("Q")
    size: int = wire("Q")


@dataclass(slots=True, eq=False, repr=False)
class Metadata:
    name: str | None = wire("string")
    buffer: int = wire("I")


@dataclass(slots=True, eq=False, repr=False)
class TensorMap:
    name: str | None = wire("string")
    tensor_index: int = wire("I")


@dataclass(slots=True, eq=False, repr=False)
class SignatureDef:
    inputs: list[TensorMap] | None = _many(TensorMap)
    outputs: list[TensorMap] | None = _many(TensorMap)
    signature_key: str | None = wire("string")
    deprecated_tag: str | None = wire("string")
    subgraph_index: int = wire("I")


@dataclass(slots=True, eq=False, repr=False)
class ExternalBufferGroup:
    name: str | None = wire("string")


@dataclass(slots=True, eq=False, repr=False)
class ExternalBuffer:
    id: int = wire("I")
    group: int = wire("I")
    offset: int = wire("Q")
    length: int = wire("Q")
    packing: str | None = wire("string")


@dataclass(slots=True, eq=False, repr=False)
class Model:
    version: int = wire("I")
    operator_codes: list[OperatorCode] | None = _many(OperatorCode)
    subgraphs: list[SubGraph] | None = _many(SubGraph)
    description: str | None = wire("string")
    buffers: list[Buffer] | None = _many(Buffer)
    metadata_buffer: Ints | None = wire("[i")
    metadata: list[Metadata] | None = _many(Metadata)
    signature_defs: list[SignatureDef] | None = _many(SignatureDef)
    external_buffer_groups: list[ExternalBufferGroup] | None = _many(ExternalBufferGroup)
    external_buffers: list[ExternalBuffer] | None = _many(ExternalBuffer)


MODEL = table_of(Model)
TENSOR = table_of(Tensor)
OPERATOR = table_of(Operator)
IDENTIFIER = b"TFL3"
