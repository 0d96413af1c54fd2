"""Running exported folders and plain programs."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.reference import BIN
from support.tf_programs import (
    ACCUMULATE,
    REPLICATED,
    REPLICATED_INPUTS,
    VARIABLE,
    T,
    assert_same,
    exported,
    jitted,
    outcome,
    replicated_results,
)
from xtac.compiler import CompileError, PassManager, Program, default_registry, load
from xtac.compiler.driver.running import run

X = np.arange(4, dtype=np.float32)
INPUTS = {"arg0": X, "arg1": X + 1}
ANY, INT = "tensor<?x?xf32>", "tensor<i32>"
NEGATE = jitted([ANY], [ANY], f'%0 = "tf.Neg"(%arg0) : ({ANY}) -> {ANY}\nreturn %0 : {ANY}')


@pytest.fixture(scope="module")
def accumulate(tmp_path_factory):
    return exported(ACCUMULATE, tmp_path_factory.mktemp("accumulate"))


@pytest.fixture
def copy(accumulate, tmp_path):
    return shutil.copytree(accumulate, tmp_path / "copy")


class Foreign:
    """Another library's tensor, which has nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_variables_keep_their_values_and_a_cluster_is_compiled_once(accumulate):
    program = Program(accumulate)
    results = [program(INPUTS)["out0"], program({"arg0": X})["out0"], program({"arg0": X})["out0"]]
    np.testing.assert_array_equal(results, [X + 1 + n * X * X for n in (1, 2, 3)])
    np.testing.assert_array_equal(program.variables()["arg1"], results[-1])
    assert program.counts == {"compilations": 1, "xla launches": 3}
    np.testing.assert_array_equal(program(INPUTS)["out0"], results[0])


def test_the_command_repeats_a_step(accumulate, tmp_path):
    np.savez(tmp_path / "in.npz", **INPUTS)
    flags = ["--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--steps", "3"]
    done = subprocess.run([BIN / "xtac", "run", accumulate, *flags], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    total = X + 1 + 3 * X * X
    assert_same(dict(np.load(tmp_path / "out.npz")), {"out0": total, "final1": total})


@pytest.mark.parametrize(
    "pipeline",
    [
        "",
        "tf-canonicalize-compile-and-replicate-attributes,tf-tpu-cluster-formation",
        "tf-clustering",
        "tf-clustering,tfrt-lower-cluster-to-runtime-ops-tpu",
    ],
)
def test_the_host_runs_replicas_at_every_stage_of_lowering(pipeline):
    registry, module = default_registry(), load(REPLICATED.encode())
    PassManager.parse(pipeline, registry).run(registry.context(), module)
    assert_same(outcome(module, REPLICATED_INPUTS)[0], replicated_results(1))


def test_replicas_run_in_one_launch_on_two_devices(tmp_path):
    results, counts = outcome(exported(REPLICATED, tmp_path), REPLICATED_INPUTS)
    assert_same(results, replicated_results(1))
    assert counts == {"compilations": 1, "xla launches": 1}


def test_a_cluster_that_xla_refuses_runs_on_the_host_with_one_warning(tmp_path):
    file = exported(REPLICATED, tmp_path) / "cluster_0.mlir"
    unknown = "stablehlo.custom_call @absent() {has_side_effect = true} : () -> ()\n    return"
    file.write_text(file.read_text().replace("    return", unknown))
    warnings = []
    program = Program(file.parent, report=warnings.append)
    program(REPLICATED_INPUTS)
    results = program({key: REPLICATED_INPUTS[key] for key in ("arg0", "arg1")})
    np.testing.assert_array_equal(results["out1"], replicated_results(2)["out1"])
    assert (program.counts["xla launches"], program.counts["host launches"]) == (0, 2)
    (warning,) = warnings
    assert warning.severity == "warning"
    assert "XLA refuses this cluster" in warning.message and "absent" in warning.message


def test_a_cluster_is_compiled_for_each_shape_that_it_meets(tmp_path):
    program = Program(exported(NEGATE, tmp_path))
    for rows in (2, 3, 2):
        assert program({"arg0": np.ones((rows, 2), np.float32)})["out0"].sum() == -2 * rows
    assert program.counts == {"compilations": 2, "xla launches": 3}


def test_an_argument_that_decides_a_shape_is_baked_in():
    body = f"""%0 = "tf.Fill"(%arg0, %arg1) : (tensor<1xi32>, {INT}) -> tensor<?xi32>
      return %0 : tensor<?xi32>"""
    from xtac.dialects.symbols import functions_of
    from xtac.dialects.tf.kernels.evaluator import Callee
    from xtac.dialects.tf.kernels.tensor import constant
    from xtac.passes.legalize.cluster import legalize
    from xtac.passes.legalize.signature import Signature
    from xtac.targets.xla import CPU

    def arguments(length, value):
        return [constant(np.int32([length])), constant(np.int32(value))]

    module = load(jitted(["tensor<1xi32>", INT], ["tensor<?xi32>"], body).encode())
    callee = Callee(module, functions_of(module)["step"])
    signature = Signature.of(legalize(callee, arguments(3, 7), 1, CPU, "fill"))
    assert signature.accepts(arguments(3, 8), 1)
    assert not signature.accepts(arguments(4, 7), 1)


def test_strided_offset_and_empty_tensors_cross_by_dlpack(tmp_path):
    program = Program(exported(NEGATE, tmp_path))
    whole = np.arange(48, dtype=np.float32).reshape(6, 8)
    views = [
        whole[1:4],
        whole[1::2, 1::3],
        whole.T,
        whole[::-1],
        whole[:0],
        np.broadcast_to(whole[0], (3, 8)),
    ]
    for view in views:
        result = program({"arg0": Foreign(view)})["out0"]
        np.testing.assert_array_equal(np.from_dlpack(result), -view, strict=True)
    assert not program.counts["host launches"]


def test_a_dense_aligned_tensor_crosses_without_a_copy():
    import jax

    from xtac.compiler.runtime.xla import arrays, devices

    source = jax.numpy.arange(64, dtype=np.float32)
    cpu = devices.Devices("cpu", 1)
    buffer = cpu.put(arrays.taken("x", source), cpu.for_replicas(1)[0])
    result = arrays.given(devices.DeviceTensor(buffer))
    assert np.from_dlpack(result).ctypes.data == source.unsafe_buffer_pointer()


def test_bfloat16_crosses_by_dlpack(tmp_path):
    import jax

    program = Program(exported(NEGATE.replace("f32", "bf16"), tmp_path))
    result = program({"arg0": jax.numpy.full((1, 2), 1.5, "bfloat16")})["out0"]
    assert (result.dtype.name, result.tolist()) == ("bfloat16", [[-1.5, -1.5]])


def test_a_variable_never_shares_memory_with_the_caller():
    text = f"""func.func @main(%x: {T}, %v: {VARIABLE}) {{
      "tf.AssignVariableOp"(%v, %x) : ({VARIABLE}, {T}) -> ()
      return }}"""
    program, given = Program(load(text.encode())), X.copy()
    program({"arg0": given, "arg1": X + 1})
    given[:] = -1
    np.testing.assert_array_equal(program.variables()["arg1"], X)
    assert not program.variables()["arg1"].flags.writeable


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (INPUTS | {"x": X}, r"no input 'x'; expected arg0 \(4 of float32\), arg1 \(4 of float32\)"),
        ({"arg0": X}, "arg1 is not given"),
        (INPUTS | {"arg1": X[:3]}, "'arg1' must have the shape 4; it has 3"),
        (INPUTS | {"arg0": X.astype(complex)}, "'arg0' must be of float32; it is of complex128"),
        (INPUTS | {"arg0": [[1], []]}, "'arg0' must be an array"),
        (INPUTS | {"arg0": Foreign(X.astype(">f4"))}, "'arg0' cannot cross by DLPack"),
    ],
)
def test_a_wrong_input_is_told_what_was_expected(accumulate, inputs, message):
    with pytest.raises(CompileError, match=message):
        Program(accumulate)(inputs)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("manifest.json", "{", "", "damaged: expected JSON"),
        (
            "manifest.json",
            '"version": 2',
            '"version": 3',
            "version 3, and this xtac reads up to 2",
        ),
        ("manifest.json", '"shape"', '"form"', "expected the key 'shape', with a list"),
        ("manifest.json", "xla-cpu", "xnnpack", "expected a target such as xla-cpu"),
        ("manifest.json", "cluster_0", "../cluster_0", "expected a cluster such as cluster_0"),
        ("host.mlir", "cluster_0", "cluster_7", "expected cluster_7 in its manifest"),
        ("host.mlir", "return", "", r"host.mlir:\d+"),
        ("cluster_0.mlir", "}\n}", "", "expected a StableHLO module"),
        ("cluster_0.mlir", "4xf32", "5xf32", "cluster_0.mlir"),
        ("cluster_0.mlir", "", None, "expected the file cluster_0.mlir"),
        ("manifest.json", "", None, "manifest.json"),
    ],
)
def test_a_damaged_folder_is_told_what_was_expected(copy, name, old, new, message):
    file = copy / name
    file.unlink() if new is None else file.write_text(file.read_text().replace(old, new))
    with pytest.raises(CompileError, match=message):
        Program(copy)(INPUTS)


