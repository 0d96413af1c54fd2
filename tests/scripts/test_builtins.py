"""What the reference says of the builtins that targets refuse is complete, and still true."""

import re
import runpy

import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.graphs import build, tensor, to_tflite
from support.hard_ops import USES
from support.reference import ROOT
from support.rules import REGISTRY
from xtac.compiler.formats.tflite.operators import OPS
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites import Use
from xtac.passes.rewrites.engine.editor import Change, Editor
from xtac.targets.partitioning import operators

SCRIPT = runpy.run_path(ROOT / "scripts" / "reference.py")
DECLARED, REFUSED = SCRIPT["BUILTINS"], SCRIPT["refused_builtins"](REGISTRY)


def test_each_has_either_rules_or_one_reason():
    counts = {name: bool(row.rules) + len(row.reasons) for name, row in REFUSED.items()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


def test_nothing_is_declared_for_a_builtin_that_all_targets_take():
    explained = {name for reason in DECLARED["reasons"] for name in reason["builtins"].split()}
    assert explained <= REFUSED.keys()
    listed = {rule for row in REFUSED.values() for rule in row.rules}
    assert listed == {*DECLARED["decompositions"].split()}


def test_the_rules_and_passes_that_reasons_name_exist():
    named = {name for row in DECLARED["reasons"] for name in re.findall(r"`(\w\S*)`", row["text"])}
    assert named - {*REGISTRY.rewrites, *REGISTRY.passes} == set()


def has_kernels(change, targets):
    """Say whether one of the targets has a kernel for each of the ops that a change computes by."""
    rows = (REFUSED.get(tfl.builtin_name(op)) for op in change.created)
    lacking = {target for row in rows if row for target in row.targets}
    return not change.is_folding and not lacking >= {*targets}


def test_no_rule_removes_an_op_that_is_said_to_have_none():
    """A last resort is for a CPU that lacks the kernel, and brings no op to these devices."""
    tried, removed = set(), set()
    rules = [rule for rule in REGISTRY.rewrites.values() if rule.use is not Use.RESORT]
    for use in USES:
        function = main_function(build(use.body, *use.types))
        op, editor = list(operators(function))[-1], Editor(REGISTRY.context())
        name = tfl.builtin_name(op)
        if name in REFUSED and REFUSED[name].reasons:
            tried.add(name)
            for rule in (rule for rule in rules if isinstance(op, rule.ops)):
                change = editor.apply(rule, op)
                if isinstance(change, Change) and has_kernels(change, REFUSED[name].targets):
                    removed.add((name, rule.name))
                editor.undo(0)
    assert len(tried) > 25
    assert removed == set()


def test_litert_has_no_kernel_where_a_reason_says_so():
    (reason,) = (row for row in DECLARED["reasons"] if "no CPU kernel" in row["text"])
    kinds = [op for op in OPS if op.declaration.builtin in reason["builtins"].split()]
    for kind in (kind for kind in kinds if not issubclass(kind, tfl.RegionOp | tfl.Opaque)):

        def body(b, v, kind=kind):
            return b.op(kind, *[v] * len(kind.declaration.operands), shape=(2,), element="float32")

        with pytest.raises(ValueError, match="Didn't find op for builtin opcode"):
            Interpreter(
                model_content=to_tflite(build(body, tensor(2))),
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
