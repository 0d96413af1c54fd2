"""What a run shows of float16: `check` reports it, and `compile` cures it with scales."""

import json

import numpy as np
import pytest

from support import half_models as m
from support.commands import in_process
from support.graphs import noise, run, to_tflite
from xtac.compiler import CompileError, PassManager, check, compile, default_registry, load
from xtac.compiler.verification.half import in_float16
from xtac.compiler.verification.tolerance import deviation, half_deviation


def saved(module, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(to_tflite(module))
    return path


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        *((body, m.Ops) for body in m.OVERFLOWING),
        *((m.gated_layer, ops) for ops in (m.HalfOps, m.UnbiasedOps)),
    ],
)
def test_scales_cure_it_and_float32_stays_the_same(body, ops, tmp_path):
    module, result = m.model(body, m.TOKENS, ops=ops), tmp_path / "out.tflite"
    done = compile(saved(module, tmp_path), "gpu", result)
    assert not done.before.is_whole
    assert (done.after.is_whole, done.passes, done.diagnostics) == (True, ("tfl-rescale",), ())
    inputs = [noise(m.TOKENS, "float32", seed=5)]
    (wanted,), (got,) = run(module, inputs), run(result.read_bytes(), inputs)
    assert not deviation(wanted, got, 0).excess
    assert not half_deviation(wanted, run(in_float16(load(result)), inputs)[0]).excess


def test_only_the_users_inputs_justify_giving_up_large_ones(tmp_path):
    model, result = saved(m.model(m.tiny_energy, m.TOKENS), tmp_path), tmp_path / "out.tflite"
    assert not compile(model, "gpu", result).after.is_whole
    assert compile(model, "gpu", result, inputs={"arg0": noise(m.TOKENS, "float32")}).after.is_whole


def test_the_printed_pipeline_repeats_it(tmp_path):
    model = saved(m.model(m.large_sum, m.TOKENS), tmp_path)
    first, second = tmp_path / "first.tflite", tmp_path / "second.tflite"
    text = compile(model, "gpu", first).pipeline
    compile(model, "gpu", second, pass_pipeline=text, verify=False)
    assert "tfl-rescale" in text
    assert first.read_bytes() == second.read_bytes()


def test_an_output_that_float16_lacks_is_a_miscompute(tmp_path):
    model = saved(m.model(m.large_output, m.TOKENS), tmp_path)
    after = compile(model, "gpu", tmp_path / "out.tflite").after
    ((cause,), is_whole) = after.causes, after.is_whole
    assert (cause.answer, cause.findings[0].op, is_whole) == ("miscomputes", "MUL", False)
    assert cause.findings[0].actual.startswith("its result reaches ")
    assert check(model, "gpu", precision="fp32").is_whole


def test_the_users_inputs_show_what_noise_does_not(tmp_path):
    model, inputs = saved(m.model(m.rms_norm, (1, 4, 32)), tmp_path), tmp_path / "in.npz"
    np.savez(inputs, arg0=np.full((1, 4, 32), 300, np.float32))
    assert "no tensor overflows float16, on noise" in in_process("check", model, "-t", "gpu")[1]
    flags = "--inputs", inputs, "--require-whole", "--json"
    status, out, _ = in_process("check", model, "-t", "gpu", *flags)
    report = json.loads(out)
    first = report["float16"]["out_of_range"][0]
    assert (status, report["whole"], report["accepted"]) == (1, False, report["ops"])
    assert (first["op"], first["breaks_outputs"]) == ("MUL", True)
    assert first["actual"] == "its result reaches 9e+04 on your inputs"


def test_a_mask_that_does_no_harm_is_only_listed():
    module = m.model(lambda f, x: f.softmax(f.add(x, -1e9 * np.eye(4)[None])), (1, 4, 4))
    found = check(module, "gpu")
    assert found.is_whole
    assert [(op.op, op.breaks_outputs) for op in found.float16.ops] == [("ADD", False)]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [("0.1", "a size must be like 0.12=17"), ("0.99=20", "the module has no tensor for the size")],
)
def test_bad_sizes(sizes, message):
    registry = default_registry()
    text = f'tfl-target-annotation{{device-specs=litert-gpu}},tfl-rescale{{sizes="{sizes}"}}'
    with pytest.raises(CompileError, match=message):
        PassManager.parse(text, registry).run(registry.context(), m.model(m.large_sum, m.TOKENS))


def test_the_users_inputs_follow_a_changed_interface(tmp_path):
    def body(f, x):
        return f.tanh(f.mul(f.rows("sum", f.reshape(x, [1, 4, 64])), 1e-5))

    model, large = saved(m.model(body, (1, 2, 2, 8, 8)), tmp_path), np.full((1, 2, 2, 8, 8), 2e3)
    options = {"inputs": {"arg0": large.astype(np.float32)}, "allow_interface_change": True}
    done = compile(model, "gpu", tmp_path / "out.tflite", **options)
    assert done.interface
    assert done.after.is_whole
    assert done.after.float16.inputs == ("your inputs", "noise")
