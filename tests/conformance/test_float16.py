"""The cures for float16, on the GPU accelerator itself."""

import pytest

from support import half_models as m
from support.gpu_judge import judge_all
from support.graphs import noise, to_tflite
from xtac.compiler import compile
from xtac.compiler.verification.tolerance import INEXACT

pytestmark = pytest.mark.conformance

CASES = {
    m.left_padding: m.padded_rows(0, 1),
    m.mask_input: m.padded_rows(-1e9, 0),
    **{body: [m.uneven_rows()] for body in m.NORMALISATIONS},
    **{body: m.masked_rows() for body in m.MASKS},
    **{body: [noise(m.WINDOW, "float32")] for body in m.WINDOWS},
    **{body: [noise(m.TOKENS, "float32")] for body in (m.divided_sum, m.softplus, *m.OVERFLOWING)},
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("float16"), []
    source, result = folder / "in.tflite", folder / "out.tflite"
    for body, inputs in CASES.items():
        source.write_bytes(to_tflite(m.model(body, *(x.shape for x in inputs))))
        compile(source, "gpu", result, verify=body in m.OVERFLOWING)
        models += [source.read_bytes(), result.read_bytes()]
    found = judge_all(models, inputs=[x for x in CASES.values() for _ in range(2)], fp16=True)
    return dict(zip(CASES, zip(found[::2], found[1::2], strict=True), strict=True))


def is_right(report):
    return report["error_vs_cpu"] is not None and report["error_vs_cpu"] <= INEXACT


@pytest.mark.parametrize("body", CASES)
def test_it_is_wrong_before_and_right_after(body, reports):
    before, after = reports[body]
    assert not is_right(before), before
    assert is_right(after), after
    assert after["accepted"] == after["ops"]
