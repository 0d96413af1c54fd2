"""A resized result gives what the input gives, or raises where the target lets it."""

from itertools import permutations

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.graphs import build, noise, quantized, tensor, to_tflite
from support.rules import REGISTRY, assert_same, op_names
from xtac.compiler import PassManager, check
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.dialects import tfl
from xtac.dialects.construction import clone_op
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts, numpy_dtype
from xtac.passes.resizing.batch import open_batches
from xtac.passes.tac.attributes import applied_rewrites

RESOLVERS = (OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.AUTO)


def compiled(module, target, **options):
    module, ctx = clone_op(module), REGISTRY.context()
    TacPipeline(target, **options).manager(REGISTRY).run(ctx, module)
    assert not ctx.diagnostics
    assert applied_rewrites(main_function(module))
    return module


def resized(module, shape, resolver):
    """Return the outputs for a first input of this shape, or None if LiteRT raises."""
    interpreter = Interpreter(
        model_content=to_tflite(module), experimental_op_resolver_type=resolver
    )
    try:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
        interpreter.allocate_tensors()
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], noise(detail["shape"], detail["dtype"]))
        interpreter.invoke()
    except (RuntimeError, ValueError):
        return None
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def other_shapes(shape):
    for axis, n in enumerate(shape):
        yield from (tfl.with_length(shape, axis, m) for m in {1, n + 1, 2 * n} - {n})
    yield from set(permutations(shape)) - {shape}


def layer(b, x, taps, kind=tfl.DepthwiseConv2DOp, **options):
    channels = facts(x).shape[-1]
    weights = noise((1 if kind is tfl.DepthwiseConv2DOp else 8, taps, taps, channels), "float32")
    bias = b.constant(np.zeros(channels if kind is tfl.DepthwiseConv2DOp else 8, np.float32))
    return b.op(kind, x, b.constant(weights), bias, **{"padding": "SAME", **options})


def first_token(b, x):
    bounds = map(b.ints, ([0, 0, 0], [0, 1, 0], [1, 1, 1]))
    masks = {"begin_mask": 5, "end_mask": 5, "shrink_axis_mask": 2}
    return b.op(tfl.LogisticOp, b.op(tfl.StridedSliceOp, b.op(tfl.TanhOp, x), *bounds, **masks))


def channel_range(b, x):
    return b.op(tfl.GatherOp, b.op(tfl.AbsOp, x), b.ints(range(2, 6)), axis=3)


def stacked(b, x):
    return b.op(tfl.ExpandDimsOp, b.op(tfl.PackOp, x, x, values_count=2, axis=1), b.ints(1))


def halves(b, x):
    return b.ops(tfl.UnpackOp, b.reshape(x, (-1, 2, 2, 2, 4)), num=2, axis=1)[1]


def shuffled(b, x):
    moved = b.op(tfl.TransposeOp, b.reshape(x, (1, 4, 6, 2, 4)), b.ints([0, 1, 2, 4, 3]))
    return b.op(tfl.AddOp, b.reshape(moved, (1, 4, 6, 8)), x)


def tokens_of_bytes(b, x):
    return b.op(tfl.ExpandDimsOp, x, b.ints(1))


MODELS = {
    "first token": (first_token, tensor(1, 16, 32)),
    "large filter": (lambda b, x: layer(b, x, 7), tensor(1, 24, 28, 32)),
    "channel range": (channel_range, tensor(1, 12, 16, 8)),
    "stacked": (stacked, tensor(2, 12, 16)),
    "bytes": (tokens_of_bytes, tensor(1, 4, 6, of=quantized())),
    "halves": (halves, tensor(1, 4, 8)),
    "shuffled": (shuffled, tensor(1, 4, 6, 8)),
}
FOR_XNNPACK = ("first token", "large filter", "channel range", "stacked", "bytes")
FOR_GPU = ("first token", "stacked", "halves", "shuffled", "bytes")


@pytest.mark.parametrize("name", FOR_XNNPACK)
@pytest.mark.parametrize("resolver", RESOLVERS)
def test_xnnpack_keeps_the_batch_resizable(name, resolver):
    module = build(*MODELS[name])
    result, shape = compiled(module, "xnnpack"), facts(main_function(module).args[0]).shape
    assert main_function(result).function_type == main_function(module).function_type
    assert all(facts(y).is_static for op in result.walk() for y in op.results)
    for batch in (1, 2, 5):
        wanted, got = (resized(m, (batch, *shape[1:]), resolver) for m in (module, result))
        assert_same(wanted, got)


