"""The predicted cycles and SRAM against Vela's, and what xtac does where Vela is installed."""

import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from support.reference import SHARED, ask_vela, shared_models, tool
from support.rules import REGISTRY
from xtac import compiler
from xtac.dialects.symbols import main_function
from xtac.targets.ethos_u import U55
from xtac.targets.ethos_u.sram import Sram
from xtac.targets.placement import Placement

pytestmark = [pytest.mark.conformance, pytest.mark.slow]
TINY = SHARED / "models/public/tiny"
VISUAL_WAKE_WORDS = TINY / "vww_96_int8.tflite"


def on_npu(target, path):
    return Placement(target, main_function(compiler.load(path))).partition_of


def errors(target, paths, folder):
    """Return the relative errors of the cycles, and those of the SRAM."""
    found = []
    answers = ask_vela(target, [path.read_bytes() for path in paths], folder)
    for path, answer in zip(paths, answers, strict=True):
        if answer.get("cycles") and answer["sram"]:
            cycles = sum(map(target.op_cost, on_npu(target, path))) * target.npu.system.mhz
            sram = target.memory.measure(compiler.load(path)).total
            found.append((abs(cycles / answer["cycles"] - 1), abs(sram / answer["sram"] - 1)))
    return zip(*found, strict=True)


def test_the_shared_models_and_their_results_on_the_u55(tmp_path):
    paths = [path for path in shared_models() if on_npu(U55, path)]
    for number, path in enumerate(tuple(paths)):
        result = tmp_path / f"result{number}.tflite"
        if compiler.compile(path, U55.name, result, verify=False).rewrites:
            paths.append(result)
    for found in errors(U55, paths, tmp_path):
        assert len(found) > 80
        assert statistics.median(found) < 0.1


@pytest.mark.parametrize(
    "name",
    [
        *("ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-sram-only", "ethos-u65"),
        *("ethos-u65-512-shared-sram", "ethos-u85", "ethos-u85-128-dedicated-sram-256kb"),
    ],
)
def test_other_configurations(name, tmp_path):
    for found in errors(REGISTRY.targets[name], sorted(TINY.glob("*.tflite")), tmp_path):
        assert len(found) > 5
        assert statistics.median(found) < 0.25


@pytest.fixture
def with_vela(tmp_path, monkeypatch):
    """Lend the judge's Vela to this process and its children, as the extra would."""
    command = [
        tool("python", "judge").stdout.strip(),
        "-c",
        "import ethosu; print(*ethosu.__path__)",
    ]
    package = Path(subprocess.check_output(command, text=True).strip())
    (folder := tmp_path / "extra").mkdir()
    for name in ("ethosu", "lxml", *(x.name for x in package.parent.glob("ethos_u_vela-*"))):
        (folder / name).symlink_to(package.parent / name)
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    monkeypatch.setenv("PYTHONPATH", str(folder))


@pytest.mark.usefixtures("with_vela")
def test_tuning_gives_velas_time(tmp_path):
    result = tmp_path / "result.tflite"
    done = compiler.compile(
        SHARED / "cases/ethos_transpose_long.tflite", U55.name, result, tune=True
    )
    (answer,) = ask_vela(U55, [result.read_bytes()], tmp_path)
    assert done.after.is_whole
    assert 0 < done.tuning.result_us - answer["cycles"] / 500 < 200  # The call, and the caches.


@pytest.mark.usefixtures("with_vela")
def test_a_budget_holds_on_vela_even_if_the_prediction_is_low(tmp_path, monkeypatch):
    def low(self, module, measure=Sram.measure):
        memory = measure(self, module)
        memory.parts = {part: size - 8000 for part, size in memory.parts.items()}
        return memory

    monkeypatch.setattr(Sram, "measure", low)
    result = tmp_path / "result.tflite"
    compiler.compile(VISUAL_WAKE_WORDS, U55.name, result, max_memory=70_000, verify=False)
    assert ask_vela(U55, [result.read_bytes()], tmp_path)[0]["sram"] <= 70_000
