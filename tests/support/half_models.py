"""Small models that float16 breaks, each with inputs that show it."""

import numpy as np

from support.graphs import build, noise, tensor
from xtac.dialects import tfl

LOWEST = float(np.finfo(np.float32).min)


class Ops:
    """`f.mul(x, 2.0)`: a builder whose operands may be numbers and arrays."""

    offset = 1
    """The size of a layer's bias against its weights."""

    def __init__(self, b):
        self.b = b

    def __getattr__(self, name):
        kind = getattr(tfl, f"{name.title().replace('_', '')}Op")

        def make(*operands, **options):
            values = (x if hasattr(x, "owner") else self.constant(x) for x in operands)
            return self.b.op(kind, *values, **options)

        return make

    def constant(self, x):
        return self.b.ints(x) if isinstance(x, list) else self.b.constant(x, "float32")

    def rows(self, kind, x):
        return getattr(self, kind)(x, [-1], keep_dims=True)

    def dense(self, x, gain, units=8, seed=1):
        weights = gain * noise((units, x.type.get_shape()[-1]), "float32", seed)
        bias = self.offset * gain * noise((units,), "float32", seed + 1)
        return self.b.op(
            tfl.FullyConnectedOp, x, self.constant(weights), self.constant(bias), keep_num_dims=True
        )


class UnbiasedOps(Ops):
    """Small inputs then stay small."""

    offset = 0


class HalfOps(Ops):
    """As in a model with float16 weights, where a DEQUANTIZE follows every float constant."""

    def constant(self, x):
        if isinstance(x, list):
            return self.b.ints(x)
        return self.b.dequantize(self.b.constant(x, "float16"))


def model(body, *shapes, ops=Ops):
    return build(lambda b, *xs: body(ops(b), *xs), *(tensor(*shape) for shape in shapes))


def torch_layer_norm(f, x, epsilon=1e-5):
    column = [1, x.type.get_shape()[1], 1]
    mean = f.mean(x, [0, 2])
    squares = f.squared_difference(x, f.reshape(mean, column))
    gain = f.rsqrt(f.add(f.mean(squares, [0, 2]), epsilon))
    shift = f.reshape(f.sub(0.0, f.mul(gain, mean)), column)
    return f.add(f.mul(x, f.reshape(gain, column)), shift)


def keras_layer_norm(f, x):
    mean = f.rows("mean", x)
    gain = f.rsqrt(f.add(f.rows("mean", f.squared_difference(x, mean)), 1e-12))
    gain = f.mul(gain, np.linspace(0.5, 2, x.type.get_shape()[-1]))
    return f.add(f.mul(x, gain), f.sub(0.0, f.mul(mean, gain)))


def fast_variance(f, x):
    mean = f.rows("mean", x)
    variance = f.relu(f.sub(f.rows("mean", f.square(x)), f.square(mean)))
    return f.mul(f.sub(x, mean), f.rsqrt(f.add(variance, 1e-6)))


def unbiased_deviation(f, x):
    centred = f.sub(x, f.rows("mean", x))
    variance = f.div(f.rows("sum", f.mul(centred, centred)), x.type.get_shape()[-1] - 1.0)
    return f.div(centred, f.add(f.sqrt(variance), 1e-6))


def rms_norm(f, x):
    return f.mul(x, f.rsqrt(f.add(f.rows("mean", f.mul(x, x)), 1e-6)))


def rms_of_shares(f, x):
    shares = f.mul(f.square(x), 1 / x.type.get_shape()[-1])
    return f.mul(x, f.rsqrt(f.add(f.rows("sum", shares), 1e-6)))


def rms_by_powers(f, x):
    return f.mul(f.pow(f.add(1e-6, f.rows("mean", f.pow(x, 2.0))), -0.5), x)


def torch_l2_norm(f, x):
    sizes = f.abs(x)
    norm = f.reshape(f.sqrt(f.sum(f.mul(sizes, sizes), [2])), [*x.type.get_shape()[:2], 1])
    return f.div(x, f.maximum(norm, 1e-12))


def tf_l2_norm(f, x):
    return f.mul(x, f.rsqrt(f.maximum(f.rows("sum", f.square(x)), 1e-12)))


def group_norm(f, x):
    groups = f.reshape(f.square(x), [1, 2, -1, 4])
    moment = f.mean(f.mean(groups, [2], keep_dims=True), [3], keep_dims=True)
    return f.mul(f.reshape(x, [1, 2, -1, 4]), f.rsqrt(f.add(moment, 1e-5)))


def pooled_instance_norm(f, x):
    image = f.reshape(x, [1, 2, -1, 4])
    window = {"filter_height": 2, "filter_width": image.type.get_shape()[2], "padding": "VALID"}
    moment = f.b.op(tfl.AveragePool2DOp, f.square(image), **window)
    return f.div(image, f.sqrt(f.add(moment, 1e-5)))


