"""The child process that runs a model on LiteRT's GPU accelerator, which can crash."""

from __future__ import annotations

import math
import os
import re
from typing import Any

import numpy as np
from ai_edge_litert import compiled_model as litert

from xtac.compiler.runtime.worker import plain, serve

_SOURCE_PLACES = re.compile(r"ERROR: \[\S*\]\s*|\u2514 ")


def _options(precision: str) -> Any:
    """With no precision, the same API runs LiteRT's own kernels on the CPU."""
    kinds = litert.HardwareAccelerator
    if not precision:
        return litert.Options(
            kinds.CPU, litert.CpuOptions(kernel_mode=litert.CpuKernelMode.BUILTIN)
        )
    gpu = litert.GpuOptions(enforce_f32=precision == "fp32")
    return litert.Options(kinds.GPU | kinds.CPU, gpu_options=gpu)


def _call(model: Any, signature: str | None, inputs: dict[str, Any]) -> dict[str, Any]:
    """A model with no signature has one made up for it, in the order of its main subgraph."""
    index = 0 if signature is None else model.get_signature_index(signature)
    names = model.get_signature_by_index(index)
    given, results = model.create_input_buffers(index), model.create_output_buffers(index)
    for i, buffer in enumerate(given):
        buffer.write(_carried(inputs[str(i) if signature is None else names["inputs"][i]]))
    model.run_by_index(index, given, results)
    outputs = {}
    for i, buffer in enumerate(results):
        details = buffer.get_tensor_details()
        array = np.empty(math.prod(details["shape"]), details["dtype"])
        read = buffer.read(_carried(array).size, _carried(array).dtype).view(array.dtype)
        name = str(i) if signature is None else names["outputs"][i]
        outputs[name] = plain(read.reshape(details["shape"]))
    return outputs


def _carried(array: Any) -> Any:
    """The binding lacks several types, such as int16, and copies bytes whatever their type."""
    return np.ascontiguousarray(array).reshape(-1).view(np.int8)


def _run(job: dict[str, Any]) -> list[dict[str, Any]]:
    """Only the log tells what the accelerator took. It goes to a file, which outlives a crash."""
    with open(job["log"], "wb") as log:
        for descriptor in 1, 2:
            os.dup2(log.fileno(), descriptor)
    try:
        model = litert.CompiledModel.from_file(job["model"], options=_options(job["precision"]))
        os.write(2, f"\n{job['mark']}\n".encode())
        return [_call(model, *call) for call in job["calls"]]
    except RuntimeError as error:
        raise RuntimeError(_SOURCE_PLACES.sub("", str(error)) or "LiteRT gives no reason") from None


if __name__ == "__main__":
    serve(_run)
