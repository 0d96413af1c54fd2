"""The causes of time and SRAM on an Ethos-U. tests/conformance holds the figures to Vela's."""

import pytest

from support.ethos_u_models import I8, conv
from support.graphs import build, tensor
from support.rules import REGISTRY
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.ethos_u import U55, U65, U85
from xtac.targets.partitioning import operators

PIXELS = 32 * 32


def model(body, channels=16):
    return build(body, tensor(1, 32, 32, channels, of=I8))


def time(module, name="ethos-u55"):
    return sum(map(REGISTRY.targets[name].op_cost, operators(main_function(module))))


def sram(module, name="ethos-u55"):
    return REGISTRY.targets[name].memory.measure(module).total


def pooled(b, x, size=3):
    return b.op(tfl.MaxPool2DOp, x, filter_height=size, filter_width=size, padding="SAME")


def test_channels_are_padded_only_inside_a_partition():
    assert sram(model(pooled, 3)) == 2 * 3 * PIXELS
    assert sram(model(lambda b, x: pooled(b, pooled(b, x)), 3)) == (3 + 16) * PIXELS


def test_an_elementwise_op_overwrites_an_operand_that_nothing_else_reads():
    assert sram(model(lambda b, x: b.op(tfl.AbsOp, x))) == 16 * PIXELS
    assert sram(model(lambda b, x: (b.op(tfl.AbsOp, x), b.op(tfl.NegOp, x)))) == 3 * 16 * PIXELS


def test_stripes_are_read_and_written_in_place():
    def striped(b, x):
        halves = (b.slice(x, (0, top, 0, 0), (1, 16, 32, 16)) for top in (0, 16))
        return b.concatenation([pooled(b, half) for half in halves], 1)

    assert sram(model(striped)) == sram(model(pooled))
    assert time(model(striped)) == pytest.approx(time(model(pooled)), rel=0.1)


def test_a_softmax_holds_two_tensors_of_32_bits():
    assert 8 <= sram(model(lambda b, x: b.op(tfl.SoftmaxOp, x))) / (16 * PIXELS) < 9


def test_a_dedicated_sram_holds_no_input_and_no_more_than_its_size():
    assert sram(model(pooled), "ethos-u65") == 0
    large = model(lambda b, x: pooled(b, pooled(b, x)), 1024)
    assert sram(large, "ethos-u65-dedicated-sram-256kb") == 256 << 10
    assert sram(large, "ethos-u65-shared-sram") == 2 * 1024 * PIXELS


def test_pooling_takes_a_step_for_each_tap():
    small, large = (time(model(lambda b, x, n=n: pooled(b, x, n))) for n in (4, 8))
    assert large / small == pytest.approx(4, rel=0.1)


def test_a_layer_on_one_pixel_waits_for_the_flash():
    layer = build(lambda b, x: conv(b, x, 1), tensor(1, 1, 1, 512, of=I8))
    assert time(layer) > 2 * time(layer, "ethos-u55-sram-only")
    assert time(layer) == time(layer, "ethos-u55-128")


def test_a_layer_on_an_image_waits_for_the_multipliers():
    layer = model(conv, 64)
    assert time(layer, "ethos-u55-64") / time(layer, "ethos-u55-128") == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("name", "base", "flags"),
    [
        ("ethos-u55", U55, "ethos-u55-256"),
        ("Ethos-U55-32", U55, "ethos-u55-32"),
        ("ethos-u85-2048-dedicated-sram", U85, "ethos-u85-2048"),
        (
            "ethos-u65-512-Shared_Sram",
            U65,
            "ethos-u65-512 --config Arm/vela.ini --system-config Ethos_U65_Client_Server"
            " --memory-mode Shared_Sram",
        ),
    ],
)
def test_a_configuration_has_its_familys_rules_and_its_own_command(name, base, flags):
    target = REGISTRY.targets[name]
    assert target.rules is base.rules
    assert (
        " ".join(target.next_command("m.tflite")) == f"vela m.tflite --accelerator-config {flags}"
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ethos-u55-512", "the MACs of ethos-u55 are one of 32, 64, 128, 256"),
        ("ethos-u55-dedicated-sram", "the memory modes of ethos-u55 are sram-only, shared-sram$"),
        ("ethos-u75", "did you mean 'ethos-u"),
    ],
)
def test_a_configuration_that_vela_lacks_is_an_error(name, message):
    with pytest.raises(CompileError, match=message):
        REGISTRY.targets[name]
