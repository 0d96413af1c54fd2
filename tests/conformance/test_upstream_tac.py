"""TensorFlow's own lit tests for TAC."""

import pytest

from support.reference import BIN, SHARED, tool

pytestmark = pytest.mark.conformance


def test_every_case_passes():
    done = tool("upstream_lit", SHARED / "upstream-lit" / "tac", "--bin", BIN, "--min-share", 1)
    assert done.returncode == 0, done.stdout + done.stderr
