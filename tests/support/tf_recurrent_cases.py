"""Training steps of recurrent models, each plain and with `jit_compile`."""

import keras
import numpy as np
import tensorflow as tf
from tf_cases import CASES
from tf_step_cases import L, O, classifier, descending, program, tokens
from tf_tracing import Case, numbers

CASES.clear()  # Those of `tf_step_cases` are traced on their own.


def recurrent(make):
    """`make` gives a step and its inputs."""
    program(make, "plain jit")


def sgd(layers, x):
    return classifier(layers, O.SGD(0.1), x)


@recurrent
def one_lstm():
    return classifier([L.LSTM(4)], O.Adam(0.01, epsilon=1e-3), numbers(3, 5, 2))


@recurrent
def stacked_cells():
    return sgd([L.RNN([L.GRUCell(3, reset_after=False), L.SimpleRNNCell(4)])], numbers(3, 5, 2))


@recurrent
def masked_bidirectional():
    layers = [
        L.Embedding(11, 3, mask_zero=True),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.GRU(2, go_backwards=True),
    ]
    return sgd(layers, tokens(4, 6) * tf.constant(np.tri(4, 6, 2, np.int32)))


@recurrent
def stateful():
    return sgd([L.GRU(3, stateful=True)], numbers(3, 5, 2))


@recurrent
def dropout():
    return sgd([L.LSTM(3, dropout=0.3, recurrent_dropout=0.3, seed=5)], numbers(3, 5, 2))


@recurrent
def encoder_decoder():
    x = keras.Input([5, 2])
    _, *state = L.LSTM(3, return_state=True)(x)
    y = L.TimeDistributed(L.Dense(2))(L.LSTM(3, return_sequences=True)(x, initial_state=state))
    return sgd([keras.Model(x, y), L.Flatten()], numbers(3, 5, 2))


@recurrent
def convolutional():
    return sgd([L.ConvLSTM2D(2, 2, padding="same"), L.Flatten()], numbers(2, 3, 4, 4, 1))


@recurrent
def nested_loops():
    w = tf.Variable(numbers(3, 3))

    def loss(xs):
        h = tf.ones([2, 3])
        for t in tf.range(4):
            for _ in tf.range(3):
                h = tf.tanh(h @ w + xs[t])
        return tf.reduce_mean(h**2)

    return descending(loss, w), [numbers(4, 2, 3)]


@recurrent
def branch_in_loop():
    w = tf.Variable(numbers(3, 3))

    def loss(xs):
        h = tf.ones([2, 3])
        for t in tf.range(1, 8, 2):
            h = tf.tanh(h @ w) * h if tf.reduce_sum(xs[t]) > 0 else tf.sin(h + xs[t]) @ w
        return tf.reduce_mean(h**2)

    return descending(loss, w), [numbers(8, 2, 3)]


@recurrent
def loop_in_branch():
    w = tf.Variable(numbers(3))

    def loss(x):
        def scanned():
            return tf.scan(lambda total, row: tf.tanh(total * w + row), x)

        return tf.reduce_sum(tf.cond(tf.reduce_sum(x * x) > 0, scanned, lambda: x * w) ** 2)

    return descending(loss, w), [numbers(5, 3)]


@recurrent
def early_exit():
    w = tf.Variable(numbers(3))

    def loss(x):
        for _ in tf.range(20):
            x = x * (1.5 + tf.square(w))
            if tf.norm(x) > 30:
                break
        return tf.reduce_mean(tf.math.log1p(x * x))

    return descending(loss, w), [numbers(3)]


def growing_array():
    def step(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(5):
            x = tf.sin(x) + 1
            rows = rows.write(i, x)
        return rows.stack()

    return step, [numbers(3)]


program(growing_array, "plain")


def any_size(make, shape, jit):
    keras.utils.set_random_seed(1)
    step, (x, y) = make()
    specs = [tf.TensorSpec(shape, x.dtype), tf.TensorSpec([None], y.dtype)]
    traced = tf.function(step, input_signature=specs, jit_compile=jit)
    return Case(traced, [x, y], tf.function(step), signature=specs)


def lstm_and_gru():
    x, layers = numbers(3, 5, 2), [L.LSTM(4, return_sequences=True), L.GRU(3)]
    return sgd([keras.Input([None, 2]), *layers], x)


def masked_lstm():
    layers = [keras.Input([None], dtype="int32"), L.Embedding(11, 3, mask_zero=True), L.LSTM(3)]
    return sgd(layers, tokens(4, 6))


for _form, _jit in (("plain", False), ("jit", True)):
    CASES[f"{_form}_any_batch"] = lambda jit=_jit: any_size(lstm_and_gru, [None, 5, 2], jit)
    CASES[f"{_form}_any_length"] = lambda jit=_jit: any_size(masked_lstm, [None, None], jit)
