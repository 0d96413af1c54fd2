import re

import pytest
from xdsl.dialects.builtin import ModuleOp

from support import striped_models as m
from support.commands import in_process
from support.graphs import build, quantized, tensor, to_tflite
from xtac.compiler import CompileError, compile, default_registry, load
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.passes.memory import shrinking
from xtac.passes.memory.budget import parse_budget
from xtac.passes.memory.stripes.estimates import counted_multiplies
from xtac.passes.memory.stripes.reach import Reach
from xtac.targets.memory.arena import ARENA
from xtac.targets.partitioning import operators
from xtac.targets.target import Resizing

IMAGE = (1, 64, 64, 3)


def mobile(element=m.Q8):
    return m.model(m.mobile, element, IMAGE)


def elementwise():
    return build(lambda b, x: b.op(tfl.TanhOp, b.op(tfl.ReluOp, x)), tensor(*IMAGE))


def shrink(module, budget, target="micro", **changes):
    ctx = default_registry().context()
    return shrinking.shrink(ctx, module, ctx.targets[target].changed(**changes), budget).total


def multiplies(module):
    return sum(map(counted_multiplies, module.walk()))


@pytest.fixture
def paths(tmp_path):
    (source := tmp_path / "in.tflite").write_bytes(to_tflite(mobile()))
    return source, tmp_path / "out.tflite"


@pytest.mark.parametrize(
    ("text", "size"),
    [("40000", 40000), ("256k", 262144), ("256KiB", 262144), ("1.5M", 1572864), ("min", None)],
)
def test_budgets(text, size):
    assert parse_budget(text) == size


@pytest.mark.parametrize("text", ["", "k", "-1", "1.5", "1G", "1m", "1e3", "most", "9" * 400])
def test_what_is_no_budget(text):
    with pytest.raises(ValueError, match="expected bytes"):
        parse_budget(text)


@pytest.mark.parametrize(
    ("body", "shape", "element"),
    [
        (m.mobile, (-1, 32, 32, 3), m.F32),
        (m.from_torch, (1, 3, 48, 48), m.Q8),
    ],
)
def test_the_least_memory_keeps_the_bits_and_the_interface(body, shape, element):
    given, module = (m.model(body, element, shape) for _ in range(2))
    assert shrink(module, None) == ARENA.measure(module).total < 0.65 * ARENA.measure(given).total
    assert multiplies(module) <= 1.2 * multiplies(given)
    assert main_function(module).function_type == main_function(given).function_type
    assert m.bits_on_litert(module) == m.bits_on_litert(given)


def test_a_larger_budget_costs_less():
    given, ops = ARENA.measure(mobile()).total, []
    for budget in (given * 9 // 10, given * 13 // 20):
        module = mobile()
        assert shrink(module, budget) <= budget
        ops.append(len(operators(main_function(module))))
    assert len(operators(main_function(mobile()))) < ops[0] < ops[1]


def test_a_model_that_fits_is_left_alone():
    module = mobile()
    given = to_tflite(module), ARENA.measure(module).total
    assert shrink(module, given[1]) == given[1]
    assert to_tflite(module) == given[0]


def test_a_module_without_a_function_is_left_alone():
    assert shrink(ModuleOp([]), None) == ARENA.measure(ModuleOp([])).total


def test_a_plan_alone_is_cheaper_than_stripes():
    module = elementwise()
    assert (
        shrink(module, ARENA.measure(module).total - 1)
        < 1.1 * facts(*main_function(module).args).byte_size
    )
    assert len(operators(main_function(module))) == 2


def test_a_target_that_resizes_gets_no_stripes():
    shrink(module := mobile(), None, resizing=Resizing.DYNAMIC_AXES)
    assert len(operators(main_function(module))) == len(operators(main_function(mobile())))


def test_stripes_begin_after_a_tensor_that_the_target_cannot_slice():
    module = m.model(lambda b, x: m.mobile(b, b.quantize(x, m.Q8)), quantized(signed=False), IMAGE)
    given = ARENA.measure(module).total
    assert shrink(module, None) < 0.65 * given
    assert isinstance(operators(main_function(module))[0], tfl.QuantizeOp)


def test_stripes_lower_the_sram_of_an_npu_and_write_no_plan():
    ctx, module = default_registry().context(), mobile()
    given = ctx.targets["ethos-u55"].memory.measure(module).total
    assert shrink(module, given * 3 // 4, "ethos-u55") <= given * 3 // 4
    assert b"OfflineMemoryAllocation" not in to_tflite(module)
    assert m.bits_on_litert(module) == m.bits_on_litert(mobile())


def test_the_least_that_a_failure_names_is_a_budget_that_holds(paths):
    source, output = paths
    with pytest.raises(CompileError, match="cannot be brought down to 10,240 bytes") as raised:
        compile(source, "micro", output, max_memory="10k", verify=False)
    assert not output.exists()
    peaks = [note for note in raised.value.diagnostic.notes if "the peak is at" in note.message]
    assert peaks and all(note.place.op for note in peaks)
    least = int(re.search(r"reached is ([\d,]+)", str(raised.value))[1].replace(",", ""))
    compile(source, "micro", output, max_memory=least, verify=False)
    assert ARENA.measure(load(output)).total <= least


def test_the_printed_pipeline_repeats_the_result(paths):
    source, output = paths
    flags = "compile", source, "-t", "micro", "-o", output, "--no-verify"
    status, text, _ = in_process(*flags, "--max-memory", "56k", "--print-pipeline")
    pipeline, first = text.partition("pipeline: ")[2].strip(), output.read_bytes()
    assert status == 0 and "tfl-limit-memory{max-memory=56k}" in pipeline
    in_process(*flags, "--pass-pipeline", pipeline)
    assert output.read_bytes() == first != source.read_bytes()


def test_a_later_pass_may_not_break_the_budget(paths):
    paths[0].write_bytes(to_tflite(elementwise()))
    text = "tfl-limit-memory{max-memory=56k},tfl-drop-arena-plan"
    with pytest.raises(CompileError, match="a later pass undid its work"):
        compile(paths[0], "micro", paths[1], pass_pipeline=text, verify=False)
    assert not paths[1].exists()


def test_a_budget_is_an_error_if_verification_rolls_the_stripes_back(paths, monkeypatch):
    remake = Reach.remake

    def wrongly(self, b, operands, take):
        return b.op(tfl.MulOp, y := remake(self, b, operands, take), y)

    monkeypatch.setattr(Reach, "remake", wrongly)
    with pytest.raises(CompileError, match="was rolled back") as raised:
        compile(paths[0], "micro", paths[1], max_memory="56k")
    assert "rolled back the pass 'tfl-limit-memory'" in raised.value.diagnostic.notes[0].message
    assert not paths[1].exists()


@pytest.mark.parametrize(
    ("target", "budget", "message"),
    [
        ("xnnpack", "min", "xnnpack has no model of its memory"),
        ("xla-gpu", 0, "--max-memory is for LiteRT models"),
        ("micro", -5, "expected bytes"),
    ],
)
def test_bad_requests(paths, target, budget, message):
    with pytest.raises(CompileError, match=message):
        compile(paths[0], target, paths[1], max_memory=budget)
