"""The litert-gpu target's answers and partitioning, without the real stack."""

import numpy as np
import pytest

from support.gpu_cases import c, cases, composite, graph, x
from support.gpu_quantized_cases import quantized_cases
from xtac.compiler import check
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.litert_gpu import TARGET
from xtac.targets.placement import Placement

CASES = cases() | quantized_cases()
RULES = {rule.check.__name__: rule for rule in TARGET.rules}


def place(module):
    return Placement(TARGET, main_function(module))


def test_every_rule_has_a_case():
    assert RULES.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_rule_is_the_reason_on_one_side_only(name):
    broken, kept = map(place, CASES[name])
    assert RULES[name].text in {verdict.rule for verdict in broken.verdicts.values()}
    assert not kept.left_on_host
    assert not kept.hazards


def chain(before, after, weights="float32"):
    def body(b, value, addend):
        value = b.op(tfl.AddOp, value, addend)
        for kind in [tfl.TanhOp] * (before - 1) + [tfl.LogSoftmaxOp] * (after > 0):
            value = b.op(kind, value)
        for _ in range(after):
            value = b.op(tfl.AbsOp, value)
        return value

    return place(graph(body, x(1, 4), c(4, of=weights)))


@pytest.mark.parametrize(
    ("before", "after", "last"), [(2, 3, "abs"), (3, 2, "tanh"), (2, 2, "tanh")]
)
def test_only_the_largest_region_is_taken_and_the_first_wins_a_tie(before, after, last):
    (region,) = chain(before, after).partitions
    assert (len(region), region[-1].name) == (max(before, after), f"tfl.{last}")


def test_half_weights_count_only_when_everything_is_taken():
    assert len(chain(3, 0, "float16").partition_of) == 4
    assert len(chain(3, 1, "float16").partition_of) == 3


def test_a_tensor_sized_at_run_time_keeps_everything_out_and_names_the_flag():
    def body(b, value):
        value = b.op(tfl.TanhOp, value)
        return b.op(tfl.SliceOp, value, b.ints([0, 0, 1]), b.ints(np.full(3, -1)))

    coverage = check(graph(body, x(-1, -1, 3)), "litert-gpu")
    assert not coverage.partitions
    assert coverage.causes[0].findings[0].actual.endswith("--input-shape arg0=1,N,3")


def test_a_decomposition_counts_only_if_the_cpu_runs_its_composite():
    assert TARGET.count_partitions(place(composite("example.scale"))) == 3
    assert TARGET.count_partitions(place(composite("odml.rms_norm"))) == 1
