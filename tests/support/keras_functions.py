"""What custom layers call in `keras.ops` and `tf.image`, and hard values, for keras_saving.py."""

import numpy as np
import tensorflow as tf
from keras import ops
from keras_saving import ints, numbers, step, with_gradients

R, image = tf.raw_ops, tf.image


def plain(name, function, *inputs, forms="plain"):
    """An input is an array, or the shape of one with normal numbers."""
    step(name, lambda: (function, [numbers(*x) if type(x) is tuple else x for x in inputs]), forms)


def derived(name, function, *inputs):
    plain(name, lambda *xs: with_gradients(function, xs), *inputs)


def each(space, names, *xs, **options):
    return [getattr(space, name)(*xs, **options) for name in names.split()]


np.random.seed(0)
ALIGNMENTS, COMBINERS = ("LEFT_RIGHT", "RIGHT_LEFT"), ("sum", "mean", "sqrtn")
M, IMAGE = (3, 4), (2, 7, 6, 3)
EXTREMES = np.float32(
    [0, -0.0, 1e-30, -1e-7, 0.5, -1, 17, -88, 89, -1e4, 3e38, np.inf, -np.inf, np.nan]
)

derived(
    "arranging",
    lambda x: [
        *each(ops, "tril triu diagonal flip rot90 diff sort cumsum ravel trace", x),
        *each(ops, "triu diag diagflat repeat roll", x, 1),
        ops.diag(x[0], -1),
        ops.diagonal(x, -1),
        ops.take_along_axis(x, ops.argsort(x), 1),
        ops.kron(x, x),
        ops.cross(x[:, :3], x[:, 1:]),
        ops.pad(x, [[1, 0], [2, 2]], "reflect"),
    ],
    M,
)
derived(
    "statistics",
    lambda x: [
        *each(ops, "median std var logsumexp prod amin norm", x, axis=1),
        ops.quantile(x, 0.3),
        ops.moments(x, [0]),
        ops.top_k(x, 2)[0],
        ops.segment_sum(x, np.int32([0, 0, 2]), 3),
        tf.math.cumulative_logsumexp(x, 1),
        tf.math.cumulative_logsumexp(x, exclusive=True, reverse=True),
    ],
    M,
)
plain(
    "computed_places",
    lambda x, i: [
        tf.roll(x, i[0] - 9, 1),
        tf.math.invert_permutation(tf.argsort(x[0])),
        ops.slice(x, [i[0] % 2, i[1] % 2], [2, 2]),
        ops.scatter_update(x, i[:2, None] * 0 + [[0], [2]], x[:2]),
        ops.bincount(i, minlength=4),
        ops.searchsorted(ops.sort(x[0]), x[1]),
    ],
    M,
    ints(5, low=1),
)
derived(
    "signals",
    lambda x: [ops.fft((x, x * x)), ops.irfft(ops.rfft(x, 40)), ops.stft(x, 8, 4, 8)],
    (2, 34),
)
plain(
    "inverse_erf",
    lambda x: [tf.math.erfinv(x), tf.math.erfinv(tf.cast(x, tf.float64))],
    np.float32([0, 1e-20, -1e-4, 0.04, 0.06, 0.5, -0.9, 0.9999, 0.9999999, 1, -1, 2]),
)
plain(
    "colours",
    lambda x: [
        image.rgb_to_hsv(x),
        image.hsv_to_rgb(x),
        image.adjust_hue(x, -0.3),
        image.adjust_hue(x * 2 - 1, 0.9),
        image.adjust_saturation(x, 1.7),
        image.adjust_contrast(x, 0.4),
    ],
    np.round(numbers(*IMAGE, low=0, high=3)) / 3,
)
FILTERS = "area bicubic gaussian lanczos3 mitchellcubic nearest"
plain(
    "filters",
    lambda x: [
        *(image.resize(x, (3, 10), way, antialias=True) for way in FILTERS.split()),
        *(R.ResizeBicubic(images=x, size=[9, 4], align_corners=c) for c in (False, True)),
        R.ResizeArea(images=x, size=[9, 4], align_corners=True),
        image.resize(tf.where(x > 2, np.inf, x), (9, 9), "nearest"),
        image.resize(tf.cast(x * 1e8, tf.int32), (9, 9), "nearest"),
    ],
    IMAGE,
)
WARPS = np.float32([[3.1, 0.4, -20.2, -0.7, 4.3, -9.1, 0, 0], [1, 0, 0.3, 0, 1, -0.7, -0.5, 0]])
plain(
    "warps",
    lambda x: [
        ops.image.affine_transform(x, WARPS, way, mode, 0.5)
        for way in ("nearest", "bilinear")
        for mode in ("constant", "nearest", "wrap", "reflect")
    ],
    IMAGE,
)
CURVES = "elu leaky_relu relu relu6 selu sigmoid silu softplus softsign tanh erf erfc log1p sqrt"
plain("extremes", lambda x: each(ops, CURVES, x), EXTREMES)
plain(
    "masked_softmax",
    lambda x: [*each(ops, "softmax log_softmax argmax max", x, axis=1), tf.math.top_k(x, 2)],
    np.float32([[-np.inf, 0, 0], [-1e9, -1e9, -1e9], [3e38, -3e38, 0], [-np.inf] * 3]),
    forms="plain jit",
)


