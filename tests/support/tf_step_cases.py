"""Whole training and inference steps, each plain, with `jit_compile`, and for TPUs."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from tf_cases import CASES
from tf_tracing import Case, numbers

L, O = keras.layers, keras.optimizers  # noqa: E741


def on_tpu(step, replicas=1):
    def replicated(*xs):
        each = len(xs) // replicas
        return tf.compat.v1.tpu.replicate(
            step, [list(xs[i * each :][:each]) for i in range(replicas)]
        )

    return replicated


def program(make, forms="plain jit tpu", draws=False):
    """`make` gives a step and its inputs. The results are those of the plain step.

    A step that `draws` gives other numbers under `jit_compile`, and is its own reference there.
    """

    def case(form):
        keras.utils.set_random_seed(1)
        step, inputs = make()

        def flat(*xs):
            return tf.nest.flatten(step(*xs))

        marked = {
            "plain": flat,
            "jit": tf.function(flat, jit_compile=True),
            "tpu": on_tpu(tf.autograph.to_graph(flat)),
        }
        reference = marked["jit"] if draws and form == "jit" else tf.function(flat)
        return Case(marked[form], inputs, reference, replicas=int(form == "tpu"))

    for form in forms.split():
        CASES[f"{form}_{make.__name__}"] = lambda form=form: case(form)


def training(model, optimizer, loss, x, y):
    model(x)
    optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True)) + sum(model.losses)
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return value

    return step, [x, y]


def classifier(layers, optimizer, x):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    labels = numbers(len(x), low=0, high=3, dtype=np.int32)
    return training(keras.Sequential([*layers, L.Dense(3)]), optimizer, loss, x, labels)


def tokens(*shape):
    return numbers(*shape, low=0, high=11, dtype=np.int32)


@partial(program, draws=True)
def dropout_adam():
    layers = [
        L.Dense(8, "gelu", kernel_regularizer="l2"),
        L.LayerNormalization(),
        L.Dropout(0.2, seed=3),
    ]
    return classifier(
        layers,
        O.Adam(keras.optimizers.schedules.CosineDecay(0.01, 9), global_clipnorm=1.0, epsilon=1e-3),
        numbers(6, 5),
    )


@program
def separable_cnn():
    layers = [
        L.Conv2D(4, 3, 2, "same"),
        L.BatchNormalization(),
        L.ReLU(6),
        L.SeparableConv2D(4, 2),
        L.PReLU(),
        L.UpSampling2D(),
        L.Conv2DTranspose(2, 3, 2),
        L.AveragePooling2D(2),
        L.GroupNormalization(2),
        L.GlobalMaxPooling2D(),
    ]
    return classifier(layers, O.SGD(0.1, 0.9, nesterov=True), numbers(3, 8, 8, 2))


@program
def transformer():
    ids = keras.Input([5], dtype="int32")
    x = L.Embedding(11, 8)(ids)
    x = L.LayerNormalization()(x + L.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    model = keras.Model(ids, L.Dense(11, "softmax")(x + L.Dense(8)(L.Dense(16, "silu")(x))))
    loss = keras.losses.SparseCategoricalCrossentropy()
    return training(model, O.AdamW(0.01, epsilon=1e-3), loss, tokens(3, 5), tokens(3, 5))


@program
def lstm():
    return classifier(
        [L.LSTM(4, return_sequences=True), L.GRU(3)],
        O.RMSprop(0.01, epsilon=1e-3),
        numbers(3, 5, 2),
    )


@program
def masked_rnn():
    return classifier(
        [L.Embedding(11, 3, mask_zero=True), L.Bidirectional(L.SimpleRNN(3))],
        O.Adagrad(0.1),
        tokens(4, 6),
    )


@program
def regression():
    model = keras.Sequential(
        [
            L.Conv1D(3, 2, dilation_rate=2, padding="causal", activation="elu"),
            L.MaxPooling1D(),
            L.Flatten(),
            L.Dense(2, "sigmoid"),
        ]
    )
    losses = [
        keras.losses.get(name)
        for name in [
            "huber",
            "log_cosh",
            "binary_crossentropy",
            "cosine_similarity",
            "poisson",
            "hinge",
            "kl_divergence",
            "mean_absolute_error",
        ]
    ]
    loss = lambda y, p: sum(tf.reduce_mean(f(y, p)) for f in losses)  # noqa: E731
    return training(
        model, O.Nadam(0.01, epsilon=1e-3), loss, numbers(4, 6, 2), numbers(4, 2, low=0, high=1)
    )


def descending(loss, *variables):
    def step(*xs):
        with tf.GradientTape() as tape:
            value = loss(*xs)
        for variable, gradient in zip(variables, tape.gradient(value, variables), strict=True):
            variable.assign_sub(0.1 * tf.convert_to_tensor(gradient))
        return value

    return step


@program
def loop_gradient():
    w = tf.Variable(numbers(3, 3))

    def loss(xs):
        states, h = tf.TensorArray(tf.float32, 4), tf.zeros([2, 3])
        for t in tf.range(4):
            h = tf.tanh(h @ w + xs[t])
            states = states.write(t, h)
        return tf.reduce_mean(states.stack() ** 2)

    return descending(loss, w), [numbers(4, 2, 3)]


@program
def branch_gradient():
    w = tf.Variable(numbers(3, 3))

    def loss(x, k):
        y = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.tanh(x @ w) * x, lambda: tf.exp(x) @ w)
        return tf.reduce_sum(tf.switch_case(k, [lambda: y * y, lambda: tf.sin(y @ w), lambda: y]))

    return descending(loss, w), [numbers(2, 3), tf.constant(1)]


@program
def scan_and_map():
    w = tf.Variable(numbers(3))

    def loss(x):
        sums = tf.scan(lambda total, row: tf.tanh(total * w + row), x)
        return tf.reduce_sum(tf.map_fn(lambda row: tf.norm(row * w), sums))

    return descending(loss, w), [numbers(5, 3)]


@program
def nested_control():
    total, steps = tf.Variable(tf.zeros(3)), tf.Variable(0, dtype=tf.int64)

    def step(x, n):
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            for i in tf.range(n % 3):
                total.assign_add(x[i])
            if n > 10:
                steps.assign_add(1)
        return total + 0, n

    return step, [numbers(3, 3), tf.constant(7)]


@program
def gradient_penalty():
    w, k = tf.Variable(numbers(2, 2, 2, 3)), tf.Variable(numbers(3))

    def loss(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.max_pool2d(tf.nn.softplus(tf.nn.conv2d(x, w, 1, "SAME")), 2, 2, "SAME")
            score = tf.reduce_sum(tf.nn.elu(y * k))
        return tf.reduce_mean(tape.gradient(score, x) ** 2)

    return descending(loss, w, k), [numbers(2, 4, 4, 2)]


def host_ops():
    w = tf.Variable(numbers(5, 3))

    def step(ids, x):
        distinct, places = tf.unique(ids % 5)
        rows = tf.gather(tf.tanh(tf.gather(w, distinct)), places)
        tf.debugging.assert_less(rows, 2.0)
        rounded = tf.strings.to_number(tf.as_string(rows * x, 1))
        w.assign_add(tf.ones_like(w) * tf.reduce_mean(tf.boolean_mask(rounded, x > 0)))
        return rounded

    return step, [tokens(7), numbers(7, 3)]


program(host_ops, "plain jit")


def any_batch():
    w = tf.Variable(numbers(3, 2))
    step = descending(lambda x: tf.reduce_mean(tf.reshape(x @ w, [tf.shape(x)[0] * 2]) ** 2), w)
    return Case(
        tf.function(step, jit_compile=True), [numbers(5, 3)], signature=[tf.TensorSpec([None, 3])]
    )


def data_parallel(replicas):
    w = tf.Variable(numbers(3, 2))

    def gradient(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(x @ w) ** 2)
        return loss, tape.gradient(loss, w)

    def step(x):
        loss, own = gradient(x)
        w.assign_sub(0.1 * tf.compat.v1.tpu.cross_replica_sum(own))
        return loss

    def reference(*xs):
        losses, gradients = zip(*map(gradient, xs), strict=True)
        w.assign_sub(0.1 * sum(gradients))
        return losses

    return Case(
        on_tpu(step, replicas), [numbers(4, 3) for _ in range(replicas)], reference, replicas
    )


def exchanges():
    def step(x):
        pairs = tf.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0, 2], [3, 1]])
        swapped = tf.raw_ops.AllToAll(
            input=x,
            group_assignment=[[0, 1], [3, 2]],
            concat_dimension=1,
            split_dimension=0,
            split_count=2,
        )
        moved = tf.raw_ops.CollectivePermute(input=x, source_target_pairs=[[0, 1], [1, 2], [2, 0]])
        return pairs, swapped, moved

    def reference(a, b, c, d):
        join = lambda x, y, half: tf.concat([x[half : half + 1], y[half : half + 1]], 1)  # noqa: E731
        return [
            [a + c, join(a, b, 0), c],
            [b + d, join(a, b, 1), a],
            [a + c, join(d, c, 1), b],
            [b + d, join(d, c, 0), 0 * d],
        ]

    return Case(on_tpu(step, 4), [numbers(2, 3) for _ in range(4)], reference, 4)


CASES |= {"jit_any_batch": any_batch, "tpu_exchanges_x4": exchanges}
CASES |= {f"tpu_data_parallel_x{n}": lambda n=n: data_parallel(n) for n in (2, 4)}
