"""GraphDefs, checkpoints and SavedModels, written without TensorFlow."""

import numpy as np
from google.protobuf import text_format
from xdsl.dialects.builtin import SymbolRefAttr

from xtac.compiler.files.checksums import crc32c
from xtac.compiler.formats.tensorflow.checkpoint import masked, slice_key
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW

F, I32, I64, BOOL, STRING = map(np.dtype, ("float32", "int32", "int64", "bool", "O"))
_TYPES = {F: "DT_FLOAT", I32: "DT_INT32", I64: "DT_INT64", BOOL: "DT_BOOL", STRING: "DT_STRING"}


def texts(*items):
    return np.array([item.encode() for item in items], object)


def _shape(lengths):
    return {"unknown_rank": True} if lengths is None else {"dim": [{"size": n} for n in lengths]}


def _field(value):
    """A tuple is a shape."""
    match value:
        case np.dtype():
            return "type", _TYPES[value]
        case np.ndarray() | np.generic():
            key = "string_val" if value.dtype == STRING else "tensor_content"
            data = [*value.flat] if value.dtype == STRING else value.tobytes()
            typed = {"dtype": _TYPES[value.dtype], "tensor_shape": _shape(value.shape)}
            return "tensor", typed | {key: data}
        case tuple() | None:
            return "shape", _shape(value)
        case SymbolRefAttr():
            return "func", {"name": value.root_reference.data}
        case list():
            return "list", {_field(value[0])[0]: [_field(x)[1] for x in value]} if value else {}
        case str():
            return "s", value.encode()
    return {bool: "b", int: "i", float: "f"}[type(value)], value


def node(name, op, *inputs, **attributes):
    entries = [{"key": key, "value": dict([_field(x)])} for key, x in attributes.items()]
    return {"name": name, "op": op, "input": inputs, "attr": entries}


def const(name, value, *controls):
    return node(name, "Const", *controls, dtype=value.dtype, value=value)


def placeholder(name, shape=(2,), dtype=F):
    return node(name, "Placeholder", dtype=dtype, shape=shape)


def variable(name, shape=(2,), dtype=F):
    return node(name, "VarHandleOp", dtype=dtype, shape=shape, shared_name=name)


def function(name, arguments, nodes, result):
    """It takes arguments by their names and types, and gives one float."""
    inputs = [{"name": key, "type": type} for key, type in arguments.items()]
    outputs = [{"name": "y", "type": "DT_FLOAT"}]
    signature = {"name": name, "input_arg": inputs, "output_arg": outputs}
    return {"signature": signature, "node_def": nodes, "ret": [{"key": "y", "value": result}]}


def graph_def(nodes, functions=()):
    return {"node": nodes, "library": {"function": functions}, "versions": {"producer": 100}}


def write(path, kind, fields):
    """The ending chooses the text or the binary format."""
    message = TENSORFLOW.new(kind, **fields)
    is_text = path.suffix == ".pbtxt"
    path.write_bytes(
        text_format.MessageToBytes(message) if is_text else message.SerializeToString()
    )
    return path


def write_graph(path, nodes, functions=()):
    return write(path, "GraphDef", graph_def(nodes, functions))


