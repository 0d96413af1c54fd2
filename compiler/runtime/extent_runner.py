"""A runner for the child process, which says how far each float tensor of a model reached.

The arrays of a call are named `F.N.I`, for result I of op N of subgraph F, and `F.argN`. Each has
the least and the greatest finite element, and the least that float16 holds.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import Model, TensorType

from xtac.compiler.runtime import worker

_LOWEST_HALF = float(np.finfo(np.float16).min)
_INFINITE = np.finfo(np.float32).max
"""Many of LiteRT's kernels give this for an infinity."""


def _tensors(model: Any, number: int) -> Iterator[tuple[str, int]]:
    graph = model.Subgraphs(number)
    yield from ((f"{number}.arg{n}", graph.Inputs(n)) for n in range(graph.InputsLength()))
    for n, op in enumerate(map(graph.Operators, range(graph.OperatorsLength()))):
        yield from ((f"{number}.{n}.{i}", op.Outputs(i)) for i in range(op.OutputsLength()))


def extent_of(array: Any) -> Any:
    low, high = array.min(), array.max()
    if low >= _LOWEST_HALF and high < _INFINITE:
        return np.array([low, high, low])
    finite = array[np.abs(array) < _INFINITE]
    least = finite[finite >= _LOWEST_HALF].min(initial=0)
    return np.array([finite.min(initial=0), finite.max(initial=0), least])


def load(path: str, delegates: bool) -> tuple[Any, Any]:
    interpreter = Interpreter(
        path,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    with open(path, "rb") as file:
        return interpreter, Model.GetRootAs(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def invoke(loaded: tuple[Any, Any], key: str | None, inputs: dict[str, Any]) -> dict[str, Any]:
    interpreter, model = loaded
    worker.invoke(interpreter, key, inputs)
    number = worker.subgraph_of(interpreter, key)
    arrays = (
        (name, worker.read_tensor(interpreter, index, number))
        for name, index in _tensors(model, number)
        if model.Subgraphs(number).Tensors(index).Type() == TensorType.FLOAT32
    )
    return {name: extent_of(array) for name, array in arrays if array.size}
