"""The reference GPU judge on many models in one process, which is restarted when one crashes it.

Starting the judge takes far longer than judging a small model.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np


@cache
def driver(*, fp16):
    """Return the manifest of a software Vulkan driver, which is installed on first use."""
    from support.reference import tool

    tool("judge", "--help")
    if fp16:
        return tool("half-driver").stdout.strip()
    tools = Path(tool("python", "judge").stdout.strip()).parents[2]
    return str(tools / "swiftshader/usr/lib/chromium/vk_swiftshader_icd.json")


def judge_all(models, *, run=True, inputs=(), fp16=False):
    """Return the judge's report for each model: a path, or the bytes of a .tflite file.

    `inputs` has the arrays for each of the first models, which are bytes. The rest get noise.
    """
    from support.reference import SHARED, tool

    environment = {"VK_ICD_FILENAMES": driver(fp16=False), **os.environ}
    environment["PYTHONPATH"] = SHARED / "tools"
    python = tool("python", "judge").stdout.strip()
    reports = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [m if isinstance(m, Path) else Path(folder, str(i)) for i, m in enumerate(models)]
        for path, model in zip(paths, models, strict=True):
            if path is not model:
                path.write_bytes(model)
        for path, arrays in zip(paths, inputs, strict=False):
            np.savez(path.with_suffix(".npz"), **{f"arg{i}": x for i, x in enumerate(arrays)})
        while len(reports) < len(paths):
            done = subprocess.run(
                [python, "-P", __file__, folder, *["--run"] * run, *["--fp16"] * fp16],
                input=json.dumps([str(path) for path in paths[len(reports) :]]),
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
            assert Path(folder, "log").exists(), done.stderr
            reports += map(json.loads, done.stdout.splitlines())
            if len(reports) < len(paths) and done.returncode:
                log = _last_words(Path(folder, "log"))
                reports.append({"error": f"died with status {done.returncode}", "log": log})
    return reports


def _last_words(log):
    lines = log.read_text(errors="replace").splitlines()
    return [line for line in lines if line.strip() and not line.startswith("INFO")][-8:]


def _serve(folder, run, fp16):
    import judge

    log = Path(folder, "log")
    with os.fdopen(os.dup(1), "w") as answers:
        for path in json.load(sys.stdin):
            log.write_bytes(b"")
            result = Path(folder, "result")
            judge.work(judge.Request("gpu", Path(path), run, fp16, "", 300), log, result)
            report = json.loads(result.read_text())
            print(json.dumps({**report, "log": _last_words(log)}), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], "--run" in sys.argv, "--fp16" in sys.argv)
