import shutil
import zipfile

import numpy as np
import pytest
from xdsl.dialects.builtin import SymbolRefAttr

from support.commands import xtac_opt
from support.tf_files import (
    I64,
    STRING,
    TOTAL,
    F,
    X,
    accumulator,
    function,
    node,
    placeholder,
    texts,
    variable,
    write,
    write_checkpoint,
    write_saved_model,
)
from xtac.compiler import CompileError, Program, check, compile, load, save
from xtac.compiler.formats.tensorflow.checkpoint import Checkpoint
from xtac.dialects.elements import to_array

INDEX, DATA = "variables/variables.index", "variables/variables.data-00000-of-00002"


@pytest.fixture
def model(tmp_path):
    return accumulator(tmp_path / "model")


@pytest.mark.parametrize("ending", [".pb", ".pbtxt"])
def test_variables_start_from_the_checkpoint(tmp_path, ending):
    program = Program(accumulator(tmp_path / "model", ending=ending))
    assert [program({"x": X})["sum"].tolist() for _ in range(2)] == [[11, 18], [12, 16]]


def test_text_keeps_the_values_and_every_signature(model, tmp_path):
    save(load(model), text := tmp_path / "model.mlir")
    assert Program(text)({"x": X})["sum"].tolist() == [11, 18]
    assert Program(text, signature="scale")({})["y"].tolist() == [30, 60]
    assert "_XlaMustCompile = true" in text.read_text()


def test_text_gives_xla_as_much_as_the_model_does(tmp_path):
    product = node("y", "MatMul", "x", "x", T=F)
    square = function("square", {"x": "DT_FLOAT"}, [product], "y:product:0")
    call = {"Tout": [F], "f": SymbolRefAttr("square"), "_XlaMustCompile": True}
    nodes = [placeholder("x", (2, 2)), product, node("z", "PartitionedCall", "y", **call)]
    signature = {"f": ({"x": "x"}, {"z": "z"})}
    model = write_saved_model(tmp_path / "model", nodes, signature, functions=[square])
    save(load(model), text := tmp_path / "model.mlir")
    assert [check(source, "xla-cpu").accepted for source in (model, text)] == [2, 2]


def setter(folder, callees):
    """Its two signatures call one function, and give nothing."""
    body = [node("assign", "AssignVariableOp", "held", "x", dtype=F)]
    assign = function("assign", {"x": "DT_FLOAT", "held": "DT_RESOURCE"}, body, "x")
    call, nodes = {"Tout": [F], "f": SymbolRefAttr("assign")}, [variable("w")]
    for key in "ab":
        nodes += [placeholder(key), node(f"{key}/f", "StatefulPartitionedCall", key, "w", **call)]
    signatures = {key: ({"x": key}, {}) for key in "ab"}
    options = {"functions": [assign], "callees": callees}
    return write_saved_model(folder, nodes, signatures, {"w": TOTAL}, **options)


@pytest.mark.parametrize("key", ["a", "b"])
def test_a_signature_with_no_output_changes_its_variables(tmp_path, key):
    program = Program(setter(tmp_path / "model", dict.fromkeys("ab", "assign")), signature=key)
    assert program({"x": X}) == {}
    assert program.variables()["w"].tolist() == [1, -2]


def test_a_signature_that_names_nothing_to_run_is_refused(tmp_path):
    with pytest.raises(CompileError, match="'a' has no output, so nothing says what to run"):
        Program(setter(tmp_path / "model", None), signature="a")


def test_xtac_opt_takes_one_signature(model):
    text = xtac_opt(model, "--signature", "scale").stdout
    assert "func.func @scale" in text and "serving_default" not in text


def test_a_missing_signature_lists_the_others(model):
    with pytest.raises(CompileError, match=r"no signature 'train'.* among 'scale', 'serving_def"):
        check(model, "xla-cpu", signature="train")


def test_a_model_with_no_signature_says_how_to_save_one(tmp_path):
    with pytest.raises(CompileError, match=r"it has no signature.*signatures="):
        load(write_saved_model(tmp_path / "model", [placeholder("x")], {}))


