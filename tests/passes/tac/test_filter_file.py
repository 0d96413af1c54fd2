import pytest

from support.graphs import build, tensor
from xtac.compiler import CompileError, PassManager, default_registry
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.tac.filter import TacFilter
from xtac.passes.tac.filter_file import parse_filters, parse_pin
from xtac.targets.partitioning import operators


def test_the_spellings_of_the_text_format():
    text = r"""
    tac_filters: [ < op_filter: { op_name_pattern: 'a\\.' "\d#" match_type: 1; tag: "t" } >,  # One.
                   { function_filter { function_name_pattern: "f", device: "dsp" } } ]
    """
    first, second = parse_filters(text, "f")
    assert (first.pattern.pattern, first.is_inverted, first.device) == (r"a\.\d#", True, "CPU")
    assert (second.is_for_functions, second.device) == (True, "dsp")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filters {}", "f:1:1: expected tac_filters; got 'filters'"),
        ("tac_filters {\n", "f:2:1: expected op_filter or function_filter or '}'; got the end"),
        ("tac_filters [", "expected '{' after tac_filters; got the end"),
        ("tac_filters {}", "needs one op_filter or one function_filter; it has 0"),
        ("tac_filters { op_filter {} }", "f:1:15: op_filter needs op_name_pattern"),
        ("tac_filters { op_filter { tag: x } }", "expected a quoted string for tag; got 'x'"),
        ("tac_filters { op_filter { tag: '' tag: '' } }", "expected tag once"),
        ("tac_filters { op_filter { device_type: GPU } }", "expected CPU or OTHER for device_type"),
        ("tac_filters { op_filter { op_name_pattern: '*' } }", "must be a regular expression"),
    ],
)
def test_a_mistake_is_located(text, message):
    with pytest.raises(CompileError) as caught:
        parse_filters(text, "f")
    assert message in str(caught.value)


@pytest.mark.parametrize("text", ["conv", "=CPU", "@=CPU", "conv="])
def test_a_pin_needs_both_parts(text):
    with pytest.raises(CompileError, match="a pin must be PATTERN=DEVICE"):
        parse_pin(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_any_editor_may_have_saved_it(tmp_path, encoding):
    text = '# é\r\ntac_filters { function_filter { function_name_pattern: "main" } }\r\n'
    (tmp_path / "pins").write_bytes(text.encode(encoding))
    module = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2))
    PassManager([TacFilter(str(tmp_path / "pins"))]).run(default_registry().context(), module)
    assert "tac.skip_target_annotation" in operators(main_function(module))[0].attributes
