"""The search and the editor, on made-up rules and a made-up target."""

import pytest

from support.gpu_cases import graph, x
from support.gpu_families import fit
from support.rules import REGISTRY, op_names
from xtac.dialects import tfl
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites import Use, rewrite
from xtac.passes.rewrites.engine.editor import Editor
from xtac.passes.rewrites.engine.greedy import apply_greedily
from xtac.passes.rewrites.engine.search import Search
from xtac.targets.placement import Placement
from xtac.targets.target import Answer, Target


def swap(old, new, use=Use.CURE):
    def function(op, b):
        return b.op(new, op.input)

    function.__name__ = f"{old.name}_to_{new.name}".replace("tfl.", "")
    return rewrite(old, use=use)(function)


def in_a_row(*kinds):
    def body(b, value):
        for kind in kinds:
            value = b.op(kind, value)
        return value

    return graph(body, x(4))


def target_without(*refused, wrong=()):
    target = Target("test", "")
    target.requires("it has a kernel", *refused)(lambda op: "it has none")
    if wrong:
        target.requires("it is right", *wrong, otherwise=Answer.MISCOMPUTES)(lambda op: "it is not")
    return target


def searched(module, target, *rules, barred=()):
    function, ctx = main_function(module), REGISTRY.context()
    verdicts = Placement(target, function).verdicts
    search = Search(ctx, target, function, verdicts, rules, lambda *at: at in barred)
    search.run()
    return search, ctx


def test_a_refused_op_may_become_another_that_a_second_rule_cures():
    module, rules = in_a_row(tfl.SinOp), [swap(tfl.SinOp, tfl.CosOp), swap(tfl.CosOp, tfl.ExpOp)]
    search, _ = searched(module, target_without(tfl.SinOp, tfl.CosOp), *rules)
    assert op_names(module) == ["exp"]
    assert [(rewrite.rule, rewrite.site) for rewrite in search.rewrites] == [
        ("sin-to-cos", 0),
        ("cos-to-exp", 0),
    ]


def test_no_rule_leads_into_a_wrong_result():
    module = in_a_row(tfl.SinOp)
    search, _ = searched(
        module, target_without(tfl.SinOp, wrong=[tfl.CosOp]), swap(tfl.SinOp, tfl.CosOp)
    )
    assert op_names(module) == ["sin"]
    assert [*search.tried.values()] == [
        {"sin-to-cos": "it leads to COS, where it is right; it is not"}
    ]


def test_an_op_that_would_stay_on_the_host_anyway_is_left_as_it_is():
    target = target_without(tfl.NegOp, tfl.SinOp)
    regions = target.partition
    target.partition = lambda *given: [max(regions(*given), key=len)]
    module = in_a_row(tfl.AbsOp, tfl.NegOp, tfl.AbsOp, tfl.SinOp, tfl.AbsOp, tfl.NegOp)
    search, _ = searched(module, target, swap(tfl.NegOp, tfl.CosOp))
    assert op_names(module) == ["abs", "cos", "abs", "sin", "abs", "neg"]
    why = search.tried[main_function(module).body.block.last_op.prev_op]
    assert why == {"neg-to-cos": "other refused ops would keep it off the device"}


@pytest.mark.parametrize("tail", [1, 400], ids=["stranded", "the largest region"])
def test_a_forecast_for_repeats_gives_what_trying_each_gives(tail, monkeypatch):
    def outcome():
        target = target_without(tfl.NegOp, tfl.SinOp)
        regions = target.partition
        target.partition = lambda *given: [max(regions(*given), key=len)]
        layers = [tfl.AbsOp, tfl.NegOp] * 150
        module = in_a_row(*layers, tfl.AbsOp, tfl.SinOp, *[tfl.AbsOp] * tail, *layers[:100])
        search, _ = searched(module, target, swap(tfl.NegOp, tfl.CosOp))
        ops = main_function(module).body.ops
        return op_names(module), [search.tried.get(op) or None for op in ops], search._budget

    *forecast, left = outcome()
    monkeypatch.setattr("xtac.passes.rewrites.engine.search._MANY_REPEATS", 10_000)
    *tried, less = outcome()
    assert forecast == tried and left > less
    assert forecast[0].count("cos") == (150 if tail == 1 else 50)


def test_a_rule_cuts_an_op_down_to_the_limit_of_the_target():
    target = target_without(tfl.SinOp)
    target.rewrite_limits = RewriteLimits(most_joined=2)
    pairs_only = target.requires("it joins two", tfl.ConcatenationOp)
    pairs_only(lambda op: "it joins more" if len(op.operands) > 2 else None)
    module = graph(lambda b, value: b.concatenation([value] * 4, 0), x(4))
    searched(module, target, REGISTRY.rewrites["concatenation-in-groups"])
    assert op_names(module) == ["concatenation"] * 3


def test_a_wrong_result_is_worse_than_a_refusal():
    module = in_a_row(tfl.CosOp)
    searched(module, target_without(tfl.SinOp, wrong=[tfl.CosOp]), swap(tfl.CosOp, tfl.SinOp))
    assert op_names(module) == ["sin"]


