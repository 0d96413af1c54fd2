"""TensorFlow's random ops, for keras_saving.py. Each gives other numbers under `jit_compile`."""

import numpy as np
import tensorflow as tf
from keras_saving import step

R, random = tf.raw_ops, tf.random


def drawing(name, function, forms="plain jit", dtype=np.int32):
    step(name, lambda: (function, [np.array([7, -3], dtype)]), forms, any_batch=False)


def floats(seed, dtype, **options):
    return [
        random.stateless_uniform([3, 5], seed, dtype=dtype, **options),
        random.stateless_normal([3, 4, 3], seed, dtype=dtype, **options),
        random.stateless_truncated_normal([301], seed, dtype=dtype, **options),
    ]


for kind in ("float16", "bfloat16", "float32", "float64"):
    drawing(f"draws_{kind}", lambda seed, kind=kind: floats(seed, kind))
drawing("odd_shapes", lambda s: [random.stateless_normal(n, s) for n in ([], [3, 5, 1], [2, 0])])
drawing(
    "integers",
    lambda seed: [
        random.stateless_uniform([9], seed, -(1 << 31), (1 << 31) - 1, tf.int32),
        random.stateless_uniform([3], seed, -5, 1 << 40, tf.int64),
        random.stateless_uniform([3], seed, None, None, tf.uint64, alg="philox"),
        random.fold_in(seed, 5),
    ],
)
drawing(
    "long_seed", lambda seed: random.stateless_uniform([5], seed * (1 << 33) + 5), dtype=np.int64
)
drawing("constant_seed", lambda _: floats([1, -2], "float32"))
drawing(
    "threefry",
    lambda seed: [
        *floats(seed, "float32", alg="threefry"),
        random.stateless_uniform([3], seed, dtype="float64", alg="threefry"),
    ],
    "jit",
)
drawing(
    "first_versions",
    lambda seed: [
        R.StatelessRandomNormal(shape=[6], seed=seed),
        R.StatelessRandomUniformInt(shape=[6], seed=seed, minval=2, maxval=9),
    ],
)
LOGITS = [[0, 1, -np.inf, 0.5], [-200, -201, -199, -200]]
drawing("classes", lambda seed: random.stateless_categorical(LOGITS, 21, seed))
drawing("gamma", lambda seed: random.stateless_gamma([60, 4], seed, [0.2, 1, 1.1, 30]), "plain")
drawing(
    "binomial",
    lambda seed: random.stateless_binomial(
        [40, 2, 6], seed, [[7.0], [90.0]], [0, 0.1, 0.3, 0.5, 0.8, 1]
    ),
    "plain",
)


def generator(algorithm):
    source = random.Generator.from_seed(5, algorithm)
    return lambda x: [x, source.normal([5]), source.uniform([3], 0, 9, tf.int32)], [np.int32([1])]


step("generator", lambda: generator("philox"))
step("threefry_generator", lambda: generator("threefry"), "jit")


def both_ways(seed):
    draw = tf.function(lambda seed: random.stateless_normal([5], seed))
    return draw(seed), tf.function(lambda seed: draw(seed) + 0, jit_compile=True)(seed)


drawing("both_ways", both_ways, "plain")
drawing(
    "hidden_state",
    lambda _: [
        *(random.uniform([5], seed=1) for _ in range(2)),
        random.uniform([5], 0, 9, tf.int64, seed=2),
        random.normal([5], seed=3),
        random.truncated_normal([90], seed=4),
        random.shuffle(tf.range(11), seed=5),
        random.categorical(LOGITS, 5, seed=6),
        random.gamma([3], [0.5, 2], seed=7),
    ],
    "plain",
)
