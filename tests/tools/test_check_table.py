import json

import pytest

from support.commands import in_process
from support.graphs import build, tensor, to_tflite
from support.tf_programs import T, jitted
from xtac.compiler import check
from xtac.dialects import tfl
from xtac.passes.framework.diagnostics import CompileError


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, module in {
        "whole": build(lambda b, x, y: b.op(tfl.AddOp, x, y), tensor(1, 4), tensor(1, 4)),
        "deep": build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2, 2, 2, 2, 2)),
    }.items():
        (tmp_path / name).write_bytes(to_tflite(module))


def test_each_row_has_what_a_check_of_its_own_gives():
    status, text, _ = in_process("check", "whole", "deep", "-t", "gpu", "-t", "xnnpack", "--json")
    table = json.loads(text)
    assert (status, table["version"], table["whole"]) == (0, 1, False)
    assert table["results"] == [
        {"model": m, "error": None, **json.loads(in_process("check", m, "-t", t, "--json")[1])}
        for m in ("whole", "deep")
        for t in ("gpu", "xnnpack")
    ]


def test_one_row_that_is_not_whole_fails_the_table():
    assert in_process("check", "whole", "-t", "gpu", "-t", "xnnpack", "--require-whole")[0] == 0
    status, text, _ = in_process("check", "whole", "deep", "-t", "gpu", "--require-whole")
    _, first, second, _, total = (line.split() for line in text.splitlines())
    assert (status, total) == (1, ["1", "of", "2", "whole"])
    assert first[:5] + first[-1:] == ["whole", "litert-gpu", "1/1", "1", "0", "whole"]
    assert second[2] == "0/1"
    assert "not whole: ABS is refused" in text


def test_a_model_that_cannot_be_checked_is_a_row():
    status, text, errors = in_process("check", "no\nne", "whole", "-t", "gpu", "-t", "xla-cpu")
    assert status == 1
    assert [("error:" in line) for line in text.splitlines()[1:5]] == [True, True, False, True]
    missing, other_route = errors.splitlines()
    assert missing.startswith("no\\nne: error: cannot read it")
    assert other_route.startswith("whole: error: xla-cpu takes a TensorFlow program")
    row = json.loads(in_process("check", "none", "whole", "-t", "gpu", "--json")[1])["results"][0]
    assert (row["model"], row["target"], row["whole"]) == ("none", "litert-gpu", False)
    assert "cannot read it" in row["error"]


def test_an_option_goes_where_it_fits_and_must_fit_somewhere():
    both = "check", "whole", "deep", "-t", "gpu"
    assert in_process(*both, "--input-range", "arg1=0,1")[0] == 0
    with pytest.raises(CompileError, match=r"'arg2' suits no model; whole: .*; deep: "):
        in_process(*both, "--input-range", "arg2=0,1")
    with pytest.raises(CompileError, match="takes no profile"):
        in_process(*both, "--profile", "profile.json")


def test_a_shape_goes_to_the_models_that_have_its_input(tmp_path):
    grows = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(-1, 1024))
    (tmp_path / "grows").write_bytes(to_tflite(grows))
    unranked = ["tensor<*xf32>"]
    square = '%y = "tf.Square"(%arg1) : (tensor<*xf32>) -> tensor<*xf32> return %y : tensor<*xf32>'
    (tmp_path / "step").write_text(jitted([T, *unranked], unranked, square))

    def rows(*flags):
        text = in_process(
            "check", "grows", "step", "-t", "micro", "-t", "xla-cpu", "--json", *flags
        )
        return json.loads(text[1])["results"][::3]

    before = rows()
    after = rows("--input-shape", "grows/arg0=8,1024", "--input-shape", "arg1=2,3")
    assert (before[1]["whole"], after[1]["whole"]) == (False, True)
    assert after[0]["memory"]["bytes"] - before[0]["memory"]["bytes"] == 2 * 7 * 1024 * 4
    with pytest.raises(CompileError, match="'arg2' suits no model"):
        rows("--input-shape", "arg2=1")


def test_a_shape_leaves_the_module_of_the_caller_alone():
    module = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(-1, 4))
    before = str(module)
    assert check(module, "litert-gpu", input_shapes={"arg0": [2, 4]}).is_whole
    assert str(module) == before
    with pytest.raises(CompileError, match="must fit"):
        check(module, "litert-gpu", input_shapes={"arg0": [2, 5]})
