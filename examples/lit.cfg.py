"""Makes `lit examples` run the RUN lines of the .mlir files here."""

# ruff: noqa: F821  (lit defines `config`.)
import os
import sys

import lit.formats

config.name = "xtac-examples"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.test_source_root, "..", "build", "lit-examples")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
