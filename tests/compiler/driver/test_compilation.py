"""The promises of `compile`, on a target and rules that the tests own."""

import pytest

from support.graphs import build, run, tensor, to_tflite
from support.rules import assert_same, op_names
from xtac.compiler import PassManager, compile, default_registry, load, save
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.passes.rewrites import Declined, rewrite
from xtac.targets.costs import Costs
from xtac.targets.target import Resizing, Target


@rewrite(tfl.SquareOp)
def own_square(op, b):
    """square(x) = x * x"""
    return b.op(tfl.MulOp, op.input, op.input)


@rewrite(tfl.NegOp)
def own_negation(op, b):
    """-x = x * -1, but wrong for five elements"""
    return b.op(tfl.MulOp, op.input, b.constant(-2 if facts(op.input).size == 5 else -1, "float32"))


@rewrite(tfl.AbsOp)
def own_fault(op, b):
    """Raises."""
    b.op(tfl.ReluOp, op.input)
    raise RuntimeError("oops")


@rewrite(tfl.ExpOp)
def own_loop(op, b):
    """exp(x) = exp(x + 0), at a rank that grows for ever"""
    shape = facts(op.input).shape
    return b.reshape(b.op(tfl.ExpOp, b.reshape(op.input, (1, *shape))), shape)


@rewrite(tfl.SinOp)
def own_decline(op, b):
    """Never holds."""
    return Declined("there is no formula")


@pytest.fixture
def registry():
    target = Target("npu", "Multiplies", costs=Costs(0.1, 0, 0), rewrites=["own-*"])
    target.resizing = Resizing.FIXED
    refused = tfl.SquareOp, tfl.NegOp, tfl.AbsOp, tfl.ExpOp, tfl.SinOp
    target.requires("the op is linear", *refused)(lambda op: "it is not")
    registry = default_registry()
    registry.add_target(target)
    for rule in (own_square, own_negation, own_fault, own_loop, own_decline):
        registry.add_rewrite(rule)
    return registry


@pytest.fixture
def fit(tmp_path, registry):
    def fit(body, *types, **options):
        (tmp_path / "in.tflite").write_bytes(to_tflite(build(body, *types)))
        paths = tmp_path / "in.tflite", tmp_path / "out.tflite"
        done = compile(paths[0], "npu", paths[1], registry=registry, **options)
        return done, *(path.read_bytes() for path in paths)

    return fit


def negations(b, x, y):
    return [b.op(tfl.NegOp, b.op(tfl.SquareOp, value)) for value in (x, y)]


def test_a_refused_op_is_cured_and_verified(fit):
    done, before, after = fit(negations, tensor(3), tensor(4))
    assert (done.before.accepted, done.after.accepted, done.after.ops) == (0, 4, 4)
    assert done.verification.status == "same"
    assert (done.input_size, done.output_size) == (len(before), len(after))
    assert not done.diagnostics


def test_only_the_guilty_rewrite_is_rolled_back(fit):
    done, before, after = fit(negations, tensor(4), tensor(5))
    assert_same(run(before), run(after))
    assert sorted(op_names(load(after))) == ["mul", "mul", "mul", "neg"]
    (warning,) = done.diagnostics
    assert "rolled back the rewrite own-negation: with it, output '1' is off by" in warning.message
    assert done.verification.status == "same"


def test_without_verification_nothing_is_rolled_back(fit):
    done, _, after = fit(negations, tensor(4), tensor(5), verify=False)
    assert done.verification is None
    assert "neg" not in op_names(load(after))


def test_a_rule_that_is_wrong_twice_is_left_out_everywhere(fit):
    done, before, after = fit(negations, tensor(5), tensor(5))
    assert_same(run(before), run(after))
    assert "own-negation everywhere" in done.diagnostics[-1].message
    assert {step.rule for step in done.rewrites} == {"own-square"}


def test_the_printed_pipeline_gives_the_same_bytes(fit, registry, tmp_path):
    done, before, after = fit(negations, tensor(4), tensor(5))
    module = load(before)
    PassManager.parse(done.pipeline, registry).run(registry.context(), module)
    save(module, tmp_path / "again.tflite")
    assert (tmp_path / "again.tflite").read_bytes() == after


def test_a_rule_that_raises_costs_only_its_own_benefit(fit):
    done, _, after = fit(lambda b, x: b.op(tfl.AbsOp, b.op(tfl.SquareOp, x)), tensor(4))
    assert op_names(load(after)) == ["mul", "abs"]
    (warning,) = done.diagnostics
    assert "skipped the rewrite own-fault: it failed with RuntimeError('oops')" in warning.message


def test_a_rule_that_never_ends_is_cut_off_and_undone(fit):
    done, _, after = fit(lambda b, x: b.op(tfl.ExpOp, x), tensor(4), verify=False)
    assert op_names(load(after)) == ["exp"]
    assert not done.rewrites


def test_a_refusal_gives_the_rule_the_value_and_what_was_tried(fit):
    done, _, _ = fit(lambda b, x: b.op(tfl.SinOp, x), tensor(4), verify=False)
    (cause,) = done.after.causes
    (finding,) = cause.findings
    assert (cause.rule, finding.op, finding.actual) == ("the op is linear", "SIN", "it is not")
    assert finding.tried == ("own-decline: there is no formula",)


def test_inexact_rules_that_keep_failing_do_not_cost_the_other_rewrites(fit, registry):
    for number in range(4):

        def far_off(op, b):
            """sin(x) = tanh(x), which it is not"""
            return b.op(tfl.TanhOp, op.input)

        far_off.__name__ = f"own_far_off_{number}"
        registry.add_rewrite(rewrite(tfl.SinOp, inexact=True)(far_off))

    def body(b, x):
        return [b.op(kind, x) for kind in (tfl.SquareOp, tfl.SinOp, tfl.SinOp)]

    done, _, _ = fit(body, tensor(40), allow_inexact=True)
    assert "rolled back every inexact rewrite" in done.diagnostics[-1].message
    assert [step.rule for step in done.rewrites] == ["own-square"]
