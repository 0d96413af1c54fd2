"""Lookups in tables that stay as they are stored."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graphs import build, run, tensor
from support.quantized_models import floats, halves, in_blocks, lookup, stored, widened
from support.rules import apply_rule, assert_preserves, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.quantized import embeddings as rules

ROWS = 7
PICKS = [np.array([6, 0, 3, 3, 5], np.int32)]
few = settings(seeded, max_examples=8)
BITS, AXES = st.sampled_from([2, 4, 8]), st.sampled_from([None, 0])


def assert_same_rows(rule, module):
    """An index on which LiteRT raises must still raise."""
    assert_preserves(rule, module, PICKS)
    for bad in (-1, ROWS):
        with pytest.raises(RuntimeError):
            run(module, [np.full(5, bad, np.int32)])


@pytest.mark.parametrize("how", [{"bits": 2}, {"bits": 4}, {}, {"signed": False}])
def test_a_table_gets_a_scale_for_each_row(how):
    module = lookup(stored(ROWS, 12, axis=None, **how))
    assert_same_rows(rules.table_has_a_scale_for_each_row, module)


@few
@given(BITS, AXES)
def test_a_lookup_gathers_from_the_widened_table(bits, axis):
    module = lookup(stored(ROWS, 8, bits=bits, axis=axis))
    assert_same_rows(rules.lookup_gathers_widened_table, module)


@few
@given(BITS, AXES, st.booleans())
def test_a_lookup_reads_the_quantized_table(bits, axis, at_rank_4):
    table = widened(ROWS, *[1, 1] * at_rank_4, 8, bits=bits, axis=axis)
    module = lookup(lambda b: b.reshape(table(b), (ROWS, 8)))
    assert_same_rows(rules.lookup_reads_quantized_table, module)


def test_a_lookup_reads_the_half_table():
    def gather(b, indices):
        return b.op(tfl.GatherOp, halves(b, 3, ROWS, 2), indices, axis=1)

    assert_same_rows(rules.lookup_reads_half_table, lookup(stored(ROWS, 6, make=halves)))
    assert_same_rows(rules.lookup_reads_half_table, build(gather, tensor(5, of="int32")))


@few
@given(st.sampled_from([2, 4]), st.integers(1, 3), st.sampled_from([32, 64]))
def test_blocks_are_scaled_after_the_lookup(bits, count, block):
    table = stored(ROWS, count * block, make=in_blocks, bits=bits, block=block)
    assert_same_rows(rules.blocks_are_scaled_after_lookup, lookup(table))


NOT_SYMMETRIC = "the table is not symmetric in at most 8 bits, with scales by row"
DECLINES = [
    (rules.table_has_a_scale_for_each_row, stored(4, 8), "it has that form already"),
    (
        rules.table_has_a_scale_for_each_row,
        stored(1000, 8, axis=None),
        "the scales would take too much room beside such short rows",
    ),
    (rules.lookup_gathers_widened_table, stored(4, 7, bits=4), "a row does not fill whole bytes"),
    (rules.lookup_reads_quantized_table, widened(4, 8, zero_point=1), NOT_SYMMETRIC),
    (rules.lookup_reads_quantized_table, widened(4, 8, axis=1), NOT_SYMMETRIC),
    (
        rules.lookup_reads_quantized_table,
        widened(4, 8, signed=False),
        "the lookup would read other numbers from those bytes",
    ),
    (
        rules.lookup_reads_quantized_table,
        lambda b: b.reshape(widened(4, 8)(b), (8, 4)),
        "the lookup would read other numbers from those bytes",
    ),
    (rules.lookup_reads_half_table, widened(4, 8), "the table is not a float16 constant"),
    (
        rules.blocks_are_scaled_after_lookup,
        stored(4, 8, make=floats),
        "the table is not quantized in blocks",
    ),
    (
        rules.blocks_are_scaled_after_lookup,
        stored(4, 64, make=in_blocks, bits=8),
        "LiteRT does not look up such a table",
    ),
]


@pytest.mark.parametrize(("rule", "table", "reason"), DECLINES)
def test_why_a_rule_declines(rule, table, reason):
    assert apply_rule(rule, lookup(table)) == reason
