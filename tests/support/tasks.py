"""Running `xtac run` as two tasks on the loopback interface."""

import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

from support.reference import BIN


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def forwarding(port):
    """Stand in for NAT in front of `port`. Yield the outer port, and the connections through it."""
    passed = []

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
                passed.append(self.client_address)
                threading.Thread(target=copy, args=(self.request, inner), daemon=True).start()
                copy(inner, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1], passed
        finally:
            server.shutdown()


@contextmanager
def two_tasks(program, inputs, folder, flags=((), ()), port=None):
    """Yield the processes. Task i writes `folder`/i.npz."""
    address = f"127.0.0.1:{port or free_port()}"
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
