"""Running `xtac run` as two tasks on the loopback interface."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager

from support.reference import BIN


@contextmanager
def two_tasks(program, inputs, folder, flags=((), ())):
    """Yield the processes. Task i writes `folder`/i.npz."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    with ExitStack() as stack:
        tasks = []
        for i, own in enumerate(flags):
            command = [BIN / "xtac", "run", program, "--inputs", inputs, "-o", folder / f"{i}.npz"]
            command += ["--coordinator", address, "--tasks", "2", "--task", str(i), *own]
            pipe = subprocess.PIPE
            tasks.append(
                stack.enter_context(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
            )
            stack.callback(tasks[-1].kill)
        yield tasks


def kill_one(program, inputs, folder, victim):
    """Kill a task in the midst of its steps, and return the other's status and messages."""
    endless = ["--steps", "1000000000", "--task-timeout", "4"]
    with two_tasks(program, inputs, folder, [endless] * 2) as tasks:
        assert "Gloo" in tasks[victim].stderr.readline()  # Its first collective has begun.
        tasks[victim].kill()
        _, messages = tasks[1 - victim].communicate(timeout=120)
        return tasks[1 - victim].returncode, messages
