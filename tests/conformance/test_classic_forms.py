"""No result for litert-gpu has a form on the GPU that the classic delegate mishandles."""

from pathlib import Path

import pytest

from support.classic_forms import forms_in, models
from support.gpu_families import fit
from support.gpu_judge import judge_all
from support.graphs import to_tflite
from support.reference import SHARED
from xtac import compiler
from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tflite.exporter import exported_operators
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import facts
from xtac.targets.litert_gpu import TARGET
from xtac.targets.placement import Placement

pytestmark = pytest.mark.conformance

FLOAT_ERROR = 1e-3
QUANTIZED_ERROR = 0.03
MADE = Path.home() / ".cache" / "xtac-tools" / "models"


@pytest.mark.slow
def test_the_cures_are_whole_and_right_on_the_accelerator():
    modules = models()
    placements = list(map(fit, modules.values()))
    reports = judge_all(list(map(to_tflite, modules.values())))
    faults = {}
    for name, placement, report in zip(modules, placements, reports, strict=True):
        values = (x for op in placement.verdicts for x in op.operands)
        allowed = QUANTIZED_ERROR if any(facts(x).quantization for x in values) else FLOAT_ERROR
        error = report.get("error_vs_cpu")
        if error is None or error > allowed or report["accepted"] < report["ops"]:
            faults[name] = report
    assert not faults


def forms_on_the_gpu(path):
    forms = forms_in(path.read_bytes())
    if not forms:
        return {}
    module = import_tflite(read_file(path))
    placements = [Placement(TARGET, function) for function in functions_of(module).values()]
    taken = {op for placement in placements for op in placement.partition_of}
    ops = exported_operators(module)
    return {(graph, at): form for (graph, at), form in forms.items() if ops[graph][at] in taken}


@pytest.mark.slow
def test_no_result_has_a_form_on_the_gpu(tmp_path):
    output, left, cured = tmp_path / "result.tflite", {}, 0
    for path in sorted([*SHARED.rglob("*.tflite"), *MADE.rglob("*.tflite")]):
        compiler.compile(path, "litert-gpu", output, verify=False)
        cured += bool(forms_in(path.read_bytes()))
        if forms := forms_on_the_gpu(output):
            left[path.name] = forms
    assert cured
    assert not left
