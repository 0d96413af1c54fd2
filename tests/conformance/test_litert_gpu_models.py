"""What `xtac compile -t litert-gpu` makes, on LiteRT's GPU accelerator."""

import pytest

from support.gpu_families import MASK_STEPS, chain, fit, member
from support.gpu_idioms import STEPS
from support.gpu_judge import judge_all
from support.gpu_values import custom_upsampling, hard_cases
from support.graphs import to_tflite
from support.reference import shared_models, surprises
from xtac import compiler
from xtac.dialects.tensors import facts

pytestmark = pytest.mark.conformance

FLOAT_ERROR = 1e-3
HALF_ERROR = 1e-2
QUANTIZED_ERROR = 0.12  # The GPU computes a quantized model in floats.


def faults_of(modules):
    """Fit each model, and say what the stack does with those that are predicted to be whole."""
    placements = {name: fit(module) for name, module in modules.items()}
    whole = [
        name for name, found in placements.items() if not found.left_on_host + len(found.hazards)
    ]
    assert len(whole) >= 0.95 * len(modules)
    faults = {}
    for name, report in zip(whole, judge_all([to_tflite(modules[n]) for n in whole]), strict=True):
        values = (x for op in placements[name].verdicts for x in op.results)
        allowed = QUANTIZED_ERROR if any(facts(x).quantization for x in values) else FLOAT_ERROR
        error = report.get("error_vs_cpu")
        if error is None or error > allowed or report["accepted"] < report["ops"]:
            faults[name] = report
    return faults


def test_a_member_of_each_family_is_whole_and_right():
    assert not faults_of({name: member(0, name) for name in STEPS})


@pytest.mark.parametrize("fp16", [False, True], ids=["fp32", "fp16"])
def test_cures_are_whole_and_right_on_hard_values(fp16):
    cases = hard_cases() | {"custom": custom_upsampling(taps=(3, 4), strides=(2, 1))}
    modules, inputs = zip(*cases.values(), strict=True)
    for module in modules:
        fit(module)
    reports = judge_all(list(map(to_tflite, modules)), inputs=inputs, fp16=fp16)
    assert not {
        name: report
        for name, report in zip(cases, reports, strict=True)
        if report.get("error_vs_cpu") is None
        or report["error_vs_cpu"] > (HALF_ERROR if fp16 else FLOAT_ERROR)
        or report["accepted"] < report["ops"]
    }


@pytest.mark.slow
def test_more_members_and_chains_are_whole_and_right():
    members = {(name, seed): member(seed, name) for name in STEPS for seed in range(1, 8)}
    members |= {name: member(2, name, mask=True) for name in MASK_STEPS.split()}
    assert not faults_of(members | {seed: chain(seed, 4) for seed in range(100)})


@pytest.mark.slow
def test_every_published_model_compiles_with_no_rollback_and_is_no_worse(tmp_path):
    changed = {}
    for number, path in enumerate(shared_models()):
        output = tmp_path / f"{number}.tflite"
        done = compiler.compile(path, "litert-gpu", output)
        assert surprises(done) == [], path
        if done.rewrites:
            changed[path] = output, done.after
    befores = judge_all(list(changed))
    afters = judge_all([output for output, _ in changed.values()])
    for (path, (_, said)), before, after in zip(changed.items(), befores, afters, strict=True):
        if "error" in after:
            assert "error" in before, (path, after)
            continue
        assert (said.accepted, said.ops) == (after["accepted"], after["ops"]), path
        if before.get("error_vs_cpu") is not None and before["error_vs_cpu"] <= QUANTIZED_ERROR:
            assert after["error_vs_cpu"] <= before["error_vs_cpu"] + QUANTIZED_ERROR, path
            assert after["ops"] - after["accepted"] <= before["ops"] - before["accepted"], path
