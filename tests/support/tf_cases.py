"""Declaring small TensorFlow functions for tf_tracing.py, with or without their gradients."""

import numpy as np
import tensorflow as tf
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
