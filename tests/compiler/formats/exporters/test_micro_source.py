"""A model as C++ for TFLite Micro. tests/conformance builds and runs it."""

import re

import pytest
from xdsl.dialects.builtin import StringAttr

from support.gpu_cases import graph, one, x
from support.graphs import to_tflite
from support.micro_cases import Q, form
from xtac.compiler import compile, save
from xtac.compiler.formats.exporters.micro_source import namespace
from xtac.dialects import tfl
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.memory.arena import ARENA


def three_ops():
    return graph(
        lambda b, v: b.op(tfl.AbsOp, b.op(tfl.CumsumOp, b.op(tfl.AbsOp, v), b.ints(0))), x(9)
    )


def compiled(folder, module, target="micro", **options):
    """Return the warnings."""
    (folder / "in.tflite").write_bytes(to_tflite(module))
    done = compile(folder / "in.tflite", target, folder / "m.cc", verify=False, **options)
    return [found.message for found in done.diagnostics]


def test_it_holds_the_model_its_arena_and_exactly_its_ops(tmp_path):
    assert compiled(tmp_path, three_ops(), also=[tmp_path / "m.tflite"]) == []
    source, header = ((tmp_path / name).read_text() for name in ("m.cc", "m_data.h"))
    model = (tmp_path / "m.tflite").read_bytes()
    assert bytes.fromhex("".join(re.findall("0x(..),", source))) == model
    assert re.findall(r"resolver\.(\w+)", source) == ["AddAbs", "AddCumSum"]
    assert '#include "m_data.h"' in source
    for text in (f"kModelSize = {len(model)};", "MicroMutableOpResolver<2>", "alignas(16)"):
        assert text in header
    assert f"kArenaSize = {ARENA.measure(three_ops()).total};" in header


def test_only_a_header_that_xtac_wrote_is_replaced(tmp_path):
    save(form(tfl.AbsOp), tmp_path / "m.cc")
    save(three_ops(), tmp_path / "m.cc")
    source = (tmp_path / "m.cc").read_text()
    header = tmp_path / "m_data.h"
    assert "<2>" in header.read_text()
    header.write_text("// Mine.\n")
    with pytest.raises(CompileError, match="xtac did not write this file"):
        save(form(tfl.AbsOp), tmp_path / "m.cc")
    assert (header.read_text(), (tmp_path / "m.cc").read_text()) == ("// Mine.\n", source)


def test_the_header_is_no_other_output(tmp_path):
    with pytest.raises(CompileError, match="xtac did not write this file"):
        compiled(tmp_path, three_ops(), also=[tmp_path / "m_data.h"])
    assert not (tmp_path / "m.cc").exists()


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("kws_data.h", "kws_data"),
        ("person-detect.v2_data.h", "person_detect_v2_data"),
        ("2 eyes_data.h", "model_2_eyes_data"),
        ("_data.h", "data"),
        ("模型_data.h", "u6a21u578b_data"),
    ],
)
def test_any_name_gives_a_namespace(header, name):
    assert namespace(header) == name


def test_a_name_that_no_include_can_hold_is_refused(tmp_path):
    with pytest.raises(CompileError, match="an #include cannot name"):
        save(three_ops(), tmp_path / 'a"b.cc')
    assert not list(tmp_path.iterdir())


def custom(code):
    def body(b, v):
        properties = {"custom_code": StringAttr(code), "custom_option": ConstBytesAttr(b"")}
        return b.insert(
            tfl.CustomOp.create(operands=[v], result_types=[v.type], properties=properties)
        )[0]

    return graph(body, x(4, of=Q))


def test_there_is_room_for_the_app_s_own_ops_and_their_names_stay_out(tmp_path):
    save(custom("*/ #error"), tmp_path / "m.cc")
    header = (tmp_path / "m_data.h").read_text()
    assert "room for 1 custom op" in header
    assert "#error" not in header + (tmp_path / "m.cc").read_text()


def test_it_says_what_an_npu_needs(tmp_path):
    (warning,) = compiled(tmp_path, form(tfl.Conv2DOp, Q), "ethos-u55")
    assert "Vela has not compiled this model" in warning
    save(custom("ethos-u"), tmp_path / "m.cc")
    assert "AddEthosU" in (tmp_path / "m.cc").read_text()
    assert "CO_PROCESSOR=ethos_u" in (tmp_path / "m_data.h").read_text()


def test_it_says_if_the_source_would_not_start(tmp_path):
    (warning,) = compiled(tmp_path, one(tfl.GeluOp, x(4)), "xnnpack")
    assert "does not start: TFLite Micro has a kernel for the op; GELU has none" in warning
