"""What TFLite Micro's wheel allocates for a model, and what it then computes."""

import os
import re
import tempfile
from typing import NamedTuple

from tflite_micro import runtime

from support.graphs import noise
from support.micro_judge import _forked
from support.schema_models import schema


class Run(NamedTuple):
    arena: int
    planned: int
    outputs: list
    """The bytes of each output of each call."""


def _run(model, size, calls):
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        interpreter = runtime.Interpreter.from_bytes(model, arena_size=size)
        graph, outputs = schema.Model.GetRootAs(model).Subgraphs(0), []
        for call in range(calls):
            for position in range(graph.InputsLength()):
                held = interpreter.get_input_details(position)
                array = noise(held["shape"], held["dtype"], 100 * call + position)
                interpreter.set_input(array, position)
            interpreter.invoke()
            outputs += [interpreter.get_output(n).tobytes() for n in range(graph.OutputsLength())]
        interpreter.print_allocations()
        log.seek(0)
        return Run(*map(int, re.findall(rb"allocation (?:total|head) (\d+)", log.read())), outputs)


def in_arena(model, size=256 << 20, calls=0):
    """Return None if the bytes of a model do not start, or run, in an arena of this size."""
    return _forked(_run, model, size, calls)
