"""Small models on both sides of every Ethos-U rule, judged by Vela."""

import numpy as np
import pytest

from support.ethos_u_models import CASES, random_graph
from support.graphs import build, quantized, run, tensor, to_tflite
from support.reference import ask_vela
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.ethos_u import U55, U65, U85
from xtac.targets.placement import Placement
from xtac.targets.target import Answer

pytestmark = pytest.mark.conformance
TARGETS = [U55, U65, U85]


def disagreements(target, modules, folder):
    """Return what was predicted and what Vela did, for each model on which they differ."""
    answers = ask_vela(target, map(to_tflite, modules.values()), folder)
    found = {}
    for (name, module), answer in zip(modules.items(), answers, strict=True):
        placement = Placement(target, main_function(module))
        predicted = len(placement.partition_of), target.count_partitions(placement)
        if any(v.answer is Answer.FAILS_LATE for v in placement.verdicts.values()):
            predicted = "error"
        real = "error" if "error" in answer else (answer["accepted"], answer["partitions"])
        if predicted != real:
            found[name] = predicted, real, answer.get("error", "")
    return found


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_vela_agrees_on_every_case(target, tmp_path):
    assert not disagreements(target, {name: make() for name, make in CASES.items()}, tmp_path)


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_every_rule_has_a_case_on_each_side(target):
    broken, kept = set(), set()
    for make in CASES.values():
        for op, verdict in Placement(target, main_function(make())).verdicts.items():
            for rule in target.rules:
                if isinstance(op, rule.ops) and verdict.rule == rule.text:
                    broken.add(rule)
                elif isinstance(op, rule.ops) and verdict.answer is Answer.TAKES:
                    kept.add(rule)
    assert [rule.text for rule in target.rules if rule not in broken] == []
    assert [rule.text for rule in target.rules if rule not in kept] == []


def test_partitions_of_random_graphs(tmp_path):
    assert not disagreements(U55, {seed: random_graph(seed) for seed in range(100)}, tmp_path)


def test_shuffled_weights_are_compiled_as_if_in_order(tmp_path):
    twins = [CASES[name]() for name in ("fc uint8", "fc shuffled")]
    plain, shuffled = ask_vela(U55, map(to_tflite, twins), tmp_path)
    assert plain["digest"] == shuffled["digest"]


def test_u85_compiles_two_different_nearest_resizes_alike(tmp_path):
    def resize(centred):
        kind = tfl.ResizeNearestNeighborOp
        return build(
            lambda b, x: b.op(kind, x, b.ints([7, 7]), half_pixel_centers=centred),
            tensor(1, 4, 4, 2, of=quantized()),
        )

    twins = [resize(False), resize(True)]
    assert not np.array_equal(*map(run, twins))
    first, second = ask_vela(U85, map(to_tflite, twins), tmp_path)
    assert first["digest"] == second["digest"]
