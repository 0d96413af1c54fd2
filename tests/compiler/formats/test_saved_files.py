"""Files as people really save them give the same result as the clean form."""

import codecs
import runpy

import pytest
from xdsl.dialects.builtin import StringAttr

from support.graphs import to_tflite
from support.reference import ROOT
from xtac.compiler import CompileError, compile, load
from xtac.compiler.formats.mlir.printer import to_mlir
from xtac.dialects import tfl
from xtac.dialects.notes import set_notes, tensor_name

make_module = runpy.run_path(ROOT / "examples" / "make_model.py")["make_module"]
MODEL = to_tflite(make_module())
FORMS = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 unmarked": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "UTF-32 unmarked": lambda text: text.encode("utf-32-be"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "no last line end": lambda text: text.rstrip().encode(),
}


def compiled(folder, source, target="litert-gpu", output="out.tflite", **options):
    options = {"verify": False} | options
    done = compile(folder / source, target, folder / output, **options)
    assert done.verification is None or done.verification.status == "same"
    return (folder / output).read_bytes()


@pytest.mark.parametrize("form", FORMS)
def test_text_files(form, tmp_path):
    texts = {
        "model.mlir": "// café\n" + to_mlir(load(MODEL)),
        "dsp.toml": "# café\n" + (ROOT / "examples/targets/vector_dsp.toml").read_text(),
        "pins.txt": '# café\ntac_filters {\n  op_filter { op_name_pattern: "slice" }\n}\n',
    }
    results = []
    for name, save in (("clean", str.encode), ("saved", FORMS[form])):
        folder = tmp_path / name
        folder.mkdir()
        for file, text in texts.items():
            (folder / file).write_bytes(save(text))
        target, pins = str(folder / "dsp.toml"), folder / "pins.txt"
        results.append(compiled(folder, "model.mlir", target, filter=pins))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("source", "output"),
    [("MODEL.TFLITE", "OUT.TFLITE"), ("model", "out"), ("mon modèle 模型.mlir", "é \udcff.lite")],
)
def test_paths_and_endings(source, output, tmp_path):
    for name in ("in.tflite", source):
        (tmp_path / name).write_bytes(MODEL)
    assert compiled(tmp_path, source, "LiteRT-GPU", output, verify=True) == compiled(
        tmp_path, "in.tflite"
    )


@pytest.mark.parametrize("name", ["畳み込み/مرحبا", "caf\udce9\udcff", 'a,b "c"\n\x1b[2J', ""])
def test_names_in_a_model(name, tmp_path):
    module = make_module()
    for op in module.walk():
        if isinstance(op, tfl.Conv2DOp):
            set_notes(op.output, {"name": StringAttr(name)})
    main = module.body.block.first_op
    main.attributes["tf.entry_function"] = type(main.attributes["tf.entry_function"])(
        {"inputs": StringAttr(name.replace(",", "") + "in")}
    )
    (tmp_path / "in.tflite").write_bytes(to_tflite(module))
    result = load(compiled(tmp_path, "in.tflite", verify=True))
    assert {tensor_name(op.output) for op in result.walk() if isinstance(op, tfl.Conv2DOp)} == {
        name
    }


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\x08\x08\x12\x07pytorch\x1a\x032.1", "an ONNX model; convert it"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "run `git lfs pull`"),
        (b"ML\xefR\x0dMLIR19\x00", "MLIR bytecode; convert it to text"),
        (b"\x08\x01\x12\x93\x01", "only the graph of a SavedModel; name its folder"),
        (None, "cut off or damaged"),
    ],
)
def test_other_kinds_of_file_are_named(contents, message, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(contents or b"\x08\x01\x12")
    with pytest.raises(CompileError, match=message):
        load(tmp_path / "saved_model.pb" if contents else tmp_path)
