"""Where a task listens, and what it dials."""

from __future__ import annotations

import errno
import ipaddress
import os
import socket
from dataclasses import dataclass, replace

from xtac.compiler.runtime.request import Task
from xtac.passes.framework.diagnostics import CompileError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, what: str, text: str) -> Address:
        host, _, port = text.rpartition(":")
        if not host.strip("[]") or not port.isdecimal() or not 0 < int(port) < 1 << 16:
            raise CompileError(f"{what} must be like HOST:PORT; it is '{text}'")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    @property
    def is_wildcard(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_unspecified
        except ValueError:
            return False

    def numeric_host(self) -> str:
        return str(socket.getaddrinfo(self.host, self.port, self.family)[0][4][0])

    def check_free(self) -> None:
        """Raise `CompileError` unless this machine can listen here."""
        try:
            socket.create_server((self.host, self.port), family=self.family).close()
        except OSError as error:
            code = error.errno or 0  # The resolver's codes are negative.
            reason = os.strerror(code) if code > 0 else "the host's name is not known"
            if code == errno.EADDRNOTAVAIL or code < 0:
                reason += "; behind NAT, give an address of this machine with --listen"
            raise CompileError(f"cannot listen at {self}: {reason}") from None


@dataclass(frozen=True)
class Route:
    coordinator: Address
    listened: Address | None
    """Only task 0 has one."""

    @classmethod
    def of(cls, task: Task) -> Route:
        """Raises `CompileError`."""
        coordinator = Address.parse("the coordinator", task.coordinator)
        listened = Address.parse("the address to listen at", task.listen or task.coordinator)
        return cls(coordinator, listened if task.index == 0 else None)

    @property
    def dialled(self) -> Address:
        """Task 0 goes straight to its own service, since NAT may not lead back to its inside."""
        own = self.listened
        if own and own.is_wildcard:
            return replace(own, host="::1" if own.family == socket.AF_INET6 else "127.0.0.1")
        return own or self.coordinator

    def interface(self) -> str:
        """Return the one address of this machine at which its collectives listen."""
        if self.listened and not self.listened.is_wildcard:
            return self.listened.numeric_host()
        goal = self.coordinator
        try:
            with socket.socket(goal.family, socket.SOCK_DGRAM) as probe:
                probe.connect((goal.host, goal.port))  # This sends nothing.
                return str(probe.getsockname()[0])
        except OSError as error:
            raise CompileError(f"no interface leads to {goal}: {error.strerror}") from None
