"""No output takes the place of another or of an input, or has a format that its name denies."""

import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from support.graphs import build, tensor, to_tflite
from support.reference import ROOT
from xtac.compiler import CompileError, check, compile, grad, load, save
from xtac.compiler.files.local import read_file, scratch_file
from xtac.dialects import tfl
from xtac.tools import opt_flags, xtac
from xtac.tools.console import Console
from xtac.tools.opt_run import OptRun

WEIGHTS = np.random.default_rng(0).normal(size=1 << 15).astype(np.float32)  # Enough to be mapped.
MODEL = to_tflite(build(lambda b, x: b.op(tfl.MulOp, x, b.constant(WEIGHTS)), tensor(1 << 15)))
COMPILE = "compile m.tflite -t gpu --no-verify"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("m.tflite").write_bytes(MODEL)
    Path("p.mlir").write_text((ROOT / "examples/training_step.mlir").read_text())
    Path("dsp.toml").write_text((ROOT / "examples/targets/vector_dsp.toml").read_text())
    Path("plugin").write_text("def xtac_init_plugin(registry): ...")
    Path("pins").write_text("")
    for link, file in {"link.h": "o.tflite", "dsp.h": "dsp.toml", "here": "."}.items():
        Path(link).symlink_to(file)


def state():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def command(line):
    name, *words = shlex.split(line.replace("$PWD", os.getcwd()))
    if name == "opt":
        parser = opt_flags.flag_parser()
        flags, passes = opt_flags.parse_flags(parser, words)
        return OptRun(parser, flags, Console()).run(passes)
    flags = xtac.flag_parser().parse_args([name, *words])
    module, _, function = flags.function.partition(":")
    return getattr(import_module(f"xtac.tools.{module}"), function)(flags, Console())


def assert_refused(line, message):
    before = state()
    with pytest.raises(CompileError, match=message):
        command(line)
    assert state() == before


@pytest.mark.parametrize(
    "line",
    [
        f"{COMPILE} -o o.tflite --also o.tflite",
        f"{COMPILE} -o o.tflite --also here/o.tflite",
        f"{COMPILE} -o o.tflite --also link.h",
        f"{COMPILE} -o o.tflite --also file://$PWD/o.tflite",
        f"{COMPILE} -o memory://o.tflite --also memory:///o.tflite",
        f"{COMPILE} -o o.parts --also ./o.parts/",
        f"{COMPILE} -o o.parts --report o.parts/plan.json",
        f"{COMPILE} -o o.parts/partition_0_cpu.tflite --also o.parts",
        "compile p.mlir -t xla-cpu -o . --report manifest.json",
        "opt m.tflite -o o --statistics-json here/o",
        "opt m.tflite -o o.mlir --mlir-pass-pipeline-crash-reproducer o.mlir",
        "opt m.tflite --statistics-json s --mlir-pass-pipeline-crash-reproducer s",
        "opt m.tflite -o t/builtin_module_no-symbol-name/0_cse.mlir --mlir-print-ir-tree-dir t",
    ],
)
def test_two_outputs_are_never_one_file(line):
    assert_refused(line, "would be written here too")


@pytest.mark.parametrize(
    "line",
    [
        f"{COMPILE} -o o.tflite --also here/m.tflite",
        f"{COMPILE} -o o.tflite --also pins --filter pins",
        f"{COMPILE} -o o.tflite --also pins --inputs pins",
        f"{COMPILE} -o o.tflite --also pins --profile pins",
        f"{COMPILE} -o o.tflite --also plugin --plugin plugin",
        "compile m.tflite -t dsp.toml -o o.tflite --also dsp.h",
        "opt p.mlir --mlir-pass-pipeline-crash-reproducer p.mlir",
        "opt m.tflite --statistics-json pins --tfl-tac-filter=file=pins",
        "opt m.tflite --statistics-json plugin --load-pass-plugin plugin",
    ],
)
def test_no_other_output_than_the_named_one_replaces_an_input(line):
    assert_refused(line, "would replace the input")


def test_a_folder_replaces_no_input_that_lies_in_it():
    dump = "t/builtin_module_no-symbol-name/0_cse.mlir"
    for making, again in (
        ("compile p.mlir -t xla-cpu -o step", "compile step/host.mlir -t xla-cpu -o step"),
        ("opt m.tflite -o o.parts", "opt o.parts/partition_0_cpu.tflite -o o.parts"),
        (
            "opt p.mlir -o o --cse --mlir-print-ir-tree-dir t",
            f"opt {dump} --mlir-print-ir-tree-dir t",
        ),
    ):
        assert command(making) == 0
        assert_refused(again, "would replace the input")
    with pytest.raises(CompileError, match="would replace the input"):
        compile("m.tflite", "gpu", "o.tflite", also=["m.tflite"])


