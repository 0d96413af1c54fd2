"""--allow-interface-change: an app that does what the report says gets the same outputs."""

import json
from dataclasses import asdict

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects.builtin import ModuleOp, StringAttr

from support.commands import in_process
from support.graphs import build, noise, quantized, tensor, to_tflite
from support.recurrent import Parts, layer
from support.rules import assert_same
from xtac import compiler
from xtac.compiler.formats.tflite.signatures import Signature, set_signatures
from xtac.compiler.runtime.children import two_children
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.functions.variables import NewVariables
from xtac.passes.interface import descriptions
from xtac.passes.interface.record import ENTRY, metadata_entry, set_metadata_entry

OFFER = "--allow-interface-change"


def signed(module):
    """Give each public function a signature of its own name."""

    def names(stem, types):
        return tuple((f"{stem}{i}", i) for i in range(len(types)))

    public = [(f.sym_name.data, f.function_type) for f in module.ops if not f.sym_visibility]
    signatures = [Signature(s, s, names("x", t.inputs), names("y", t.outputs)) for s, t in public]
    set_signatures(module, signatures)
    return module


class App:
    """Calls a model as the old one was called, by following the report's `interface`."""

    def __init__(self, path, changes=()):
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        self.changes, self.state = json.loads(json.dumps([*map(asdict, changes)])), {}

    def __call__(self, key, **inputs):
        own = [change for change in self.changes if change["signature"] == key]
        for c in (c for c in own if c["side"] == "input"):
            if c["before"]:
                inputs[c["name"]] = self.step(c, inputs[c["name"]], c["before"], c["after"])
            else:
                first = np.resize(np.array([*map(float, c["first"])]), c["after"]["shape"])
                inputs[c["name"]] = self.state.get(c["state"], first.astype(c["after"]["type"]))
        outputs = self.interpreter.get_signature_runner(key)(**inputs)
        for c in (c for c in reversed(own) if c["side"] == "output"):
            if c["before"]:
                outputs[c["name"]] = self.step(c, outputs[c["name"]], c["after"], c["before"])
            else:
                self.state[c["state"]] = outputs.pop(c["name"])
        return [outputs[name] for name in sorted(outputs)]

    @staticmethod
    def step(change, x, given, wanted):
        if change["kind"] == "transpose":
            x = x.transpose(change["permutation"]).copy()
        elif change["kind"] == "merge":
            x = x.reshape(wanted["shape"])
        elif change["kind"] == "convert":
            x = (x.astype(float) - given["zero_point"]) * given["scale"] if given["scale"] else x
            if wanted["scale"]:
                limits = np.iinfo(wanted["type"])
                x = np.round(x / wanted["scale"] + wanted["zero_point"]).clip(
                    limits.min, limits.max
                )
        return x.astype(wanted["type"])


class Job:
    def __init__(self, folder):
        self.source, self.result = folder / "in.tflite", folder / "out.tflite"

    def compile(self, module, target="litert-gpu", **options):
        self.source.write_bytes(to_tflite(signed(module)))
        self.done = compiler.compile(
            self.source, target, self.result, allow_interface_change=True, **options
        )
        assert not self.done.diagnostics
        assert not options.get("verify", True) or self.done.verification.status == "same"
        return [(change.kind, change.side) for change in self.done.interface]

    def assert_the_app_gets_the_same(self, keys=("main",) * 3):
        old, new = App(self.source), App(self.result, self.done.interface)
        for seed, key in enumerate(keys):
            details = old.interpreter.get_signature_runner(key).get_input_details()
            inputs = {name: noise(x["shape"], x["dtype"], seed) for name, x in details.items()}
            assert_same(old(key, **inputs), new(key, **inputs))


@pytest.fixture(scope="module", autouse=True)
def shared_children():
    with two_children():
        yield


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def messages(coverage):
    return [finding.actual for cause in coverage.causes for finding in cause.findings]


def classify(b, ids):
    rows = b.op(tfl.GatherOp, Parts(b).weights(10, 8), ids, axis=0)
    return b.op(tfl.ArgMaxOp, b.op(tfl.TanhOp, rows), b.ints(1), element="int64")


def test_int64_is_narrowed_with_its_range(job):
    module = build(classify, tensor(4, of="int64"))
    assert job.compile(module) == [("narrow", "input"), ("narrow", "output")]
    assert [change.range for change in job.done.interface] == [(-(2**31), 2**31 - 1), (0, 7)]
    assert job.done.after.is_whole
    assert all(OFFER in message for message in messages(job.done.before))
    job.assert_the_app_gets_the_same()
    with pytest.raises(RuntimeError):  # A bad index still raises.
        App(job.result)("main", x0=np.array([0, 1, 2, 10], np.int32))


def squares(b, x):
    return b.op(tfl.MulOp, x, x)


