"""The C++ source of two models, built into one program with TFLite Micro's own sources.

`TFLITE_MICRO` names a checkout, with the third-party headers that its Makefile downloads.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.graphs import to_tflite
from support.micro_cases import Q, form
from support.micro_judge import agree, inputs_of, on_litert
from support.resort_cases import CURES
from xtac.compiler import compile
from xtac.dialects import tfl

pytestmark = [pytest.mark.conformance, pytest.mark.slow]

MODELS = {
    "new": CURES["curve-is-lookup"]["tfl.gelu"],
    "2nd-model": lambda: form(tfl.FullyConnectedOp, Q),
}
PROGRAM = """
#include <cstdio>
#include "new_data.h"
#include "2nd-model_data.h"
#include "tensorflow/lite/micro/micro_interpreter.h"

#define RUN(space) { \\
  alignas(16) static uint8_t arena[xtac::space::kArenaSize]; \\
  xtac::space::OpResolver resolver; \\
  if (xtac::space::RegisterOps(resolver) != kTfLiteOk) return 1; \\
  const tflite::Model* model = tflite::GetModel(xtac::space::kModel); \\
  tflite::MicroInterpreter it(model, resolver, arena, sizeof arena); \\
  if (it.AllocateTensors() != kTfLiteOk) return 2; \\
  if (!std::fread(it.input(0)->data.raw, it.input(0)->bytes, 1, stdin)) return 3; \\
  if (it.Invoke() != kTfLiteOk) return 4; \\
  std::fwrite(it.output(0)->data.raw, it.output(0)->bytes, 1, stdout); }

int main() { RUN(new_data) RUN(model_2nd_model_data) }
"""
SOURCES = {
    "tensorflow/compiler/mlir/lite": "core/api/error_reporter schema/schema_utils",
    "tensorflow/lite": """core/api/flatbuffer_conversions core/c/common kernels/kernel_util
        kernels/internal/common kernels/internal/portable_tensor_utils
        kernels/internal/quantization_util kernels/internal/tensor_ctypes""",
    "tensorflow/lite/micro": """debug_log flatbuffer_utils memory_helpers micro_allocation_info
        micro_allocator micro_context micro_interpreter micro_interpreter_context
        micro_interpreter_graph micro_log micro_op_resolver micro_resource_variable micro_utils
        arena_allocator/non_persistent_arena_buffer_allocator
        arena_allocator/persistent_arena_buffer_allocator
        arena_allocator/single_arena_buffer_allocator memory_planner/greedy_memory_planner
        memory_planner/linear_memory_planner tflite_bridge/flatbuffer_conversions_bridge
        tflite_bridge/micro_error_reporter kernels/kernel_util kernels/add kernels/add_common
        kernels/cast kernels/gather kernels/fully_connected kernels/fully_connected_common""",
}


def test_two_models_run_in_one_program_in_their_arenas(tmp_path):
    if not (checkout := os.environ.get("TFLITE_MICRO")):
        pytest.skip("TFLITE_MICRO names no checkout")
    inputs, wanted = [], []
    for name, make in MODELS.items():
        (tmp_path / "in.tflite").write_bytes(to_tflite(module := make()))
        compile(tmp_path / "in.tflite", "micro", tmp_path / f"{name}.cc", verify=False)
        inputs += inputs_of(module)
        wanted += on_litert(module)
    (tmp_path / "main.cc").write_text(PROGRAM)
    downloads = Path(checkout, "tensorflow/lite/micro/tools/make/downloads")
    folders = checkout, *(downloads / name for name in ("flatbuffers/include", "gemmlowp", "ruy"))
    command = ["g++", "-std=c++17", "-O0", "-fno-exceptions", "-DTF_LITE_STATIC_MEMORY"]
    command += [f"-isystem{folder}" for folder in folders]
    ours = ["main.cc", *(f"{name}.cc" for name in MODELS)]
    subprocess.run([*command, "-c", "-Wall", "-Wextra", "-Werror", *ours], cwd=tmp_path, check=True)
    theirs = [
        f"{checkout}/{at}/{name}.cc" for at, names in SOURCES.items() for name in names.split()
    ]
    objects = [name.replace(".cc", ".o") for name in ours]
    subprocess.run([*command, *objects, *theirs, "-o", "main"], cwd=tmp_path, check=True)
    fed = b"".join(array.tobytes() for array in inputs)
    done = subprocess.run([tmp_path / "main"], input=fed, capture_output=True, check=True)
    got = np.split(np.frombuffer(done.stdout, np.int8), [wanted[0].size])
    assert agree([array.ravel() for array in wanted], got, steps=1)
