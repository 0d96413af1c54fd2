"""What `xtac compile` and `xtac check` do with a TensorFlow program."""

import json
import subprocess

import numpy as np
import pytest

from support.reference import BIN
from support.tf_programs import ACCUMULATE, REPLICATED, T, exported, jitted, outcome
from xtac.compiler import CompileError, PassManager, check, compile, default_registry, load, save
from xtac.compiler.runtime.xla.folder import write_folder

X = np.array([1.26, -2, 3, 4], np.float32)
STRINGS = "tensor<4x!tf_type.string>"
ROUNDING = jitted(
    [T],
    [T],
    f"""
  %0 = "tf.Neg"(%arg0) : ({T}) -> {T}
  %1 = "tf.AsString"(%0) {{precision = 1}} : ({T}) -> {STRINGS}
  %2 = "tf.StringToNumber"(%1) : ({STRINGS}) -> {T}
  %3 = "tf.Square"(%2) : ({T}) -> {T}
  return %3 : {T}""",
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("target", ["xla-cpu", "xla-gpu", "tpu"])
def test_the_folder_has_a_host_a_manifest_and_stablehlo_that_others_can_read(target, tmp_path):
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import stablehlo

    folder = exported(REPLICATED, tmp_path, target)
    assert sorted(contents(folder)) == ["cluster_0.mlir", "host.mlir", "manifest.json"]
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["version"], manifest["target"], manifest["replicas"]) == (2, target, 2)
    dialects = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(dialects)
    with ir.Context() as context:
        context.append_dialect_registry(dialects)
        stablehlo.register_dialect(context)
        module = ir.Module.parse((folder / "cluster_0.mlir").read_text())
        assert module.operation.verify()
        assert "stablehlo.all_reduce" in str(module)


def test_the_printed_pipeline_gives_the_same_bytes(tmp_path):
    (tmp_path / "in.mlir").write_text(ROUNDING)
    done = compile(tmp_path / "in.mlir", "xla-cpu", tmp_path / "first")
    registry, module = default_registry(), load(tmp_path / "in.mlir")
    PassManager.parse(done.pipeline, registry).run(registry.context(), module)
    save(module, tmp_path / "lowered.mlir")
    write_folder(load(tmp_path / "lowered.mlir"), "xla-cpu", tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_an_op_with_no_legalization_stays_on_the_host_with_a_remark(tmp_path):
    (tmp_path / "in.mlir").write_text(ROUNDING)
    done = compile(tmp_path / "in.mlir", "xla-cpu", tmp_path / "out")
    remark = done.diagnostics[0]
    assert (remark.severity, remark.place.line) == ("remark", 10)
    assert remark.message == "'tf.AsString' stays on the host: no device has strings"
    results, counts = outcome(tmp_path / "out", {"arg0": X})
    np.testing.assert_allclose(results["out0"], [1.69, 4, 9, 16], 1e-6)
    assert (counts["xla launches"], counts["host launches"]) == (2, 0)


def test_check_counts_the_ops_and_gives_reasons(tmp_path):
    (tmp_path / "in.mlir").write_text(ROUNDING)
    command = [
        BIN / "xtac",
        "check",
        tmp_path / "in.mlir",
        "-t",
        "tpu",
        "--json",
        "--require-whole",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ops"], report["accepted"], report["partitions"]) == (
        1,
        4,
        2,
        2,
    )
    assert [entry["op"] for entry in report["refused"]] == ["tf.AsString", "tf.StringToNumber"]
    assert "no device has strings" in report["refused"][0]["reason"]


def test_a_target_refuses_the_types_that_its_device_lacks():
    wide = "tensor<2xcomplex<f64>>"
    text = jitted([wide], [wide], f'%0 = "tf.Neg"(%arg0) : ({wide}) -> {wide}\nreturn %0 : {wide}')
    assert check(load(text.encode()), "xla-cpu").is_whole
    (cause,) = check(load(text.encode()), "tpu").causes
    assert cause.findings[0].actual == "it has a tensor of complex128"


def test_a_program_that_marks_nothing_is_compiled_whole(tmp_path):
    folder = exported(ACCUMULATE.replace("_XlaMustCompile = true,", ""), tmp_path)
    results, counts = outcome(folder, {"arg0": X, "arg1": X})
    np.testing.assert_allclose(results["final1"], X + X * X, 1e-6)
    assert (counts["xla launches"], counts["host launches"]) == (1, 0)


def test_input_shapes_make_a_dynamic_cluster_static(tmp_path):
    (tmp_path / "in.mlir").write_text(ROUNDING.replace("4x", "?x"))
    done = compile(tmp_path / "in.mlir", "xla-cpu", tmp_path / "out")
    assert "legalized when it runs" in done.diagnostics[-1].message
    compile(tmp_path / "in.mlir", "xla-cpu", tmp_path / "out", input_shapes={"arg0": [3]})
    assert "tensor<3xf32>" in (tmp_path / "out" / "cluster_1.mlir").read_text()


def test_a_failure_leaves_the_old_folder(tmp_path):
    before = contents(exported(ACCUMULATE, tmp_path))
    with pytest.raises(CompileError, match="replica"):
        exported(REPLICATED.replace("num_replicas = 2", "num_replicas = 3"), tmp_path)
    assert contents(tmp_path / "exported") == before


def test_a_litert_model_is_refused(tmp_path):
    text = (
        f'func.func @main(%x: {T}) -> {T} {{\n%0 = "tfl.abs"(%x) : ({T}) -> {T}\nreturn %0 : {T}}}'
    )
    with pytest.raises(CompileError, match="takes a TensorFlow program"):
        exported(text, tmp_path)
