"""Arm's TOSA tools, from the environment that the shared tools install."""

import os
import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def environment(name):
    command = ["bash", SHARED / "tools" / "run", "python", name]
    python = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return Path(python).parents[1]


@pytest.fixture(scope="module", autouse=True)
def arm_tools():
    """The programs themselves start much faster than the scripts that the wheel wraps them in."""
    (folder,) = environment("tosa").glob("lib/*/site-packages/tosa_tools/bin")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield
