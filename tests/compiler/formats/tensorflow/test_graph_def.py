import codecs

import numpy as np
import pytest

from support.tf_files import (
    I32,
    STRING,
    F,
    X,
    const,
    node,
    placeholder,
    texts,
    variable,
    write_graph,
)
from xtac.compiler import CompileError, Program, compile, load

NODES = [
    node("y", "Relu", "sum", T=F),
    placeholder("x"),
    const("b", np.float32([3, 1])),
    node("sum", "AddV2", "x", "b", T=F),
    node("parts", "Unpack", "sum", T=F, num=2),
]
TYPED = """# Adds three.
node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
node { name: 'b' op: 'Const' attr [{ key: 'dtype' value { type: DT_FLOAT } }, {
  key: 'value' value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: 3 } }
}] }
node { name: 'y' op: 'AddV2' input: ['x', 'b:0'] attr { key: 'T' value { type: DT_FLOAT } } }
"""


def results(path, inputs, **nodes):
    return {key: x.tolist() for key, x in Program(load(path, **nodes))(inputs).items()}


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_nodes_name_the_inputs_and_the_outputs(tmp_path, name):
    path = write_graph(tmp_path / name, NODES)
    assert results(path, {"x": X}) == {"out0": [4, 0], "out1": 4, "out2": -1}
    assert results(path, {"x": X}, output_nodes=["parts:1", "y"]) == {"parts:1": -1, "y": [4, 0]}
    assert results(path, {"sum": X}, input_nodes=["sum"], output_nodes=["y"]) == {"y": [1, 0]}


@pytest.mark.parametrize(
    "data",
    [
        TYPED.encode(),
        codecs.BOM_UTF8 + TYPED.replace("\n", "\r\n").encode(),
        TYPED.encode("utf-16"),
    ],
    ids=["plain", "bom and crlf", "utf-16"],
)
def test_text_as_people_type_it(data):
    assert results(data, {"x": X}) == {"out0": [4, 1]}


def test_a_slip_in_the_text_is_located(tmp_path):
    (path := tmp_path / "graph.pbtxt").write_text(TYPED.replace("float_val", "float_value"))
    with pytest.raises(CompileError, match=r'pbtxt:4:82: .*no field named "float_value"'):
        load(path)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (NODES, {"output_nodes": ["z"]}, "no tensor 'z'; its outputs seem to be 'y', 'parts'"),
        (NODES, {"input_nodes": ["x:1"]}, "no tensor 'x:1'; its inputs seem to be 'x'"),
        (NODES, {"input_nodes": ["b"]}, "x: the outputs need this placeholder"),
        (NODES, {"input_nodes": ["x", "x:0"]}, "names the tensor 'x' in two ways"),
        (NODES, {"signature": "serve"}, "a GraphDef has no signatures"),
        (NODES[:3], {}, "y: the graph is damaged: it needs the node 'sum'"),
        ([*NODES, NODES[1]], {}, "x: .* a name of its own"),
        ([node("a", "Relu", "a", T=F), node("y", "Relu", "a", T=F)], {}, "needs its own result"),
        ([variable("w"), node("y", "ReadVariableOp", "w", dtype=F)], {}, "w: .* is not frozen"),
    ],
)
def test_a_refusal_says_what_is_wrong(tmp_path, nodes, options, message):
    with pytest.raises(CompileError, match=message):
        load(write_graph(tmp_path / "graph.pb", nodes), **options)


def test_the_part_before_an_unknown_op_compiles(tmp_path):
    path = write_graph(tmp_path / "graph.pb", [*NODES, node("z", "MyOp", "y")])
    with pytest.raises(CompileError, match=r"z: .*'tf.MyOp'.*--output-node.*--plugin"):
        compile(path, "xla-cpu", tmp_path / "out")
    assert compile(path, "xla-cpu", tmp_path / "out", output_nodes=["y"]).after.is_whole


def test_weights_are_kept_out_of_the_text(tmp_path):
    w = np.arange(5000, dtype=np.float32)
    nodes = [placeholder("x", ()), const("w", w), node("y", "Mul", "x", "w", T=F)]
    compile(write_graph(tmp_path / "graph.pb", nodes), "xla-cpu", out := tmp_path / "out")
    assert (out / "values.bin").read_bytes() == w.tobytes()
    assert sum(path.stat().st_size for path in out.glob("*.mlir")) < w.nbytes
    np.testing.assert_array_equal(Program(out)({"x": 2.0})["out0"], 2 * w)


def test_a_table_is_filled_before_the_first_call(tmp_path):
    nodes = [
        placeholder("x", (2,), STRING),
        node("table", "HashTableV2", key_dtype=STRING, value_dtype=I32),
        const("none", np.int32(-1)),
        node("y", "LookupTableFindV2", "table", "x", "none", Tout=I32),
        const("keys", texts("a", "b")),
        const("values", np.int32([5, 6])),
        node("fill", "LookupTableImportV2", "table", "keys", "values"),
    ]
    assert results(write_graph(tmp_path / "graph.pb", nodes), {"x": ["b", "c"]}) == {
        "out0": [6, -1]
    }


def test_no_changed_byte_gives_an_internal_error(tmp_path):
    data, refused = write_graph(tmp_path / "graph.pb", NODES).read_bytes(), 0
    for at in range(len(data)):
        try:
            load(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        except CompileError:
            refused += 1
    assert refused > len(data) / 2
