import numpy as np
import pytest

from support.float_layers import conv, halved
from support.graphs import build, evaluate_module, noise, ranged, run, tensor
from support.rules import apply_rule, assert_preserves, op_names
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.speed.tiles import winograd_tiles


def model(shape=(1, 12, 12, 32), count=32, first=halved, border=None, **options):
    def body(b, x):
        x = first(b, x)
        x = b.pad(x, [(0, 0), *border, (0, 0)]) if border else x
        return conv(b, x, count, **{"window": (3, 3), **options})

    return build(body, tensor(*shape))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": (-1, 11, 13, 33), "fused_activation_function": "RELU"},
        {"shape": (2, 14, 13, 32), "count": 35, "padding": "VALID"},
        {"border": [(2, 0), (1, 3)], "padding": "VALID"},
    ],
)
def test_sixteen_products_give_the_same(options):
    module = model(**options)
    assert_preserves(winograd_tiles, module)
    assert op_names(module).count("conv_2d") == 16


@pytest.mark.parametrize(("shape", "window"), [((1, 1, 75, 32), (1, 3)), ((1, 12, 7, 32), (3, 1))])
def test_four_products_serve_one_axis(shape, window):
    module = model(shape, window=window)
    assert_preserves(winograd_tiles, module)
    assert op_names(module).count("conv_2d") == 4


def test_a_clamp_is_kept_where_the_sums_are_small():
    assert_preserves(winograd_tiles, ranged(model(fused_activation_function="RELU6")))


@pytest.mark.parametrize("odd", [np.nan, 1e30])
@pytest.mark.parametrize("at", [(4, 4), (4, 5), (5, 4), (5, 5)])
def test_a_pixel_reaches_only_its_own_window(odd, at):
    module, x = model(), noise((1, 12, 12, 32), "float32")
    x[0, *at, 7] = odd
    (before,) = run(module, [x])
    assert apply_rule(winograd_tiles, module) is None
    is_plain = np.abs(before) < 1e3
    assert is_plain.sum() == (144 - 9) * 32
    np.testing.assert_allclose(run(module, [x])[0][is_plain], before[is_plain], atol=1e-4)


@pytest.mark.parametrize("offset", [0, 4096])
def test_the_error_is_that_of_the_plain_sum(offset):
    module, x = model(), noise((1, 12, 12, 32), "float32") + offset
    (exact,), (plain,) = evaluate_module(module, x), run(module, [x])
    assert apply_rule(winograd_tiles, module) is None
    assert np.std(run(module, [x])[0] - exact) < 1.5 * np.std(plain - exact)


def faint(*index):
    weights = noise((32, 3, 3, 32), "float32")
    weights[index] *= 1e-3
    return weights


EVERY = slice(None)
NOT_DENSE = "the filter is not 3x3 or 1x3, dense and for all channels, with stride 1"
FAINT = "a pixel that the filter hardly reads would leave its rounding behind"
STATE_IT = "; --input-range can rule that out"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"window": (3, 2)}, NOT_DENSE),
        ({"stride_w": 2}, NOT_DENSE),
        ({"dilation_h_factor": 2}, NOT_DENSE),
        ({"count": 16}, "there are too few channels to pay for mixing the pixels"),
        ({"shape": (1, 7, 7, 32)}, "the image is too small to pay for the larger filter"),
        ({"first": lambda b, x: x}, f"the new sums would treat an infinity otherwise{STATE_IT}"),
        ({"weights": faint(3, 0, 2)}, FAINT),
        ({"weights": faint(EVERY, 1, 1, 5)}, FAINT),
        ({"weights": np.full((32, 3, 3, 32), np.inf)}, FAINT),
        (
            {"fused_activation_function": "RELU6"},
            f"its activation could magnify the error{STATE_IT}",
        ),
    ],
)
def test_declines(options, reason):
    assert apply_rule(winograd_tiles, model(**options)) == reason


def test_declines_in_float16():
    reason = apply_rule(winograd_tiles, model(), precision=Precision.FP16)
    assert reason == "the sums cancel too much for fp16"