def test_slices_and_strings_are_put_together(tmp_path):
    rows, words = np.arange(600, dtype=np.float32).reshape(200, 3), texts("", "é" * 99, "a\0")
    write_checkpoint(tmp_path, {"w": [rows[:70], rows[70:71], rows[71:]], "words": words})
    checkpoint = Checkpoint(str(tmp_path / "variables"))
    np.testing.assert_array_equal(to_array(checkpoint.read(b"w")), rows)
    np.testing.assert_array_equal(to_array(checkpoint.read(b"w", b"200 3 60,20:-")), rows[60:80])
    assert to_array(checkpoint.read(b"words")).tolist() == words.tolist()


def cut(path):
    path.write_bytes(path.read_bytes()[:-3])


def flip(path):
    path.write_bytes(bytes([(data := path.read_bytes())[0] ^ 1]) + data[1:])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("saved_model.pb", lambda path: path.unlink(), "partial: it has no saved_model.pb"),
        ("saved_model.pb", lambda path: path.write_bytes(b""), "pb: the file is empty"),
        ("saved_model.pb", cut, "pb: the file is cut off or damaged"),
        ("variables", shutil.rmtree, "index: the SavedModel is partial"),
        (INDEX, cut, "index: the file is damaged: it is cut off"),
        (INDEX, flip, "index: the file is damaged: a block does not match its checksum"),
        (DATA, lambda path: path.unlink(), "00002: the SavedModel is partial"),
        (DATA, cut, "cut off before the end of 'total'"),
        (DATA, flip, "'total' does not match its checksum"),
        ("variables", lambda path: write_checkpoint(path, {"x": X}), "has no tensor 'total'"),
        ("variables", lambda path: write_checkpoint(path, {"total": X[:1]}), "mixes two models"),
    ],
)
def test_damage_is_named_and_nothing_is_written(model, file, damage, message):
    damage(model / file)
    with pytest.raises(CompileError, match=f"{message}.*(copy|save) .*again"):
        compile(model, "xla-cpu", model.parent / "out")
    assert [path.name for path in model.parent.iterdir()] == ["model"]


@pytest.mark.parametrize("file", ["saved_model.pb", INDEX, DATA])
def test_a_git_lfs_pointer_is_told(model, file):
    (model / file).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(CompileError, match="git lfs pull"):
        load(model)


