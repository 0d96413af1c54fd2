"""The protocol buffers in TensorFlow's files.

A GraphDef has all its fields, so that a slip in its text is noticed. The rest have those that xtac
reads.
"""

from __future__ import annotations

from xtac.dialects.protos import Schema

_TYPES = """invalid float double int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8
    qint32 bfloat16 qint16 quint16 uint16 complex128 half resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
    float4_e2m1fn"""
TYPE_NAMES = _TYPES.split()
REF = 100
"""Added to a type, it gives the type of a reference."""

_FULL_TYPES = """UNSET VAR ANY PRODUCT NAMED FOR_EACH CALLABLE TENSOR ARRAY OPTIONAL LITERAL ENCODED
    SHAPE_TENSOR BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 HALF FLOAT DOUBLE BFLOAT16
    COMPLEX64 COMPLEX128 STRING DATASET RAGGED ITERATOR MUTEX_LOCK LEGACY_VARIANT"""

# As proto2, which tells a field that is 0 from one that is absent. A map is its list of entries.
TENSORFLOW = Schema(
    "proto2",
    DataType={f"DT_{name.upper()}": n for n, name in enumerate(TYPE_NAMES)}
    | {f"DT_{name.upper()}_REF": n for n, name in enumerate(TYPE_NAMES, REF)},
    Dim="int64 size = 1; string name = 2",
    Shape="repeated Dim dim = 2; bool unknown_rank = 3",
    Tensor="""DataType dtype = 1; Shape tensor_shape = 2; bytes tensor_content = 4;
        repeated float float_val = 5; repeated double double_val = 6; repeated int32 int_val = 7;
        repeated bytes string_val = 8; repeated float scomplex_val = 9;
        repeated int64 int64_val = 10; repeated bool bool_val = 11;
        repeated double dcomplex_val = 12; repeated int32 half_val = 13;
        repeated uint32 uint32_val = 16; repeated uint64 uint64_val = 17; bytes float8_val = 18;
        int32 version_number = 3; repeated Handle resource_handle_val = 14;
        repeated Variant variant_val = 15""",
    Callee="string name = 1; repeated Attr attr = 2",
    ListValue="""repeated bytes s = 2; repeated int64 i = 3; repeated float f = 4;
        repeated bool b = 5; repeated DataType type = 6; repeated Shape shape = 7;
        repeated Tensor tensor = 8; repeated Callee func = 9""",
    AttrValue="""ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5;
        DataType type = 6; Shape shape = 7; Tensor tensor = 8; string placeholder = 9;
        Callee func = 10""",
    Attr="string key = 1; AttrValue value = 2",
    NodeDef="""string name = 1; string op = 2; repeated string input = 3; string device = 4;
        repeated Attr attr = 5; Origins experimental_debug_info = 6;
        FullType experimental_type = 7""",
    Held="DataType dtype = 1; Shape shape = 2",
    ArgDef="""string name = 1; DataType type = 3; string type_attr = 4; string number_attr = 5;
        string type_list_attr = 6; repeated Held handle_data = 7; string description = 2;
        bool is_ref = 16; FullType experimental_full_type = 17""",
    AttrDef="""string name = 1; AttrValue default_value = 3; string type = 2;
        string description = 4; bool has_minimum = 5; int64 minimum = 6;
        AttrValue allowed_values = 7""",
    OpDef="""string name = 1; repeated ArgDef input_arg = 2; repeated ArgDef output_arg = 3;
        repeated AttrDef attr = 4; string summary = 5; string description = 6;
        Deprecation deprecation = 8; bool is_aggregate = 16; bool is_stateful = 17;
        bool is_commutative = 18; bool allows_uninitialized_input = 19;
        repeated string control_output = 20; bool is_distributed_communication = 21""",
    Pair="string key = 1; string value = 2",
    Attrs="repeated Attr attr = 1",
    ArgAttrs="uint32 key = 1; Attrs value = 2",
    FunctionDef="""OpDef signature = 1; repeated NodeDef node_def = 3; repeated Pair ret = 4;
        repeated Attr attr = 5; repeated Pair control_ret = 6; repeated ArgAttrs arg_attr = 7;
        repeated Number resource_arg_unique_id = 8""",
    Library="""repeated FunctionDef function = 1; repeated Gradient gradient = 2;
        repeated OpGradient registered_gradients = 3""",
    Versions="int32 producer = 1; int32 min_consumer = 2; repeated int32 bad_consumers = 3",
    GraphDef="""repeated NodeDef node = 1; Library library = 2; int32 version = 3;
        Versions versions = 4; Sources debug_info = 5""",
    # Nothing reads these parts of a GraphDef, so the numbers of the enumeration are our own.
    FullTypeId={f"TFT_{name}": n for n, name in enumerate(_FULL_TYPES.split())},
    FullType="FullTypeId type_id = 1; repeated FullType args = 2; bytes s = 3; int64 i = 4",
    Handle="""bytes device = 1; bytes container = 2; bytes name = 3; uint64 hash_code = 4;
        bytes maybe_type_name = 5; repeated Held dtypes_and_shapes = 6""",
    Variant="bytes type_name = 1; bytes metadata = 2; repeated Tensor tensors = 3",
    Origins="repeated bytes original_node_names = 1; repeated bytes original_func_names = 2",
    Deprecation="int32 version = 1; bytes explanation = 2",
    Number="uint32 key = 1; uint32 value = 2",
    Gradient="bytes function_name = 1; bytes gradient_func = 2",
    OpGradient="bytes gradient_func = 1; bytes registered_op_type = 2",
    Frame="int32 file_index = 1; int32 line = 2; int32 col = 3; bytes func = 4; bytes code = 5",
    Trace="repeated Frame file_line_cols = 1; repeated fixed64 frame_id = 2",
    FrameById="fixed64 key = 1; Frame value = 2",
    TraceById="fixed64 key = 1; Trace value = 2",
    TraceByName="bytes key = 1; Trace value = 2",
    IdByName="bytes key = 1; fixed64 value = 2",
    Sources="""repeated bytes files = 1; repeated TraceByName traces = 2;
        repeated FrameById frames_by_id = 4; repeated IdByName name_to_trace_id = 5;
        repeated TraceById traces_by_id = 6""",
    # The rest of a SavedModel.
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
    Child="int32 node_id = 1; string local_name = 2",
    BareFunction="string concrete_function_name = 1",
    Object="repeated Child children = 1; BareFunction bare_concrete_function = 8",
    Objects="repeated Object nodes = 1",
    MetaGraphDef="""MetaInfo meta_info_def = 1; GraphDef graph_def = 2; SaverDef saver_def = 3;
        repeated Collection collection_def = 4; repeated NamedSignature signature_def = 5;
        repeated AssetFileDef asset_file_def = 6; Objects object_graph_def = 7""",
    SavedModel="repeated MetaGraphDef meta_graphs = 2",
    # The index of a checkpoint.
    BundleHeader="int32 num_shards = 1; int32 endianness = 2",
    Extent="int64 start = 1; int64 length = 2",
    Slice="repeated Extent extent = 1",
    BundleEntry="""DataType dtype = 1; Shape shape = 2; int32 shard_id = 3; int64 offset = 4;
        int64 size = 5; fixed32 crc32c = 6; repeated Slice slices = 7""",
)
