"""StableHLO's custom syntax, which jaxlib reads for us."""

import pytest

from support.stablehlo_text import T, program
from xtac.compiler import CompileError, load, save
from xtac.dialects.symbols import main_function
from xtac.passes.framework.diagnostics import Place
from xtac.passes.stablehlo import generic_form

NEGATE = f"%0 = stablehlo.negate %arg0 : {T}"


def test_ops_have_their_places_in_a_file_from_windows(tmp_path):
    path = tmp_path / "é.mlir"
    path.write_text(program(NEGATE), "utf-8-sig", newline="\r\n")
    op = main_function(load(path)).body.block.first_op
    assert (op.name, Place.of(op)) == ("stablehlo.negate", Place(str(path), 3, 6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            program(f'%0 = stablehlo.negate %arg0 {{a.b = "é"}}\N{NO-BREAK SPACE}: {T}'),
            r":3:40: unexpected character U\+00A0 \(no-break space\)",
        ),
        (
            program(
                f"%0 = stablehlo.reshape %arg0 : ({T}) -> tensor<f32> loc(#loc)", ["tensor<f32>"]
            )
            + '#loc = loc("f.py":9:1)',
            r"in.mlir:3:6: number of output elements \(1\)",
        ),
        ("HloModule jit_f\n", ":1:1: .*this is HLO, and xtac reads StableHLO"),
    ],
)
def test_a_mistake_has_its_place_in_the_text(text, message, tmp_path):
    (tmp_path / "in.mlir").write_text(text, "utf-8")
    with pytest.raises(CompileError, match=message):
        load(tmp_path / "in.mlir")


def test_without_jaxlib_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(generic_form, "find_spec", lambda name: None)
    with pytest.raises(CompileError, match=r":3:6: .*custom syntax needs jaxlib; .*xla"):
        load(program(NEGATE).encode())


def test_a_tflite_file_does_not_lose_the_batch_axes_of_a_gather(tmp_path):
    numbers = "operand_batching_dims = [0], start_indices_batching_dims = [0], index_vector_dim = 1"
    held = f"dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = array<i64: 1>"
    types = [T, "tensor<3x0xi32>"]
    gather = f'%0 = "stablehlo.gather"(%arg0, %arg1) <{{{held}}}> : ({", ".join(types)}) -> {T}'
    with pytest.raises(CompileError, match="no field for operand_batching_dims"):
        save(load(program(gather, arguments=types).encode()), tmp_path / "out.tflite")
