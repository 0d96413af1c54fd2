"""`xtac reduce`."""

import pytest

from support.commands import xtac
from support.graphs import build, run, tensor, to_tflite
from support.reference import BIN, ROOT
from xtac.compiler import load
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.partitioning import operators


@pytest.fixture
def model(tmp_path):
    def body(b, x):
        for kind in (tfl.TanhOp, tfl.AbsOp, tfl.SinOp, tfl.NegOp, tfl.CosOp) * 3:
            x = b.op(tfl.AddOp, b.op(kind, x), x)
        return b.op(tfl.ExpOp, b.op(tfl.FloorOp, x)), x

    (tmp_path / "in.tflite").write_bytes(to_tflite(build(body, tensor(2, 3))))
    return tmp_path / "in.tflite"


def op_names(path):
    return [op.name for op in operators(main_function(load(path)))]


def test_a_model_shrinks_to_the_one_op_that_matters(model):
    out = model.with_name("out.mlir")
    done = xtac("reduce", model, "-o", out, "--test", "grep -q tfl.floor {}")
    assert done.returncode == 0, done.stderr
    assert op_names(out) == ["tfl.floor"]
    assert len(run(load(out))) == 1


def test_candidates_have_the_format_of_the_output(model):
    out = model.with_name("a b.tflite")
    test = f"head -c8 {{}} | grep -aq TFL3 && {BIN / 'xtac-opt'} {{}} | grep -q tfl.floor"
    assert xtac("reduce", model, "-o", out, "--test", test).returncode == 0
    assert op_names(out) == ["tfl.floor"]


def test_a_program_shrinks_too(tmp_path):
    source, out = ROOT / "examples" / "training_step.mlir", tmp_path / "out.mlir"
    assert xtac("reduce", source, "-o", out, "--test", "grep -q tf.Sub").returncode == 0
    assert [op.name for op in main_function(load(out)).body.ops] == ["tf.Sub", "func.return"]


def test_text_that_does_not_parse_shrinks_by_lines(tmp_path):
    (source := tmp_path / "in.mlir").write_text("".join(f"line {n}\n" for n in range(40)))
    done = xtac("reduce", source, "-o", "-", "--test", "grep -q 'line 7' {} && grep -q 'e 31' {}")
    assert (done.returncode, done.stdout) == (0, "line 7\nline 31\n")


def test_an_input_that_is_not_interesting_is_an_error_and_writes_nothing(model):
    done = xtac("reduce", model, "-o", model.with_name("out.mlir"), "--test", "grep -q tfl.log {}")
    assert done.returncode == 1 and "the test must exit with 0 for the input" in done.stderr
    assert not model.with_name("out.mlir").exists()
