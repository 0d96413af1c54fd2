"""The shortlist leaves out only the rules that would decline."""

from contextlib import suppress

from fuzz.campaign import Unfit
from fuzz.graphs import Graph
from support.rules import REGISTRY
from xtac.compiler import load
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.editor import Editor
from xtac.passes.rewrites.rule import Declined, RuleIndex, Unmatched, rewrite
from xtac.passes.rewrites.shortlist import Shortlist
from xtac.targets.partitioning import operators

CHAIN = b"""
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tfl.abs"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "tfl.abs"(%1) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = "tfl.neg"(%2) : (tensor<2xf32>) -> tensor<2xf32>
  %4 = "tfl.abs"(%3) : (tensor<2xf32>) -> tensor<2xf32>
  return %4 : tensor<2xf32>
}
"""


def test_a_rule_that_is_left_out_would_decline():
    rules = list(REGISTRY.rewrites.values())
    # One for each rule, or the first that builds something would hide those after it.
    shortlists, index = {rule: Shortlist([rule]) for rule in rules}, RuleIndex(rules)
    unmatched, listed = set(), set()
    for seed in range(300):
        with suppress(Unfit):
            editor = Editor(REGISTRY.context())
            for op in operators(main_function(load(Graph(seed, 0).model))):
                for rule in index[op]:
                    if shortlists[rule][op]:
                        listed.add(rule)
                        continue
                    outcome = editor.apply(rule, op)
                    assert isinstance(outcome, Declined), (seed, rule.name)
                    if isinstance(outcome, Unmatched):
                        unmatched.add(rule)
    assert unmatched & listed


def test_an_unmatched_rule_is_asked_once_for_each_setting():
    asked = []

    @rewrite(tfl.AbsOp)
    def sign_is_dropped(op, b):
        asked.append(op)
        source = op.input.owner
        return b.op(tfl.AbsOp, source.input) if type(source) is tfl.NegOp else Unmatched("no NEG")

    shortlist, ops = Shortlist([sign_is_dropped]), operators(main_function(load(CHAIN)))
    assert [len(shortlist[op]) for op in ops] == [0, 0, 0, 0, 1]
    assert asked == [ops[0], ops[1], ops[4]]
