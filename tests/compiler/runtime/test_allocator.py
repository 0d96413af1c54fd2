import platform
import subprocess
import sys

import pytest

FAULTS_OF_A_SECOND_BLOCK = """
import resource, sys
from xtac.compiler.runtime.allocator import keep_freed_memory
if sys.argv[1] == "keep":
    keep_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"x" * (64 << 20))
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the options are glibc's")
def test_a_large_block_is_mapped_only_once():
    kept, plain = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS_OF_A_SECOND_BLOCK, way]))
        for way in ("keep", "plain")
    )
    assert kept < plain / 4
