"""The user's and the target's passes in `compile`."""

import numpy as np
import pytest
from xdsl.rewriter import Rewriter

from support.graphs import build, tensor, to_tflite
from xtac.compiler import CompileError, Pass, PassManager, compile, default_registry, load
from xtac.dialects import tfl
from xtac.passes.framework.rule import rewrite
from xtac.targets.target import Target

ANNOTATE = "tfl-target-annotation{device-specs=litert-gpu}"


def dropping(pass_name, kind):
    class Drop(Pass):
        name = pass_name

        def run(self, ctx, module):
            for op in [op for op in module.walk() if isinstance(op, kind)]:
                Rewriter.replace_op(op, [], op.operands[:1])

    return Drop


@rewrite(tfl.AddNOp)
def add_n_is_one_add(op, b):
    """Wrong, and cheaper than the right rule."""
    return b.op(tfl.AddOp, *op.operands[:2])


@pytest.fixture
def registry():
    registry = default_registry()
    registry.add_pass(dropping("drop-abs", tfl.AbsOp))  # Right, after a LOGISTIC.
    registry.add_pass(dropping("drop-adds", tfl.AddOp))  # Wrong, once fitting has made some.
    registry.add_pass(dropping("drop-logistic", tfl.LogisticOp))
    return registry


@pytest.fixture
def compiled(tmp_path, registry):
    def body(b, x, y):
        positive = b.op(tfl.AbsOp, b.op(tfl.LogisticOp, x))
        return b.op(tfl.SinOp, b.op(tfl.AddNOp, positive, y, positive, shape=(1, 4)))

    model, output = tmp_path / "in.tflite", tmp_path / "out.tflite"
    model.write_bytes(to_tflite(build(body, tensor(1, 4), tensor(1, 4))))

    def run(target="litert-gpu", **options):
        done = compile(model, target, output, registry=registry, **options)
        replayed = load(model)
        PassManager.parse(done.pipeline, registry).run(registry.context(), replayed)
        assert to_tflite(replayed) == output.read_bytes()
        return done, {type(op) for op in replayed.walk()}

    return run


def messages(done):
    return [diagnostic.message for diagnostic in done.diagnostics]


def test_each_wrong_pass_is_named_and_the_rest_stays(compiled):
    done, ops = compiled(before="drop-abs,drop-logistic", after="drop-adds,cse")
    assert [message.partition(":")[0] for message in messages(done)] == [
        "rolled back the pass 'drop-logistic'",
        "rolled back the pass 'drop-adds'",
    ]
    assert done.passes == ("drop-abs", "cse") and done.rewrites
    assert done.verification.status == "same" and tfl.AbsOp not in ops


def test_a_pass_whose_ops_no_file_can_hold_is_named(compiled, registry):
    class Foreign(Pass):
        name = "foreign"

        def run(self, ctx, module):
            (op,) = (op for op in module.walk() if isinstance(op, tfl.SinOp))
            new = ctx.get_op("tf.Odd").create(operands=op.operands, result_types=op.result_types)
            Rewriter.replace_op(op, new)

    registry.add_pass(Foreign)
    done, _ = compiled(pass_pipeline="cse,foreign")
    assert messages(done)[0].startswith("rolled back the pass 'foreign': with it, 'tf.Odd' op")
    assert done.passes == ("cse",)


def test_a_pass_that_raises_is_rolled_back(compiled):
    done, _ = compiled(before="test-inject-error{kind=exception},drop-abs", verify=False)
    assert messages(done)[0].startswith("'test-inject-error' failed and was rolled back")
    assert done.passes == ("drop-abs",) and done.after.is_whole


def test_a_wrong_rewrite_is_rolled_back_inside_an_edited_pipeline(compiled, registry):
    registry.add_rewrite(add_n_is_one_add)
    done, _ = compiled(
        pass_pipeline=f"drop-abs,{ANNOTATE},tfl-fit-to-target{{skip=fold-constants}},cse"
    )
    (message,) = messages(done)
    assert message.startswith("rolled back the rewrite add-n-is-one-add")
    assert "skip=fold-constants,add-n-is-one-add@0.1" in done.pipeline
    assert done.passes == ("drop-abs", "cse") and done.after.is_whole


@pytest.mark.parametrize("flags_again", [False, True])
def test_a_printed_pipeline_compiles_to_itself(compiled, flags_again):
    flags = {"precision": "fp32", "input_ranges": {"arg0": (0, 1)}, "pins": ["nothing=CPU"]}
    first, _ = compiled(after="cse", verify=False, **flags)
    again, _ = compiled(
        pass_pipeline=first.pipeline, verify=False, **(flags if flags_again else {})
    )
    assert again.pipeline == first.pipeline and again.after.cost == first.after.cost


def test_verification_follows_the_ranges_and_the_precision_in_the_text(compiled, registry):
    registry.add_pass(dropping("drop-sin", tfl.SinOp))
    near_zero = "tfl-state-ranges{input-ranges=arg0=-90:-80,arg1=0.001:0.002}"
    in_fp32 = "tfl-configure-target{target=litert-gpu precision=fp32}"
    done, _ = compiled(pass_pipeline=f"{near_zero},{in_fp32},drop-sin")
    assert done.passes == ("drop-sin",) and "float16" not in done.verification.detail


def test_a_target_brings_passes(compiled, registry, tmp_path):
    registry.add_target(Target("unit", "Takes all.", before="drop-abs", after="cse"))
    done, _ = compiled("unit", before="canonicalize", after="inline", verify=False)
    assert done.passes == ("canonicalize", "drop-abs", "inline", "cse")
    described = tmp_path / "unit.toml"
    described.write_text('version = 1\nname = "other"\nextends = "unit"\nafter = "inline"\n')
    assert compiled(str(described), verify=False)[0].passes == ("drop-abs", "inline")


def test_tuning_keeps_the_added_passes(compiled, monkeypatch):
    def race(inputs, *candidates, threads):
        assert all(candidate.added_passes == ("drop-abs",) for candidate in candidates)
        return np.array([[1.0 + len(candidate.rewrites) for candidate in candidates]] * 21)

    monkeypatch.setattr("xtac.compiler.driver.tuned.race_on_litert", race)
    text = "drop-abs,tfl-target-annotation{device-specs=xnnpack},tfl-fit-to-target"
    assert compiled("xnnpack", pass_pipeline=text, verify=False)[0].rewrites
    done, ops = compiled("xnnpack", pass_pipeline=text, tune=True, verify=False)
    assert not done.rewrites and tfl.AbsOp not in ops


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("gpu", {"after": "drop-abz"}, "in --after: unknown pass 'drop-abz'; did you mean"),
        ("gpu", {"before": "cse", "pass_pipeline": "cse"}, "--pass-pipeline gives every pass"),
        ("gpu", {"after": "tfl-fit-to-target"}, "may fit a model once"),
        ("gpu", {"pass_pipeline": "test-inject-error"}, "injected error"),
        ("xnnpack", {"pass_pipeline": ANNOTATE}, "for the target, xnnpack; it has 'litert-gpu'"),
        ("xla-cpu", {"before": "cse"}, "--before is for LiteRT models"),
        ("xla-cpu", {"pass_pipeline": ""}, "--pass-pipeline is for LiteRT models"),
    ],
)
def test_mistakes(compiled, tmp_path, target, options, message):
    with pytest.raises(CompileError, match=message):
        compiled(target, verify=False, **options)
    assert not (tmp_path / "out.tflite").exists()
