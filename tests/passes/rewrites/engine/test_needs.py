"""A rule that needs some op is asked only in a function that has one, or has come to have one."""

import pytest

from support.graphs import build, tensor
from support.rules import REGISTRY
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites import Declined, Use, rewrite
from xtac.passes.rewrites.engine.search import Search
from xtac.targets.placement import Placement
from xtac.targets.target import Target


@rewrite(tfl.LogisticOp)
def logistic_becomes_tanh(op, b):
    return b.op(tfl.TanhOp, op.input)


@pytest.mark.parametrize(
    ("first", "is_asked"), [(tfl.ExpOp, False), (tfl.TanhOp, True), (tfl.LogisticOp, True)]
)
def test_it_is_asked_only_where_it_can_match(first, is_asked):
    asked = []

    @rewrite(tfl.AbsOp, use=Use.SPEED, needs=(tfl.TanhOp,))
    def after_a_tanh(op, b):
        asked.append(op)
        return Declined("it only looks")

    target = Target("t", "")
    target.requires("it is not LOGISTIC", tfl.LogisticOp)(lambda op: "it is")
    function = main_function(build(lambda b, x: b.op(tfl.AbsOp, b.op(first, x)), tensor(4)))
    verdicts, rules = Placement(target, function).verdicts, [logistic_becomes_tanh, after_a_tanh]
    Search(REGISTRY.context(), target, function, verdicts, rules, lambda *_: False).run()
    assert bool(asked) == is_asked


def test_a_family_is_refused():
    with pytest.raises(TypeError, match="Reduction is a family"):
        rewrite(tfl.AbsOp, needs=(tfl.Reduction,))
