"""An export replaces only what an earlier one listed, and appears whole or not at all."""

import json
import os

import pytest

from support.graphs import build, tensor
from support.reference import ROOT
from xtac.compiler import CompileError, compile, save
from xtac.compiler.files.folders import FolderFormat, replacing_folder
from xtac.dialects import tfl

FORMAT = FolderFormat("test", 1, "index.json", r"\w+\.part", lambda index: index["files"])
PROGRAM = ROOT / "examples" / "training_step.mlir"


def write(destination, *names, fail=False):
    index = json.dumps({"format": "test", "version": 1, "files": names})
    texts = {"index.json": index, **{name: name for name in names}}
    with replacing_folder(destination, FORMAT) as write_files:
        write_files({n: lambda stream, t=t: stream.write(t.encode()) for n, t in texts.items()})
        if fail:
            raise CompileError("stopped")


def state(folder):
    return {
        path.relative_to(folder).as_posix(): (
            path.lstat().st_mode,
            path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


def export_parts(destination):
    save(build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2)), destination)


def export_program(destination):
    compile(PROGRAM, "xla-cpu", destination)


EXPORTS = [
    (export_parts, "out.parts", "plan.json", "partition_0_cpu.tflite", "partition_7_gpu.tflite"),
    (export_program, "out", "manifest.json", "cluster_0.mlir", "cluster_7.mlir"),
]
each_export = pytest.mark.parametrize(("export", "name", "index", "part", "alike"), EXPORTS)


def test_a_folder_changes_only_on_success(tmp_path):
    with pytest.raises(CompileError, match="stopped"):
        write(tmp_path / "out", "a.part", fail=True)
    assert not state(tmp_path)
    write(tmp_path / "out", "a.part")
    before = state(tmp_path)
    with pytest.raises(CompileError, match="stopped"):
        write(tmp_path / "out", "b.part", fail=True)
    assert state(tmp_path) == before
    write(tmp_path / "out", "c.part")
    assert sorted(state(tmp_path)) == ["out", "out/c.part", "out/index.json"]


@pytest.mark.parametrize("failing", range(5))
def test_a_move_that_fails_puts_the_old_export_back(tmp_path, monkeypatch, failing):
    write(tmp_path, "a.part")
    before, replace, count = state(tmp_path), os.replace, iter(range(99))

    def flaky(source, destination):
        if next(count) == failing:
            raise PermissionError(13, "in use")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(CompileError, match="cannot write it: in use"):
        write(tmp_path, "a.part", "b.part")
    assert state(tmp_path) == before


@each_export
@pytest.mark.parametrize("scheme", ["", "file://"])
def test_the_users_files_and_all_modes_stay(tmp_path, scheme, export, name, index, part, alike):
    folder = tmp_path / name
    folder.mkdir(0o750)
    for mine in ("notes.txt", alike):
        (folder / mine).write_text("mine")
    export(f"{scheme}{folder}")
    (folder / part).chmod(0o600)
    before, inode = state(tmp_path), folder.stat().st_ino
    (folder / part).write_text("stale")
    export(f"{scheme}{folder}")
    assert state(tmp_path) == before and folder.stat().st_ino == inode
    assert before[f"{name}/{alike}"][1] == b"mine" and before[name][0] & 0o777 == 0o750


@each_export
@pytest.mark.parametrize("clash", ["index", "part", "link", "newer"])
def test_a_clash_with_a_users_file_writes_nothing(
    tmp_path, clash, export, name, index, part, alike
):
    folder = tmp_path / name
    if clash in ("index", "part"):
        folder.mkdir()
        (folder / (index if clash == "index" else part)).write_text('{"name": "my app"}')
    else:
        export(folder)
    if clash == "link":
        (folder / part).rename(tmp_path / "mine")
        (folder / part).symlink_to(tmp_path / "mine")
    if clash == "newer":
        (folder / index).write_text(
            (folder / index).read_text().replace('"version": ', '"version": 9')
        )
    before = state(tmp_path)
    with pytest.raises(CompileError, match="is not from an export that this xtac can read"):
        export(folder)
    assert state(tmp_path) == before


def test_an_index_cannot_list_what_we_never_write(tmp_path):
    (tmp_path / "out").mkdir()
    index = {"format": "test", "version": 1, "files": ["../a.part", "notes.txt"]}
    for name in ("out/index.json", "a.part", "out/notes.txt"):
        (tmp_path / name).write_text(json.dumps(index))
    write(tmp_path / "out")
    assert sorted(state(tmp_path)) == ["a.part", "out", "out/index.json", "out/notes.txt"]


@pytest.mark.parametrize(
    ("destination", "message"),
    [("notes.txt", "a file has its name"), ("missing/out", "cannot write it: No such file")],
)
def test_a_place_that_cannot_be_a_folder(tmp_path, destination, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CompileError, match=message):
        write(tmp_path / destination, "a.part")
    assert [*state(tmp_path)] == ["notes.txt"]
