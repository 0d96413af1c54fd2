"""Gradients of nested loops and branches, and an LSTM whose sequences have any length."""

import keras
import tensorflow as tf
from tf_cases import CASES
from tf_step_cases import L, O, classifier, descending, program, tokens
from tf_tracing import Case, numbers

CASES.clear()  # Those of `tf_step_cases` are traced on their own.


def both(make):
    """Plain, and with `jit_compile`."""
    program(make, "plain jit")


@both
def nested_loops():
    w = tf.Variable(numbers(3, 3))

    def loss(xs):
        h = tf.ones([2, 3])
        for t in tf.range(4):
            for _ in tf.range(3):
                h = tf.tanh(h @ w + xs[t])
        return tf.reduce_mean(h**2)

    return descending(loss, w), [numbers(4, 2, 3)]


@both
def branch_in_loop():
    w = tf.Variable(numbers(3, 3))

    def loss(xs):
        h = tf.ones([2, 3])
        for t in tf.range(1, 8, 2):
            h = tf.tanh(h @ w) * h if tf.reduce_sum(xs[t]) > 0 else tf.sin(h + xs[t]) @ w
        return tf.reduce_mean(h**2)

    return descending(loss, w), [numbers(8, 2, 3)]


@both
def loop_in_branch():
    w = tf.Variable(numbers(3))

    def loss(x):
        def scanned():
            return tf.scan(lambda total, row: tf.tanh(total * w + row), x)

        return tf.reduce_sum(tf.cond(tf.reduce_sum(x * x) > 0, scanned, lambda: x * w) ** 2)

    return descending(loss, w), [numbers(5, 3)]


@both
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


def any_length(jit):
    keras.utils.set_random_seed(1)
    layers = [keras.Input([None], dtype="int32"), L.Embedding(11, 3, mask_zero=True), L.LSTM(3)]
    step, inputs = classifier(layers, O.SGD(0.1), tokens(4, 6))
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    traced = tf.function(step, input_signature=specs, jit_compile=jit)
    return Case(traced, inputs, tf.function(step), signature=specs)


CASES["plain_any_length"] = lambda: any_length(False)
CASES["jit_any_length"] = lambda: any_length(True)