def _number(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _number(n >> 7)


def _table(entries):
    file = bytearray()

    def block(pairs):
        rows = b"".join(b"\0" + _number(len(k)) + _number(len(x)) + k + x for k, x in pairs)
        data, start = rows + np.uint32([0, 1]).tobytes() + b"\0", len(file)
        file.extend(data + masked(crc32c(data)).to_bytes(4, "little"))
        return _number(start) + _number(len(data) - 1)

    index = [(key, block([(key, entries[key])])) for key in sorted(entries)]
    footer = (block([]) + block(index)).ljust(40, b"\0")
    return file + footer + bytes.fromhex("57fb808b247547db")


def write_checkpoint(folder, tensors):
    """Each tensor gets a shard. A list is one tensor, in slices along its first axis."""
    entries, shards = {}, []

    def add(key, array, **more):
        fields = {"dtype": _TYPES[array.dtype], "shape": _shape(array.shape)}
        if not more:
            data = checked = array.tobytes()
            if array.dtype == STRING:
                lengths = np.uint32([*map(len, array.flat)])
                rest = masked(crc32c(lengths.tobytes())).to_bytes(4, "little") + b"".join(
                    array.flat
                )
                data = b"".join(map(_number, lengths.tolist())) + rest
                checked = lengths.tobytes() + rest
            more = {"shard_id": len(shards), "size": len(data), "crc32c": masked(crc32c(checked))}
            shards.append(data)
        entries[key] = TENSORFLOW.new("BundleEntry", **fields, **more).SerializeToString()

    for name, value in tensors.items():
        if not isinstance(value, list):
            add(name.encode(), value)
            continue
        slices, start = [], 0
        for part in value:
            whole = part.ndim - 1
            add(slice_key(name.encode(), [(start, len(part)), *[(0, -1)] * whole]), part)
            slices.append({"extent": [{"start": start, "length": len(part)}, *[{}] * whole]})
            start += len(part)
        add(name.encode(), np.concatenate(value), slices=slices)
    entries[b""] = TENSORFLOW.new("BundleHeader", num_shards=len(shards)).SerializeToString()
    folder.mkdir(exist_ok=True)
    (folder / "variables.index").write_bytes(_table(entries))
    for i, data in enumerate(shards):
        (folder / f"variables.data-{i:05}-of-{len(shards):05}").write_bytes(data)


def _restoring(nodes, values):
    ops = {one["name"]: one["op"] for one in nodes}
    yield placeholder("save/path", (), STRING)
    yield const("save/whole", texts(""))
    for name, value in values.items():
        dtype = (value[0] if isinstance(value, list) else value).dtype
        yield const(f"save/{name}/key", texts(name))
        inputs = "save/path", f"save/{name}/key", "save/whole"
        yield node(f"save/{name}/read", "RestoreV2", *inputs, dtypes=[dtype])
        op = "Assign" if ops[name] == "VariableV2" else "AssignVariableOp"
        yield node(f"save/{name}", op, name, f"save/{name}/read", T=dtype)
    yield node("save/all", "NoOp", *(f"^save/{name}" for name in values))


def _objects(callees):
    """The graph of Python objects, in which TensorFlow 2 names the function of each signature."""
    children = [{"node_id": i, "local_name": key} for i, key in enumerate(callees, 2)]
    bare = [{"bare_concrete_function": {"concrete_function_name": x}} for x in callees.values()]
    root = {"children": [{"node_id": 1, "local_name": "signatures"}]}
    return {"nodes": [root, {"children": children}, *bare]}


def write_saved_model(
    folder,
    nodes,
    signatures,
    values=None,
    *,
    functions=(),
    callees=None,
    assets=None,
    init=None,
    ending=".pb",
):
    """A signature is its inputs and its outputs, each with tensors by key.

    `values` are by the nodes of variables, and the file names in `assets` by those of placeholders.
    """

    def tensors(named):
        return [{"key": key, "value": {"name": name}} for key, name in named.items()]

    signatures = signatures | ({"__saved_model_init_op": ({}, {"init": init})} if init else {})
    meta = {
        "meta_info_def": {"tags": ["serve"]},
        "graph_def": graph_def([*nodes, *_restoring(nodes, values or {})], functions),
        "saver_def": {"restore_op_name": "save/all"},
        "object_graph_def": callees and _objects(callees),
        "signature_def": [
            {"key": key, "value": {"inputs": tensors(inputs), "outputs": tensors(outputs)}}
            for key, (inputs, outputs) in signatures.items()
        ],
        "asset_file_def": [
            {"tensor_info": {"name": f"{name}:0"}, "filename": file}
            for name, file in (assets or {}).items()
        ],
    }
    (folder / "assets").mkdir(parents=True)
    write(folder / f"saved_model{ending}", "SavedModel", {"meta_graphs": [meta]})
    write_checkpoint(folder / "variables", values or {})
    return folder


X, TOTAL = np.float32([1, -2]), np.float32([10, 20])


def accumulator(folder, shape=(2,), **options):
    """`serving_default` adds x to a total, in a function with `jit_compile`. `scale` only reads."""
    body = [
        node("add", "AssignAddVariableOp", "held", "x", dtype=F),
        node("now", "ReadVariableOp", "held", "^add", dtype=F),
    ]
    step = function("step", {"x": "DT_FLOAT", "held": "DT_RESOURCE"}, body, "now:value:0")
    call = {"Tout": [F], "f": SymbolRefAttr("step"), "_XlaMustCompile": True}
    nodes = [
        placeholder("input"),
        variable("total", shape),
        variable("factor", ()),
        node("call", "StatefulPartitionedCall", "input", "total", **call),
        *(node(f"{name}/read", "ReadVariableOp", name, dtype=F) for name in ("total", "factor")),
        node("scaled", "Mul", "total/read", "factor/read", T=F),
    ]
    signatures = {
        "serving_default": ({"x": "input:0"}, {"sum": "call:0"}),
        "scale": ({}, {"y": "scaled:0"}),
    }
    values = {"total": TOTAL, "factor": np.float32(3)}
    return write_saved_model(folder, nodes, signatures, values, functions=[step], **options)
