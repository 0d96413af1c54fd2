"""Most of a small job's time is imports, so a command loads only the parts that it uses."""

import os
import subprocess
import sys

import pytest

from support.reference import ROOT

_LISTING = """
import atexit, os, sys
from xtac.tools.{tool} import main
atexit.register(lambda: print(os.environ.get("OPENBLAS_NUM_THREADS"), *sys.modules))
main()
"""
_NEVER = """ai_edge_litert flatbuffers google importlib.metadata jax ml_dtypes rich scipy
    tensorflow xdsl.dialects.arith xtac.compiler.runtime xtac.compiler.verification
    xtac.dialects.tf xtac.dialects.gradients xtac.passes.cluster xtac.passes.legalize
    xtac.passes.memory.stripes xtac.passes.tac.multi_device xtac.targets.ethos_u
    xtac.targets.xnnpack xtac.targets.micro xtac.compiler.report.html_report"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("start_up") / "model.tflite"
    subprocess.run([sys.executable, ROOT / "examples" / "make_model.py", path], check=True)
    return path


@pytest.mark.parametrize(
    ("line", "needed", "unneeded"),
    [
        ("xtac --version", "xtac.tools.console", "numpy xdsl xtac.compiler"),
        (
            "xtac compile {} -t litert-gpu --no-verify -o out.tflite",
            "xtac.passes.rewrites.decompose.rank",
            "subprocess xtac.compiler.formats.mlir.parser xtac.compiler.formats.mlir.printer",
        ),
        (
            "xtac check {} -t litert-gpu --precision fp32",
            "xtac.targets.litert_gpu",
            "xtac.passes.rewrites xtac.compiler.pipeline xtac.compiler.formats.tflite.exporter",
        ),
        (
            "opt {} --symbol-dce -o out.mlir",
            "xtac.passes.functions.symbol_dce",
            "xtac.passes.rewrites xtac.targets.target xtac.compiler.driver xtac.compiler.report",
        ),
    ],
)
def test_a_command_imports_only_what_it_uses(model, line, needed, unneeded):
    tool, *arguments = (word.format(model) for word in line.split())
    done = subprocess.run(
        [sys.executable, "-c", _LISTING.format(tool=tool), *arguments],
        capture_output=True,
        text=True,
        check=True,
        cwd=model.parent,
        env={k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"},
    )
    blas_threads, *loaded = done.stdout.splitlines()[-1].split()
    assert needed in loaded
    assert not set(loaded).intersection(f"{_NEVER} {unneeded}".split())
    assert blas_threads == "1" or "numpy" not in loaded
