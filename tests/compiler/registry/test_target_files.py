import codecs
from dataclasses import replace

import numpy as np
import pytest

from support.graphs import build, quantized, tensor
from xtac.compiler import CompileError, check, default_registry
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.costs import Costs
from xtac.targets.partitioning import operators
from xtac.targets.target import Answer, Target, TargetError

HEAD = 'version = 1\nname = "dsp"\n'
CONV = HEAD + 'ops = ["conv_2d", "ADD"]\n'


@pytest.fixture
def load(tmp_path):
    def load(text, name="target.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return default_registry().targets[str(tmp_path / name)]

    return load


def conv(stride=1, of="float32", size=8, is_constant=True):
    def body(b, x, w):
        w = b.constant(np.zeros((2, 1, 1, 3), np.float32)) if is_constant else w
        return b.op(tfl.Conv2DOp, x, w, stride_w=stride, padding="VALID")

    return last_op(build(body, tensor(1, size, 8, 3, of=of), tensor(2, 1, 1, 3)))


def last_op(module):
    return operators(main_function(module))[-1]


def chain(*kinds):
    def body(b, x):
        for kind in kinds:
            x = b.op(kind, x)
        return x

    return build(body, tensor(64, 64))


@pytest.mark.parametrize(
    ("limit", "beyond", "reason"),
    [
        ('types = ["float32"]', {"of": quantized()}, "are float32; one is int8"),
        ("max_dimension = 8", {"size": 9}, "no dimension is longer than 8; one is 1x9x8x3"),
        ("max_elements = 192", {"size": 9}, "at most 192 elements; one has 216"),
        ("static_shapes = true", {"size": -1}, "shapes are static; one is 1x?x8x3"),
        ('constant_operands = ["filter"]', {"is_constant": False}, "is constant; it is computed"),
        ("options = { stride_w = [1, 2] }", {"stride": 3}, "stride_w is 1 or 2; it is 3"),
        ("options.stride_w = { min = 1, max = 2 }", {"stride": 3}, "at most 2; it is 3"),
    ],
)
def test_both_sides_of_a_limit(load, limit, beyond, reason):
    target = load(f"{CONV}[[limits]]\n{limit}")
    assert target.verdict(conv()).answer is Answer.TAKES
    assert target.verdict(conv(**beyond)).reason.endswith(reason)


def test_the_limits_of_rewrites_are_inherited_and_restated(load):
    load(f'{HEAD}extends = "xnnpack"\n[rewrite_limits]\nlanes = 8', "base.toml")
    target = load(f'{HEAD}extends = "base.toml"\n[rewrite_limits]\nmost_taps = 9')
    assert target.rewrite_limits == replace(
        default_registry().targets["xnnpack"].rewrite_limits, lanes=8, most_taps=9
    )
    with pytest.raises(CompileError, match=r"rewrite_limits\.most_joined: .* at least 2; got 1"):
        load(f"{CONV}[rewrite_limits]\nmost_joined = 1")
    with pytest.raises(CompileError, match=r"rewrite_limits\.lane: unknown key"):
        load(f"{CONV}[rewrite_limits]\nlane = 1")


def test_a_limit_has_its_own_ops_and_answer(load):
    limits = '[[limits]]\nops = ["ADD"]\nmax_rank = 1\n[[limits]]\nops = ["CONV_2D"]\n'
    assert load(f"{CONV}{limits}max_version = 1").verdict(conv()).answer is Answer.TAKES
    target = load(f'{CONV}{limits}max_version = 0\notherwise = "miscomputes"')
    assert target.verdict(conv()).answer is Answer.MISCOMPUTES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "x"', "version: expected 1, the version of this format; got nothing"),
        ("version = 2", "version: expected 1, the version of this format; got 2; upgrade xtac"),
        ("version = 1", "name: expected letters, digits and dashes"),
        ('version = 1\nname = "cpu"', "name: expected none of GPU, NNAPI, CPU"),
        (HEAD, "ops: expected the ops that it takes"),
        (HEAD + 'ops = "ADD"', 'ops: expected a list of strings; got "ADD"'),
        (HEAD + 'ops = ["CONV2D"]', "got \"CONV2D\"; did you mean 'CONV_2D'?"),
        (
            HEAD + 'extends = "xnpack"',
            'extends: expected a target or a .toml file; got "xnpack"; d',
        ),
        (HEAD + 'extends = "none.toml"', "extends: expected a file that exists"),
        (HEAD + 'extends = "target.toml"', "extends: expected a file that does not lead back"),
        (CONV + "cost = 1", "cost: unknown key; did you mean 'costs'?"),
        (CONV + 'refused_ops = ["ADD"]', "refused_ops: expected ops that are not in `ops` too"),
        (CONV + 'partitioning = "greedy"', 'partitioning: expected one of "compiler", '),
        (CONV + 'rewrites = ["magic"]', "rewrites: expected a rewrite's name"),
        (CONV + "[limits]\nmax_rank = 4", "limits: expected tables, each headed [[limits]]"),
        (CONV + "[[limits]]", "limits[0].ops: expected a limit to go with it"),
        (CONV + "[[limits]]\nmax_rank = true", "limits[0].max_rank: expected a whole number"),
        (CONV + '[[limits]]\ntypes = ["float"]', "limits[0].types: expected types such as"),
        (CONV + '[[limits]]\nconstant_operands = ["w"]', "expected an operand of these ops"),
        (CONV + "[[limits]]\noptions.stride = 1", "options.stride: unknown option of these ops"),
        (CONV + '[[limits]]\noptions.padding = "same"', 'padding: expected one of "SAME", "VALID"'),
        (CONV + '[[limits]]\noptions.stride_w = "1"', "options.stride_w: expected a"),
        (CONV + "[[limits]]\noptions.stride_w = {min = 3, max = 1}", "expected a range"),
        (CONV + "[costs]\nper_op = -1", "costs.per_op: expected microseconds"),
        (CONV + "[costs]\nper_op = nan", "costs.per_op: expected microseconds"),
        (CONV + "[host_costs]\nper_crossing = 1", "host_costs.per_crossing: unknown key"),
        (CONV + "[costs.ops]\nADD = 1", "costs.ops.ADD: expected a table; got 1"),
        (CONV + "ops ==", ":4:6: this is not valid TOML"),
        (b"\xff\x00\xfe\x01", "this is not valid TOML"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_what_was_expected(load, tmp_path, text, message):
    with pytest.raises(CompileError) as caught:
        load(text)
    assert str(caught.value).startswith(str(tmp_path / "target.toml"))
    assert message in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_any_editor_may_have_saved_it(load, encoding):
    assert load(codecs.encode(CONV.replace("\n", "\r\n"), encoding)).name == "dsp"


def test_a_missing_file():
    with pytest.raises(CompileError, match=r"nowhere\.toml: cannot read it"):
        default_registry().targets["nowhere.toml"]


@pytest.mark.parametrize("base", ["LiteRT-GPU", "xnnpack", "ethos-u55", "micro", "generic-gpu"])
def test_extending_changes_nothing_by_itself(load, tmp_path, base):
    load(f'{HEAD}extends = "{base}"')
    module = chain(tfl.AbsOp, tfl.RankOp, tfl.AbsOp)
    own, inherited = check(module, str(tmp_path / "target.toml")), check(module, base)
    assert (own.accepted, own.partitions, own.cost, own.causes) == (
        (inherited.accepted, inherited.partitions, inherited.cost, inherited.causes)
    )


def test_an_extension_keeps_its_runtime_and_leaves_its_base_alone(load, tmp_path):
    load(f'{HEAD}extends = "gpu"\nrefused_ops = ["TANH"]')
    module = chain(tfl.AbsOp, tfl.TanhOp, tfl.AbsOp, tfl.AbsOp)
    found = check(module, str(tmp_path / "target.toml"))
    assert (found.accepted, found.partitions) == (2, 1)
    assert check(module, "gpu").accepted == 4


def test_a_file_extends_a_file(load):
    load(f"{CONV}[[limits]]\nmax_rank = 1\n[costs]\nper_op = 3\nper_byte = 0", "base.toml")
    target = load(f'{HEAD}extends = "base.toml"\nops = ["ABS"]\n[costs.ops.ABS]\nper_op = 7')
    op = last_op(chain(tfl.AbsOp))
    assert target.verdict(op).rule == "tensors have at most 1 dimensions"
    assert (target.op_cost(op), target.op_cost(last_op(chain(tfl.NegOp)))) == (7, 3)


@pytest.mark.parametrize(
    ("partitioning", "placed"), [("compiler", 0), ("every-region", 3), ("largest-region", 2)]
)
def test_partitioning(load, tmp_path, partitioning, placed):
    load(f'{HEAD}ops = ["ABS"]\npartitioning = "{partitioning}"\n[costs]\nper_crossing = 1000')
    module = chain(tfl.AbsOp, tfl.TanhOp, tfl.AbsOp, tfl.AbsOp)
    assert check(module, str(tmp_path / "target.toml")).accepted == placed


def test_mistakes_in_python():
    with pytest.raises(ValueError, match="per_byte must be a number of at least 0; it is '1'"):
        Costs(1, 1, "1")
    target = Target("mine", "")
    with pytest.raises(TypeError, match="ops must be classes"):
        target.requires("text", "ADD")
    target.requires("it is fine")(lambda op: True)
    with pytest.raises(TargetError, match=r"'it is fine' \(.*\) must return a string or None"):
        target.verdict(conv())


def test_a_cost_that_is_no_number():
    class Forgetful(Target):
        def op_cost(self, op):
            pass

    registry = default_registry()
    registry.add_target(Forgetful("mine", "", placed_by_compiler=True))
    with pytest.raises(TargetError, match="op_cost must return a number of at least 0; for tfl"):
        check(chain(tfl.AbsOp), "MINE", registry=registry)


def test_an_op_that_would_miscompute_stays_behind_with_its_reason(load, tmp_path):
    limit = '[[limits]]\nmax_rank = 1\notherwise = "miscomputes"'
    load(f'{HEAD}ops = ["ABS"]\n[costs]\nper_byte = 0\n{limit}')
    found = check(chain(tfl.AbsOp), str(tmp_path / "target.toml"))
    assert found.accepted == 0
    assert found.causes[0].findings[0].actual == "one is 64x64, with which the device miscomputes"
