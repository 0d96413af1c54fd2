"""Convert many files with LiteRT's C++ importer and exporter. Run by the converter's Python.

Standard input lists [source, result, debuginfo]. A conversion that fails leaves no result.
"""

import json
import os
import runpy
import sys
from pathlib import Path

TOOL = Path(__file__).resolve().parents[3] / "shared" / "tools" / "litert_convert.py"
convert = runpy.run_path(str(TOOL))["main"]

for source, result, debuginfo in json.load(sys.stdin):
    if os.fork() == 0:  # LiteRT aborts on some models.
        try:
            sys.argv = [TOOL.name, source, result, *["--debuginfo"] * debuginfo]
            convert()
        finally:
            os._exit(0)
    os.wait()
