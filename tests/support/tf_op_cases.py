"""Small TensorFlow functions that between them use each op, and the ops of its gradient."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tf_tracing import Case, numbers

R, nn, math = tf.raw_ops, tf.nn, tf.math
CASES = {}


def plain(name, function, *inputs):
    """An input is a tensor, or the shape of one with normal numbers."""
    CASES[name] = lambda: Case(function, [numbers(*x) if type(x) is tuple else x for x in inputs])


def derived(name, function, *inputs):
    def with_gradients(*xs):
        floats = [x for x in xs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            ys = tf.nest.flatten(function(*xs))
            waves = [
                tf.reshape(tf.sin(tf.cast(tf.range(tf.size(y)), y.dtype)), tf.shape(y)) for y in ys
            ]
            loss = tf.add_n([tf.reduce_sum(y * wave) for y, wave in zip(ys, waves, strict=True)])
        return ys, tape.gradient(loss, floats, unconnected_gradients="zero")

    plain(name, with_gradients, *inputs)


def ints(*shape, low=0, high=4, dtype=np.int32):
    return numbers(*shape, low=low, high=high, dtype=dtype)


def each(space, names, *xs, **options):
    return [getattr(space, name)(*xs, **options) for name in names.split()]


M, IMAGE, VOLUME = (3, 4), (2, 7, 6, 4), (2, 4, 5, 4, 2)
POSITIVE, UNIT = numbers(3, 4, low=0.2, high=3), numbers(3, 4, low=-0.9, high=0.9)

for name in [
    "abs",
    "asinh",
    "atan",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "negative",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "square",
    "tanh",
    "log_sigmoid",
]:
    derived(name, getattr(math, name), M)
derived(
    "on_positive",
    lambda x: [*each(math, "log log1p reciprocal rsqrt sqrt", x), tf.acosh(x + 1)],
    POSITIVE,
)
derived("on_unit", lambda x: each(math, "acos asin atanh tan", x), UNIT)
derived("gamma", lambda x: math.lgamma(x), POSITIVE)
derived(
    "activations", lambda x: each(nn, "elu gelu leaky_relu relu relu6 selu silu softsign", 4 * x), M
)
plain("rounding", lambda x: each(math, "ceil floor rint round sign", tf.round(x * 6) / 2), M)
plain(
    "classes",
    lambda x: each(math, "is_finite is_inf is_nan", x),
    tf.constant([1, np.inf, -np.inf, np.nan]),
)
derived(
    "arithmetic",
    lambda x, y: each(
        math,
        "add subtract multiply divide maximum minimum squared_difference atan2 divide_no_nan multiply_no_nan floormod",
        x,
        y,
    ),
    (2, 1, 4),
    POSITIVE,
)
derived(
    "logarithmic", lambda x, y: each(math, "pow xlogy xdivy xlog1py", x, y), POSITIVE + 1, POSITIVE
)
plain(
    "integer_division",
    lambda x, y: [
        *each(math, "floordiv floormod", x, y),
        *each(tf, "truncatediv truncatemod", x, y),
        x**2,
    ],
    ints(9, low=-9, high=9),
    tf.constant([1, -2, 3, -4, 5, 2, -3, 4, -1]),
)
plain(
    "comparisons",
    lambda x, y: each(math, "equal not_equal less less_equal greater greater_equal", x, y),
    ints(3, 4),
    ints(4),
)
plain(
    "logic",
    lambda x, y: [*each(math, "logical_and logical_or logical_xor", x > 0, y > 0), ~(x > 0)],
    M,
    M,
)
plain(
    "bits",
    lambda x, y: [
        *each(tf.bitwise, "bitwise_and bitwise_or bitwise_xor left_shift right_shift", x, y),
        tf.bitwise.invert(x),
    ],
    ints(8, low=-99, high=99),
    ints(8),
)
plain(
    "casts",
    lambda x: [
        *(tf.cast(x * 3, t) for t in (tf.int32, tf.int64, tf.bool, tf.float64, tf.float16)),
        tf.bitcast(x, tf.int32),
        tf.bitcast(x, tf.uint8),
        tf.cast(tf.cast(x, tf.bfloat16), tf.float32),
    ],
    M,
)
derived(
    "doubles",
    lambda x: [math.erf(x), nn.softmax(x), x @ tf.transpose(x)],
    numbers(3, 4, dtype=np.float64),
)
plain(
    "complex",
    lambda x, y: (
        lambda z: [
            *each(math, "abs angle conj real imag exp", z),
            tf.matmul(z[None], z[None], adjoint_a=True),
            tf.linalg.adjoint(z),
        ]
    )(tf.complex(x, y)),
    M,
    M,
)
derived(
    "selection",
    lambda x, y: [
        tf.where(x > 0, x, y),
        R.Select(condition=x[:, 0] > 0, x=x, y=y),
        tf.clip_by_value(x, -0.5, 0.5),
        R.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.5),
        tf.add_n([x, y, x]),
    ],
    M,
    M,
)
plain("masks", lambda x: tf.where(np.arange(600).reshape(20, 30) % 7 < 3, x, -np.inf), (20, 30))

for axis, keep in ((None, False), (1, True), ([0, -1], False), ([], False)):
    derived(
        f"reductions_{len(CASES)}",
        lambda x, a=axis, k=keep: each(
            math,
            "reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_logsumexp reduce_euclidean_norm reduce_variance",
            x,
            axis=a,
            keepdims=k,
        ),
        (2, 3, 4),
    )
plain("truths", lambda x: each(math, "reduce_all reduce_any", x > 0, axis=1), (9, 2))
plain(
    "places",
    lambda x: [
        *each(tf, "argmax argmin", x, axis=1),
        tf.argmax(x, output_type=tf.int32),
        tf.reduce_mean(x, 0),
    ],
    ints(4, 5),
)
derived(
    "scans",
    lambda x: [
        tf.cumsum(x, 1),
        tf.cumsum(x, 0, True, True),
        math.cumprod(x, -1, reverse=True),
        math.cumprod(x, exclusive=True),
    ],
    POSITIVE,
)
derived(
    "top_k", lambda x: [math.top_k(x, 2)[0], tf.sort(x, 0), tf.gather(x, tf.argsort(x[:, 0]))], M
)
plain("in_top_k", lambda x, y: math.in_top_k(y, x, 2), (6, 4), ints(6))
derived(
    "segments",
    lambda x, ids: each(
        math,
        "unsorted_segment_sum unsorted_segment_max unsorted_segment_min unsorted_segment_mean unsorted_segment_sqrt_n",
        x,
        ids,
        3,
    ),
    (5, 2),
    tf.constant([0, 2, 1, 0, 2]),
)
derived(
    "softmaxes",
    lambda x: [nn.softmax(x), nn.log_softmax(x, 0), nn.l2_loss(x), math.l2_normalize(x, 1)],
    M,
)
derived(
    "entropies",
    lambda x, y, n: [
        nn.softmax_cross_entropy_with_logits(nn.softmax(y), x),
        nn.sparse_softmax_cross_entropy_with_logits(n, x),
        nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(y), x),
    ],
    M,
    M,
    ints(3),
)
derived("lrn", lambda x: nn.lrn(x, 1, 2.0, 0.5, 0.7), IMAGE)
for training in (True, False):
    derived(
        f"batch_norm_{training}",
        lambda x, a, b, t=training: tf.compat.v1.nn.fused_batch_norm(
            x, a, b, tf.ones(4), POSITIVE[0], is_training=t, exponential_avg_factor=0.3
        )[0],
        IMAGE,
        (4,),
        (4,),
    )
plain(
    "batch_norm_moments",
    lambda x, a: R.FusedBatchNormV3(
        x=x, scale=a, offset=a, mean=a, variance=a * a, exponential_avg_factor=0.3
    )[:3],
    IMAGE,
    (4,),
)
derived(
    "biases",
    lambda x, b: [nn.bias_add(x, b), nn.bias_add(tf.transpose(x, [0, 3, 1, 2]), b, "NCHW")],
    IMAGE,
    (4,),
)

derived(
    "matmuls",
    lambda x, y: [tf.matmul(x, y, a, b) for a in (False, True) for b in (False, True)],
    (4, 4),
    (4, 4),
)
derived(
    "batch_matmuls",
    lambda x, y, z: [
        x @ y,
        tf.matmul(y, x, True, True),
        x @ z,
        tf.linalg.matvec(x, z[:, 0]),
        tf.tensordot(x, z, 1),
    ],
    (2, 1, 3, 4),
    (5, 4, 2),
    (4, 3),
)
derived(
    "einsums",
    lambda x, y: (
        [
            tf.einsum(e, x, y)
            for e in ("abc,acd->abd", "...c,acd->...d", "abc,dce->ea", "abb,acd->da")
        ]
        + [tf.einsum("abc->ca", x)]
    ),
    (2, 3, 3),
    (2, 3, 4),
)
for padding in ("SAME", "VALID"):
    derived(
        f"conv2d_{padding}",
        lambda x, w, p=padding: [
            nn.conv2d(x, w, 1, p),
            nn.conv2d(x, w, [2, 3], p),
            nn.convolution(x, w, 1, p, dilations=2),
        ],
        IMAGE,
        (3, 2, 4, 5),
    )
    derived(
        f"depthwise_{padding}",
        lambda x, w, p=padding: [nn.depthwise_conv2d(x, w, [1, s, s, 1], p) for s in (1, 2)],
        IMAGE,
        (3, 2, 4, 2),
    )
    derived(
        f"conv3d_{padding}",
        lambda x, w, p=padding: nn.conv3d(x, w, [1, 1, 2, 1, 1], p),
        VOLUME,
        (2, 3, 2, 2, 3),
    )
    derived(
        f"pools_{padding}",
        lambda x, p=padding: [
            *each(nn, "max_pool2d avg_pool2d", x, 3, 2, p),
            *each(nn, "max_pool2d avg_pool2d", x, [2, 1], 1, p),
            R.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding=p),
        ],
        IMAGE,
    )
    derived(
        f"pools3d_{padding}",
        lambda x, p=padding: each(nn, "max_pool3d avg_pool3d", x, 2, 2, p),
        VOLUME,
    )
derived(
    "conv_explicit",
    lambda x, w: nn.conv2d(x, w, 2, [[0, 0], [2, 1], [0, 3], [0, 0]]),
    IMAGE,
    (3, 3, 4, 2),
)
derived("conv1d", lambda x, w: nn.conv1d(x, w, 2, "SAME"), (2, 9, 3), (3, 3, 4))
derived(
    "conv_transposed",
    lambda x, w: nn.conv2d_transpose(x, w, [2, 14, 12, 3], 2, "SAME"),
    IMAGE,
    (3, 3, 3, 4),
)
plain("conv_grouped", lambda x, w: nn.conv2d(x, w, 1, "SAME"), IMAGE, (3, 3, 2, 6))
derived(
    "patches",
    lambda x: tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME")[
        :, :, :, :5
    ],
    IMAGE,
)
derived(
    "resizes",
    lambda x: [
        tf.image.resize(x, size, way)
        for size in ((9, 12), (3, 4))
        for way in ("bilinear", "nearest")
    ],
    IMAGE,
)
derived(
    "old_resizes",
    lambda x: [
        y
        for corners in (False, True)
        for y in each(
            tf.compat.v1.image, "resize_bilinear resize_nearest_neighbor", x, (10, 4), corners
        )
    ],
    IMAGE,
)


def xla_ops(x, w, y):
    conv = xla_data_pb2.ConvolutionDimensionNumbers(
        input_batch_dimension=0, input_feature_dimension=3, input_spatial_dimensions=[2, 1],
        kernel_input_feature_dimension=0, kernel_output_feature_dimension=3, kernel_spatial_dimensions=[1, 2],
        output_batch_dimension=1, output_feature_dimension=0, output_spatial_dimensions=[2, 3],
    )  # fmt: skip
    dot = xla_data_pb2.DotDimensionNumbers(
        lhs_batch_dimensions=[0], rhs_batch_dimensions=[1], lhs_contracting_dimensions=[3], rhs_contracting_dimensions=[0],
    )  # fmt: skip
    start = tf.stack([tf.argmax(y[0, 0], output_type=tf.int32), 0, 1])
    return [
        xla.conv(x, w, [2, 1], [(1, 0), (2, 1)], [1, 2], [2, 1], conv, 2, use_v2=True),
        xla.dot_general(x, y, dot, use_v2=True),
        xla.pad(y, 1.5, [1, 0, -1], [0, 2, 0], [1, 0, 2]),
        xla.dynamic_update_slice(y, xla.dynamic_slice(y, start, [2, 1, 2]) * 2, start + 1),
    ]


plain("xla_ops", tf.function(xla_ops, jit_compile=True), IMAGE, (2, 2, 3, 6), (4, 2, 3))

derived(
    "slices",
    lambda x: [
        x[1:, ::-2],
        x[..., None, 1],
        x[-1, 5:1:-1, ::3],
        x[:, :0],
        tf.slice(x, [0, 1, 2, 0], [1, -1, 2, 3]),
    ],
    IMAGE,
)
derived(
    "slices_at",
    lambda x, i: [x[i], x[:, i - 3, 1:], tf.stop_gradient(tf.slice(x, [0, i, i, 0], [1, 2, 2, 3]))],
    IMAGE,
    tf.constant(1),
)
derived(
    "joins",
    lambda x, y: [
        tf.concat([x, y], -1),
        tf.stack([x, y], 1),
        tf.unstack(x),
        tf.split(x, 2, 1),
        tf.split(y, [1, -1], 0),
    ],
    M,
    M,
)
derived(
    "reshapes",
    lambda x: [
        tf.reshape(x, [-1, 2]),
        tf.squeeze(x[None, :, None]),
        tf.transpose(x),
        tf.reverse(x, [1]),
        tf.roll(x, [1, -1], [0, 1]),
        tf.tile(x, [2, 3]),
        tf.broadcast_to(x, [2, 3, 4]),
        tf.repeat(x, 2, 1),
        tf.stop_gradient(x),
    ],
    M,
)
derived(
    "pads",
    lambda x: [
        tf.pad(x, [[1, 2], [2, 0]], mode, constant_values=2)
        for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")
    ],
    M,
)
derived(
    "gathers",
    lambda x, i: [
        tf.gather(x, i),
        tf.gather(x, i, axis=2),
        tf.gather(x, i, axis=2, batch_dims=1),
        tf.gather_nd(x, i),
    ],
    IMAGE,
    ints(2, 3, high=2),
)
derived(
    "scatters",
    lambda x, y: [
        *each(
            tf,
            "tensor_scatter_nd_update tensor_scatter_nd_add tensor_scatter_nd_sub tensor_scatter_nd_max tensor_scatter_nd_min",
            x,
            [[2], [0]],
            y,
        ),
        tf.scatter_nd([[1], [1]], y, M),
        tf.dynamic_stitch([[0, 4, 2], [3, 1]], [x, y]),
    ],
    M,
    (2, 4),
)
derived(
    "diagonals",
    lambda x: [
        tf.linalg.band_part(x, -1, 0),
        tf.linalg.diag(x),
        tf.linalg.diag_part(x),
        tf.linalg.set_diag(x, x[:, 0]),
        tf.linalg.trace(x),
        tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x)),
        tf.eye(3) @ x,
    ],
    M,
)
derived(
    "blocks",
    lambda x: [
        nn.depth_to_space(x, 2),
        nn.space_to_depth(x[:, 1:], 2),
        tf.batch_to_space(tf.space_to_batch(x, [2, 2], [[1, 0], [0, 2]]), [2, 2], [[0, 1], [1, 0]]),
    ],
    IMAGE,
)
derived(
    "sequences",
    lambda x, n: [tf.reverse_sequence(x, n, 1), x * tf.sequence_mask(n, 4, x.dtype)],
    M,
    ints(3),
)
plain(
    "sources",
    lambda x, i: [
        tf.one_hot(i, 4),
        tf.one_hot(i, 3, 2, -1, 0),
        tf.fill([2, 2], x[0, 0]),
        tf.range(1, 2, 0.3),
        tf.linspace(x[0, 0], 2, 5),
        tf.ones_like(x),
        tf.zeros_like(i),
        tf.shape_n([x, x[0]]),
        tf.size(x),
        tf.rank(x),
    ],
    M,
    ints(5),
)
plain(
    "searches",
    lambda x, y: (
        [tf.searchsorted(tf.sort(x), y, side) for side in ("left", "right")]
        + [R.Bucketize(input=x, boundaries=[-0.5, 0.0, 1.0])]
    ),
    M,
    (3, 6),
)
derived("fake_quant", lambda x: tf.quantization.fake_quant_with_min_max_args(x, -1.0, 1.3, 4), M)
plain(
    "empty",
    lambda x: [x + 1, tf.reduce_sum(x, 0), tf.concat([x, tf.ones(M)], 0), tf.transpose(x) @ x],
    (0, 4),
)
plain(
    "stateless_random",
    lambda s: [
        tf.random.stateless_uniform([5, 3], s),
        tf.random.stateless_normal([7], s),
        tf.random.stateless_uniform([9], s, -4, 9, tf.int32),
        tf.random.stateless_uniform([3], s, 0, 1 << 40, tf.int64),
        tf.random.split(s, 3),
        nn.experimental.stateless_dropout(tf.ones([30, 20]), 0.3, s),
    ],
    tf.constant([7, -3]),
)

WORDS = tf.constant(
    [bytes(range(1, n + 1)) for n in (*range(0, 70, 3), 1, 2, 4, 8, 16, 32, 64, 65, 128, 200)]
)
plain("host_hashes", lambda s: tf.strings.to_hash_bucket_fast(s, 1_000_003), WORDS)
plain(
    "host_numbers",
    lambda x, i: [
        tf.as_string(x),
        tf.as_string(x, 2, True),
        tf.as_string(x, shortest=True),
        tf.as_string(i, width=4, fill="0"),
        tf.as_string(x > 0),
        tf.strings.to_number(tf.as_string(i), tf.int64),
    ],
    M,
    ints(4, low=-20, high=20),
)
plain(
    "host_text",
    lambda s: [
        *each(tf.strings, "length upper lower strip", s),
        s + s,
        s == "b",
        tf.strings.join([s, "x"], "-"),
        tf.strings.reduce_join(s, separator=","),
        tf.strings.substr(s, 0, 2),
        tf.strings.regex_replace(s, "[ab]", "_"),
        tf.strings.regex_full_match(s, "b.*"),
        s[1],
        tf.gather(s, [2, 0]),
    ],
    tf.constant([" aB c ", "b", "Abba"]),
)
plain(
    "host_sets",
    lambda i: [
        tf.unique_with_counts(i),
        tf.where(i > 1),
        tf.boolean_mask(i, i > 1),
        tf.dynamic_partition(i, i % 2, 2),
        math.bincount(i),
        math.confusion_matrix(i, i[::-1]),
    ],
    ints(9),
)
derived(
    "host_segments",
    lambda x: each(math, "segment_sum segment_mean segment_max segment_min", x, [0, 0, 2]),
    M,
)
derived(
    "host_algebra",
    lambda x: (
        lambda a: [
            *each(tf.linalg, "inv cholesky", a),
            tf.stop_gradient(tf.linalg.det(a)),
            tf.linalg.solve(a, x),
        ]
    )(x @ tf.transpose(x) + tf.eye(3)),
    M,
)


def optimizer(op, slots, **numbers_of):
    def case():
        variables = [
            tf.Variable(numbers(4, 3, low=0.1, high=0.4) + (slot == "ms"))
            for slot in ["var", *slots.split()]
        ]
        handles = dict(zip(["var", *slots.split()], (v.handle for v in variables), strict=True))

        def step(g):
            before = [v + 0 for v in variables]
            getattr(R, f"ResourceApply{op}")(
                **handles,
                **{"delta" if op.endswith("GradientDescent") else "grad": g},
                **numbers_of,
            )
            if sparse := getattr(R, f"ResourceSparseApply{op}", None):
                sparse(**handles, grad=g[:2], indices=[3, 1], **numbers_of)
            return before

        return Case(step, [numbers(4, 3)])

    CASES[f"apply_{op}_{len(numbers_of)}"] = case


ADAM = {"beta1_power": 0.8, "lr": 0.1, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-3}
RMS, FTRL = (
    {"lr": 0.1, "rho": 0.9, "momentum": 0.5, "epsilon": 1e-3},
    {"lr": 0.1, "l1": 0.2, "l2": 0.3, "lr_power": -0.5},
)
optimizer("GradientDescent", "", alpha=0.1)
for nesterov in ({}, {"use_nesterov": True}):
    optimizer("Momentum", "accum", lr=0.1, momentum=0.9, **nesterov)
    optimizer("KerasMomentum", "accum", lr=0.1, momentum=0.9, **nesterov)
    optimizer("Adam", "m v", **ADAM, beta2_power=0.7, **nesterov)
optimizer("AdamWithAmsgrad", "m v vhat", **ADAM, beta2_power=0.7)
optimizer("AdaMax", "m v", **ADAM)
optimizer("Adagrad", "accum", lr=0.1)
optimizer("AdagradV2", "accum", lr=0.1, epsilon=1e-2)
optimizer("Adadelta", "accum accum_update", lr=0.1, rho=0.9, epsilon=1e-3)
optimizer("RMSProp", "ms mom", **RMS)
optimizer("CenteredRMSProp", "mg ms mom", **RMS)
optimizer("ProximalGradientDescent", "", alpha=0.1, l1=0.5, l2=0.2)
optimizer("ProximalAdagrad", "accum", lr=0.1, l1=0.5, l2=0.2)
optimizer("Ftrl", "accum linear", **FTRL)
optimizer("FtrlV2", "accum linear", **FTRL, l2_shrinkage=0.1, multiply_linear_by_lr=True)


def variable_ops():
    v = tf.Variable(numbers(4, 3))

    def step(x):
        seen = [
            y + 0
            for y in each(
                v,
                "scatter_add scatter_sub scatter_mul scatter_div scatter_max scatter_min scatter_update",
                tf.IndexedSlices(x + 3, [2, 0]),
            )
        ]
        v[1:3, ::2].assign(x[:, 1:])
        v.scatter_nd_add([[3, 1], [3, 1]], x[0, :2])
        return seen, v.gather_nd([[0, 1]]), v.sparse_read([1, 1])

    return Case(step, [numbers(2, 3)])


CASES["variable_ops"] = variable_ops
