"""The count of TFLite Micro's arena, against the wheel's own."""

import numpy as np
import pytest

from support.arena_cases import CASES
from support.arena_judge import in_arena
from support.graphs import to_tflite
from support.reference import SHARED, judge, shared_models
from support.schema_models import OPS, Draft
from xtac.compiler import check, load
from xtac.dialects import tfl
from xtac.passes.memory.order import order_ops
from xtac.passes.memory.plan import plan_arena
from xtac.targets.memory import kernels
from xtac.targets.memory.arena import ARENA
from xtac.targets.memory.model import PLANNED, STARTING

pytestmark = pytest.mark.conformance


def assert_matches(model, used, planned, total):
    """The model starts in `total` bytes, and the count is one alignment over at most."""
    found = in_arena(model, total)
    assert found, "it does not start"
    assert found.planned == planned and 0 <= used - found.arena <= 16


@pytest.mark.parametrize("name", CASES)
def test_each_kernel(name):
    module = CASES[name]()
    memory = ARENA.measure(module)
    assert_matches(to_tflite(module), memory.used, memory.parts[PLANNED], memory.total)


def test_the_cases_have_each_kernel_that_takes_memory():
    seen = {tfl.builtin_name(op) for case in CASES.values() for op in case().walk()}
    listed = {*kernels._OPTIONS, *kernels._STATE, *kernels._INT8_STATE, *kernels._more}
    assert listed - seen == {"ethos-u"}  # The wheel has no NPU.


def test_planning_many_small_tensors_takes_more_than_they_do():
    module = CASES["many-small-tensors-float"]()
    memory, model = ARENA.measure(module), to_tflite(module)
    assert memory.parts[STARTING] > 100 * memory.parts[PLANNED]
    assert in_arena(model, memory.total) and not in_arena(model, memory.total - 16)


def test_a_file_is_counted_by_its_own_numbers_and_with_its_unused_tensors(tmp_path):
    draft = Draft()
    c, b, d, x = (draft.tensor((400,)) for _ in range(4))  # The chain's ends are placed first.
    draft.graph.inputs = [x]
    draft.tensor((9,), np.zeros(9, np.float32))
    draft.tensor((10,))
    for source, result in ((x, b), (b, c), (c, d)):
        draft.op(OPS.NEG, [source], [result])
    (path := tmp_path / "in.tflite").write_bytes(draft.bytes())
    stored, written = check(path, "micro").memory, check(load(path), "micro").memory
    assert stored.parts[PLANNED] > written.parts[PLANNED]
    assert_matches(draft.bytes(), stored.bytes, stored.parts[PLANNED], stored.bytes_to_start)


@pytest.mark.parametrize("name", ["IF-float", "WHILE-float", "CALL_ONCE-float"])
def test_the_subgraphs_of_a_file(name, tmp_path):
    (path := tmp_path / "in.tflite").write_bytes(model := to_tflite(CASES[name]()))
    memory = check(path, "micro").memory
    assert_matches(model, memory.bytes, memory.parts[PLANNED], memory.bytes_to_start)


@pytest.mark.slow
def test_the_judge_measures_the_same():
    path = SHARED / "models/public/tiny/kws_ref_model.tflite"
    found, memory = judge("micro", path), check(path, "micro").memory
    assert (memory.bytes, memory.parts[PLANNED]) == (found["arena_bytes"], found["planned_bytes"])


@pytest.mark.slow
@pytest.mark.parametrize("path", shared_models(), ids=lambda path: path.name)
def test_each_shared_model_as_it_is_and_with_both_levers(path):
    model = path.read_bytes()
    if not (given := in_arena(model)):
        pytest.skip("it does not start on TFLite Micro")
    coverage = check(path, "micro")
    memory = coverage.memory
    assert_matches(model, memory.bytes, memory.parts[PLANNED], memory.bytes_to_start)
    assert memory.bytes <= 1.03 * given.arena
    module = load(path)
    order_ops(module, packed=True)
    plan_arena(module)
    after, result = ARENA.measure(module), to_tflite(module)
    assert after.total <= memory.bytes_to_start
    assert_matches(result, after.used, after.parts[PLANNED], after.total)
    if coverage.is_whole and given.arena < 2 << 20 and (ran := in_arena(model, calls=2)):
        assert in_arena(result, after.total, calls=2).outputs == ran.outputs
