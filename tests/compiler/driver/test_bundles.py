import io
import json
import os
import struct
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import litert_lm_builder as lm
import numpy as np
import pytest
from litert_lm_builder.litertlm_peek import read_litertlm_header

from support.commands import in_process
from support.graphs import build, tensor, to_tflite
from support.reference import BIN
from xtac import compiler
from xtac.compiler.formats.bundles import read_bundle
from xtac.compiler.formats.tflite.attachments import append_archive
from xtac.compiler.runtime.children import two_children
from xtac.dialects import tfl
from xtac.passes.framework.diagnostics import CompileError

REFUSED = to_tflite(
    build(lambda b, x: b.reshape(b.op(tfl.AbsOp, b.reshape(x, (2,) * 5)), (1, 32)), tensor(1, 32))
)
PLAIN = to_tflite(build(lambda b, x, y: b.op(tfl.AddOp, x, y), tensor(1, 3), tensor(1, 3)))
OTHER = to_tflite(build(lambda b, x, y: b.op(tfl.MulOp, x, y), tensor(1, 3), tensor(1, 3)))
LABELS = "chat\nchién\n".encode()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def children():
    with two_children():
        yield


def zipped(files, lead=b"", method=zipfile.ZIP_STORED):
    stream = io.BytesIO(lead)
    stream.seek(len(lead))
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = b"a comment"
        for name, data in files.items():
            info = zipfile.ZipInfo(name, (2020, 2, 3, 4, 5, 6))
            info.comment, info.external_attr = b"its own", 0o640 << 16
            archive.writestr(info, data, method)
    return stream.getvalue()


def task(plain=PLAIN, labels=LABELS, name="in.task"):
    inner = zipped({"é.txt": labels, "TF_LITE_DECODE": REFUSED}, b"\0")
    Path(name).write_bytes(zipped({"a.tflite": plain, "inner.task": inner, "z": b""}, b"\0\0"))
    return name


def litertlm(first=REFUSED, weights=b"weights"):
    for name, data in {"first": first, "second": PLAIN, "weights": weights}.items():
        Path(name).write_bytes(data)
    builder, role = lm.LitertLmFileBuilder(), lm.TfLiteModelType
    builder.add_tflite_model("first", role.PREFILL_DECODE)
    builder.add_tflite_weights("weights", role.PREFILL_DECODE)
    builder.add_tflite_model("second", role.EMBEDDER, backend_constraint="cpu")
    with open("in.litertlm", "wb") as stream:
        builder.build(stream)
    return "in.litertlm"


def alone(model):
    Path("alone").write_bytes(model)
    compiler.compile("alone", "gpu", "alone", verify=False)
    return Path("alone").read_bytes()


def entries(data, base=0):
    """Return each file's record and data, as a runtime that maps the bundle finds them."""
    found = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.testzip() is None
        for x in archive.infolist():
            start = (
                x.header_offset + 30 + sum(struct.unpack_from("<HH", data, x.header_offset + 26))
            )
            record = x.date_time, x.comment, x.external_attr, x.extra, archive.comment
            found[x.filename] = record, data[start : start + x.file_size], base + start
    return found


def sections(path):
    listed = read_litertlm_header(path, io.StringIO()).SectionMetadata()
    return [(x.BeginOffset(), x.EndOffset()) for x in map(listed.Objects, range(3))]


def test_a_task_has_its_models_fitted_and_aligned_and_keeps_the_rest():
    assert not compiler.check(task(), "gpu").is_whole
    done = compiler.compile("in.task", "gpu", "out.task", also=["copy"])
    assert list(done.models) == ["a.tflite", "inner.task/TF_LITE_DECODE"]
    assert (done.verification.status, done.after.is_whole) == ("same", True)
    assert done.after == compiler.check("out.task", "gpu")
    before, after = (Path(name).read_bytes() for name in ("in.task", "out.task"))
    assert (after[:4], len(after)) == (b"\0\0PK", done.output_size)
    assert after == Path("copy").read_bytes()
    old, new = entries(before), entries(after)
    old |= entries(old["inner.task"][1])
    new |= entries(*new["inner.task"][1:])
    assert [(n, x[0]) for n, x in old.items()] == [(n, x[0]) for n, x in new.items()]
    assert [new[name][1] for name in ("é.txt", "z")] == [LABELS, b""]
    assert new["TF_LITE_DECODE"][1] == alone(REFUSED) != REFUSED
    assert {offset % 16 for _, _, offset in new.values()} == {0}
    assert compiler.verify("in.task", "out.task", target="gpu").status == "same"