@pytest.mark.parametrize(
    ("target", "name"),
    [("xnnpack", name) for name in FOR_XNNPACK] + [("litert-gpu", name) for name in FOR_GPU],
)
def test_any_other_resize_raises_or_is_right(target, name):
    module = build(*MODELS[name])
    result = compiled(module, target)
    for shape in other_shapes(facts(main_function(module).args[0]).shape):
        for resolver in RESOLVERS:
            if (got := resized(result, shape, resolver)) is not None:
                assert_same(resized(module, shape, resolver), got)


@pytest.mark.parametrize("kind", ["float32", "int32", "bool", quantized(), quantized(bits=16)])
def test_a_guard_passes_every_value_on(kind):
    module = build(lambda b, x: b.ops(tfl.UnpackOp, x, num=2, axis=2), tensor(1, 3, 2, 4, of=kind))
    rules = "tfl-apply-rewrites{rules=unpack-is-slices target=%s}"
    for target in ("xnnpack", "litert-gpu"):
        result = clone_op(module)
        PassManager.parse(rules % target, REGISTRY).run(REGISTRY.context(), result)
        dtype = numpy_dtype(facts(main_function(module).args[0]).kind)
        for resolver in RESOLVERS:
            wanted, got = (resized(m, (1, 3, 2, 4), resolver) for m in (module, result))
            assert all(y.dtype == dtype for y in got)
            assert all(map(np.array_equal, wanted, got))
            taller = resized(result, (1, 5, 2, 4), resolver)
            assert taller is None or taller[0].shape == (1, 5, 4)


def test_guards_leave_a_model_whole():
    assert check(compiled(build(*MODELS["channel range"]), "xnnpack"), "xnnpack").is_whole
    assert check(compiled(build(*MODELS["shuffled"]), "litert-gpu"), "litert-gpu").is_whole


def test_fixed_shapes_need_no_guard():
    module = build(*MODELS["shuffled"])
    assert "split_v" in op_names(compiled(module, "litert-gpu"))
    fixed = compiled(module, "litert-gpu", input_shapes={"arg0": (1, 4, 6, 8)})
    assert "split_v" not in op_names(fixed)


def test_a_forced_rule_is_guarded_once():
    module = build(*MODELS["large filter"])
    result = compiled(module, "xnnpack")
    forced = clone_op(module)
    pipeline = TacPipeline("xnnpack", force=("large-filter-is-sum-of-bands",))
    pipeline.manager(REGISTRY).run(REGISTRY.context(), forced)
    assert op_names(forced).count("concatenation") == op_names(result).count("concatenation") == 1
    assert_same(*(resized(m, (3, 24, 28, 32), RESOLVERS[0]) for m in (module, forced)))
    assert resized(forced, (1, 28, 24, 32), RESOLVERS[0]) is None


def test_a_condition_for_each_row_leaves_the_batch_open():
    def body(b, c, x):
        return b.op(tfl.SelectOp, c, x, x, element="float32")

    function = main_function(build(body, tensor(1, of="bool"), tensor(1, 1)))
    assert list(open_batches(function).values()) == [(-1,), (-1, 1)]


def test_an_input_that_meets_a_static_length_leaves_the_batch_of_another_open():
    module = build(lambda b, x, y: b.op(tfl.MulOp, x, y), tensor(2, 3, 4), tensor(4))
    assert list(open_batches(main_function(module)).values()) == [(-1, 3, 4)]


def test_a_held_axis_of_a_product_leaves_the_batch_of_the_other_operand_open():
    def body(b, x, v):
        product = b.op(tfl.BatchMatMulOp, x, v, adj_y=True)
        return b.op(tfl.SubOp, product, b.constant(noise(4, "float32")))

    function = main_function(build(body, tensor(2, 3, 4), tensor(4, 4)))
    assert open_batches(function)[function.args[0]] == (-1, 3, 4)


def test_a_reshape_of_what_was_looked_up_leaves_the_table_open():
    def body(b, table, places):
        return b.reshape(b.op(tfl.GatherOp, table, places), (12,))

    function = main_function(build(body, tensor(7, 4), tensor(3, of="int32")))
    assert list(open_batches(function).values()) == [(-1, 4)]


@pytest.mark.parametrize("batch", [1, 2])
def test_a_reshape_of_a_sum_pins_both_batches(batch):
    def body(b, x, y):
        return b.reshape(b.op(tfl.AddOp, x, y), (4 * batch,))

    assert not open_batches(main_function(build(body, tensor(batch, 4), tensor(batch, 4))))


