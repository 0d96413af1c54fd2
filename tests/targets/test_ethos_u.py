"""The Ethos-U targets, without Vela. tests/conformance checks the same models against it."""

import pytest

from support.ethos_u_models import CASES, I8, IMAGE, conv
from support.graphs import build, tensor
from xtac.compiler import check
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.ethos_u import U55, U65, U85
from xtac.targets.placement import Placement
from xtac.targets.target import Answer


def place(body, target=U55, inputs=1):
    return Placement(target, main_function(build(body, *[tensor(*IMAGE, of=I8)] * inputs)))


def verdicts(case, target):
    return list(Placement(target, main_function(CASES[case]())).verdicts.values())


@pytest.mark.parametrize(
    ("case", "answer", "actual"),
    [
        ("Square", Answer.REFUSES, "it is SQUARE"),
        ("add float", Answer.REFUSES, "one is float32"),
        ("add plain", Answer.REFUSES, "a tensor of int8 has no scale and zero point"),
        ("dynamic height", Answer.REFUSES, "one has shape 1x?x8x4"),
        ("fc sum of 65537", Answer.REFUSES, "they add up to 8323199"),
        ("transpose (65537, 2) [1, 0]", Answer.REFUSES, "the shape is 65537x2"),
        ("hard swish float", Answer.FAILS_LATE, "it is float32"),
        ("fc shuffled", Answer.MISCOMPUTES, "their format is SHUFFLED4x16INT8"),
        ("dynamic batch", Answer.TAKES, ""),
    ],
)
def test_answers(case, answer, actual):
    (verdict,) = verdicts(case, U55)
    assert (verdict.answer, verdict.actual) == (answer, actual)


@pytest.mark.parametrize("case", ["variable", "select", "reverse", "gather 0", "matmul int16"])
def test_only_the_u85_takes(case):
    taken = [{v.answer for v in verdicts(case, t)} == {Answer.TAKES} for t in (U55, U65, U85)]
    assert taken == [False, False, True]


def test_dilated_convolution_is_taken_only_as_a_whole():
    assert [v.answer for v in verdicts("dilated", U55)] == [Answer.TAKES] * 3
    answers = [v.answer for v in verdicts("dilated relu", U55)]
    assert answers == [Answer.REFUSES, Answer.TAKES, Answer.REFUSES]


def test_a_host_op_splits_a_chain():
    placement = place(lambda b, x: conv(b, b.op(tfl.SqrtOp, conv(b, x))))
    assert [len(group) for group in placement.partitions] == [1, 1]
    assert placement.cost > place(lambda b, x: conv(b, b.op(tfl.TanhOp, conv(b, x)))).cost


@pytest.mark.parametrize(("join", "count"), [(tfl.AddOp, 2), (tfl.ConcatenationOp, 3)])
def test_concatenation_copies_each_branch_as_it_ends(join, count):
    def body(b, x):
        return b.op(join, *(b.op(tfl.SqrtOp, conv(b, x)) for _ in range(2)))

    assert len(place(body).partitions) == count


def test_a_reshape_between_host_ops_is_a_partition():
    placement = place(lambda b, x: b.op(tfl.SqrtOp, b.reshape(b.op(tfl.SqrtOp, x), [256])))
    assert [[op.name for op in group] for group in placement.partitions] == [["tfl.reshape"]]


def test_unused_ops_count_as_taken_but_make_no_partition():
    module = CASES["unused op on the host"]()
    assert Placement(U55, main_function(module)).left_on_host == 1
    assert U55.count_partitions(Placement(U55, main_function(module))) == 0


@pytest.mark.parametrize(
    ("case", "left"),
    [
        ("computed reshape", []),
        ("computed resize", []),
        ("computed reshape, like another", []),
        ("computed reshape, on the host", ["SQRT", "SQRT"]),
        ("computed reshape, shown", ["PACK", "SHAPE", "STRIDED_SLICE"]),
    ],
)
def test_arithmetic_that_only_gives_a_shape_is_dropped(case, left):
    coverage = check(CASES[case](), "ethos-u55")
    refused = (cause for cause in coverage.causes if not cause.host)
    assert sorted(finding.op for cause in refused for finding in cause.findings) == left
    assert coverage.ops - coverage.accepted == len(left)


def test_the_flag_for_static_shapes_is_named_where_it_can_help():
    def helped(case):
        findings = (x for cause in check(CASES[case](), "ethos-u55").causes for x in cause.findings)
        return {x.op: x.actual.endswith("--input-shape arg0=1,8,8,4") for x in findings}

    assert helped("computed reshape, shown") == {"SHAPE": True, "STRIDED_SLICE": True, "PACK": True}
    assert helped("computed reshape, float")["RESHAPE"] is False
