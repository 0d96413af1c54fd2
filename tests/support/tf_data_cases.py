"""Small TensorFlow functions of the ops that move data, stay on the host, or update variables."""

import tensorflow as tf
from tf_cases import CASES, IMAGE, M, R, derived, each, ints, math, nn, plain
from tf_tracing import Case, numbers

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
            "tensor_scatter_nd_update tensor_scatter_nd_add tensor_scatter_nd_sub "
            "tensor_scatter_nd_max tensor_scatter_nd_min",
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
                "scatter_add scatter_sub scatter_mul scatter_div scatter_max scatter_min "
                "scatter_update",
                tf.IndexedSlices(x + 3, [2, 0]),
            )
        ]
        v[1:3, ::2].assign(x[:, 1:])
        v.scatter_nd_add([[3, 1], [3, 1]], x[0, :2])
        return seen, v.gather_nd([[0, 1]]), v.sparse_read([1, 1])

    return Case(step, [numbers(2, 3)])


CASES["variable_ops"] = variable_ops