def test_an_output_is_narrowed_only_where_its_range_fits(job):
    assert not job.compile(build(squares, tensor(1, 4, of="int64")), verify=False)
    assert not any(OFFER in message for message in messages(job.done.after))
    assert job.compile(build(squares, tensor(1, 4, of="int64")), input_ranges={"x0": (-9, 100)})
    assert job.done.interface[0].range == (-9, 100)
    assert job.done.after.is_whole


def test_an_input_that_is_said_to_be_wide_stays_so(job):
    module = build(classify, tensor(4, of="int64"))
    changes = job.compile(module, input_ranges={"x0": (0, 2**40)}, verify=False)
    assert changes == [("narrow", "output")]


@pytest.mark.parametrize("batch", [2, -1])
def test_axes_are_merged(job, batch):
    module = build(lambda b, x: b.op(tfl.TanhOp, x), tensor(batch, 3, 2, 5, 4))
    assert job.compile(module) == [("merge", "input"), ("merge", "output")]
    assert job.done.interface[0].after.shape == (batch, 6, 5, 4)
    assert job.done.after.is_whole
    assert OFFER in messages(job.done.before)[0]
    job.assert_the_app_gets_the_same()


def channels_first(b, x):
    x = b.quantize(b.transpose(x, (0, 2, 3, 1)), quantized(0.01, -3))
    y = b.op(tfl.MaxPool2DOp, x, filter_height=2, filter_width=2)
    return b.dequantize(b.transpose(y, (0, 3, 1, 2)))


def test_ops_at_the_edge_are_dropped(job):
    changes = job.compile(build(channels_first, tensor(1, 3, 64, 48)), "ethos-u55")
    assert changes[:2] == [("transpose", "input"), ("convert", "input")]
    assert changes[2:] == [("convert", "output"), ("transpose", "output")]
    assert (job.done.after.accepted, job.done.after.ops) == (1, 1)
    assert [change.advice for change in job.done.interface] == [
        "pass transpose(x, [0, 2, 3, 1])",
        "pass round(x / 0.00999999978) - 3, clamped to int8",
        "the old output is (x + 3) * 0.00999999978",
        "the old output is transpose(x, [0, 3, 1, 2])",
    ]
    job.assert_the_app_gets_the_same()


def test_nothing_changes_where_the_target_gains_nothing(job):
    def heavy(b, x):
        x = b.transpose(x, (0, 2, 1))
        return b.op(tfl.FullyConnectedOp, x, Parts(b).weights(4096, 64), keep_num_dims=True)

    assert not job.compile(build(heavy, tensor(1, 64, 16)), "xnnpack", verify=False)
    assert not job.done.passes
    assert metadata_entry(compiler.load(job.result), ENTRY) is None


def test_an_op_that_others_read_past_is_not_at_the_edge(job):
    def body(b, x):
        y = b.op(tfl.TanhOp, b.transpose(x, (0, 2, 1)))
        return y, b.transpose(y, (0, 2, 1)), b.op(tfl.AbsOp, x)

    assert not job.compile(build(body, tensor(1, 64, 64)), verify=False)


def test_a_recurrent_layer_is_whole(job):
    changes = job.compile(layer(tfl.UnidirectionalSequenceLSTMOp))
    assert changes == [("state", "input"), ("state", "output")] * 2
    assert job.done.after.is_whole
    assert OFFER in messages(job.done.before)[0]
    job.assert_the_app_gets_the_same()
    signature = compiler.load(job.result).attributes["xtac.signatures"].data[0]
    assert signature.data["inputs"].data[0].data[0].data == "x0"  # The old ones keep their places.


def with_variables(first, **bodies):
    """Each body gets a builder, its input, and what reads and writes the variable."""
    functions = []
    for name, body in bodies.items():

        def whole(b, x, body=body):
            handle = b.op(tfl.VarHandleOp, element="resource", shape=(), shared_name="sum_0")
            b.ops(tfl.CallOnceOp, session_init_function="first_state_0", shapes=[])
            return body(
                b,
                x,
                lambda: b.op(tfl.ReadVariableOp, handle, element="float32", shape=first.shape),
                lambda y: b.ops(tfl.AssignVariableOp, handle, y, shapes=[]),
            )

        function = main_function(build(whole, tensor(*first.shape)))
        function.detach()
        function.sym_name = StringAttr(name)
        functions.append(function)
    module = ModuleOp([])
    NewVariables(module).add("sum", first.astype(np.float32))
    module.body.block.insert_ops_before(functions, module.body.block.first_op)
    return module


def accumulate(b, x, read, write):
    write(b.op(tfl.MaximumOp, b.op(tfl.AddOp, read(), x), x))
    return b.op(tfl.TanhOp, read())


def peek(b, x, read, write):
    return read(), b.op(tfl.TanhOp, x)


def replace(b, x, read, write):
    write(x)
    return b.op(tfl.TanhOp, x)


@pytest.mark.parametrize("first", [np.arange(4.0)[None], np.full((1, 4), -np.inf)])
def test_signatures_pass_state_to_each_other(job, first):
    changes = job.compile(with_variables(first, main=accumulate, peek=peek, replace=replace))
    assert [side for _, side in changes] == ["input", "output", "input", "output"]
    assert job.done.after.is_whole
    assert all(OFFER in message for message in messages(job.done.before))
    job.assert_the_app_gets_the_same(["peek", "main", "main", "peek", "replace", "main", "peek"])


