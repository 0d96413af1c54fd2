"""Folders appear whole or not at all."""

import pytest

from xtac.compiler.folders import replacing_folder
from xtac.passes.diagnostics import CompileError


def write(destination, name, *, fail=False):
    with replacing_folder(destination, ["*.part"]) as folder:
        (folder / name).write_text(name)
        if fail:
            raise CompileError("stopped")


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_folder_is_replaced_only_on_success(tmp_path):
    write(tmp_path / "out", "a.part")
    with pytest.raises(CompileError, match="stopped"):
        write(tmp_path / "out", "b.part", fail=True)
    assert listing(tmp_path) == ["out", "out/a.part"]
    write(tmp_path / "out", "c.part")
    assert listing(tmp_path) == ["out", "out/c.part"]


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        (".", "the folder holds 'notes.txt', which replacing it would lose"),
        ("notes.txt", "a file has its name"),
        ("missing/out", "cannot write it: No such file or directory"),
    ],
)
def test_the_users_files_are_left_alone(tmp_path, destination, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CompileError, match=message):
        write(tmp_path / destination, "a.part")
    assert listing(tmp_path) == ["notes.txt"]
