"""Each lowering to TOSA, on Arm's reference model, against LiteRT's reference kernels."""

import os

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support import tosa_cases
from support.control_flow import as_file
from support.graphs import to_tflite
from support.tosa_tools import arm_tools  # noqa: F401
from xtac.compiler.formats.exporters.tosa import serialize
from xtac.compiler.runtime.tosa_running import run_program
from xtac.dialects.symbols import main_function
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.to_tosa import conversion_for

pytestmark = [pytest.mark.conformance, pytest.mark.slow]
SEEDS = range(int(os.environ.get("XTAC_TOSA_SEEDS", 4)))
STATEFUL = ("variables", "lstm", "svdf")
LARGEST = np.finfo(np.float32).max
# LiteRT's own kernels disagree on NaN in these, or an input's range is stated.
NO_NAN = ("conv", "fully", "matmul", "reduce_m", "arg_", "cast", "power", "quantize", "bilinear")


def on_litert(module, calls):
    kernels = OpResolverType.BUILTIN_REF
    runtime = Interpreter(model_content=to_tflite(module), experimental_op_resolver_type=kernels)
    runtime.allocate_tensors()
    for arguments in calls:
        for detail, array in zip(runtime.get_input_details(), arguments, strict=True):
            runtime.set_tensor(detail["index"], array)
        runtime.invoke()
        yield [runtime.get_tensor(detail["index"]) for detail in runtime.get_output_details()]


def assert_same(wanted, got, share):
    for a, b in zip(wanted, got, strict=True):
        if a.dtype.kind != "f":
            np.testing.assert_array_equal(b, a)
            continue
        # LiteRT clamps infinities in some ops.
        a, b = a.clip(-LARGEST, LARGEST), b.clip(-LARGEST, LARGEST)
        size = np.median(abs(a[abs(a) < LARGEST])) if (abs(a) < LARGEST).any() else 0
        np.testing.assert_allclose(b, a, rtol=share, atol=share * max(size, 1))


def check(name, seed, environment, folder):
    module = tosa_cases.model(name, seed)
    hard = [False, True] if name.endswith("float32") else [False]
    hard = [False] if any(part in name for part in (*NO_NAN, "spectrum", "hybrid")) else hard
    calls = [tosa_cases.arguments(main_function(module), seed, each) for each in hard]
    wanted = [next(on_litert(module, [arguments])) for arguments in calls]
    module = as_file(module) if "loop" in name else module
    conversion_for(environment).apply(module)
    program, types = serialize(module, environment, folder), main_function(module).function_type
    for arguments, results in zip(calls, wanted, strict=True):
        got = run_program(program, types, arguments)
        if name == "gelu-q16":  # The last bit of the C library's erfc can decide a knot.
            (off,) = np.abs(np.subtract(results, got, dtype=int))
            assert off.max() <= 1 and off.mean() < 0.01
        else:
            assert_same(results, got, 1e-5)


@pytest.mark.parametrize("name", tosa_cases.CASES)
def test_a_lowering_gives_the_integers_and_nearly_the_floats_of_litert(name, tmp_path):
    for seed in SEEDS:
        check(name, seed, Environment(level_name="8k"), tmp_path)


@pytest.mark.parametrize("features", ["pro_int", "pro_fp", "pro_int+int16"])
def test_what_is_not_refused_is_valid_and_the_same_with_fewer_features(features, tmp_path):
    environment, passed = Environment.named(features.split("+")), 0
    for name in tosa_cases.CASES:
        try:
            conversion_for(environment).apply(tosa_cases.model(name, 0))
        except CompileError:
            continue
        if features != "pro_int+int16" or name.endswith("q16"):
            check(name, 0, environment, tmp_path)
            passed += 1
    assert passed > 20


@pytest.mark.parametrize("name", [n for n in tosa_cases.CASES if n.startswith(STATEFUL)])
def test_variables_keep_their_values_between_calls(name, tmp_path):
    module = tosa_cases.model(name, 0)
    calls = [tosa_cases.arguments(main_function(module), seed) for seed in range(3)]
    wanted = list(on_litert(module, calls))
    conversion_for(Environment()).apply(module)
    program, types = serialize(module, Environment(), tmp_path), main_function(module).function_type
    names = [f"Variable_{i}" for i in range(len(module.ops) - 1)]
    for turn, (arguments, results) in enumerate(zip(calls, wanted, strict=True)):
        state = f"--variable_name={','.join(names)}", f"--variable_file={'.npy,'.join(names)}.npy"
        resume = f"--initialize_variable_tensor_from_numpy={int(turn > 0)}"
        assert_same(results, run_program(program, types, arguments, *state, resume), 1e-6)
