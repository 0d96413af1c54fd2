"""Two tasks that disagree on the number of steps."""

import numpy as np
import pytest

from support.tasks import two_tasks
from support.tf_programs import (
    REPLICATED,
    REPLICATED_INPUTS,
    assert_same,
    exported,
    replicated_results,
)

pytestmark = [pytest.mark.conformance, pytest.mark.slow]


def test_a_task_that_finishes_early_keeps_its_results(tmp_path):
    np.savez(tmp_path / "in.npz", **REPLICATED_INPUTS)
    job = exported(REPLICATED, tmp_path), tmp_path / "in.npz"
    with two_tasks(*job, tmp_path, [["--steps", "2"], []]) as tasks:
        messages = [task.communicate(timeout=200)[1] for task in tasks]
        assert [task.returncode for task in tasks] == [1, 0]
    assert "task 1 has finished, after fewer calls" in messages[0]
    assert_same(dict(np.load(tmp_path / "1.npz")), replicated_results(1))
