import os
import subprocess
import sys

from support.reference import ROOT


def test_a_slice_of_the_damaged_inputs():
    """In a process of its own, since it caps its memory."""
    line = [sys.executable, ROOT / "tests" / "fuzz" / "damage.py", "1000"]
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    done = subprocess.run(
        line, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'fields accepted'" in done.stdout
    assert "'fields refused'" in done.stdout
