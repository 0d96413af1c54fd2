"""The XNNPACK rows of a suite, and interpreters that are ready to run their models."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

LARGE_MODELS = Path(os.environ.get("XTAC_MODELS", Path.home() / ".cache/xtac-tools/models"))


def rows(suite: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each model with its flags."""
    for row in csv.DictReader(suite.read_text().splitlines(), delimiter="\t"):
        if row["stack"] == "xnnpack":
            beside = suite.parent / row["file"]
            yield beside if beside.exists() else LARGE_MODELS / row["file"], row["flags"].split()


def with_inputs(model: Path, threads: int = 1) -> Interpreter:
    interpreter = Interpreter(str(model), num_threads=threads)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    for detail in interpreter.get_input_details():
        # Wide integers may be indices, so they stay 0 or 1.
        top = 127 if np.dtype(detail["dtype"]).itemsize == 1 else 2
        values = rng.uniform(0, top, detail["shape"]).astype(detail["dtype"])
        interpreter.set_tensor(detail["index"], values)
    return interpreter
