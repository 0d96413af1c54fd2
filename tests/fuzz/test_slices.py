"""A few seeds of each fuzzer, in processes of their own: they fork, or cap their memory."""

import inspect
import os
import subprocess
import sys

import pytest

from fuzz.planted import BUGS
from support.reference import ROOT
from support.rules import REGISTRY


def fuzz(name, *arguments):
    line = [sys.executable, ROOT / "tests" / "fuzz" / f"{name}.py", *map(str, arguments)]
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    return subprocess.run(
        line, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
    )


def test_damaged_inputs():
    done = fuzz("damage", 1000)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'fields accepted'" in done.stdout
    assert "'fields refused'" in done.stdout


@pytest.mark.parametrize(("name", "count"), [("graphs", 60), ("programs", 24)])
def test_random_inputs(name, count, tmp_path):
    done = fuzz(name, count, "--keep", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"{count} {name}, ")


def test_planted_bugs_are_caught():
    """The others are in rules that few graphs need, so `make fuzz` looks for them."""
    done = fuzz("planted", "fuse-activation", "pack-is-concat-of-reshapes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("caught at seed") == 2


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.rule)
def test_each_bug_can_still_be_planted(bug):
    function = REGISTRY.rewrites[bug.rule].function
    assert bug.old in inspect.getsource(function.__globals__.get(bug.helper, function))
