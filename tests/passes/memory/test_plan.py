"""The offline plan, on TFLite Micro's own kernels."""

import numpy as np
import pytest
from xdsl.dialects.builtin import IntegerAttr

from support.arena_cases import CASES, Q8, region
from support.arena_judge import in_arena
from support.graphs import build, tensor, to_tflite
from support.recurrent import Parts
from support.schema_models import REGISTRY, round_trips, schema
from support.tangles import tangle
from xtac.compiler import compile, load
from xtac.dialects import tfl
from xtac.dialects.notes import set_notes
from xtac.dialects.symbols import main_function
from xtac.passes.memory.order import order_ops
from xtac.passes.memory.plan import drop_plan, plan_arena
from xtac.targets.memory import sharing
from xtac.targets.memory.arena import ARENA
from xtac.targets.memory.model import PLANNED
from xtac.targets.memory.offline import OFFSET, note_planned_graph
from xtac.targets.partitioning import operators


def plans(model):
    root = schema.ModelT.InitFromPackedBuf(model, 0)
    named = (x for x in root.metadata or () if x.name == b"OfflineMemoryAllocation")
    return [root.buffers[entry.buffer].data.view(np.int32)[3:].tolist() for entry in named]


def planned(module):
    """Plan it, and return the bytes of its tensors before and after, as the wheel has them."""
    before, promised = in_arena(to_tflite(module), calls=2), ARENA.packed(module)
    assert plan_arena(module) == bool(plans(to_tflite(module)))
    after = in_arena(to_tflite(module), promised.total, calls=2)
    assert after.outputs == before.outputs
    assert after.planned == promised.parts[PLANNED] == ARENA.measure(module).parts[PLANNED]
    return before.planned, after.planned


def flipped(b, x):
    return b.op(tfl.ReverseV2Op, x, b.ints([0]))


def widening():
    """The largest first leaves a gap that is too small for the tensor between the two largest."""

    def body(b, x):
        for length in (4000, 4000, 5000):
            x = b.op(tfl.GatherOp, x, b.ints(np.arange(length) % 100))
        return x

    return build(body, tensor(6000))


def test_it_packs_better_than_the_largest_first():
    assert planned(widening()) == (52000, 40000)


def test_no_plan_is_written_where_it_gains_nothing():
    module = build(flipped, tensor(4000))
    assert planned(module) == (32000, 32000) and not plans(to_tflite(module))


@pytest.mark.parametrize("kind", sharing._ELEMENTWISE, ids=lambda kind: kind.declaration.builtin)
def test_a_result_takes_the_place_of_its_operand(kind):
    def body(b, x):
        if kind in (tfl.SqrtOp, tfl.RsqrtOp, tfl.LogOp):
            x = b.op(tfl.AbsOp, x)
        row = [b.real_constant(np.linspace(-0.9, 0.9, 64), x)] * issubclass(kind, tfl.Binary)
        return b.op(kind, x, *row)

    module = build(body, tensor(64, 64, of=Q8 if kind is tfl.QuantizeOp else "float32"))
    before, after = planned(module)
    assert 2 * after == before


def test_an_operand_that_is_an_output_or_is_read_later_stays():
    def body(b, x):
        flat = b.reshape(x, [4096])
        return b.op(tfl.TanhOp, x), flat

    assert planned(build(body, tensor(64, 64))) == (49152, 32768)


def test_stripes_are_read_where_they_lie_and_written_where_they_go():
    def body(b, x):
        stripes = [flipped(b, b.slice(x, [row, 0], [16, 64])) for row in range(0, 64, 16)]
        return b.concatenation(stripes, 0)

    before, after = planned(build(body, tensor(64, 64)))
    assert (before, after) == (36864, 20480)  # The whole, and one stripe.


@pytest.mark.parametrize("seed", range(24))
def test_any_graph_keeps_its_bits(seed):
    module = tangle(seed, ops=12)
    if seed % 2:
        order_ops(module, packed=True)
    before, after = planned(module)
    assert after <= before


def test_the_runtime_would_follow_a_wrong_plan():
    module = widening()
    right = in_arena(to_tflite(module), calls=1)
    plan_arena(module)
    for position, op in enumerate(operators(main_function(module))):
        set_notes(op.output, {OFFSET: IntegerAttr(16 * position, 64)})
    note_planned_graph(module)
    assert in_arena(to_tflite(module), calls=1).outputs != right.outputs


