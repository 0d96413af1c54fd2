"""The child process that runs a model, because LiteRT can abort or hang.

It reads one job as a line of JSON, and writes the arrays that come out to an .npz file. It imports
nothing of xtac, so that it starts quickly.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def plain(array: Any) -> Any:
    """Return an array of a type that .npz files hold."""
    array = np.asarray(array)
    return array.astype({"O": np.bytes_, "V": np.float32}.get(array.dtype.kind, array.dtype))


def invoke(interpreter: Any, signature: str | None, inputs: dict[str, Any]) -> dict[str, Any]:
    if signature is not None:
        return dict(interpreter.get_signature_runner(signature)(**inputs))
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs.values(), strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in zip(details, inputs.values(), strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    return {str(i): read_tensor(interpreter, detail, 0) for i, detail in enumerate(outputs)}


def read_tensor(interpreter: Any, detail: dict[str, Any], subgraph: int) -> Any:
    if 0 in detail["shape"]:  # It has no buffer to read.
        return np.zeros(detail["shape"], detail["dtype"])
    return interpreter.get_tensor(detail["index"], subgraph)


class _AnyNames:
    """LiteRT's binding, which by itself raises on a tensor's name that is not UTF-8."""

    def __init__(self, binding: Any) -> None:
        self._binding = binding

    def __getattr__(self, name: str) -> Any:
        return getattr(self._binding, name)

    def TensorName(self, *where: int) -> Any:
        try:
            return self._binding.TensorName(*where)
        except UnicodeDecodeError as error:
            return error.object.decode("utf-8", "surrogateescape")


def load(path: str, delegates: bool, keeps_all: bool = False) -> Any:
    resolver = "AUTO" if delegates else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter = Interpreter(
        path,
        experimental_op_resolver_type=OpResolverType[resolver],
        experimental_preserve_all_tensors=keeps_all,
    )
    interpreter._interpreter = _AnyNames(interpreter._interpreter)
    return interpreter


def _run(job: dict[str, Any]) -> dict[str, Any]:
    interpreter = load(job["model"], job["delegates"], any(call["inner"] for call in job["calls"]))
    given = np.load(job["inputs"])
    results: dict[str, Any] = {}
    for number, call in enumerate(job["calls"]):
        inputs = {name: given[f"{number}/{i}"] for i, name in enumerate(call["inputs"])}
        try:
            outputs = invoke(interpreter, call["signature"], inputs)
        except (RuntimeError, ValueError):
            if call["optional"]:
                break
            raise
        results |= {f"{number}/output/{name}": plain(value) for name, value in outputs.items()}
        wanted = set(call["inner"])
        for detail in interpreter.get_tensor_details(call["subgraph"]) if wanted else ():
            if detail["name"] in wanted:
                value = read_tensor(interpreter, detail, call["subgraph"])
                results[f"{number}/tensor/{detail['name']}"] = plain(value)
    return results


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def serve(run: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Do one job with `run`, and end the process."""
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    try:
        results = run(job)
    except Exception as error:  # The runtime raises several kinds.
        results = {"error": np.array(str(error) or type(error).__name__)}
    # Names from a model are not fit to be the names of an archive's members.
    with open(job["results"], "wb") as stream:
        np.savez(stream, np.array(json.dumps(list(results))), *results.values())
    os._exit(0)


if __name__ == "__main__":
    serve(_run)
