# ruff: noqa: F821  (lit defines `config`.)
import os
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[2]
config.name = "xtac"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "tests" / "lit")
config.test_exec_root = str(root / "build" / "lit")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["PYTHONPYCACHEPREFIX"] = str(root / "build" / "pycache")
config.substitutions += [(r"\bFileCheck\b", "filecheck"), ("%root", str(root))]