def test_a_file_keeps_a_larger_alignment_and_a_compressed_one_is_stored():
    Path("in").write_bytes(zipped({"m": REFUSED}, bytes(4096 - 31)))
    compiler.compile("in", "gpu", "in", verify=False)
    assert entries(Path("in").read_bytes())["m"][2] % 4096 == 0
    Path("in").write_bytes(zipped({"m": REFUSED, "l": LABELS}, method=zipfile.ZIP_DEFLATED))
    done = compiler.compile("in", "gpu", "out", verify=False)
    assert str(done.diagnostics[0]).startswith("in/m: warning: this file was compressed")
    assert [x[1] for x in entries(Path("out").read_bytes()).values()] == [alone(REFUSED), LABELS]


def test_a_litertlm_changes_only_in_its_models_and_their_offsets():
    # Bytes after a model are dropped, so what follows moves.
    done = compiler.compile(litertlm(REFUSED + bytes(40_000)), "gpu", "out.litertlm")
    assert list(done.models) == ["tf_lite_prefill_decode", "tf_lite_embedder"]
    before, after = (Path(name).read_bytes() for name in ("in.litertlm", "out.litertlm"))
    old, new = sections("in.litertlm"), sections("out.litertlm")
    assert [begin for begin, _ in new] == [16384, 2 * 16384, 3 * 16384] != [b for b, _ in old]
    assert [after[slice(*span)] for span in new] == [alone(REFUSED), b"weights", alone(PLAIN)]
    header = before[:16384]
    for spans in zip(old, new, strict=True):
        for was, now in zip(*spans, strict=True):
            header = header.replace(struct.pack("<Q", was), struct.pack("<Q", now))
    assert after[:16384] == header
    assert compiler.check("out.litertlm", "gpu").is_whole
    assert compiler.verify("in.litertlm", "out.litertlm").status == "same"


@pytest.mark.parametrize("make", [lambda x: task(labels=x), lambda x: litertlm(weights=x)])
def test_a_bundle_is_not_read_into_memory_even_to_replace_it(make):
    name = make(bytes(16 << 20))
    compiler.compile(name, "gpu", "warm", verify=False)
    tracemalloc.start()
    try:
        compiler.compile(name, "gpu", name, verify=False)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert Path(name).read_bytes() == Path("warm").read_bytes()


def test_a_bundle_passes_through_pipes():
    compiler.compile(task(), "gpu", "out.task", verify=False)
    line = [BIN / "xtac", "compile", "-", "-t", "gpu", "-o", "-", "--no-verify"]
    piped = subprocess.run(line, input=Path("in.task").read_bytes(), capture_output=True)
    assert piped.stdout == Path("out.task").read_bytes()


@pytest.mark.parametrize(
    ("change", "detail"),
    [({"plain": OTHER}, "a.tflite: output"), ({"labels": b"x"}, "differ in inner.task/é.txt")],
)
def test_verify_names_the_part_that_differs(change, detail):
    found = compiler.verify(task(), task(**change, name="other.task"))
    assert found.status == "different"
    assert detail in found.detail


def test_verify_needs_two_bundles_of_the_same_parts():
    Path("less.task").write_bytes(zipped({"a.tflite": PLAIN, "z": b""}))
    assert "less.task lacks inner.task/TF_LITE" in compiler.verify("less.task", task()).detail
    Path("model").write_bytes(PLAIN)
    with pytest.raises(CompileError, match="only with another bundle"):
        compiler.verify("model", "in.task")


