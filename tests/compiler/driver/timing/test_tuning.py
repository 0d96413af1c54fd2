"""`--tune`. What it decides is tested with given times, and the rest on the real runtime."""

import json
import subprocess
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from support.graphs import build, noise, tensor, to_tflite
from support.reference import BIN
from xtac.compiler import CompileError, compile, default_registry, load
from xtac.compiler.driver.timing import tuning
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.targets.xnnpack import TARGET
from xtac.tools.summary import compile_lines


def body(b, x, y):
    """Two slow ops, each with a rewrite of its own."""
    wide = b.op(tfl.BroadcastToOp, y, b.ints([64, 256]))
    rows = b.op(tfl.GatherOp, x, b.ints(range(8, 264)), axis=1)
    return b.op(tfl.AddOp, rows, wide)


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "in.tflite"
    path.write_bytes(to_tflite(build(body, tensor(64, 280), tensor(256))))
    return path


def tuned(model, monkeypatch, times, spread=0.0, **options):
    """Compile as if each op took these times. Returns that, and the ops of the result."""

    def race(inputs, *candidates, threads):
        sums = [sum(times.get(type(op), 1) for op in c.module.walk()) for c in candidates]
        return np.array(sums) * (1 + spread * noise((21, 2), "float64"))

    monkeypatch.setattr("xtac.compiler.driver.tuned.race_on_litert", race)
    output = model.with_name("out.tflite")
    done = compile(model, "xnnpack", output, tune=True, verify=False, **options)
    replayed, registry = load(model), default_registry()
    PassManager.parse(done.pipeline, registry).run(registry.context(), replayed)
    assert to_tflite(replayed) == output.read_bytes()
    return done, {type(op) for op in load(output).walk()} & {tfl.GatherOp, tfl.BroadcastToOp}


def test_rewrites_that_are_faster_stay(model, monkeypatch):
    done, slow = tuned(model, monkeypatch, {tfl.GatherOp: 50, tfl.BroadcastToOp: 50})
    assert not slow and "skip" not in done.pipeline
    assert done.tuning.trials and not any(trial.kept for trial in done.tuning.trials)
    assert done.tuning.result_us < done.tuning.input_us


def test_a_rewrite_that_is_slower_is_skipped_in_the_pipeline(model, monkeypatch):
    times = {tfl.GatherOp: -20, tfl.AddOp: 100, tfl.BroadcastToOp: 50}
    done, slow = tuned(model, monkeypatch, times)
    assert slow == {tfl.GatherOp} and "skip=" in done.pipeline


@pytest.fixture
def small_model(model):
    """By the costs, folding this padding saves too little to be sure of."""

    def padded(b, x):
        wide = b.op(tfl.PadOp, x, b.constant(np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])))
        weights, bias = noise((8, 3, 3, 8), "float32"), noise((8,), "float32")
        return b.op(tfl.Conv2DOp, wide, b.constant(weights), b.constant(bias), padding="VALID")

    model.write_bytes(to_tflite(build(padded, tensor(1, 8, 8, 8))))
    return model


def test_a_rewrite_that_the_costs_passed_over_is_forced_if_it_is_faster(small_model, monkeypatch):
    assert not compile(small_model, "xnnpack", small_model.with_name("a"), verify=False).rewrites
    done, _ = tuned(small_model, monkeypatch, {tfl.PadOp: 50})
    assert done.tuning.forced == ("pad-folds-into-convolution",)
    assert "tfl-apply-rewrites{rules=pad-folds-into-convolution target=xnnpack}" in done.pipeline


def test_a_forced_rule_does_not_move_a_transpose_to_and_fro():
    def crossed(b, x, y):
        return b.op(tfl.AddOp, b.transpose(x, (1, 0)), y)

    module, registry = build(crossed, tensor(4, 6), tensor(6, 4)), default_registry()
    ctx = registry.context()
    PassManager.parse("tfl-apply-rewrites{rules=sink-transpose}", registry).run(ctx, module)
    assert not ctx.diagnostics
    assert sum(type(op) is tfl.TransposeOp for op in module.walk()) == 2


