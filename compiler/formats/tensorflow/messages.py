"""The protocol buffers in TensorFlow's files, as far as xtac reads them, and their values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr

from xtac.dialects.elements import Elements, dense, from_array
from xtac.dialects.protos import Schema
from xtac.dialects.tensors import (
    KINDS,
    Shape,
    check_size,
    describe_shape,
    numpy_dtype,
    tensor_type,
)
from xtac.dialects.tf_type import ShapeAttr

_TYPES = """invalid float double int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8
    qint32 bfloat16 qint16 quint16 uint16 complex128 half resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
    float4_e2m1fn"""
_NAMES = _TYPES.split()
_KINDS = {"float": "float32", "double": "float64", "half": "float16"}
_REF = 100
_MOST_BYTES = 1 << 31

# As proto2, which tells a field that is 0 from one that is absent. A map is its list of entries.
TENSORFLOW = Schema(
    "proto2",
    DataType={f"DT_{name.upper()}": n for n, name in enumerate(_NAMES)}
    | {f"DT_{name.upper()}_REF": n for n, name in enumerate(_NAMES, _REF)},
    Dim="int64 size = 1",
    Shape="repeated Dim dim = 2; bool unknown_rank = 3",
    Tensor="""DataType dtype = 1; Shape tensor_shape = 2; bytes tensor_content = 4;
        repeated float float_val = 5; repeated double double_val = 6; repeated int32 int_val = 7;
        repeated bytes string_val = 8; repeated float scomplex_val = 9;
        repeated int64 int64_val = 10; repeated bool bool_val = 11;
        repeated double dcomplex_val = 12; repeated int32 half_val = 13;
        repeated uint32 uint32_val = 16; repeated uint64 uint64_val = 17; bytes float8_val = 18""",
    Callee="string name = 1",
    ListValue="""repeated bytes s = 2; repeated int64 i = 3; repeated float f = 4;
        repeated bool b = 5; repeated DataType type = 6; repeated Shape shape = 7;
        repeated Tensor tensor = 8; repeated Callee func = 9""",
    AttrValue="""ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5;
        DataType type = 6; Shape shape = 7; Tensor tensor = 8; Callee func = 10""",
    Attr="string key = 1; AttrValue value = 2",
    NodeDef="""string name = 1; string op = 2; repeated string input = 3; string device = 4;
        repeated Attr attr = 5""",
    Held="DataType dtype = 1; Shape shape = 2",
    ArgDef="""string name = 1; DataType type = 3; string type_attr = 4; string number_attr = 5;
        string type_list_attr = 6; repeated Held handle_data = 7""",
    AttrDef="string name = 1; AttrValue default_value = 3",
    OpDef="""string name = 1; repeated ArgDef input_arg = 2; repeated ArgDef output_arg = 3;
        repeated AttrDef attr = 4""",
    Pair="string key = 1; string value = 2",
    Attrs="repeated Attr attr = 1",
    ArgAttrs="uint32 key = 1; Attrs value = 2",
    FunctionDef="""OpDef signature = 1; repeated NodeDef node_def = 3; repeated Pair ret = 4;
        repeated Attr attr = 5; repeated Pair control_ret = 6; repeated ArgAttrs arg_attr = 7""",
    Library="repeated FunctionDef function = 1",
    Versions="int32 producer = 1",
    GraphDef="repeated NodeDef node = 1; Library library = 2; Versions versions = 4",
    Sparse="""string values_tensor_name = 1; string indices_tensor_name = 2;
        string dense_shape_tensor_name = 3""",
    Composite="repeated TensorInfo components = 2",
    TensorInfo="""string name = 1; Shape tensor_shape = 3; Sparse coo_sparse = 4;
        Composite composite_tensor = 5""",
    NamedTensor="string key = 1; TensorInfo value = 2",
    SignatureDef="repeated NamedTensor inputs = 1; repeated NamedTensor outputs = 2",
    NamedSignature="string key = 1; SignatureDef value = 2",
    AssetFileDef="TensorInfo tensor_info = 1; string filename = 2",
    NodeList="repeated string value = 1",
    Packed="bytes value = 2",
    AnyList="repeated Packed value = 1",
    CollectionDef="NodeList node_list = 1; AnyList any_list = 5",
    Collection="string key = 1; CollectionDef value = 2",
    OpList="repeated OpDef op = 1",
    MetaInfo="OpList stripped_op_list = 2; repeated string tags = 4",
    SaverDef="string restore_op_name = 3",
    MetaGraphDef="""MetaInfo meta_info_def = 1; GraphDef graph_def = 2; SaverDef saver_def = 3;
        repeated Collection collection_def = 4; repeated NamedSignature signature_def = 5;
        repeated AssetFileDef asset_file_def = 6""",
    SavedModel="repeated MetaGraphDef meta_graphs = 2",
    BundleHeader="int32 num_shards = 1; int32 endianness = 2",
    Extent="int64 start = 1; int64 length = 2",
    Slice="repeated Extent extent = 1",
    BundleEntry="""DataType dtype = 1; Shape shape = 2; int32 shard_id = 3; int64 offset = 4;
        int64 size = 5; fixed32 crc32c = 6; repeated Slice slices = 7""",
)

_FIELDS = {
    **{kind: f"{kind}_val" for kind in ("string", "bool", "int64", "uint32", "uint64")},
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "float16": "half_val",
    "bfloat16": "half_val",
}


def kind_of(number: int) -> str:
    """Return the kind of element of a `DataType`. Some, such as qint8, are not in `KINDS`."""
    name = _NAMES[number % _REF]
    return _KINDS.get(name, name)


def checked_kind(kind: str) -> str:
    if kind not in KINDS:
        raise NotImplementedError(
            f"xtac has no tensors of {kind}; export the model with floats or plain integers"
        )
    return kind


def shape_of(message: Any) -> Shape | None:
    shape = None if message.unknown_rank else tuple(max(dim.size, -1) for dim in message.dim)
    check_size(shape)
    return shape


def attribute_values(entries: Any) -> dict[str, Any]:
    """A type becomes its kind, which is the only `str`. A tensor stays a message."""
    return {entry.key: attribute_value(entry.value) for entry in entries}


def attribute_value(message: Any) -> Any:
    for field, value in message.ListFields():
        if field.name == "list":
            return [_item(inner.name, x) for inner, items in value.ListFields() for x in items]
        return _item(field.name, value)
    return []


def _item(field: str, value: Any) -> Any:
    if field == "shape":
        return ShapeAttr(shape_of(value))
    if field == "func":
        return SymbolRefAttr(str(value.name))
    return kind_of(value) if field == "type" else value


def elements_of(tensor: Any) -> Elements:
    """Raises `ValueError`."""
    kind, shape = checked_kind(kind_of(tensor.dtype)), shape_of(tensor.tensor_shape)
    dtype = numpy_dtype(kind)
    if shape is None or -1 in shape or (size := math.prod(shape)) * dtype.itemsize > _MOST_BYTES:
        raise ValueError(f"a constant cannot be {describe_shape(shape)}")
    if content := tensor.tensor_content:
        if kind == "string" or len(content) != size * dtype.itemsize:
            raise ValueError(f"{len(content)} bytes are not {describe_shape(shape)} of {kind}")
        return dense(tensor_type(kind, shape), content)
    field = _FIELDS.get(kind, "int_val")
    numbers = list(getattr(tensor, field))
    if field == "half_val":
        given = np.array(numbers, np.int32).astype(np.uint16).view(dtype)
    elif kind.startswith("float8"):
        given = np.frombuffer(tensor.float8_val, dtype)
    elif dtype.kind == "c":
        given = np.array(numbers, f"f{dtype.itemsize // 2}").view(dtype)
    else:
        given = np.array(numbers, dtype)
    # The last value that is given fills the rest.
    array = np.empty(size, dtype)
    array[: len(given)] = given
    array[len(given) :] = given[-1] if len(given) else b"" if kind == "string" else 0
    return from_array(array.reshape(shape), kind)
