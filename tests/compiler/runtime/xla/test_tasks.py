"""One program's replicas in two processes."""

import socket

import numpy as np
import pytest

from support.tasks import forwarding, free_port, kill_one, two_tasks
from support.tf_programs import (
    REPLICATED,
    REPLICATED_INPUTS,
    assert_same,
    exported,
    replicated_results,
)
from xtac.compiler import CompileError, Program, Task, load


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    np.savez(folder / "in.npz", **REPLICATED_INPUTS)
    return exported(REPLICATED, folder), folder / "in.npz"


def test_each_task_gets_the_results_and_variables_of_all_replicas_through_nat(job, tmp_path):
    inner = free_port()
    flags = [["--steps", "3", "--listen", f"127.0.0.1:{inner}"]] * 2
    with forwarding(inner) as (outer, passed), two_tasks(*job, tmp_path, flags, outer) as tasks:
        for i, task in enumerate(tasks):
            output, messages = task.communicate(timeout=200)
            assert task.returncode == 0 and "warning" not in messages, messages
            assert output.startswith("out0: 4 of float32")
            assert_same(dict(np.load(tmp_path / f"{i}.npz")), replicated_results(3))
    assert len(passed) == 1  # Task 0 does not go round by the outside.


@pytest.mark.parametrize("victim", [0, 1])
def test_a_task_that_dies_is_named(job, tmp_path, victim):
    status, messages = kill_one(*job, tmp_path, victim)
    assert status == 1
    assert f"error: task {1 - victim} stops, because task {victim} died" in messages
    assert not list(tmp_path.iterdir())


def test_a_task_that_fails_is_named_with_its_reason(job, tmp_path):
    np.savez(tmp_path / "few.npz", arg0=REPLICATED_INPUTS["arg0"])
    with two_tasks(*job, tmp_path, [[], ["--inputs", tmp_path / "few.npz"]]) as tasks:
        messages = [task.communicate(timeout=200)[1] for task in tasks]
        assert [task.returncode for task in tasks] == [1, 1]
    assert "task 0 stops, because task 1 failed: the input arg1 is not given" in messages[0]


def test_a_bad_place_in_a_job_is_refused():
    module = load(REPLICATED.encode())
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = f"127.0.0.1:{server.getsockname()[1]}"
        for task, message in (
            (Task("127.0.0.1", 0, 2), "must be like HOST:PORT"),
            (Task(taken, 1, 2, listen=":4500"), "to listen at must be like HOST:PORT"),
            (Task("127.0.0.1:1", 0, 2, listen=taken), f"cannot listen at {taken}: Address already"),
            (Task(taken, 2, 2), "must be from 0 to 1; it is 2"),
            (Task(taken, 0, 2), "cannot listen at .*: Address already in use"),
        ):
            with pytest.raises(CompileError, match=message):
                Program(module, task=task)