L = tf.linalg
derived(
    "bands",
    lambda x: [
        *(L.diag_part(x, k=(-2, 1), padding_value=9.0, align=a) for a in ALIGNMENTS),
        *(L.diag(x, k=(-1, 1), align=a) for a in ALIGNMENTS),
        L.diag(x, k=2, num_rows=5, padding_value=9.0),
        L.set_diag(x, x[:, :2, :3] * 2, k=(1, 2)),
    ],
    (2, 3, 4),
)


def factorisations(x):
    """The signs of eigenvectors and singular vectors are not defined."""
    square = x @ tf.transpose(x)
    (s, u, v), (w, vectors) = L.svd(x), ops.eigh(square)
    return [
        [s, abs(u), abs(v), w, abs(vectors), ops.qr(x), ops.qr(tf.transpose(x), "complete")],
        [ops.slogdet(-square), ops.norm(x, 2), ops.lstsq(tf.transpose(x), x[0])],
        each(ops, "cholesky det inv", square),
        each(ops, "solve solve_triangular", square, x),
    ]


plain("factorisations", factorisations, M)
plain(
    "rare_functions",
    lambda x: [
        each(tf.math.special, "bessel_i0e bessel_i1e", x),
        each(tf.math.special, "bessel_i0 bessel_i1", x[:7]),
        [tf.bitcast(tf.math.nextafter(x[:7] + 2, y), tf.int32) for y in (-9.0, 1.0)],
        tf.histogram_fixed_width(x[:11], [-2.0, 20.0], 4),
        R.NthElement(input=x[:11], n=2),
        tf.unravel_index(tf.cast(abs(x[:8]), tf.int32), [5, 4, 6]),
        R.UniqueV2(x=tf.reshape(tf.round(x[:6]), [3, 2]), axis=[0]),
    ],
    EXTREMES,
)
plain("volume_patches", lambda x: ops.image.extract_patches(x, (2, 2, 3), 1), (1, 3, 4, 4, 2))
plain("greedy", lambda x: ops.ctc_decode(x, np.int32([9, 5])), (2, 9, 3))
Q = tf.quantization
derived(
    "fake_quantization",
    lambda x, low, high: [
        Q.fake_quant_with_min_max_vars(x, low[0], high[0], 4),
        Q.fake_quant_with_min_max_vars_per_channel(x, low, high, 3, True),
        Q.fake_quant_with_min_max_args(x, -1, 0.7),
    ],
    M,
    np.float32([-1, 0, 0.1, -2]),
    np.float32([0.7, 0, 1, -0.2]),
)


def ragged(x, lengths):
    rows = tf.RaggedTensor.from_row_lengths(x, lengths)
    nested = tf.RaggedTensor.from_value_rowids(rows, [0, 0, 0, 2], 4)
    ranges = tf.ragged.range(lengths, 7, 2)
    dense = [rows, nested, tf.gather(nested, [[2, 0], [0, 1]]), ranges, tf.ragged.range(x[0], 2.0)]
    return [
        [y.to_tensor(7) for y in dense],
        rows.to_tensor(shape=[3, 2, 2]),
        tf.sparse.to_dense(nested.to_sparse()),
        tf.math.bincount(ranges, minlength=8, axis=-1),
    ]


plain("ragged", ragged, (6, 2), np.int64([2, 0, 3, 1]))


def sparse(table, ids):
    given = tf.sparse.from_dense(ids)
    weights = tf.cast(given, tf.float32)
    turned = tf.sparse.reshape(tf.sparse.transpose(weights), [-1, 6])
    return [
        [tf.nn.safe_embedding_lookup_sparse(table, given, None, way) for way in COMBINERS],
        tf.nn.embedding_lookup_sparse(table, given, None, allow_fast_lookup=True),
        tf.sparse.sparse_dense_matmul(weights, table[:4]),
        tf.sparse.add(weights * table[0, :1], tf.ones([3, 4])),
        tf.sparse.to_dense(turned),
        tf.math.bincount(given, minlength=6, axis=-1),
        tf.sparse.to_dense(tf.sparse.cross_hashed([given, ids[:, :2]], 1000)),
    ]


derived("sparse", sparse, (6, 2), np.int64([[3, 0, 5, 3], [0] * 4, [0, 1, 0, 2]]))