NORMALISATIONS = (
    *(torch_layer_norm, keras_layer_norm, fast_variance, unbiased_deviation, rms_norm),
    *(rms_of_shares, rms_by_powers, torch_l2_norm, tf_l2_norm, group_norm, pooled_instance_norm),
)


def uneven_rows(length=32):
    """Rows whose squares overflow, vanish, fit, and are zero."""
    return noise((1, 4, length), "float32") * np.float32([[[2e4], [2e-3], [1], [0]]])


def product_mask(f, x, mask, lowest=-1e9):
    return f.softmax(f.add(x, f.mul(f.sub(1.0, mask), lowest)))


def selected_mask(f, x, mask):
    return f.softmax(f.select_v2(f.greater(mask, 0.5), x, LOWEST))


def constant_mask(f, x, mask):
    return f.softmax(f.add(f.mul(x, mask), -1e9 * np.triu(np.ones((1, 4, 4)))))


def masked_mean(f, x, mask):
    return f.div(f.rows("sum", f.mul(x, mask)), f.maximum(f.rows("sum", mask), 1e-9))


MASKS = (product_mask, selected_mask, constant_mask, masked_mean)


_IS_NEAR = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))[None] < 3


def sliding_window(f, x, lowest=-1e9):
    return f.softmax(f.add(x, np.where(_IS_NEAR, 0, lowest)))


def selected_window(f, x):
    return f.softmax(f.select_v2(f.b.constant(_IS_NEAR), x, -np.inf))


def infinite_window(f, x):
    return sliding_window(f, x, -np.inf)


WINDOWS, WINDOW = (sliding_window, selected_window, infinite_window), _IS_NEAR.shape


def masked_rows():
    """Logits, and a mask whose first row hides them all."""
    return [noise((1, 4, 4), "float32"), np.tril(np.ones((1, 4, 4), np.float32), -1)]


def left_padding(f, x, mask):
    return f.softmax(f.add(f.neg(x), f.select_v2(f.greater(mask, 0.5), 0.0, -np.inf)))


def mask_input(f, x, mask):
    return f.softmax(f.add(f.neg(x), mask))


def padded_rows(hidden, shown):
    """Logits, and a mask that hides the first half of each row."""
    return [
        noise((1, 2, 8), "float32"),
        np.tile(np.repeat(np.float32([hidden, shown]), 4), (1, 2, 1)),
    ]


def large_sum(f, x):
    return f.tanh(f.dense(f.sum(f.add(f.abs(x), 900.0), [1], keep_dims=True), 2e-6))


def divided_sum(f, x):
    return f.div(f.sum(f.add(x, 900.0), [1], keep_dims=True), 128.0)


def clamped_quotient(f, x):
    """Where the divisor is its epsilon alone, what is divided is 0 or 0.5."""
    divided = f.mul(f.b.cast(f.less(x, -0.5), "float32"), 0.5)
    return f.minimum(f.div(divided, f.add(f.relu(x), 1e-9)), 1.0)


def softplus(f, x):
    return f.log(f.add(f.exp(f.mul(x, 20.0)), 1.0))


def residual_stream(f, x):
    for layer in range(3):
        branch = f.relu(f.dense(rms_norm(f, x), 30.0, 16, seed=2 * layer))
        x = f.add(x, f.dense(branch, 40.0**layer, seed=layer + 7))
    return rms_norm(f, x)


def large_logits(f, x):
    scores = f.mul(f.dense(x, 300.0), f.dense(x, 300.0, seed=5))
    return f.softmax(f.mul(scores, 1e-5))


def sharp_softmax(f, x):
    return f.softmax(f.mul(f.add(x, 3.0 * np.arange(8)), 1e4))


def gated_product(f, x):
    return f.dense(f.mul(f.dense(x, 400.0), f.relu(f.dense(x, 400.0, seed=3))), 1e-3, seed=9)


def gated_layer(f, x):
    """On huge values its squares overflow float32 too."""
    gate = f.dense(x, 300.0, 16, seed=3)
    hidden = f.mul(f.mul(gate, f.logistic(gate)), f.dense(x, 300.0, 16, seed=5))
    return rms_norm(f, f.add(x, f.dense(hidden, 1.0, seed=7)))


def tiny_energy(f, x):
    return f.log(f.add(f.rows("sum", f.square(f.mul(x, 1e-4))), 1e-9))


OVERFLOWING = (large_sum, residual_stream, large_logits, sharp_softmax, gated_product, gated_layer)
"""On noise of the shape `TOKENS`. Only a run shows it."""
TOKENS = (1, 128, 8)


def large_output(f, x):
    return f.mul(f.dense(x, 400.0), 1000.0)
