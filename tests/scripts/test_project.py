import runpy
import tomllib

from support.reference import ROOT

IMPORTS = runpy.run_path(ROOT / "scripts" / "check_imports.py")


def test_an_import_against_the_layers_is_found(tmp_path):
    (tmp_path / "targets").mkdir()
    lines = ["from xtac.dialects import tfl", "def f():", "    from xtac import passes"]
    (tmp_path / "targets" / "a.py").write_text("\n".join(lines))
    assert list(IMPORTS["violations"](tmp_path)) == [
        "targets/a.py:3: targets may not import xtac.passes"
    ]


def test_every_package_goes_into_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {f.parent for layer in IMPORTS["LAYERS"] for f in (ROOT / layer).rglob("*.py")}
    wanted = {".".join(("xtac", *folder.relative_to(ROOT).parts)) for folder in folders}
    assert set(project["tool"]["setuptools"]["packages"]) == wanted
