"""What a language model does for each token, on XNNPACK."""

import pytest

from support.graphs import build, tensor, to_tflite
from support.quantized_models import lookup, stored
from xtac import compiler
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.partitioning import operators
from xtac.targets.xnnpack import TARGET


def test_a_table_is_not_widened_to_four_times_its_memory(tmp_path):
    (tmp_path / "in.tflite").write_bytes(to_tflite(lookup(stored(512, 2048), count=1)))
    done = compiler.compile(tmp_path / "in.tflite", "xnnpack", tmp_path / "o.tflite", verify=False)
    assert not done.rewrites


def test_an_update_of_a_cache_costs_one_copy():
    def body(b, cache, keys, start):
        return b.op(tfl.DynamicUpdateSliceOp, cache, keys, start), b.reshape(cache, [-1])

    module = build(body, tensor(1, 8, 1024, 64), tensor(1, 8, 1, 64), tensor(4, of="int32"))
    update, copy = map(TARGET.host_cost, operators(main_function(module)))
    assert update == pytest.approx(copy, rel=0.2)