def test_a_gain_within_the_noise_leaves_the_input(model, monkeypatch):
    done, slow = tuned(model, monkeypatch, {tfl.AddOp: 1e4, tfl.GatherOp: 50}, spread=0.3)
    assert len(slow) == 2 and not done.rewrites
    assert done.tuning.result_us == done.tuning.input_us


def test_a_model_that_does_not_run_keeps_the_choice_by_cost(model, monkeypatch):
    def race(*arguments, threads):
        raise Unknown("it does not run")

    monkeypatch.setattr("xtac.compiler.driver.tuned.race_on_litert", race)
    done = compile(model, "xnnpack", model.with_name("out.tflite"), tune=True, verify=False)
    assert done.rewrites and done.tuning == tuning.Tuning("it does not run", threads=1)


def test_the_budget_ends_the_trials_and_the_rest_is_named(model, monkeypatch):
    times = {tfl.GatherOp: 50, tfl.BroadcastToOp: 50}
    whole = tuned(model, monkeypatch, times)[0].tuning
    assert len(whole.trials) > 1 and not whole.untried
    clock = SimpleNamespace(monotonic=count(step=10).__next__)
    monkeypatch.setattr(tuning, "time", clock)
    monkeypatch.setattr("xtac.compiler.driver.tuned.time", clock)
    done, _ = tuned(model, monkeypatch, times, tune_budget=15)
    assert done.tuning.trials == whole.trials[:1] and done.tuning.result_us < done.tuning.input_us
    assert whole.trials[1].alternative in done.tuning.untried
    last = [*compile_lines("in", ["out"], done)][-1]
    assert last.startswith("    not tried, for lack of time") and done.tuning.untried[-1] in last


@pytest.mark.parametrize(("threads", "wanted"), [(None, 4), (2, 2)])
def test_the_threads_are_the_profiles_unless_given(model, monkeypatch, threads, wanted):
    profile = model.with_name("profile.json")
    profile.write_text(replace(TARGET.profile, threads=4).to_json())
    done, _ = tuned(model, monkeypatch, {}, profile=profile, threads=threads, tune_budget=0)
    assert done.tuning.threads == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 2}, "--threads says how to time alternatives, so it needs --tune"),
        ({"tune_budget": 0}, "--tune-budget says how to time alternatives"),
        ({"tune": True, "threads": 0}, "--threads must be from 1 to 1024; it is 0"),
        ({"tune": True, "tune_budget": float("nan")}, "must be 0 or more seconds; it is nan"),
    ],
)
def test_bad_settings_are_errors(model, options, message):
    with pytest.raises(CompileError, match=message):
        compile(model, "xnnpack", model.with_name("out.tflite"), **options)


def xtac_compile(model, *flags):
    command = [BIN / "xtac", "compile", model, "-o", "out.tflite", "--tune", *flags]
    return subprocess.run(command, cwd=model.parent, capture_output=True, text=True, check=True)


def test_the_command_times_on_litert_with_progress(model):
    done = xtac_compile(model, "-t", "xnnpack", "--report", "report.json", "--threads", "2")
    assert done.stderr.startswith("timing 1 of ")
    assert "time (measured)" in done.stdout and "verified on LiteRT" in done.stdout
    assert "tuned on this machine, on 2 threads, with" in done.stdout
    measured = json.loads(model.with_name("report.json").read_text())["tuning"]
    assert measured["trials"] and 0 < measured["result_us"] <= measured["input_us"]


def test_a_target_that_cannot_be_timed_says_so(model):
    done = xtac_compile(model, "-t", "gpu", "--no-verify")
    assert "warning: nothing was timed" in done.stderr
    assert "NOT TUNED: xtac can time only xnnpack" in done.stdout and "measured" not in done.stdout
