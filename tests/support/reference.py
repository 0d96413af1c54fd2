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


def ask_vela(target, models, folder):
    """Return Vela's answers for the bytes of many models, faster than `judge` would."""
    questions = []
    for number, model in enumerate(models):
        path = folder / f"{number}.tflite"
        path.write_bytes(model)
        questions.append([str(path), target.npu.flags])
    command = [tool("python", "judge").stdout.strip(), Path(__file__).with_name("vela_batch.py")]
    done = subprocess.run(command, input=json.dumps(questions), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def surprises(compilation, severity=""):
    """Return its messages, but for those on a Flex op that stays and on Vela's own output."""
    expected = ("stays, and needs TensorFlow's runtime", "nothing is rewritten: Vela has compiled")
    messages = (d.message for d in compilation.diagnostics if severity in ("", d.severity))
    return [message for message in messages if not any(text in message for text in expected)]
