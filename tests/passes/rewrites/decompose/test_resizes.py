import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from support.ethos_u_families import resized
from support.exactness import assert_exact, integers, shapes
from support.graphs import quantized
from support.oracle import Runner
from support.rules import apply_rule, assert_keeps_its_kind, on_hard_values, seeded
from xtac.dialects import tfl
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.passes.rewrites.decompose import resizes

NEAREST, BILINEAR = tfl.ResizeNearestNeighborOp, tfl.ResizeBilinearOp
I8 = quantized(0.05, 3)
elements = st.just("float32") | integers
modes = st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}])
images = shapes(4, 4, 4)
sizes = shapes(2, 2, 20)


def enlarged(kind, shape, factors, of, mode):
    inset = "align_corners" in mode
    size = [(n - inset) * f + inset for n, f in zip(shape[1:3], factors, strict=True)]
    return resized(kind, shape, size, of, **mode)


@seeded
@given(images, st.tuples(*[st.sampled_from([1, 3, 4, 6, 16, 32])] * 2), elements, modes)
def test_nearest_resizes_in_steps(shape, factors, of, mode):
    assume(factors not in [(1, 1), (4, 4)])
    assume("align_corners" not in mode or (1 not in shape[1:3] and not {3, 6} & {*factors}))
    assert_exact(resizes.nearest_resize_in_steps, enlarged(NEAREST, shape, factors, of, mode))


@seeded
@given(images, sizes, elements, modes)
def test_nearest_resizes_as_gathers(shape, size, of, mode):
    assume(size != shape[1:3])
    assert_exact(resizes.nearest_resize_is_gather, resized(NEAREST, shape, size, of, **mode))


@seeded
@given(images, st.tuples(*[st.sampled_from([1, 2, 4, 16])] * 2), integers, modes)
@example((1, 3, 2, 1), (1, 1), I8, {"half_pixel_centers": True})
@example((1, 3, 2, 1), (1, 2), I8, {"half_pixel_centers": True})
def test_bilinear_resizes_as_pooling(shape, factors, of, mode):
    assert_exact(resizes.bilinear_resize_is_pooling, enlarged(BILINEAR, shape, factors, of, mode))


@seeded
@given(
    images, st.tuples(*[st.sampled_from([1, 2, 4, 16])] * 2), integers, modes, st.integers(0, 16)
)
def test_bilinear_resizes_as_bands_of_pooling(shape, factors, of, mode, room):
    rule, module = resizes.bilinear_resize_is_pooling, enlarged(BILINEAR, shape, factors, of, mode)
    original = on_hard_values(module)
    assume(not apply_rule(rule, module, limits=RewriteLimits(working_bytes=1 << room)))
    assert_keeps_its_kind(rule, original, Runner(module))


def test_float_resizes_are_not_pooled():
    module = enlarged(BILINEAR, (1, 3, 3, 1), (64, 64), "float32", {})
    assert apply_rule(resizes.bilinear_resize_is_pooling, module).startswith("a sum of many floats")


@seeded
@given(
    st.sampled_from([NEAREST, BILINEAR]), shapes(3, 3), st.integers(2, 4), sizes, elements, modes
)
def test_a_batch_as_channels(kind, shape, batch, size, of, mode):
    assume(size != (8 * shape[0], 8 * shape[1]))
    assert_exact(resizes.resize_batch_as_channels, resized(kind, (batch, *shape), size, of, **mode))


@pytest.mark.parametrize(
    ("rule", "kind", "size", "reason"),
    [
        (resizes.nearest_resize_in_steps, NEAREST, (8, 8), "one step is enough"),
        (resizes.nearest_resize_in_steps, NEAREST, (6, 8), "4 to 6 does not repeat every pixel"),
        (resizes.bilinear_resize_is_pooling, BILINEAR, (6, 8), "4 to 6 is not a whole factor"),
        (resizes.bilinear_resize_is_pooling, BILINEAR, (12, 12), "the integer kernel rounds its"),
        (resizes.resize_batch_as_channels, BILINEAR, (8, 8), "the batch is 1 already"),
    ],
)
def test_why_it_declines(rule, kind, size, reason):
    assert apply_rule(rule, resized(kind, (1, 4, 4, 2), size, I8)).startswith(reason)


def test_a_gather_needs_one_way_of_sampling():
    module = resized(NEAREST, (1, 4, 4, 2), (7, 7), I8, align_corners=True, half_pixel_centers=True)
    reason = apply_rule(resizes.nearest_resize_is_gather, module)
    assert reason == "it both aligns corners and uses half-pixel centres"