def test_state_above_rank_4_is_merged(job):
    job.compile(with_variables(np.zeros((1, 2, 3, 2, 4)), main=accumulate), verify=False)
    assert job.done.after.is_whole
    job.assert_the_app_gets_the_same()


def test_a_variable_that_is_never_written_is_a_constant(job):
    def shift(b, x, read, write):
        return b.op(tfl.AddOp, x, read())

    assert not job.compile(with_variables(np.arange(4.0)[None], main=shift))
    assert job.done.after.is_whole


def test_verify_follows_the_record_and_so_checks_it(job, tmp_path):
    job.compile(with_variables(np.ones((1, 4)), main=accumulate), verify=False)
    found = compiler.verify(job.source, job.result)
    assert found.status == "same"
    assert "through adapters for input 1 'sum_0_in' and 1 more" in found.detail

    def edited(old, new):
        module = compiler.load(job.result)
        set_metadata_entry(module, ENTRY, metadata_entry(module, ENTRY).replace(old, new))
        compiler.save(module, tmp_path / "edited.tflite")
        return compiler.verify(job.source, tmp_path / "edited.tflite")

    assert edited(b'"first":[1.0]', b'"first":[0.0]').status == "different"
    for old, new in (b"[1,4]", b"[4]"), (b'"position":1', b'"position":7'), (b"{", b"["):
        with pytest.raises(compiler.CompileError, match="does not describe the model"):
            edited(old, new)


def test_a_second_compilation_reports_only_its_own_changes(job, tmp_path):
    def body(b, x, ids):
        return b.op(tfl.TanhOp, x), squares(b, ids)

    job.compile(build(body, tensor(1, 2, 3, 2, 4), tensor(1, 4, of="int64")), verify=False)
    again, ranges = tmp_path / "again.tflite", {"x1": (0, 9)}
    done = compiler.compile(
        job.result, "litert-gpu", again, allow_interface_change=True, input_ranges=ranges
    )
    assert {change.kind for change in done.interface} == {"narrow"}
    assert compiler.verify(job.source, again, input_ranges=ranges).status == "same"


def test_the_command_says_what_to_change(job, tmp_path):
    job.source.write_bytes(to_tflite(build(classify, tensor(4, of="int64"))))
    report = tmp_path / "report.json"
    flags = "--no-verify", "--print-pipeline", "--report", report, OFFER
    _, out, _ = in_process("compile", job.source, "-t", "gpu", "-o", job.result, *flags)
    assert "output 0 'arg_max' is int32 4, and was int64 4: every value lies from 0 to 7" in out
    assert "tfl-change-interface{target=litert-gpu}" in out
    assert json.loads(report.read_text())["interface"][1]["range"] == [0, 7]


def task_metadata():
    """One input with a name, a description, names for its axes, and statistics."""
    b = flatbuffers.Builder(0)

    def table(**fields):
        b.StartObject(8)
        for slot, offset in fields.items():
            b.PrependUOffsetTRelativeSlot(int(slot[1:]), offset, 0)
        return b.EndObject()

    def vector(item):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(item)
        return b.EndVector()

    name, text, author = map(b.CreateString, ("clip", "Five frames.", "Ann"))
    port = table(s0=name, s1=text, s2=vector(name), s5=table())
    b.Finish(table(s3=vector(table(s2=vector(port))), s4=author), b"M001")
    return bytes(b.Output())


def test_the_task_metadata_follows(job):
    module = with_variables(np.zeros((1, 2, 3, 2, 4)), main=accumulate)
    set_metadata_entry(module, descriptions.ENTRY, task_metadata())
    job.compile(module, verify=False)
    data = metadata_entry(compiler.load(job.result), descriptions.ENTRY)

    def tables(table, slot):
        field = table.Offset(4 + 2 * slot)
        starts = (table.Vector(field) + 4 * i for i in range(table.VectorLen(field)))
        return [flatbuffers.Table(data, table.Indirect(start)) for start in starts]

    def text(table, slot):
        return table.String(table.Pos + table.Offset(4 + 2 * slot)).decode()

    model = flatbuffers.Table(data, int.from_bytes(data[:4], "little"))
    clip, state = tables(tables(model, 3)[0], 2)
    assert (text(model, 4), text(clip, 0), text(state, 0)) == ("Ann", "clip", "sum_0_in")
    assert text(clip, 1).startswith("Five frames. Changed by xtac: input 0 'x0' is float32 1x6x2x4")
    assert [bool(clip.Offset(4 + 2 * slot)) for slot in (2, 5)] == [False, True]


def test_damaged_task_metadata_is_a_value_error():
    data = task_metadata()
    for cut in (0, 6, 8, 24):
        with pytest.raises(ValueError, match=r"damaged|M001"):
            descriptions.updated(data[:cut], [])
