"""A runner for the child process, which calls a model's main subgraph on TFLite Micro's wheel."""

from __future__ import annotations

from typing import Any

from tflite_micro import runtime


def load(path: str, delegates: bool, *, arena: int, outputs: int) -> tuple[Any, int]:
    return runtime.Interpreter.from_file(path, arena_size=arena), outputs


def invoke(loaded: tuple[Any, int], key: str | None, inputs: dict[str, Any]) -> dict[str, Any]:
    interpreter, outputs = loaded
    for position, array in enumerate(inputs.values()):
        interpreter.set_input(array, position)
    if status := interpreter.invoke():
        raise RuntimeError(f"Invoke returned {status}")
    return {str(n): interpreter.get_output(n) for n in range(outputs)}