def test_a_missing_device_is_named(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"target": "xla-gpu"}))
    import jax

    if jax.default_backend() == "gpu":
        pytest.skip("there is a GPU")
    with pytest.raises(CompileError, match="needs a GPU, and JAX finds none"):
        Program(copy)


def test_without_jax_it_says_how_to_install_it(accumulate, tmp_path):
    hidden = "import sys; sys.modules.update(jax=None, jaxlib=None)"
    hidden += "; import xtac.tools.xtac as x; x.main()"
    command = [sys.executable, "-c", hidden, "run", accumulate, "-o", tmp_path / "out.npz"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install '.[xla]'` in a clone" in done.stderr


def test_an_op_that_fails_is_located_and_leaves_the_variables_alone():
    text = f"""func.func @main(%x: {T}, %v: {VARIABLE}) {{
      "tf.AssignAddVariableOp"(%v, %x) : ({VARIABLE}, {T}) -> ()
      %0 = "tf.CheckNumerics"(%x) {{message = "x"}} : ({T}) -> {T}
      return }}"""
    program = Program(load(text.encode()))
    program(INPUTS)
    with pytest.raises(CompileError, match=r":3:\d+: cannot run 'tf.CheckNumerics': x: .* NaN"):
        program({"arg0": X * np.nan})
    np.testing.assert_array_equal(program.variables()["arg1"], 2 * X + 1)


def test_stacked_samples_are_calls_in_order(accumulate):
    samples, start = np.stack([X, 2 * X, 3 * X]).astype(float), np.zeros(4)
    results = run(accumulate, [samples, start], steps=2)
    totals = np.float32([15 * X * X, 19 * X * X, 28 * X * X])
    assert_same(results, {"out0": totals, "final1": totals[-1]})
    with pytest.raises(CompileError, match="the variable 'arr_1' takes one value"):
        Program(accumulate)([X, samples])