def test_a_length_that_bounds_an_index_is_guarded():
    def body(b, x):
        place = b.reshape(b.op(tfl.ArgMaxOp, x, b.ints(1), element="int32"), (2, 1))
        table = b.constant(noise((2, 4, 8), "float32"))
        return b.op(tfl.GatherOp, table, place, axis=1, batch_dims=1)

    result = compiled(build(body, tensor(2, 4)), "litert-gpu")
    assert resized(result, (2, 4), RESOLVERS[0]) is not None
    assert resized(result, (2, 5), RESOLVERS[0]) is None


def test_a_length_that_the_file_leaves_open_stays_open():
    def body(b, x):
        flat = b.op(tfl.ReshapeOp, x, b.ints([-1, 8]), shape=(-1, 8))
        return flat, b.op(tfl.ExpandDimsOp, x, b.ints(1), shape=(-1, 1, 4, 8))

    module = build(body, tensor(1, 4, 8))
    result = compiled(module, "xnnpack")
    returned = main_function(result).body.block.last_op.operands
    assert [facts(y).shape for y in returned] == [(-1, 8), (-1, 1, 4, 8)]


@pytest.mark.parametrize(("end_mask", "is_open"), [(0, True), (1, False)])
def test_a_reshape_pins_no_batch_that_a_slice_has_cropped(end_mask, is_open):
    def body(b, x):
        bounds = map(b.ints, ([0, 0], [1, 4], [1, 1]))
        return b.reshape(b.op(tfl.StridedSliceOp, x, *bounds, end_mask=end_mask), (4,))

    assert bool(open_batches(main_function(build(body, tensor(1, 8))))) == is_open


def test_a_rule_for_any_shape_needs_no_guard():
    def body(b, x):
        return b.op(tfl.MulOp, layer(b, x, 1, tfl.Conv2DOp), b.constant(np.arange(8, dtype="f4")))

    assert op_names(compiled(build(body, tensor(1, 64, 64, 8)), "xnnpack")) == ["conv_2d"]


def test_a_batch_that_the_model_insists_on_is_static_to_the_rules():
    def body(b, x):
        rows = b.op(tfl.AbsOp, b.reshape(x, (16, 8, 64)))
        return b.op(tfl.GatherOp, rows, b.ints(range(2, 6)))

    module = build(body, tensor(1, 128, 64))
    assert not open_batches(main_function(module))
    result = compiled(module, "xnnpack")
    assert "gather" not in op_names(result)
    assert all(resized(result, (2, 128, 64), resolver) is None for resolver in RESOLVERS)


def test_a_late_rewrite_is_guarded_where_the_tensors_are_small():
    def body(b, x):
        small = b.op(tfl.MaxPool2DOp, x, filter_height=8, filter_width=8, stride_h=8, stride_w=8)
        return b.op(tfl.ExpandDimsOp, small, b.ints(1))

    names = op_names(compiled(build(body, tensor(1, 16, 16, 1)), "xnnpack"))
    assert names == ["max_pool_2d", "concatenation", "reshape"]


@pytest.mark.parametrize("batch", [1, -1])
def test_a_squeeze_of_every_unit_axis_drops_the_batch_only_at_1(batch):
    def body(b, x):
        y = b.op(tfl.SqueezeOp, b.op(tfl.TanhOp, x), shape=(8,) if batch == 1 else (-1, 8))
        y = b.op(tfl.ExpandDimsOp, b.op(tfl.TanhOp, y), b.ints(0)) if batch == 1 else y
        return b.op(tfl.TanhOp, y)

    module = build(body, tensor(batch, 1, 8))
    result = clone_op(module)
    TacPipeline("xnnpack").manager(REGISTRY).run(REGISTRY.context(), result)
    for shape in ((1, 1, 8), (4, 1, 8)):
        assert_same(*(resized(m, shape, RESOLVERS[0]) for m in (module, result)))


@pytest.mark.parametrize(("target", "batch"), [("xnnpack", 1), ("litert-gpu", -1)])
def test_a_free_batch_of_1_is_broadcast_against_a_static_one(target, batch):
    def body(b, x):
        table = b.constant(noise((5, 2, 3, 2, 2, 2, 2), "float32"))
        y = b.op(tfl.ReshapeOp, x, b.ints((-1, 2, 3, 2, 2, 2, 2)))
        return b.reshape(b.op(tfl.AddOp, y, table), (5, 96))

    module = build(body, tensor(batch, 96))
    result = compiled(module, target)
    for shape in ((1, 96), (5, 96)):
        assert_same(*(resized(m, shape, RESOLVERS[0]) for m in (module, result)))
