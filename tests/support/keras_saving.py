"""Save steps as SavedModels, each with what its third call in a row gives in TensorFlow.

Run by TensorFlow's own Python: keras_saving.py FOLDER MODULE [PATTERN]. MODULE fills `CASES`. A
step is saved twice: as NAME with a static batch, and as NAME_jit with `jit_compile` and any batch.
"""

import importlib
import re
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

CASES = {}
"""By name, what saves the case."""


def step(name, make, forms="plain jit", any_batch="jit"):
    """`make` gives a function and its inputs. `any_batch` is a form, or True for both."""
    for form in forms.split():
        CASES[name + "_jit" * (form == "jit")] = partial(save_step, make, any_batch in (form, True))


def numbers(*shape, low=None, high=None, dtype=np.float32):
    """Normal numbers, or uniform ones. `keras.utils.set_random_seed` seeds them."""
    values = np.random.normal(size=shape) if low is None else np.random.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def ints(*shape, low=0, high=4):
    return numbers(*shape, low=low, high=high, dtype=np.int32)


def with_gradients(function, xs, weights=()):
    """Return the results, and the gradients of a sum in which each element has its own weight."""
    floats = [x for x in xs if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        ys = tf.nest.flatten(function(*xs))
        flat = [tf.cast(tf.reshape(y, [-1]), tf.float32) for y in ys]
        loss = sum(tf.reduce_sum(y * tf.sin(tf.cast(tf.range(tf.size(y)), y.dtype))) for y in flat)
    return ys, [g for g in tape.gradient(loss, [*floats, *weights]) if g is not None]


def exported(name, make):
    """`make` gives a model and its inputs, and `model.export` saves it."""
    CASES[name] = partial(save_model, make)


def save_model(make, stem):
    model, inputs = make()
    model(list(map(tf.constant, inputs)) if inputs[1:] else tf.constant(inputs[0]))
    model.export(str(stem), verbose=False)
    loaded = tf.saved_model.load(str(stem))
    served = loaded.signatures["serving_default"]
    names = [x.name for x in loaded.serve.concrete_functions[0].inputs[: len(inputs)]]
    record(stem, served, {name.split(":")[0]: x for name, x in zip(names, inputs, strict=True)})


def save_step(make, any_batch, stem):
    function, inputs = make()

    def named(*xs):
        ys = map(tf.convert_to_tensor, tf.nest.flatten(function(*xs)))
        wide = (tf.cast(y, tf.float32) if y.dtype == tf.bfloat16 else y for y in ys)
        return {f"y{i}": y for i, y in enumerate(wide)}

    specs = [
        tf.TensorSpec([None, *x.shape[1:]] if any_batch else x.shape, x.dtype, f"x{i}")
        for i, x in enumerate(inputs)
    ]
    traced = tf.function(named, autograph=False, jit_compile=stem.name.endswith("_jit"))
    concrete, module = traced.get_concrete_function(*specs), tf.Module()
    module.state = list(concrete.variables)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(stem), signatures=concrete, options=options)
    record(stem, lambda **xs: concrete(*xs.values()), {f"x{i}": x for i, x in enumerate(inputs)})


def record(stem, function, inputs):
    for _ in range(3):
        results = function(**{key: tf.constant(x) for key, x in inputs.items()})
    arrays = {f"in/{key}": x for key, x in inputs.items()}
    for key, y in results.items():
        arrays[f"out/{key}"] = y.numpy().astype(bytes) if y.dtype == tf.string else y
    np.savez(f"{stem}.npz", **arrays)


if __name__ == "__main__":
    folder, module, pattern = [*sys.argv[1:], ""][:3]
    importlib.import_module(module)
    for name, save in importlib.import_module("keras_saving").CASES.items():
        try:
            if re.search(pattern, name):
                keras.utils.set_random_seed(1)
                save(Path(folder, name))
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error)[:400]} ... {str(error)[-400:]}")
