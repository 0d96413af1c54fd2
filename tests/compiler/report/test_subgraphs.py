"""Coverage counts each signature, and each subgraph that the runtime runs."""

import json

import pytest

from support.commands import xtac
from support.gpu_cases import composite
from support.graphs import to_tflite
from xtac.compiler import check, compile, load
from xtac.compiler.report.json_report import check_report
from xtac.tools import summary

T = "tensor<1x4xf32>"
SIGNATURES = f"""
module attributes {{tf_saved_model.semantics}} {{
  func.func @main(%x: {T}) -> {T} attributes {{tf_saved_model.exported_names = ["encode"]}} {{
    %y = "tfl.abs"(%x) : ({T}) -> {T}
    return %y : {T}
  }}
  func.func @other(%x: {T}) -> {T} attributes {{tf_saved_model.exported_names = ["decode"]}} {{
    %y = "tfl.abs"(%x) : ({T}) -> {T}
    %z = "tfl.custom"(%y) {{custom_code = "Odd", custom_option = #tfl<const_bytes : "0x">}}
        : ({T}) -> {T}
    return %z : {T}
  }}
}}"""
NESTED = f"""
func.func @main(%x: {T}, %go: tensor<i1>) -> {T} {{
  %one = "tfl.pseudo_const"() {{value = dense<1.0> : {T}}} : () -> {T}
  %a = call @twice(%x) : ({T}) -> {T}
  %b = "tfl.while"(%a) ({{
  ^bb0(%v: {T}):
    "tfl.yield"(%go) : (tensor<i1>) -> ()
  }}, {{
  ^bb0(%v: {T}):
    %w = "tfl.if"(%go) ({{
      %s = "tfl.add"(%v, %one) {{fused_activation_function = "NONE"}} : ({T}, {T}) -> {T}
      "tfl.yield"(%s) : ({T}) -> ()
    }}, {{
      %s = func.call @twice(%v) : ({T}) -> {T}
      %t = "tfl.floor_mod"(%s, %s) : ({T}, {T}) -> {T}
      "tfl.yield"(%t) : ({T}) -> ()
    }}) : (tensor<i1>) -> {T}
    "tfl.yield"(%w) : ({T}) -> ()
  }}) : ({T}) -> {T}
  return %b : {T}
}}
func.func private @twice(%x: {T}) -> {T} {{
  %y = "tfl.abs"(%x) : ({T}) -> {T}
  %z = "tfl.tanh"(%y) : ({T}) -> {T}
  return %z : {T}
}}"""


def shares(coverage):
    return [(s.role, part.accepted, part.ops) for s, part in coverage.subgraphs.items()]


def test_a_second_signature_counts_and_is_named():
    coverage = check(load(SIGNATURES.encode()), "gpu")
    assert (coverage.accepted, coverage.ops, coverage.partitions) == (2, 3, 2)
    assert not coverage.is_whole
    assert coverage.causes[0].findings[0].subgraph.signatures == ("decode",)
    lines = [" ".join(line.split()) for line in summary.check_lines("m", coverage)]
    assert lines[1:4] == ["ops on the GPU 2/3", "signature 'encode' 1/1", "signature 'decode' 1/2"]
    assert "in the signature 'decode'" in lines


def test_the_json_keeps_its_counts_for_the_main_subgraph_and_adds_the_others():
    report = check_report(check(load(SIGNATURES.encode()), "gpu"))
    assert [report[key] for key in ("version", "ops", "accepted", "refused")] == [1, 1, 1, []]
    assert not report["whole"]
    assert report["total"] == {"ops": 3, "on_device": 2, "partitions": 2, "hazards": 0}
    (other,) = report["other_subgraphs"]
    assert other["subgraph"] == {"name": "other", "role": "signature", "signatures": ("decode",)}
    assert [found["index"] for found in other["refused"]] == [1]


def test_require_whole_fails_for_a_second_signature(tmp_path):
    (tmp_path / "m.mlir").write_text(SIGNATURES)
    flags = ["m.mlir", "-t", "gpu", "--require-whole"]
    for command in (["check"], ["compile", "-o", "o.tflite", "--no-verify", "--report", "r.json"]):
        done = xtac(*command, *flags, cwd=tmp_path)
        assert done.returncode == 1 and "in the signature 'decode'" in done.stdout
    (other,) = json.loads((tmp_path / "r.json").read_text())["after"]["other_subgraphs"]
    assert [op["partition"] for op in other["graph"]] == [0, None]


def test_text_with_calls_and_regions_counts_as_its_file_does():
    module = load(NESTED.encode())
    text = str(module)
    assert shares(check(module, "gpu")) == [
        ("main", 2, 3),
        ("loop condition", 0, 0),
        ("loop body", 0, 1),
        ("branch", 1, 1),
        ("branch", 2, 3),
    ]
    assert shares(check(load(to_tflite(module)), "gpu")) == shares(check(module, "gpu"))
    assert str(module) == text


@pytest.mark.parametrize("as_file", [False, True])
def test_what_compile_says_of_its_result_is_what_check_says(tmp_path, as_file):
    source = NESTED.encode()
    (tmp_path / "in").write_bytes(to_tflite(load(source)) if as_file else source)
    done = compile(tmp_path / "in", "gpu", tmp_path / "out.tflite", verify=False)
    assert shares(done.after) == shares(check(tmp_path / "out.tflite", "gpu"))
    assert len(done.after.subgraphs) == 5


def test_a_decomposition_counts_only_where_the_cpu_runs_its_composite():
    assert shares(check(composite("odml.rms_norm"), "gpu")) == [("main", 1, 1)]
    refused = check(composite("example.scale"), "gpu")
    assert shares(refused) == [("main", 0, 1), ("decomposition", 1, 1)]
    assert check_report(refused)["partitions"] == 3
