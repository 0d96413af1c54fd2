"""TensorFlow's side of training_step.py, which runs it with TensorFlow's own Python.

    training_step_tf.py MODEL trace STEM    write STEM.mlir and STEM.npz
    training_step_tf.py MODEL once STEM     print the loss of one step
    training_step_tf.py MODEL serve STEM    for each number read, print the seconds of so many steps

The models use no Keras, whose import would count against TensorFlow.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

tf: Any = import_module("tensorflow")
random = np.random.default_rng(0)
weights: list[Any] = []
slots: list[Any] = []

Model: TypeAlias = tuple[Callable[[Any], Any], Any, Any]
"""What gives the logits, then a batch of inputs and of labels."""


def weight(*shape: int, fill: float | None = None) -> Any:
    values = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)
    weights.append(tf.Variable(values if fill is None else np.full(shape, fill, np.float32)))
    return weights[-1]


def dense(inputs: int, outputs: int) -> Callable[[Any], Any]:
    w, b = weight(inputs, outputs), weight(outputs, fill=0)
    return lambda x: x @ w + b


def normalization(width: int, axes: list[int]) -> Callable[[Any], Any]:
    scale, offset = weight(width, fill=1), weight(width, fill=0)
    return lambda x: tf.nn.batch_normalization(
        x, *tf.nn.moments(x, axes, keepdims=True), offset, scale, 1e-5
    )


def mlp() -> Model:
    hidden, last = [dense(784, 1024), dense(1024, 1024), dense(1024, 1024)], dense(1024, 10)

    def logits(x: Any) -> Any:
        for layer in hidden:
            x = tf.nn.relu(layer(x))
        return last(x)

    return logits, random.random((256, 784), np.float32), random.integers(0, 10, 256, np.int32)


def cnn() -> Model:
    widths = [(3, 32), (32, 64), (64, 128), (128, 128)]
    layers = [(weight(3, 3, a, b), weight(b, fill=0)) for a, b in widths]
    last = dense(128 * 2 * 2, 10)

    def logits(x: Any) -> Any:
        for kernel, bias in layers:
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return last(tf.reshape(x, [64, -1]))

    return logits, random.random((64, 32, 32, 3), np.float32), random.integers(0, 10, 64, np.int32)


def transformer() -> Model:
    words, batch, length, width, heads = 4000, 8, 128, 256, 4
    table, places, last = weight(words, width), weight(length, width), dense(width, words)
    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    blocks = [
        [*(dense(*size) for size in sizes), normalization(width, [2]), normalization(width, [2])]
        for _ in range(2)
    ]

    def logits(ids: Any) -> Any:
        x = tf.gather(table, ids) + places
        for project, merge, up, down, first, second in blocks:
            q, k, v = tf.unstack(
                tf.reshape(project(first(x)), [batch, length, 3, heads, -1]), axis=2
            )
            shares = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q, k) / (width / heads) ** 0.5)
            x += merge(tf.reshape(tf.einsum("bhqk,bkhd->bqhd", shares, v), x.shape))
            x += down(tf.nn.gelu(up(second(x))))
        return last(x)

    ids, labels = random.integers(0, words, (2, batch, length), np.int32)
    return logits, ids, labels


def lstm() -> Model:
    """Each layer is a loop over tensor lists, as Keras traces it."""
    words, batch, length, width = 4000, 32, 64, 256
    table, last = weight(words, width), dense(width, 10)
    layers = [(dense(width, 4 * width), weight(width, 4 * width)) for _ in range(2)]

    def layer(xs: Any, project: Callable[[Any], Any], recurrent: Any) -> Any:
        inputs = tf.TensorArray(tf.float32, length).unstack(xs)

        def turn(t: Any, outputs: Any, h: Any, c: Any) -> Any:
            i, f, g, o = tf.split(project(inputs.read(t)) + h @ recurrent, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            return t + 1, outputs.write(t, h), h, c

        first = (0, tf.TensorArray(tf.float32, length), *[tf.zeros([batch, width])] * 2)
        done = tf.while_loop(lambda t, *_: t < length, turn, first, maximum_iterations=length)
        return done[1].stack()

    def logits(ids: Any) -> Any:
        xs = tf.gather(table, tf.transpose(ids))
        for project, recurrent in layers:
            xs = layer(xs, project, recurrent)
        return last(xs[-1])

    ids = random.integers(0, words, (batch, length), np.int32)
    return logits, ids, random.integers(0, 10, batch, np.int32)


def adam_step(logits: Callable[[Any], Any]) -> Any:
    moments = [[tf.Variable(tf.zeros_like(w)) for _ in range(2)] for w in weights]
    count = tf.Variable(0.0)
    slots.extend(slot for pair in moments for slot in pair)

    def step(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits(x)))
        t = count.assign_add(1)
        for w, g, (m, v) in zip(weights, tape.gradient(loss, weights), moments, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=w.handle, m=m.handle, v=v.handle, grad=tf.convert_to_tensor(g), lr=1e-4,
                beta1=0.9, beta2=0.999, beta1_power=0.9**t, beta2_power=0.999**t, epsilon=1e-6,
            )  # fmt: skip
        return loss

    return tf.function(step, jit_compile=True)


def main(model: str, mode: str, stem: str) -> None:
    logits, *batch = {"mlp": mlp, "cnn": cnn, "transformer": transformer, "lstm": lstm}[model]()
    step, inputs = adam_step(logits), [tf.constant(array) for array in batch]
    if mode == "trace":
        sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
        tracing = import_module("tf_tracing")
        tracing.write_case(stem, tracing.Case(step, inputs, variables=tuple(slots)))
        return
    print(float(step(*inputs)), flush=True)
    for line in sys.stdin if mode == "serve" else ():
        start = time.perf_counter()
        for _ in range(int(line)):
            float(step(*inputs))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