@pytest.mark.parametrize("name", ["IF-float", "WHILE-float", "CALL_ONCE-float"])
def test_subgraphs_keep_their_bits(name):
    for module in (CASES[name](), load(to_tflite(CASES[name]()), REGISTRY)):
        before, after = planned(module)
        assert after <= before


@pytest.mark.parametrize("row", [0, 32, 63])
def test_a_loop_keeps_all_of_a_result_that_is_only_sliced(row):
    def step(b, count, y):
        return [b.op(tfl.AddOp, count, b.ints([1])), flipped(b, b.op(tfl.SinOp, y))]

    def body(b, x):
        start = [b.ints([0]), b.op(tfl.CosOp, x)]
        types = [value.type for value in start]
        test = region(lambda b, count, y: [b.op(tfl.LessOp, count, b.ints([3]))], *types)
        how = {"result_types": types, "regions": [test, region(step, *types)]}
        return b.slice(b.insert(tfl.WhileOp.create(operands=start, **how))[1], [row, 0], [1, 64])

    before, after = planned(load(to_tflite(build(body, tensor(64, 64))), REGISTRY))
    assert after <= before


def test_a_variable_tensor_in_a_branch_rules_out_a_plan():
    def body(b, x):
        def layer(b):
            parts = Parts(b)
            weights = parts.weights(4, 1000), parts.weights(4, 1), parts.vector(4)
            return [b.op(tfl.SVDFOp, y, *weights, parts.rnn(4, 1, 4)[-1], rank=1)]

        y, test = b.op(tfl.TanhOp, b.op(tfl.TanhOp, x)), b.constant([True], "bool")
        how = {"result_types": [tensor(4, 4)], "regions": [region(layer), region(layer)]}
        return b.insert(tfl.IfOp.create(operands=[test], **how))[0]

    module = load(to_tflite(build(body, tensor(4, 1000))), REGISTRY)
    assert not plan_arena(module)


def test_the_plan_survives_a_file_and_text():
    module = widening()
    plan_arena(module)
    for model in round_trips(to_tflite(module)):
        assert in_arena(model).planned == 40000
        assert not plan_arena(load(model, REGISTRY))


def test_a_change_of_op_voids_the_plan_and_a_new_one_replaces_it():
    module = build(lambda b, x: b.op(tfl.AddOp, x, b.ints([0]), shape=(4000,)), tensor(4000))
    assert plan_arena(module)
    for changed in (load(to_tflite(module), REGISTRY), module):
        add = next(op for op in changed.walk() if isinstance(op, tfl.AddOp))
        same_tensors = {"result_types": add.result_types, "attributes": add.attributes}
        reverse = tfl.ReverseV2Op.create(operands=add.operands, **same_tensors)
        add.parent.insert_op_before(reverse, add)
        add.results[0].replace_all_uses_with(reverse.results[0])
        add.parent.erase_op(add)
        assert plans(to_tflite(changed)) == [[-1, -1, -1]]
        assert ARENA.measure(changed).parts[PLANNED] == 32000
        assert not plan_arena(changed) and not plans(to_tflite(changed))


def test_a_later_compile_plans_again_for_micro_and_leaves_the_planning_to_vela(tmp_path):
    def body(b, x):
        b.op(tfl.NegOp, b.constant([1], "float32"))  # Canonicalizing removes it.
        return b.op(tfl.TanhOp, x)

    module = build(body, tensor(4000))
    assert plan_arena(module)
    source, result = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(to_tflite(module))
    compile(source, "micro", result, before="canonicalize", verify=False)
    assert len(plans(result.read_bytes())[0]) < len(plans(source.read_bytes())[0])
    assert in_arena(result.read_bytes()).planned == 16000
    compile(source, "ethos-u55", result, verify=False)
    assert not plans(result.read_bytes())


def test_dropping_a_plan_leaves_no_trace():
    module = widening()
    plain = to_tflite(module)
    plan_arena(module)
    for planned_module in (load(to_tflite(module), REGISTRY), module):
        drop_plan(planned_module)
        assert to_tflite(planned_module) == plain
