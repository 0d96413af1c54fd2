"""A budget that xtac accepts holds on the real stacks, and the outputs keep their bits."""

import pytest

from support import striped_models as m
from support.arena_judge import in_arena
from support.graphs import to_tflite
from support.reference import SHARED, judge, shared_models
from xtac.compiler import compile, default_registry, load
from xtac.passes.memory.shrinking import shrink
from xtac.passes.memory.stripes.estimates import counted_multiplies
from xtac.passes.memory.stripes.reach import Borders
from xtac.targets.memory.arena import ARENA

pytestmark = pytest.mark.conformance

MOBILENET = SHARED / "models" / "generated" / "mobilenet_v2_int8.tflite"


@pytest.mark.parametrize("element", [m.F32, m.Q8, m.Q16], ids=["float32", "int8", "int16"])
@pytest.mark.parametrize("name", m.STAGES)
def test_each_kind_of_stripe(name, element):
    body, axis, *shapes = m.STAGES[name]
    if element == m.Q16 and name == "attention":
        pytest.skip("its softmax is for 8 bits")
    wanted = in_arena(to_tflite(m.model(body, element, *shapes)), 1 << 20, calls=1)
    if element == m.Q16 and not wanted:
        pytest.skip("TFLite Micro has no such kernel")
    for borders in (Borders.NONE, Borders.ALL):
        striped = m.stripe(m.model(body, element, *shapes), axis, borders, [1, 3])
        assert in_arena(to_tflite(striped), 1 << 20, calls=1).outputs == wanted.outputs


def test_a_budget_for_a_model_from_torch():
    ctx, module = default_registry().context(), m.model(m.from_torch, m.Q8, (1, 3, 48, 48))
    wanted = in_arena(to_tflite(module), calls=2)
    budget = wanted.arena // 3
    assert shrink(ctx, module, ctx.targets["micro"], budget).total <= budget
    assert in_arena(to_tflite(module), budget, calls=2).outputs == wanted.outputs


@pytest.mark.slow
@pytest.mark.parametrize("path", shared_models(), ids=lambda path: path.stem)
def test_budgets_hold_for_each_shared_model(path, tmp_path):
    output = tmp_path / "out.tflite"
    if not in_arena(path.read_bytes()):
        pytest.skip("it does not start on the wheel")
    if not compile(path, "micro", output, verify=False).after.is_whole:
        pytest.skip("it does not run right on the wheel")
    given, multiplies = ARENA.measure(fitted := load(output)).total, _multiplies(fitted)
    calls = 2 if multiplies < 1e7 else 1  # The second shows lost state.
    if not (wanted := in_arena(output.read_bytes(), calls=calls)):
        pytest.skip("it does not run on the wheel")
    compile(path, "micro", output, max_memory="min", verify=False)
    least = ARENA.measure(shrunk := load(output)).total
    assert least <= given and _multiplies(shrunk) <= 1.2 * multiplies
    assert in_arena(output.read_bytes(), least, calls).outputs == wanted.outputs
    if least < given:
        compile(path, "micro", output, max_memory=(budget := (least + given) // 2), verify=False)
        assert in_arena(output.read_bytes(), budget, calls).outputs == wanted.outputs


def _multiplies(module):
    return sum(map(counted_multiplies, module.walk()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "stack", "figure", "share"),
    [("micro", "micro", "arena_bytes", 0.32), ("ethos-u55", "ethos-u", "sram_kib", 0.25)],
)
def test_mobilenet_shrinks(target, stack, figure, share, tmp_path):
    compile(MOBILENET, target, output := tmp_path / "out.tflite", max_memory="min")
    assert judge(stack, output)[figure] <= share * judge(stack, MOBILENET)[figure]
