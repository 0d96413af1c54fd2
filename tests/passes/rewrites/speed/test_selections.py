import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, noise, quantized, run, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.speed import selections as rules

I8 = quantized(0.05, -7)
types = st.sampled_from(["float32", I8])


def layer(b, x, kind, count=6, of="float32", window=1, groups=1):
    if kind in (tfl.TanhOp, tfl.AbsOp):
        return b.op(kind, x, element=quantized(1 / 128) if of is I8 else None)
    depth = x.type.get_shape()[-1]
    if kind is tfl.MulOp:
        return b.op(kind, x, b.op(tfl.AddOp, x, x))
    if kind is tfl.SubOp:
        return b.op(kind, b.real_constant(noise((1, depth), "float32"), x), x)
    is_conv = kind is tfl.Conv2DOp
    shape = (count, window, window, depth // groups) if is_conv else (count, depth)
    if of is I8:
        steps = np.linspace(0.002, 0.004, count)
        w = b.constant(noise(shape, "int8") // 2, quantized(steps, axis=0))
        bias = b.constant(np.arange(count) * 90, quantized(steps * 0.05, bits=32, axis=0))
    else:
        w, bias = b.constant(noise(shape, "float32", 1)), b.constant(noise(count, "float32", 2))
    options = {"padding": "SAME"} if is_conv else {"keep_num_dims": True}
    return b.op(kind, x, w, bias, fused_activation_function="RELU6", **options)


PICKS = {
    "pixels": lambda b, y: b.op(tfl.GatherNdOp, y, b.ints([[[1, 3, 0], [0, 0, 2]]])),
    "rows": lambda b, y: b.op(tfl.GatherNdOp, y, b.ints([1, 2])),
    "gather": lambda b, y: b.op(tfl.GatherOp, y, b.ints([3, 1]), axis=-3),
    "scalar": lambda b, y: b.op(tfl.GatherOp, y, b.ints(2), axis=2),
    "batched": lambda b, y: b.op(tfl.GatherOp, y, b.ints([[3], [1]]), axis=1, batch_dims=1),
    "slice": lambda b, y: b.slice(y, [0, 2, 1, 0], [2, 1, 2, -1]),
}


def picked(kind, pick, shape=(2, 4, 3, 4), of="float32", shared=False, **options):
    def body(b, x):
        y = layer(b, x, kind, of=of, **options)
        return [pick(b, y), *[y] * shared]

    return build(body, tensor(*shape, of=of))


@seeded
@given(
    st.sampled_from(list(PICKS)),
    st.sampled_from([tfl.Conv2DOp, tfl.FullyConnectedOp, tfl.TanhOp, tfl.MulOp, tfl.SubOp]),
    *(st.integers(4, 7), st.integers(3, 5), st.integers(1, 5), types),
)
def test_rows_are_picked_first(pick, kind, height, width, depth, of):
    module = picked(kind, PICKS[pick], (2, height, width, depth), of)
    before = run(module)
    assert_preserves(rules.pick_rows_first, module)
    assert of != I8 or np.array_equal(before[0], run(module)[0])


def test_rows_are_picked_first_from_any_batch():
    module = picked(
        tfl.Conv2DOp, lambda b, y: b.op(tfl.GatherNdOp, y, b.ints([0, 2])), (-1, 4, 3, 4)
    )
    assert_preserves(rules.pick_rows_first, module)
    module = picked(tfl.MulOp, lambda b, y: b.op(tfl.GatherNdOp, y, b.ints([0, 2])), (-1, 4, 3, 4))
    reason = apply_rule(rules.pick_rows_first, module)
    assert reason == "an operand may be broadcast along a dynamic axis"


def projected(kind, count, heads, depth, perm, cut, split=(0,), **options):
    """The channels become [count, heads, depth] after a batch and 6 rows, and then move."""

    def body(b, x):
        y = layer(b, x, kind, count * heads * depth, **options)
        y = b.op(tfl.TransposeOp, b.reshape(y, (2, 6, count, heads, depth)), b.ints(perm))
        axis, shape = perm.index(2 + split[0]), y.type.get_shape()
        if cut == "split":
            return b.ops(tfl.SplitOp, b.ints(axis - 5), y, num_splits=shape[axis])
        size = [1 if i == axis else n for i, n in enumerate(shape)]
        wanted = shape[axis] - (cut == "some")
        parts = [b.slice(y, np.eye(5, dtype=int)[axis] * i, size) for i in range(wanted)]
        return [b.op(tfl.AddOp, part, part) for part in parts]

    return build(body, tensor(2, 2, 3, 4, of=options.get("of", "float32")))


projections = st.tuples(
    st.sampled_from([tfl.Conv2DOp, tfl.FullyConnectedOp]),
    *(st.integers(2, 4), st.integers(1, 3), st.integers(1, 4), st.permutations(range(5))),
)


@seeded
@given(projections)
def test_a_split_layer(sizes):
    module = projected(*sizes, "split")
    assert_preserves(rules.split_layer_is_layers, module)
    assert "split" not in op_names(module)


@seeded
@given(projections)
def test_a_sliced_layer(sizes):
    module = projected(*sizes, "slices")
    assert_preserves(rules.sliced_layer_is_layers, module)
    assert not {"slice", "concatenation"} & set(op_names(module))


def sliced(of="float32", begin=(2, 0), size=(2, 3), axis=0):
    def body(b, x, y):
        part = b.slice(b.concatenation([x, y], axis), begin, size)
        return b.op(tfl.MaximumOp, part, part)

    return build(body, *[tensor(2, 3, of=of)] * 2)


@seeded
@given(types | st.just("int32"), st.integers(-2, 1), st.booleans())
def test_a_slice_undoes_a_concatenation(of, axis, second):
    module = sliced(of, ((2 * second, 0), (0, 3 * second))[axis], axis=axis)
    assert_preserves(rules.slice_of_joined_is_part, module)
    assert op_names(module) == ["maximum"]


CONV, QKV = tfl.Conv2DOp, (3, 2, 4, [2, 0, 3, 1, 4])


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            rules.pick_rows_first,
            picked(CONV, PICKS["slice"], window=3),
            "the convolution reads other pixels",
        ),
        (
            rules.pick_rows_first,
            picked(CONV, PICKS["slice"], shared=True),
            "the result of the CONV_2D has other readers",
        ),
        (
            rules.pick_rows_first,
            picked(CONV, lambda b, y: b.slice(y, [0] * 4, [1] * 4)),
            "it does not pick a few whole rows",
        ),
        (
            rules.split_layer_is_layers,
            projected(CONV, *QKV, "split", split=(1,)),
            "a reshape mixes the parts",
        ),
        (
            rules.split_layer_is_layers,
            projected(CONV, *QKV, "split", groups=2),
            "the convolution is grouped",
        ),
        (
            rules.split_layer_is_layers,
            projected(CONV, *QKV, "split", of=I8),
            "the layer does not have float32 weights",
        ),
        (
            rules.sliced_layer_is_layers,
            projected(CONV, *QKV, "split"),
            "the result is not read by slices alone",
        ),
        (
            rules.sliced_layer_is_layers,
            projected(CONV, *QKV, "some"),
            "the slices are not equal parts along one axis",
        ),
        (
            rules.slice_of_joined_is_part,
            sliced(begin=(1, 0)),
            "the slice is not one of the joined tensors",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
