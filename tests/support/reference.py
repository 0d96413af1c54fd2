"""The reference tools and models in ../shared, which only conformance tests may use."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent


def shared_models():
    return sorted((SHARED / "models").rglob("*.tflite"))


def tool(name, *arguments):
    command = ["bash", SHARED / "tools" / "run", name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def judge(stack, model, *flags):
    """Return what the real stack says of a model file."""
    done = tool("judge", stack, model, *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