def test_other_files_may_lie_in_an_exported_folder():
    for folder in (".", "step"):
        assert command(f"compile p.mlir -t xla-cpu -o {folder} --report {folder}/r.json") == 0
        assert {"r.json", "host.mlir"} <= set(os.listdir(folder))
    assert_refused("compile p.mlir -t xla-cpu -o new --report none/r.json", "No such file")


@pytest.mark.parametrize(
    ("line", "endings"),
    [
        *(
            (f"{COMPILE} -o m.{ending}", r"\.mlir, \.tflite, .*\.h")
            for ending in ("pb", "task", "mlirbc", "ONNX", "litertlm", "tflite.gz")
        ),
        (f"{COMPILE} -o r.json --report r.json", r"\.tflite"),
        (f"{COMPILE} -o o.tflite --also o.c", r"\.tflite"),
        ("compile p.mlir -t xla-cpu -o o.mlir", "it is a folder"),
        ("opt m.tflite -o o.mlirbc", r"\.mlir"),
        ("opt m.tflite --statistics-json o.csv", r"\.json$"),
        ("opt m.tflite --mlir-pass-pipeline-crash-reproducer o.tflite", r"\.mlir$"),
        ("grad m.tflite -o o.onnx", r"\.tflite"),
        ("reduce m.tflite -o o.pb --test true", r"\.tflite"),
        ("run m.tflite -o o.npy", r"\.npz$"),
        ("calibrate -o o.toml", r"\.json$"),
    ],
)
def test_an_ending_that_promises_another_format(line, endings):
    assert_refused(line, f"cannot be written as .*{endings}")


@pytest.mark.parametrize("name", ["o", "o.lite", "o.tfl", "o.bin", "a.mlir.tmp", "m_1.0", "m.int8"])
def test_an_ending_that_promises_nothing(name):
    assert command(f"{COMPILE} -o {name} --also {os.devnull} --also {os.devnull}") == 0
    assert Path(name).read_bytes()[4:8] == b"TFL3"


@pytest.mark.parametrize(
    "option",
    [
        {"also": ["o.h"]},
        {"pins": ["a=CPU"]},
        {"tune": True},
        {"profile": Path("p.json")},
        {"filter": "pins"},
        {"inputs": {"arg0": np.zeros(2)}},
        {"input_ranges": {"arg0": (0, 1)}},
        {"precision": "fp16"},
    ],
)
def test_an_xla_target_refuses_the_options_for_models(option):
    (name,) = option
    with pytest.raises(CompileError, match="is for LiteRT models, and not for xla-cpu"):
        compile("p.mlir", "xla-cpu", "step", **option)
    if name in ("input_ranges", "precision"):
        with pytest.raises(CompileError, match="is for LiteRT models"):
            check("p.mlir", "xla-cpu", **option)
    assert not os.path.exists("step")


def test_the_command_refuses_them_too():
    assert_refused("compile p.mlir -t xla-cpu -o step --pin a=CPU", "--pin is for LiteRT models")


def is_in_use(path):
    descriptors = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    return os.path.realpath(path) in (*descriptors, *Path("/proc/self/maps").read_text().split())


@pytest.fixture
def windows(monkeypatch):
    """Windows neither replaces nor renames a file that is open or mapped."""
    replace = os.replace

    def refusing(source, destination):
        if is_in_use(source) or is_in_use(destination):
            raise PermissionError(13, "Access is denied")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", refusing)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "change",
    [
        lambda: compile("m.tflite", "gpu", "m.tflite"),
        lambda: command(f"{COMPILE} -o here/m.tflite"),
        lambda: command("opt m.tflite -o m.tflite"),
        lambda: grad("m.tflite", "m.tflite"),
        lambda: save(load("m.tflite"), "m.tflite"),
    ],
)
def test_the_output_may_be_the_input_where_a_file_in_use_cannot_be_replaced(windows, change):
    inode = os.stat("m.tflite").st_ino
    change()
    assert os.stat("m.tflite").st_ino != inode
    assert WEIGHTS.tobytes() in Path("m.tflite").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_other_inputs_stay_mapped_but_windows_scratch_files_do_not(windows, monkeypatch):
    module = load("m.tflite")
    save(module, "o.tflite")
    assert is_in_use("m.tflite")
    with pytest.raises(CompileError, match="Access is denied"):
        save(load(MODEL), "m.tflite")
    monkeypatch.setattr(sys, "platform", "win32")
    with scratch_file(lambda stream: stream.write(MODEL)) as path:
        contents = read_file(path)
        assert not is_in_use(path) and contents == MODEL
