"""Trace programs with TensorFlow, and write each as MLIR with TensorFlow's results.

Run by TensorFlow's own Python: tf_tracing.py FOLDER MODULE [NAME...]. MODULE fills
`tf_cases.CASES`, which maps a name to a function that gives a `Case`.
"""

import copy
import importlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

FUNCTIONAL = "func.func(tf-executor-to-functional-conversion),tf-shape-inference"


@dataclass
class Case:
    function: Any
    inputs: list
    reference: Any = None
    """What computes the results on a CPU, if `function` is for TPUs."""
    replicas: int = 0
    signature: Any = None
    variables: tuple = ()
    """Those that it uses only through their handles, which tracing does not notice."""


def numbers(*shape, low=None, high=None, dtype=np.float32):
    random = np.random.default_rng([*shape, next(_SEEDS)])
    values = random.normal(size=shape) if low is None else random.uniform(low, high, shape)
    return tf.constant(np.asarray(values).astype(dtype))


_SEEDS = iter(range(1 << 30))


def as_mlir(concrete, arguments, pipeline, replicas):
    definition = copy.deepcopy(concrete.function_def)
    definition.signature.name += f"_{len(pipeline)}"  # The importer looks it up by its name.
    for i, x in enumerate(arguments):
        if isinstance(x, tf.Variable):  # The importer reads what a handle holds from these.
            notes = definition.arg_attr[i].attr
            notes["_handle_dtypes"].list.type.append(x.dtype.as_datatype_enum)
            notes["_handle_shapes"].list.shape.append(x.shape.as_proto())
    context.context().add_function_def(definition)
    described = SimpleNamespace(function_def=definition)
    text = tf.mlir.experimental.convert_function(described, pass_pipeline=pipeline)
    devices = ["CPU:0", *["TPU_SYSTEM:0"] * bool(replicas), *(f"TPU:{i}" for i in range(replicas))]
    listed = ", ".join(f'"/job:localhost/replica:0/task:0/device:{name}"' for name in devices)
    text = re.sub(r"func\.func @\w+", "func.func @main", text, count=1)
    return text.replace("module attributes {", f"module attributes {{tf.devices = [{listed}], ", 1)


def stored(tensor):
    array = np.asarray(tf.convert_to_tensor(tensor))
    return array.astype(bytes) if array.dtype == object else array


def write_case(stem, case):
    specs = case.signature or [tf.TensorSpec.from_tensor(x) for x in case.inputs]

    @tf.function
    def entry(*xs):
        return [tf.convert_to_tensor(y) for y in tf.nest.flatten(case.function(*xs))]

    concrete = entry.get_concrete_function(*specs)
    variables = {
        id(variable.handle): variable for variable in (*concrete.variables, *case.variables)
    }
    arguments = [*case.inputs, *(variables.get(id(x), x) for x in concrete.captured_inputs)]
    for ending, pipeline in ((".mlir", FUNCTIONAL), (".executor.mlir", "")):
        Path(f"{stem}{ending}").write_text(as_mlir(concrete, arguments, pipeline, case.replicas))
    arrays = {f"arg{i}": stored(x) for i, x in enumerate(arguments)}
    results = tf.nest.flatten((case.reference or concrete)(*case.inputs))
    arrays |= {f"out{i}": stored(x) for i, x in enumerate(results)}
    held = {i: x for i, x in enumerate(arguments) if isinstance(x, tf.Variable)}
    np.savez(f"{stem}.npz", **arrays, **{f"final{i}": stored(x) for i, x in held.items()})


if __name__ == "__main__":
    folder, module, *names = sys.argv[1:]
    importlib.import_module(module)
    cases = importlib.import_module("tf_cases").CASES
    for name in names or cases:
        try:
            write_case(Path(folder, name), cases[name]())
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error)[:300]} ... {str(error)[-300:]}")
