"""No cure for an Ethos-U takes much more SRAM than the input did, or makes it slower."""

import pytest

from support.ethos_u_models import I8, conv
from support.graphs import build, quantized, tensor
from xtac import compiler
from xtac.dialects import tfl

POSITIVE = quantized(0.05, -128)


def root(rows):
    return build(lambda b, x: b.op(tfl.SqrtOp, x), tensor(1, rows, 64, 4, of=POSITIVE))


def enlarged(shape, factor, **options):
    def body(b, x):
        size = b.ints([factor * n for n in shape[1:3]])
        return b.op(tfl.ResizeBilinearOp, conv(b, x), size, **options)

    return build(body, tensor(*shape, of=I8))


@pytest.fixture
def compiled(tmp_path):
    def compiled(module, **options):
        compiler.save(module, source := tmp_path / "model.tflite")
        result = tmp_path / "result.tflite"
        return compiler.compile(source, "ethos-u55", result, verify=False, **options)

    return compiled


def reasons(done):
    return " ".join(why for cause in done.after.causes for x in cause.findings for why in x.tried)


def keeps_the_bound(done):
    return done.after.memory.bytes <= 1.1 * done.before.memory.bytes + (32 << 10)


@pytest.mark.parametrize(
    "module", [root(12), enlarged((1, 24, 1, 16), 16)], ids=["table", "resize"]
)
def test_a_greedy_cure_goes_in_pieces(compiled, module):
    done = compiled(module)
    assert done.after.is_whole
    assert keeps_the_bound(done)
    assert not keeps_the_bound(compiled(module, max_memory="2M"))


def test_a_cure_that_no_pieces_make_lean_is_left_out_until_a_budget_allows_it(compiled):
    done = compiled(module := enlarged((1, 4, 16, 16), 16))
    assert not done.rewrites
    assert "the SRAM would grow from 263,168 to " in reasons(done)
    budget = reasons(done).partition("--max-memory ")[2].split()[0]
    assert compiled(module, max_memory=budget).after.is_whole


def test_a_slower_cure_is_left_out_whatever_the_budget(compiled):
    done = compiled(enlarged((1, 4, 4, 2), 16, half_pixel_centers=True), max_memory="9M")
    assert not done.rewrites
    assert "bilinear-resize-is-pooling: the model would be slower" in reasons(done)


def test_the_result_names_the_command_that_comes_next(compiled, tmp_path):
    result = str(tmp_path / "result.tflite")
    assert compiled(root(1)).next_command == (
        "vela",
        result,
        "--accelerator-config",
        "ethos-u55-256",
    )


def test_an_op_that_the_host_lacks_goes_to_the_npu_with_its_island(compiled):
    def island(b, x):
        return b.quantize(b.op(tfl.NegOp, b.op(tfl.GeluOp, b.dequantize(x))), I8)

    assert compiled(build(island, tensor(1, 4, 4, 4, of=I8))).after.is_whole
