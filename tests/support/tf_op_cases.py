"""Small TensorFlow functions that between them use each op that computes, and its gradient."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tf_cases import (
    CASES,
    IMAGE,
    POSITIVE,
    UNIT,
    VOLUME,
    M,
    R,
    derived,
    each,
    ints,
    math,
    nn,
    plain,
)
from tf_tracing import numbers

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
        "add subtract multiply divide maximum minimum squared_difference atan2 "
        "divide_no_nan multiply_no_nan floormod",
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
            "reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_logsumexp "
            "reduce_euclidean_norm reduce_variance",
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
        "unsorted_segment_sum unsorted_segment_max unsorted_segment_min "
        "unsorted_segment_mean unsorted_segment_sqrt_n",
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
        kernel_input_feature_dimension=0, kernel_output_feature_dimension=3,
        kernel_spatial_dimensions=[1, 2],
        output_batch_dimension=1, output_feature_dimension=0, output_spatial_dimensions=[2, 3],
    )  # fmt: skip
    dot = xla_data_pb2.DotDimensionNumbers(
        lhs_batch_dimensions=[0], rhs_batch_dimensions=[1],
        lhs_contracting_dimensions=[3], rhs_contracting_dimensions=[0],
    )  # fmt: skip
    start = tf.stack([tf.argmax(y[0, 0], output_type=tf.int32), 0, 1])
    return [
        xla.conv(x, w, [2, 1], [(1, 0), (2, 1)], [1, 2], [2, 1], conv, 2, use_v2=True),
        xla.dot_general(x, y, dot, use_v2=True),
        xla.pad(y, 1.5, [1, 0, -1], [0, 2, 0], [1, 0, 2]),
        xla.dynamic_update_slice(y, xla.dynamic_slice(y, start, [2, 1, 2]) * 2, start + 1),
    ]


plain("xla_ops", tf.function(xla_ops, jit_compile=True), IMAGE, (2, 2, 3, 6), (4, 2, 3))
