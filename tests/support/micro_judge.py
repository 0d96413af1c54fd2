"""What TFLite Micro's wheel does with a model. Each runs in a fork, because many kernels abort."""

import faulthandler
import multiprocessing
import os

import numpy as np
from tflite_micro import runtime

from support.graphs import noise, run, to_tflite
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import dims, facts, numpy_dtype
from xtac.targets.target import Answer

_ARENA = 512 << 20


def _forked(function, *arguments):
    """Return what the function does, or None if it raises or aborts."""

    def call():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        faulthandler.disable()
        try:
            theirs.send(function(*arguments))
        finally:
            os._exit(0)

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=call)
    child.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        child.join()


def _call(model, inputs, count):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=_ARENA)
    for position, array in enumerate(inputs):
        interpreter.set_input(array, position)
    assert interpreter.invoke() == 0
    return [interpreter.get_output(n) for n in range(count)]


def inputs_of(module):
    arguments = main_function(module).args
    return [noise(dims(x), numpy_dtype(facts(x).kind), x.index) for x in arguments]


def on_micro(module, inputs=None):
    """Return the outputs of one call, or None if it fails."""
    count = len(main_function(module).function_type.outputs)
    return _forked(_call, to_tflite(module), inputs or inputs_of(module), count)


def on_litert(module, inputs=None):
    return _forked(run, to_tflite(module), inputs or inputs_of(module))


def agree(wanted, got, share=1e-4, steps=2):
    """The reference kernels round a little otherwise than LiteRT's fast ones."""
    for a, b in zip(wanted, got, strict=True):
        allowed = steps * (256 ** (a.itemsize - 1)) ** 0.5 * (a.itemsize <= 2 and a.dtype != bool)
        if a.dtype.kind == "f":
            allowed = share * np.abs(a[np.isfinite(a)]).max(initial=0)
        if a.shape != b.shape or not np.allclose(a * 1.0, b * 1.0, 0, allowed, equal_nan=True):
            return False
    return True


def answer(module, inputs=None):
    """A result that LiteRT has no kernel to compare with counts as right."""
    if (got := on_micro(module, inputs)) is None:
        return Answer.FAILS_LATE
    wanted = on_litert(module, inputs)
    return Answer.TAKES if wanted is None or agree(wanted, got) else Answer.MISCOMPUTES
