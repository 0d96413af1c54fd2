"""Keras's recurrent layers, and other loops and branches with gradients, for keras_saving.py."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers as L
from keras_saving import ints, numbers, step


def trained(model, x):
    """Keras's own training step, with its metrics, and then a prediction."""
    y = numbers(*model(x).shape)
    model.compile(keras.optimizers.Adam(0.01, epsilon=1e-3), "mse", jit_compile=False)
    model.optimizer.build(model.trainable_variables)
    return (lambda x, y: [model.train_step((x, y)), model(x)]), [x, y]


def layers(name, make, x=lambda: numbers(3, 5, 2), **options):
    step(name, lambda: trained(keras.Sequential(make()), x()), **options)


def padded():
    """One row has a gap, and one is all padding."""
    return np.int32([[3, 1, 2, 2, 1], [2, 0, 1, 0, 0], [0] * 5])


layers("stacked", lambda: [L.LSTM(4, return_sequences=True), L.GRU(3)], any_batch=True)
layers(
    "cells",
    lambda: [L.RNN([L.GRUCell(3, reset_after=False), L.SimpleRNNCell(4), L.LSTMCell(2)])],
    forms="jit",
)
layers(
    "masked",
    lambda: [
        L.Embedding(4, 3, mask_zero=True),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.GRU(2, go_backwards=True),
    ],
    padded,
)
layers(
    "masking",
    lambda: [
        L.Masking(),
        L.Bidirectional(L.SimpleRNN(3, return_sequences=True), "mul"),
        L.TimeDistributed(L.Dense(2)),
    ],
    lambda: numbers(3, 5, 2) * (padded()[..., None] > 0),
    forms="jit",
)
layers("stateful", lambda: [L.LSTM(3, stateful=True)], any_batch=False)
layers(
    "dropout",
    lambda: [
        L.LSTM(3, dropout=0.3, recurrent_dropout=0.3, return_sequences=True, seed=5),
        L.GRU(2, dropout=0.3, recurrent_dropout=0.3, seed=6),
    ],
)
layers("unrolled", lambda: [L.GRU(3, unroll=True)], forms="jit")
layers("one_turn", lambda: [L.LSTM(3)], lambda: numbers(1, 1, 2), forms="jit")
layers("long", lambda: [L.GRU(2, return_sequences=True)], lambda: numbers(2, 300, 1), forms="jit")
layers("bfloat16", lambda: [L.LSTM(3, dtype="mixed_bfloat16"), L.Dense(2)], forms="jit")
layers(
    "convolutional",
    lambda: [
        L.ConvLSTM2D(2, 2, padding="same", return_sequences=True),
        L.Reshape([3, 16, 2]),
        L.ConvLSTM1D(2, 3, 2),
    ],
    lambda: numbers(2, 3, 4, 4, 1),
    forms="jit",
)


def encoder_decoder():
    x = keras.Input([5, 2])
    memory, *state = L.LSTM(3, return_sequences=True, return_state=True)(x)
    y = L.LSTM(3, return_sequences=True)(x, initial_state=state)
    return trained(keras.Model(x, L.AdditiveAttention()([y, memory])), numbers(3, 5, 2))


step("encoder_decoder", encoder_decoder, "jit")


def greedy_decoding():
    table, cell, head = L.Embedding(6, 3), L.GRUCell(4), L.Dense(6)
    head(cell(table(ints(1)), [tf.zeros([1, 4])])[0])

    def turn(i, token, state, tokens):
        y, (state,) = cell(table(token), [state])
        token = tf.argmax(head(y), -1, tf.int32)
        return i + 1, token, state, tokens.write(i, token)

    def run(token, state):
        def goes_on(i, token, *_):
            return (i < 9) & tf.reduce_any(token != 5)

        tokens = tf.TensorArray(tf.int32, 9, element_shape=token.shape)
        done = tf.while_loop(goes_on, turn, (0, token, state, tokens))
        return done[0], done[3].stack()

    return run, [ints(3), numbers(3, 4)]


step("greedy_decoding", greedy_decoding)


def shapeless():
    total = tf.Variable(numbers(4), shape=tf.TensorShape(None))
    rows = tf.Variable(numbers(2, 4), shape=[None, 4])
    return (lambda x: rows.assign(rows * total.assign_add(x))), [numbers(4)]


def growing():
    rows = tf.Variable(numbers(1, 4), shape=[None, 4])
    return (lambda x: rows.assign(tf.concat([rows, x], 0)) * 2), [numbers(2, 4)]


step("shapeless", shapeless, any_batch=False)
step("growing", growing, "plain")


def several_steps():
    """As `steps_per_execution` does: a loop of training steps, each with loops of its own."""
    run, (x, y) = trained(keras.Sequential([L.GRU(3)]), numbers(3, 5, 2))

    def loop(x, y):
        return tf.while_loop(
            lambda i, _: i < 3, lambda i, _: (i + 1, run(x, y)[0]["loss"]), (0, 0.0)
        )

    return loop, [x, y]


step("several_steps", several_steps, any_batch=False)


def language_model(loss):
    model = keras.Sequential([L.Embedding(4, 3), L.LSTM(3, return_sequences=True), L.Dense(4)])
    model(padded())
    optimizer = keras.optimizers.SGD(0.5, 0.9)
    optimizer.build(model.trainable_variables)

    def run(x, y):
        with tf.GradientTape() as tape:
            value = tf.reduce_mean(loss(y, model(x, training=True)))
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return value

    return run, [padded(), ints(3, 5)]


ENTROPY = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction=None)
step("language_model", lambda: language_model(ENTROPY))
# In these, an op for the host lies between a loop and its gradient.
for name, loss in {
    "host_mask": lambda y, p: tf.boolean_mask(ENTROPY(y, p), y > 0),
    "host_check": lambda y, p: ENTROPY(y, tf.debugging.check_numerics(p, "logits")),
}.items():
    step(name, lambda loss=loss: language_model(loss), "plain")