def test_an_option_goes_to_the_model_that_has_its_input():
    ranges = {"arg1": (0, 1), "inner.task/TF_LITE_DECODE/arg0": (2, 3)}
    arrays, shapes = {"arg0": np.full((1, 32), 2.5)}, {"a.tflite/arg0": (1, 3)}
    done = compiler.compile(
        task(), "gpu", "out", input_ranges=ranges, inputs=arrays, input_shapes=shapes
    )
    first, second = done.models.values()
    assert ["arg1=0:1" in x.pipeline for x in (first, second)] == [True, False]
    assert ["arg0=2:3" in x.pipeline for x in (first, second)] == [False, True]
    assert ["your inputs" in x.verification.detail for x in (first, second)] == [False, True]
    [warning] = done.diagnostics
    assert str(warning).startswith("in.task/a.tflite: warning: the bundle's runtime can now")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_ranges": {"arg0": (0, 1)}}, "several models .*; write a.tflite/arg0 or inner"),
        ({"input_shapes": {"x": (1,)}}, "in.task: 'x' suits no model; a.tflite: "),
        ({"inputs": {"arg0": np.zeros(7)}}, "suits no model; a.tflite: .*must have the shape 1x3"),
        ({"also": ["x.tflite"]}, "x.tflite: .*a bundle can be written only as .task"),
        ({"also": ["x.litertlm"]}, "cannot be written as .litertlm"),
        ({"also": ["in.task"]}, "would replace the input"),
    ],
)
def test_an_option_that_suits_no_bundle(options, message):
    with pytest.raises(CompileError, match=message):
        compiler.compile(task(), "gpu", "out.task", verify=False, **options)
    assert os.listdir() == ["in.task"]


def test_the_commands_tell_of_each_model():
    status, text, _ = in_process("check", task(), "-t", "gpu", "--require-whole")
    assert status == 1
    assert "in.task/inner.task/TF_LITE_DECODE, on litert-gpu" in text
    assert "in.task: 1 of 2 models whole" in text
    flags = "--no-verify", "--report", "r.json", "--print-pipeline", "--require-whole"
    status, text, _ = in_process("compile", "in.task", "-t", "gpu", "-o", "out.task", *flags)
    assert status == 0
    assert "pipeline of a.tflite: builtin.module(" in text
    report = json.loads(Path("r.json").read_text())
    parts = report["after"], *report["after"]["other_subgraphs"]
    assert [part["subgraph"]["model"] for part in parts] == list(report["models"])
    assert [len(part["graph"]) for part in parts] == [part["ops"] for part in parts]
    text = in_process("check", "in.task", "out.task", "-t", "gpu", "--input-range", "arg1=0,1")[1]
    assert text.endswith("1 of 2 whole\n")


def test_a_model_with_attached_files_is_no_bundle():
    with open("in.task", "wb") as stream:
        attached = {"name": "m.tflite", "data": PLAIN, "time": (2020, 1, 1, 0, 0, 0)}
        append_archive(stream, [attached | {"mode": 0, "compression": 0}], stream.write(REFUSED))
    found = compiler.check("in.task", "gpu")
    assert (found.ops, found.models) == (3, {})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped({"m": PLAIN})[:-40], "^in: .*damaged: it does not end with the directory"),
        (zipped({"m": PLAIN, "l": b"cat"}).replace(b"cat", b"cut"), "^in/l: .*damaged: Bad CRC"),
        (zipped({"m": PLAIN, "b.tflite": b"text"}), "^in/b.tflite: .*not a .tflite model"),
        (zipped({"i.task": zipped({"m": PLAIN, "n": PLAIN[:90]})}), "^in/i.task/n: .*damaged"),
        (zipped({"i.task": zipped({"m": PLAIN}), "i.task/m": OTHER}), "two files have the name"),
        (zipped({"weights.npy": b""}), "^in: this is a zip archive"),
        (b"LITERTLM\2" + bytes(99), "^in: it has format version 2"),
        (b"LITERTLM\1", "^in: .*its header cannot be read"),
    ],
    ids=range(8),
)
def test_a_damaged_bundle_is_located_and_replaces_nothing(data, message):
    Path("in").write_bytes(data)
    Path("out").write_bytes(b"old")
    with pytest.raises(CompileError, match=message):
        compiler.compile("in", "gpu", "out", verify=False)
    assert (sorted(os.listdir()), Path("out").read_bytes()) == (["in", "out"], b"old")


def test_a_cut_litertlm_names_its_section():
    os.truncate(litertlm(), 3 * 16384 + 10)
    with pytest.raises(CompileError, match=r"^in.litertlm/tf_lite_embedder: .*from byte 49152"):
        compiler.check("in.litertlm", "gpu")


@pytest.mark.parametrize("make", [task, litertlm])
def test_no_damage_gives_another_error(make):
    data, rng, refused = Path(make()).read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[rng.integers(8, 600 if make is litertlm else len(data))] = rng.integers(256)
        try:
            if bundle := read_bundle(memoryview(damaged), "in"):
                bundle.write(io.BytesIO(), {n: x.contents for n, x in bundle.models.items()})
        except CompileError:
            refused += 1
    assert 0 < refused < 300
