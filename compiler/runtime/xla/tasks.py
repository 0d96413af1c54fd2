"""Running the replicas of one program in several processes, under JAX's coordination service."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from xtac.compiler.runtime.processes import start_apart
from xtac.compiler.runtime.request import Task
from xtac.compiler.runtime.xla.addresses import Address, Route
from xtac.compiler.runtime.xla.devices import first_line, jax_module
from xtac.dialects.elements import from_array, from_buffer, to_array, to_buffer
from xtac.dialects.tensors import dtype_kind, tensor_type
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.store import Variable
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.passes.framework.diagnostics import CompileError

_T = TypeVar("_T")

_JOIN_TIMEOUTS = 6  # Tasks may start this many timeouts apart.
_MARGIN = 5  # The seconds, beyond the timeout, within which a death is noticed.
_POLL = 0.1
_FOREVER_MS = (1 << 31) - 1

# jaxlib aborts every task the moment that the service goes, and names none. So the service has a
# process of its own, which outlives task 0 by long enough to tell the others that task 0 died.
_SERVICE = """
import os, sys, time
from jaxlib import _jax
address, tasks, timeout, linger = sys.argv[1], *map(int, sys.argv[2:])
service = _jax.get_distributed_runtime_service(address, tasks, timeout, 1 << 20, recoverable=True)
time.sleep(0 if sys.stdin.read() else linger)
os._exit(0)
"""


def _in_background(work: Callable[[], _T]) -> Future[_T]:
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _check(task: Task) -> None:
    if not 0 <= task.index < task.count:
        raise CompileError(f"the task must be from 0 to {task.count - 1}; it is {task.index}")
    if task.timeout < 1:
        raise CompileError(f"the timeout must be at least 1 s; it is {task.timeout}")


def _start_service(task: Task, address: Address) -> subprocess.Popen[bytes]:
    address.check_free()  # gRPC would share the port with an earlier job.
    numbers = (task.count, task.timeout, task.timeout + 2 * _MARGIN)
    command = [sys.executable, "-c", _SERVICE, str(address), *map(str, numbers)]
    quiet = subprocess.DEVNULL
    return start_apart(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)


class Job:
    """This task's connection to the others. Every task must make the same calls."""

    def __init__(self, task: Task) -> None:
        _check(task)
        self._route = route = Route.of(task)
        self._task, self._jax = task, jax_module("jaxlib._jax")
        self._service = route.listened and _start_service(task, route.listened)
        self._client = self._jax.get_distributed_runtime_client(
            str(route.dialled),
            task.index,
            init_timeout=1 << 20,
            heartbeat_timeout=task.timeout,
            shutdown_on_destruction=False,
        )
        self._calls = self._gathers = 0
        self._is_open, self._last_sent = True, ""
        patience = _JOIN_TIMEOUTS * task.timeout
        if not wait([_in_background(self._client.connect)], patience).done:
            who = f"task {1 - task.index}" if task.count == 2 else "some task"
            if self._service:
                self._service.kill()
            raise CompileError(f"{who} did not join at {task.coordinator} within {patience} s")
        self._failure = _in_background(self._watch)

    def share_of(self, replicas: int) -> range:
        each, rest = divmod(replicas, self._task.count)
        if rest:
            raise CompileError(f"{self._task.count} tasks cannot share {replicas} replicas equally")
        return range(each * self._task.index, each * (self._task.index + 1))

    def client(self, platform: str, replicas: int) -> Any:
        """Return XLA's client for the devices of all tasks, or None if JAX's default is that."""
        task = self._task
        if platform != "cpu":
            state = jax_module("jax._src.distributed").global_state
            state.client, state.process_id, state.num_processes = (
                self._client,
                task.index,
                task.count,
            )
            return None
        collectives = self._jax.make_gloo_tcp_collectives(self._client, self._route.interface())
        return jax_module("jaxlib.xla_client").make_cpu_client(
            distributed_client=self._client,
            node_id=task.index,
            num_nodes=task.count,
            collectives=collectives,
            num_devices=len(self.share_of(replicas)),
        )

    def _ended(self) -> dict[int, Any]:
        """A task leaves its error, its number of calls, or None if another made it stop."""
        entries = self._client.key_value_dir_get("xtac/ended")
        return {int(key.rpartition("/")[2]): json.loads(value) for key, value in entries}

    def _watch(self) -> str:
        """Return why the job cannot go on, or nothing once every task has ended."""
        tasks = list(range(self._task.count))
        try:
            while True:
                alive, ended = self._client.get_live_nodes(tasks), self._ended()
                for task, end in sorted(ended.items()):
                    if isinstance(end, str):
                        return f"task {task} failed: {end}"
                    if end is not None and end < self._calls:
                        return f"task {task} has finished, after fewer calls"
                if dead := [task for task in tasks if task not in alive and task not in ended]:
                    return f"task {dead[0]} died: it was silent for {self._task.timeout} s"
                if len(ended) == len(tasks):
                    return ""
                time.sleep(_POLL)
        except RuntimeError as error:
            return f"task 0's coordination service is lost: {first_line(error)}"

    def guard(self, work: Callable[[], _T]) -> _T:
        """Do `work`, unless another task fails first. A failure here stops the others."""
        if not self._is_open:
            raise CompileError("this task has left its job")
        self._calls += 1
        outcome = _in_background(work)
        try:
            either: list[Future[Any]] = [outcome, self._failure]
            wait(either, return_when=FIRST_COMPLETED)
            if outcome.done() and (error := outcome.exception()):
                # A collective breaks as soon as a peer dies, before the service knows which.
                is_collective = "gloo" in str(error).lower()
                wait([self._failure], self._task.timeout + _MARGIN if is_collective else 0)
            if outcome.done() and not (outcome.exception() and self._failure.done()):
                return outcome.result()
        except BaseException as error:
            self.fail(error)
            raise
        self._leave(None)
        raise CompileError(f"task {self._task.index} stops, because {self._failure.result()}")

    def fail(self, error: BaseException) -> None:
        """Stop the other tasks, which repeat the message."""
        if self._is_open:
            self._leave(first_line(error) or type(error).__name__)

    def close(self) -> None:
        """Wait until every task has made its calls."""
        if self._is_open and (failure := self._leave(self._calls)):
            raise CompileError(f"task {self._task.index} stops, because {failure}")

    def _leave(self, end: int | str | None) -> str:
        self._is_open, failure = False, ""
        with suppress(RuntimeError):
            self._client.key_value_set(f"xtac/ended/{self._task.index}", json.dumps(end))
            failure = self._failure.result()
            if self._service:  # The others need it until they have left.
                tasks = list(range(self._task.count))

                def outwait() -> None:
                    while len(self._client.get_live_nodes(tasks)) > 1:
                        time.sleep(_POLL)

                wait([_in_background(outwait)], self._task.timeout + _MARGIN)
            self._client.shutdown()
        if self._service:
            self._service.communicate(b"done")
        return failure

    def gather(self, rows: Sequence[Values]) -> list[Values]:
        """Return the rows of all tasks, in order. They pass through the service."""
        self._gathers += 1
        keys = [f"xtac/values/{self._gathers}/{task}" for task in range(self._task.count)]
        own = keys[self._task.index]
        self._client.key_value_set_bytes(own, _encoded(rows))
        found = [
            rows
            if key == own
            else _decoded(self._client.blocking_key_value_get_bytes(key, _FOREVER_MS))
            for key in keys
        ]
        if self._last_sent:  # Every task has sent again, so each has read it.
            self._client.key_value_delete(self._last_sent)
        self._last_sent = own
        return [row for part in found for row in part]


def _encoded(rows: Sequence[Values]) -> bytes:
    """A line of JSON, then the tensors' bytes."""
    buffers = []

    def entry(value: Any) -> Any:
        if value is None or isinstance(value, Variable):
            return value and value.name
        if not isinstance(value, Tensor):
            raise ValueError("a list cannot pass from one task to another")
        buffers.append(bytes(to_buffer(from_array(value.known()))))
        return [dtype_kind(value.dtype), value.shape, len(buffers[-1])]

    header = json.dumps([list(map(entry, row)) for row in rows])
    return b"".join([header.encode(), b"\n", *buffers])


def _decoded(message: bytes) -> list[Values]:
    header, _, data = message.partition(b"\n")
    rest = memoryview(data)

    def value(entry: Any) -> Any:
        nonlocal rest
        if not isinstance(entry, list):
            return entry and Variable(entry)
        kind, shape, size = entry
        elements, rest = from_buffer(tensor_type(kind, shape), bytes(rest[:size])), rest[size:]
        return constant(to_array(elements))

    return [list(map(value, row)) for row in json.loads(header)]
