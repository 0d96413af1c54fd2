"""What a task would bind and dial. Nothing here opens a connection."""

import errno
import socket

import pytest

from xtac.compiler import CompileError, Task
from xtac.compiler.runtime.xla.addresses import Address, Route


@pytest.mark.parametrize(
    ("index", "listen", "listened", "dialled", "interface"),
    [
        (0, "", "127.0.0.1:4500", "127.0.0.1:4500", "127.0.0.1"),
        (1, "", "None", "127.0.0.1:4500", "127.0.0.1"),
        (0, "127.0.0.2:80", "127.0.0.2:80", "127.0.0.2:80", "127.0.0.2"),
        (1, "127.0.0.2:80", "None", "127.0.0.1:4500", "127.0.0.1"),
        (0, "0.0.0.0:80", "0.0.0.0:80", "127.0.0.1:80", "127.0.0.1"),
        (0, "[::]:80", "[::]:80", "[::1]:80", "127.0.0.1"),
    ],
)
def test_only_what_is_asked_for_is_bound(index, listen, listened, dialled, interface):
    route = Route.of(Task("127.0.0.1:4500", index, 2, listen=listen))
    assert (str(route.listened), str(route.dialled)) == (listened, dialled)
    assert route.interface() == interface


@pytest.mark.parametrize("code", [errno.EADDRNOTAVAIL, socket.EAI_NONAME])
def test_an_address_of_another_machine_points_to_the_flag(code, monkeypatch):
    def refuse(*address, **options):
        raise OSError(code, "refused")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(CompileError, match=r"127.0.0.1:4500: .*; behind NAT, .* with --listen"):
        Address("127.0.0.1", 4500).check_free()
