import pytest

from support.float_layers import conv, dense
from support.graphs import build, tensor
from support.rules import apply_rule, assert_preserves
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.speed.parts import slice_comes_first


def encoder(b, x):
    """A layer of a transformer, with two heads."""
    batch, tokens, depth = facts(x).shape
    heads = (b.reshape(dense(b, x, depth), (batch, tokens, 2, depth // 2)) for _ in "qkv")
    q, k, v = (b.transpose(y, [0, 2, 1, 3]) for y in heads)
    weights = b.op(tfl.SoftmaxOp, b.op(tfl.BatchMatMulOp, q, k, adj_y=True))
    mixed = b.transpose(b.op(tfl.BatchMatMulOp, weights, v), [0, 2, 1, 3])
    x = b.op(tfl.AddOp, x, dense(b, b.reshape(mixed, (batch, tokens, depth)), depth))
    centred = b.op(tfl.SubOp, x, b.op(tfl.MeanOp, x, b.ints([-1]), keep_dims=True))
    return dense(b, b.op(tfl.TanhOp, dense(b, centred, 12)), depth)


def last_token(b, x):
    bounds = map(b.ints, ([0, -1, 0], [0, 0, 0], [1, 1, 1]))
    return b.op(tfl.StridedSliceOp, x, *bounds, begin_mask=5, end_mask=5, shrink_axis_mask=2)


def sliced(begin, size):
    return lambda b, x: b.slice(x, begin, size)


def model(body, keep, shape=(1, 6, 4)):
    return build(lambda b, x: keep(b, body(b, x)), tensor(*shape))


def layer_shapes(module):
    layers = (op for op in module.walk() if isinstance(op, tfl.FullyConnectedOp | tfl.Conv2DOp))
    return sorted(facts(op.output).shape[1:] for op in layers)


@pytest.mark.parametrize(
    ("keep", "batch", "tokens"),
    [
        (sliced([0, 0, 0], [1, 1, 4]), 1, 1),
        (sliced([0, 2, 0], [2, 3, 4]), 2, 3),
        (last_token, -1, 1),
    ],
)
def test_only_keys_and_values_are_computed_for_every_token(keep, batch, tokens):
    module = model(encoder, keep, (batch, 6, 4))
    assert_preserves(slice_comes_first, module)
    assert layer_shapes(module) == [*[(tokens, 4)] * 3, (tokens, 12), (6, 4), (6, 4)]


def test_only_the_kept_channels_are_computed():
    module = model(encoder, sliced([0, 0, 1], [1, 6, 2]))
    assert_preserves(slice_comes_first, module)
    assert layer_shapes(module)[0] == (6, 2)


def test_the_part_goes_back_as_far_as_a_window():
    def body(b, x):
        return conv(b, conv(b, conv(b, x, 2, (3, 3)), 3, (1, 3)), 5)

    module = model(body, sliced([0, 1, 0, 0], [1, 2, 3, 5]), (1, 6, 3, 2))
    assert_preserves(slice_comes_first, module)
    assert layer_shapes(module) == [(2, 3, 3), (2, 3, 5), (6, 3, 2)]


def strided(b, x):
    return b.op(tfl.StridedSliceOp, x, *map(b.ints, ([0, 0, 0], [1, 6, 4], [1, 2, 1])))


def mixed(b, x):
    return b.reshape(dense(b, x, 4), (1, 4, 6))


NO_PRODUCT = "no product is computed for it alone"
NOT_ONE_RANGE = "it does not keep one range of one axis"


@pytest.mark.parametrize(
    ("body", "keep", "reason"),
    [
        (encoder, lambda b, x: [x, last_token(b, x)], "the operand has other readers"),
        (encoder, sliced([0, 1, 0], [1, 5, 4]), "it keeps nearly everything"),
        (encoder, sliced([0, 0, 0], [1, 1, 2]), NOT_ONE_RANGE),
        (encoder, strided, NOT_ONE_RANGE),
        (mixed, last_token, NO_PRODUCT),
        (lambda b, x: b.op(tfl.SoftmaxOp, encoder(b, x)), sliced([0] * 3, [1, 6, 1]), NO_PRODUCT),
    ],
)
def test_declines(body, keep, reason):
    assert apply_rule(slice_comes_first, model(body, keep)) == reason
