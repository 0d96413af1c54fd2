"""Real models on the Ethos-U targets: what xtac predicts and makes of them, judged by Vela."""

import pytest

from support.reference import BIN, SHARED, ask_vela, shared_models, surprises, tool
from xtac import compiler
from xtac.targets.ethos_u import U55, U65, U85

pytestmark = [pytest.mark.conformance, pytest.mark.slow]
MOVENET = SHARED / "models/public/test_data/movenet_single_pose_lightning_ptq.tflite"


def scoreboard(suite, share):
    flags = "--xtac", BIN / "xtac", "--stack", "ethos-u", "--min-whole", share, "--max-sram", 1.1
    done = tool("scoreboard", SHARED / suite, *flags)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_case_becomes_whole():
    scoreboard("cases/cases.tsv", 1)


def test_six_models_of_the_suite_become_whole():
    scoreboard("models/suite.tsv", 0.6)


def test_no_trap_gets_worse():
    scoreboard("traps/traps.tsv", 0)


def test_predictions_are_exact():
    flags = "--xtac", BIN / "xtac", "--stack", "ethos-u", "--min-share", 1
    done = tool("predictions", SHARED / "models", *flags)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("target", [U55, U65, U85], ids=lambda target: target.name)
def test_movenet_becomes_one_partition(target, tmp_path):
    result = tmp_path / "result.tflite"
    assert compiler.compile(MOVENET, target.name, result).verification.status == "same"
    (answer,) = ask_vela(target, [result.read_bytes()], tmp_path)
    assert (answer["partitions"], answer["on_host"]) == (1, ["RESHAPE", "DEQUANTIZE"])


def compiles_soundly(target, model, folder):
    """No rewrite is rolled back, and Vela leaves no more to the host than it did."""
    result = folder / "result.tflite"
    done = compiler.compile(model, target.name, result)
    assert surprises(done, "warning") == []
    if done.rewrites:
        before, after = ask_vela(target, [model.read_bytes(), result.read_bytes()], folder)
        if "error" not in before:
            assert "error" not in after
            assert len(after["on_host"]) <= len(before["on_host"])


@pytest.mark.parametrize("model", shared_models(), ids=lambda path: path.stem)
def test_every_model_compiles_for_the_u55(model, tmp_path):
    compiles_soundly(U55, model, tmp_path)


@pytest.mark.parametrize("model", sorted(SHARED.glob("*/**/*int8*.tflite")), ids=lambda p: p.stem)
@pytest.mark.parametrize("target", [U65, U85], ids=lambda target: target.name)
def test_quantized_models_compile_for_the_others(target, model, tmp_path):
    compiles_soundly(target, model, tmp_path)