def test_rules_that_undo_each_other_stop():
    module, rules = in_a_row(tfl.SinOp), [swap(tfl.SinOp, tfl.CosOp), swap(tfl.CosOp, tfl.SinOp)]
    search, _ = searched(module, target_without(tfl.SinOp, tfl.CosOp), *rules)
    assert not search.rewrites
    ctx = REGISTRY.context()
    apply_greedily(ctx, module, rules)
    assert "keeps applying" in ctx.diagnostics[0].message


def test_a_barred_rule_is_not_used_there_even_if_it_was_best_elsewhere():
    module = in_a_row(*[tfl.SinOp, tfl.AbsOp] * 4)
    searched(
        module, target_without(tfl.SinOp), swap(tfl.SinOp, tfl.CosOp), barred={("sin-to-cos", 4)}
    )
    assert op_names(module)[::2] == ["cos", "cos", "sin", "cos"]


def test_undoing_every_step_restores_the_function():
    module = in_a_row(tfl.SinOp, tfl.AbsOp, tfl.SinOp)
    before = str(module)
    search, _ = searched(module, target_without(tfl.SinOp), swap(tfl.SinOp, tfl.CosOp))
    assert str(module) != before
    search.keep_only(0)
    assert str(module) == before


def test_a_rule_that_raises_is_skipped_with_one_warning():
    @rewrite(tfl.SinOp)
    def broken(op, b):
        b.op(tfl.AbsOp, op.input)
        raise KeyError("oops")

    module = in_a_row(tfl.SinOp, tfl.SinOp)
    _, ctx = searched(module, target_without(tfl.SinOp), broken, swap(tfl.SinOp, tfl.CosOp))
    assert op_names(module) == ["cos", "cos"]
    assert [d.message for d in ctx.diagnostics] == [
        "skipped the rewrite broken: it failed with KeyError('oops')"
    ]


def test_an_input_that_would_become_an_output_is_copied():
    @rewrite(tfl.SinOp)
    def vanish(op, b):
        return op.input

    module = in_a_row(tfl.SinOp)
    searched(module, target_without(tfl.SinOp), vanish)
    assert op_names(module) == ["reshape"]


def test_an_op_that_goes_wrong_far_from_a_rewrite_is_cured_too():
    target = target_without(tfl.SinOp)

    @target.requires("no COS is two ops before", tfl.TanhOp, otherwise=Answer.MISCOMPUTES)
    def far_from_cos(op):
        return "one is" if isinstance(op.input.owner.input.owner, tfl.CosOp) else None

    module = in_a_row(tfl.SinOp, tfl.AbsOp, tfl.TanhOp)
    searched(module, target, swap(tfl.SinOp, tfl.CosOp), swap(tfl.TanhOp, tfl.ExpOp))
    assert op_names(module) == ["cos", "abs", "exp"]


@pytest.mark.parametrize("connected", [False, True])
def test_the_work_grows_in_step_with_the_model(connected, monkeypatch):
    def body(layers):
        def layer(b, value):
            for _ in range(layers):
                value = b.op(
                    tfl.TanhOp, b.transpose(b.reshape(value, (1, 2, 2, 2, 4)), (0, 1, 3, 2, 4))
                )
                value = value if connected else b.op(tfl.AbsOp, b.reshape(value, (1, 2, 4, 4)))
            return b.reshape(value, (1, 32))

        return graph(layer, x(1, 32))

    calls, apply = [], Editor.apply
    monkeypatch.setattr(Editor, "apply", lambda *given: calls.append(None) or apply(*given))
    assert not fit(body(20)).left_on_host
    few = len(calls)
    assert not fit(body(80)).left_on_host
    assert len(calls) - few < 4.2 * few


def test_constants_grow_only_so_far(monkeypatch):
    @rewrite(tfl.SinOp)
    def with_a_table(op, b):
        return b.op(tfl.AddOp, op.input, b.constant([1.0] * 4))

    monkeypatch.setattr("xtac.passes.rewrites.engine.search._FREE_GROWTH", 40)
    module = in_a_row(*[tfl.SinOp] * 3)
    search, _ = searched(module, target_without(tfl.SinOp), with_a_table)
    assert op_names(module) == ["add", "add", "sin"]
    assert [*search.tried.values()] == [
        {"with-a-table": "the model's constants have grown as far as they may"}
    ]


def test_of_two_chains_that_cost_the_same_the_shorter_wins():
    rules = swap(tfl.SinOp, tfl.CosOp), swap(tfl.CosOp, tfl.ExpOp), swap(tfl.SinOp, tfl.ExpOp)
    search, _ = searched(in_a_row(tfl.SinOp), target_without(tfl.SinOp, tfl.CosOp), *rules)
    assert [rewrite.rule for rewrite in search.rewrites] == ["sin-to-exp"]


@pytest.mark.parametrize(("cost", "chosen"), [(0.6, "exp"), (0.4, "tanh")])
def test_an_inexact_rule_has_to_halve_what_an_exact_one_costs(cost, chosen):
    target, module = target_without(tfl.SinOp), in_a_row(tfl.SinOp)
    target.op_cost = lambda op: cost if isinstance(op, tfl.TanhOp) else 1
    inexact = rewrite(tfl.SinOp, inexact=True)(swap(tfl.SinOp, tfl.TanhOp).function)
    searched(module, target, inexact, swap(tfl.SinOp, tfl.ExpOp))
    assert op_names(module) == [chosen]
