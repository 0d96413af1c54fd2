"""The child process that runs a model, because LiteRT can abort or hang.

It reads pickled jobs, and answers each with the outputs of its calls or with an error's text. It
imports nothing of xtac, so that it starts quickly.
"""

from __future__ import annotations

import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from queue import SimpleQueue
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def plain(array: Any) -> Any:
    """Return an array of a type that .npz files hold."""
    array = np.asarray(array)
    return array.astype({"O": np.bytes_, "V": np.float32}.get(array.dtype.kind, array.dtype))


def invoke(interpreter: Any, signature: str | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
    if signature is not None:
        return dict(_invoke_signature(interpreter, signature, inputs))
    indices = _binding(interpreter).InputIndices().tolist()
    for index, value in zip(indices, inputs.values(), strict=True):
        if tuple(_binding(interpreter).TensorSize(index, 0)) != value.shape:
            interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in zip(indices, inputs.values(), strict=True):
        interpreter.set_tensor(index, value)
    interpreter.invoke()
    outputs = _binding(interpreter).OutputIndices().tolist()
    return {str(i): read_tensor(interpreter, index, 0) for i, index in enumerate(outputs)}


_Outputs: TypeAlias = Iterable[tuple[str, Any]]
_signatures: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def _invoke_signature(interpreter: Any, key: str, inputs: Mapping[str, Any]) -> _Outputs:
    """LiteRT's `get_signature_runner` would list all the signatures again for each."""
    binding = _binding(interpreter)
    if interpreter not in _signatures:
        _signatures[interpreter] = binding.GetSignatureDefs()
    ports, number = _signatures[interpreter][key], subgraph_of(interpreter, key)
    for name, index in ports["inputs"].items():  # Large inputs are read one by one, and not kept.
        binding.ResizeInputTensor(index, np.array(inputs[name].shape, np.int32), False, number)
    binding.AllocateTensors(number)
    for name, index in ports["inputs"].items():
        binding.SetTensor(index, inputs[name], number)
    binding.Invoke(number)
    return ((name, binding.GetTensor(index, number)) for name, index in ports["outputs"].items())


def subgraph_of(interpreter: Any, signature: str | None) -> int:
    if signature is None:
        return 0
    return int(_binding(interpreter).GetSubgraphIndexFromSignature(signature))


def _binding(interpreter: Any) -> Any:
    """LiteRT's public `get_*_details` raise on a tensor's name that is not UTF-8."""
    return interpreter._interpreter


def read_tensor(interpreter: Any, index: int, subgraph: int) -> Any:
    shape = _binding(interpreter).TensorSize(index, subgraph)
    if 0 in shape:  # It has no buffer to read.
        return np.zeros(shape, _binding(interpreter).TensorType(index, subgraph))
    return interpreter.get_tensor(index, subgraph)


def load(path: str, delegates: bool, resolver: str = "BUILTIN_WITHOUT_DEFAULT_DELEGATES") -> Any:
    kernels = OpResolverType["AUTO" if delegates else resolver]
    return Interpreter(path, experimental_op_resolver_type=kernels)


_kept: dict[tuple[str, bool, str], Any] = {}


def _run(job: dict[str, Any]) -> list[dict[str, Any]]:
    """The model stays loaded for the next job, unless it fails or has `state`.

    A `runner` names a module whose `load` and `invoke` are used in place of these. The `options`
    are for `load`, and a job that has any finds no model loaded and leaves none. With a `spill`
    file, the outputs go there one by one, and the reply has their offsets.
    """
    runner = import_module(job.get("runner") or __name__)
    key = job["model"], job.get("delegates", False), runner.__name__
    interpreter = _kept.pop(key, None)
    _kept.clear()
    if not job["calls"]:
        return []
    if (options := job.get("options", {})) or not interpreter:
        interpreter = runner.load(*key[:2], **options)

    def outputs(signature: str | None, inputs: Mapping[str, Any]) -> _Outputs:
        if signature is not None and not job.get("runner"):
            return _invoke_signature(interpreter, signature, inputs)
        found: dict[str, Any] = runner.invoke(interpreter, signature, inputs)
        return found.items()

    keep = job["spill"].add if "spill" in job else dict
    results = [keep((name, plain(x)) for name, x in outputs(*call)) for call in job["calls"]]
    if not (options or job.get("state")):
        _kept[key] = interpreter
    return results


def _read_jobs(jobs: SimpleQueue[dict[str, Any]]) -> None:
    """The process ends with its parent's pipe, even in the middle of a job."""
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)


def serve(run: Callable[[dict[str, Any]], list[dict[str, Any]]]) -> None:
    """Do each job with `run`."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a kernel prints is no part of a reply.
    jobs: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(target=_read_jobs, args=(jobs,), daemon=True).start()
    warnings.simplefilter("ignore")
    while True:
        reply: object
        try:
            reply = run(jobs.get())
        except Exception as error:  # The runtime raises several kinds.
            reply = str(error) or type(error).__name__
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)  # It copies no array.
        replies.flush()


if __name__ == "__main__":
    serve(_run)
