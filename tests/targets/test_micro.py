"""Both sides of each rule of the micro target, what compiling for it makes, and it as a host."""

import numpy as np
import pytest

from support import recurrent
from support.commands import in_process
from support.gpu_cases import c, composite, graph, one, x
from support.graphs import quantized, run, to_tflite
from support.micro_cases import LSTM, WIDE, cases, fit, form, in_batches, widened
from support.resort_cases import CASES, FC, layer, unsigned_layer
from support.rules import REGISTRY, assert_same, op_names
from xtac.compiler import check
from xtac.dialects import tfl
from xtac.dialects.constants import WEIGHTS_OUTSIDE
from xtac.dialects.symbols import main_function
from xtac.targets.micro import TARGET
from xtac.targets.placement import Placement

RULES = {rule.check.__name__: rule for rule in TARGET.rules}
INCURABLE = {
    *("elements_have_a_size", "table_is_symmetric", "narrow_sums_are_quantized"),
    *("has_no_activation", "narrow_data_is_quantized", "slopes_are_narrow"),
    *("index_is_short", "counts_in_int32", "indexes_in_int32", "lstm_is_plain", "lstm_is_usual"),
}
"""No model has these cases, their inputs or outputs are at fault, or they are tested below."""


def broken_rules(module):
    return [v.rule for v in Placement(TARGET, main_function(module)).verdicts.values() if v.rule]


@pytest.fixture(scope="module")
def pairs():
    return cases()


def test_every_rule_has_a_pair(pairs):
    assert pairs.keys() == RULES.keys()


@pytest.mark.parametrize("name", RULES)
def test_both_sides_of_a_rule(name, pairs):
    broken, kept = pairs[name]
    assert RULES[name].text in broken_rules(broken)
    assert broken_rules(kept) == []


@pytest.mark.parametrize("name", [name for name in RULES if name not in INCURABLE])
def test_what_breaks_a_rule_is_cured(name, pairs):
    assert broken_rules(fit(pairs[name][0].clone(), allow_inexact=True)) == []


@pytest.mark.parametrize("name", CASES)
def test_each_rule_of_last_resort_leads_to_a_model_that_runs(name):
    rule, make = CASES[name]
    assert broken_rules(module := make())
    assert broken_rules(fit(module, allow_inexact=REGISTRY.rewrites[rule].inexact)) == []


def test_an_lstm_with_peepholes_is_expanded():
    module = fit(recurrent.layer(LSTM, ["peephole"]))
    assert check(module, "micro").is_whole
    assert "unidirectional_sequence_lstm" not in op_names(module)


def test_one_op_without_a_kernel_stops_the_model():
    module = graph(lambda b, v: b.op(tfl.Atan2Op, b.op(tfl.AbsOp, v), v), x(4))
    found = check(module, "micro")
    assert (found.accepted, [cause.stops_loading for cause in found.causes]) == (0, [True])


def test_a_model_that_runs_is_left_as_it_is():
    def body(b, v, taps):
        twice = b.op(
            tfl.TransposeOp, b.op(tfl.TransposeOp, v, order := b.ints([0, 2, 1, 3])), order
        )
        return b.op(tfl.ReluOp, b.op(tfl.Conv2DOp, twice, taps))

    module = graph(body, x(-1, 16, 16, 32), c(32, 3, 3, 32))
    assert to_tflite(fit(module.clone())) == to_tflite(module)


def test_a_cure_brings_no_rule_for_speed_with_it():
    def body(b, v, w):
        return b.op(tfl.ReluOp, b.op(FC, v, w))

    assert op_names(fit(graph(body, x(2, 64), c(64, 64, of="float16")))) == [
        "fully_connected",
        "relu",
    ]


def test_a_uint8_model_converts_only_at_its_ends_and_only_if_it_may_move():
    def body(b, v):
        pooled = b.op(tfl.MaxPool2DOp, v, filter_height=2, filter_width=2, padding="VALID")
        rows = b.reshape(pooled, (1, -1))
        return b.op(FC, rows, b.constant(np.arange(72 * 3).reshape(3, 72), unsigned))

    unsigned = quantized(0.02, 131, signed=False)
    module = graph(body, x(1, 4, 4, 8, of=unsigned))
    (cause,) = check(fit(module.clone()), "micro").causes
    assert cause.findings[0].actual.endswith("a cure needs --allow-inexact")
    types = main_function(module).function_type
    fit(module, allow_inexact=True)
    assert op_names(module) == ["quantize", "max_pool_2d", "reshape", "fully_connected", "quantize"]
    assert main_function(module).function_type == types


def test_a_hybrid_layer_grows_neither_the_file_nor_much_of_the_arena():
    module = layer(FC, x(1, 512), quantized(0.01), (512, 512))
    size = len(to_tflite(module))
    fit(module, allow_inexact=True)
    assert len(to_tflite(module)) < 1.1 * size
    assert TARGET.memory.measure(module).total < size / 3


def test_a_composite_leaves_no_subgraph_behind():
    module = fit(composite("odml.rms_norm"))
    assert [function.sym_name.data for function in module.ops] == ["main"]


def test_shapes_are_fixed_and_weights_brought_inside_where_it_would_not_run(pairs):
    for name in ("weights_are_inside", "reshape_keeps_its_size"):
        wanted, module = run(pairs[name][0]), fit(pairs[name][0].clone())
        assert WEIGHTS_OUTSIDE not in module.attributes
        assert_same(wanted, run(module))


def host_faults(module):
    causes = check(module, "ethos-u55").causes
    return [finding.op for cause in causes if cause.host for finding in cause.findings]


@pytest.mark.parametrize(
    ("make", "op"),
    [
        (lambda: one(tfl.TileOp, x(2, 3), [2, 2]), "TILE"),
        (lambda: form(tfl.GatherOp, WIDE), "GATHER"),
        (lambda: one(tfl.CastOp, x(4, of="uint8"), element="float32"), "CAST"),
        (lambda: widened("float16", (32, 32)), "DEQUANTIZE"),
    ],
)
def test_what_an_npu_leaves_must_run_on_its_host(make, op):
    module, wanted = make(), run(make())
    assert host_faults(module) == [op]
    assert host_faults(fit(module, "ethos-u55")) == []
    assert_same(wanted, run(module))


def test_the_host_does_not_judge_what_the_npu_takes():
    module = unsigned_layer(tfl.Conv2DOp, (5, 3, 3, 8), padding="SAME")
    assert broken_rules(module)
    assert check(module, "ethos-u55").is_whole


def test_other_targets_get_no_rule_of_last_resort():
    assert "dequantize" in op_names(fit(widened("float16", (32, 32)), "xnnpack"))


def test_the_commands_say_that_a_model_does_not_start(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(to_tflite(one(tfl.Atan2Op, x(4), x(4))))
    _, said, _ = in_process("check", model, "-t", "ethos-u55")
    assert "ATAN2 stops the whole model from loading\n  micro: TFLite Micro has a kernel" in said
    flags = "-t", "micro", "-o", tmp_path / "o.tflite", "--no-verify", "--require-whole"
    status, _, warned = in_process("compile", model, *flags)
    assert (status, "warning: the result does not start on micro" in warned) == (1, True)


def test_floats_are_padded_before_they_go_into_batches():
    """The kernel's own filler is whatever the arena held, which is seldom 0 in a tight one."""
    names = op_names(fit(in_batches(2, "float32")))
    assert "pad" in names and "space_to_batch_nd" not in names