def test_near_misses_say_what_to_name(model, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("model.weights.h5", "")
    (tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    ops = {"op": [{"name": "Relu", "input_arg": [{"name": "features"}]}]}
    write(tmp_path / "model.meta", "MetaGraphDef", {"meta_info_def": {"stripped_op_list": ops}})
    for path, message in {
        tmp_path / "model.meta": "a TensorFlow 1 checkpoint; restore it.*simple_save",
        tmp_path: "one folder down; name .*model",
        model / "variables": "this is a checkpoint",
        tmp_path / "model.keras": r"a Keras model.*\.export",
        tmp_path / "model.h5": r"a Keras model.*\.export",
    }.items():
        with pytest.raises(CompileError, match=message):
            check(path, "xla-cpu")


def test_a_litert_target_says_to_convert(model, tmp_path):
    with pytest.raises(CompileError, match=r"SavedModel; convert it to .tflite first.*-t xla-cpu"):
        compile(model, "xnnpack", tmp_path / "out.tflite")


def test_a_callback_is_refused_and_never_run(tmp_path):
    nodes = [placeholder("x"), node("call", "PyFunc", "x", Tout=[F], token="pyfunc_0")]
    model = write_saved_model(tmp_path / "model", nodes, {"f": ({"x": "x"}, {"y": "call"})})
    with pytest.raises(CompileError, match=r"call: xtac has no kernel for 'tf.PyFunc'; exp"):
        compile(model, "xla-cpu", tmp_path / "out")
    with pytest.raises(CompileError, match=r"no kernel for 'tf\.PyFunc'"):
        check(model, "xla-cpu")


def test_an_export_from_jax_says_how_to_give_the_program(tmp_path):
    nodes = [placeholder("x"), node("call", "XlaCallModule", "x", Tout=[F])]
    model = write_saved_model(tmp_path / "model", nodes, {"f": ({"x": "x"}, {"y": "call"})})
    with pytest.raises(CompileError, match=r"call: this holds a JAX program.*as_text.*KERAS_BACK"):
        check(model, "xla-cpu")


def test_variables_are_not_offered_as_inputs(model, tmp_path):
    with pytest.raises(CompileError, match=r"no input 'z'; its inputs are: x$"):
        compile(model, "xla-cpu", tmp_path / "out", input_shapes={"z": [2]})


def test_a_variable_with_no_value_is_refused(tmp_path):
    nodes = [variable("w"), node("y", "ReadVariableOp", "w", dtype=F)]
    with pytest.raises(CompileError, match="w: this variable is neither in the checkpoint"):
        load(write_saved_model(tmp_path / "model", nodes, {"f": ({}, {"y": "y"})}))


def test_variables_of_one_name_in_two_containers_are_two(tmp_path):
    nodes = [
        node(c, "VarHandleOp", dtype=F, shape=(2,), shared_name="w", container=c) for c in "ab"
    ]
    nodes += [node(f"read_{c}", "ReadVariableOp", c, dtype=F) for c in "ab"]
    signature = {"f": ({}, {"a": "read_a", "b": "read_b"})}
    found = Program(write_saved_model(tmp_path / "model", nodes, signature, {"a": X, "b": TOTAL}))(
        {}
    )
    assert (found["a"].tolist(), found["b"].tolist()) == ([1, -2], [10, 20])


def vocabulary(folder, file="words.txt"):
    columns = {"key_index": -2, "value_index": -1}
    nodes = [
        placeholder("path", (), STRING),
        placeholder("words", (-1,), STRING),
        placeholder("other", (), I64),
        node("table", "HashTableV2", key_dtype=STRING, value_dtype=I64),
        node("fill", "InitializeTableFromTextFileV2", "table", "path", **columns),
        node("ids", "LookupTableFindV2", "table", "words", "other", Tout=I64),
    ]
    signature = {"f": ({"words": "words", "other": "other"}, {"ids": "ids"})}
    return write_saved_model(folder, nodes, signature, assets={"path": file}, init="fill")


@pytest.mark.parametrize("lines", [b"cat\ndog\n", b"cat\r\ndog"])
def test_the_compiled_folder_has_the_assets(tmp_path, lines):
    (vocabulary(tmp_path / "model") / "assets/words.txt").write_bytes(lines)
    compile(tmp_path / "model", "xla-cpu", tmp_path / "out")
    shutil.rmtree(tmp_path / "model")
    found = Program(tmp_path / "out")({"words": ["dog", "eel", "cat"], "other": 7})
    assert found["ids"].tolist() == [1, 7, 0]


def test_a_missing_asset_is_named(tmp_path):
    with pytest.raises(CompileError, match=r"words.txt: the SavedModel is partial"):
        load(vocabulary(tmp_path / "model"))


@pytest.mark.parametrize("name", ["../../private.txt", "{}/private.txt", "link"])
def test_an_asset_cannot_be_outside_the_folder(tmp_path, name):
    (tmp_path / "private.txt").write_text("private")
    model = vocabulary(tmp_path / "model", name.format(tmp_path))
    (model / "assets/link").symlink_to(tmp_path / "private.txt")
    with pytest.raises(CompileError, match="lies outside the SavedModel, so it is not read"):
        load(model)


def test_a_program_reads_its_assets_and_no_other_file(tmp_path):
    nodes = [placeholder("path", (), STRING), node("text", "ReadFile", "path")]
    signatures = {"own": ({}, {"text": "text"}), "any": ({"path": "path"}, {"text": "text"})}
    model = write_saved_model(tmp_path / "model", nodes, signatures, assets={"path": "note"})
    (note := model / "assets/note").write_text("a note")
    assert Program(model, signature="own")({})["text"] == b"a note"
    with pytest.raises(CompileError, match="is no asset of the model, and a program reads no"):
        Program(model, signature="any")({"path": str(note)})
