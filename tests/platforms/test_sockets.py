"""A port that is taken, and more sockets than Windows can wait on."""

import contextlib
import errno
import socket
import types

import pytest

import bridge
from bridge.errors import ListenError
from bridge.transport import tcp, watcher
from bridge.transport.address import Address
from bridge.transport.socket_link import SocketLink
from tests.support.systems import IS_WINDOWS


@pytest.mark.parametrize("port", ["address", "tcp_address"])
def test_a_taken_port_is_reported_in_the_systems_own_words(port):
    with socket.create_server(("127.0.0.1", 0)) as holder, socket.socket() as second:
        with pytest.raises(OSError, match=str(errno.EADDRINUSE)) as taken:
            second.bind(holder.getsockname())
        addresses = {"address": "127.0.0.1:0", "tcp_address": "127.0.0.1:0", port: str(Address(*holder.getsockname()))}
        with pytest.raises(ListenError) as caught:
            bridge.Server(**addresses)
    assert f"lane: {taken.value.strerror.rstrip('.')}. If the port is taken" in str(caught.value)


def test_a_wildcard_is_refused_if_its_port_on_loopback_is_taken(monkeypatch):
    monkeypatch.setattr(tcp, "sys", types.SimpleNamespace(platform="darwin"))
    with socket.create_server(("127.0.0.1", 0)) as holder:
        wildcard = Address("0.0.0.0", holder.getsockname()[1])
        with pytest.raises(ListenError, match=r"cannot listen on 127\.0\.0\.1"):
            tcp.check_loopback_is_free(wildcard, "tcp")
    tcp.check_loopback_is_free(wildcard, "tcp")


def test_a_frame_is_noticed_on_any_of_more_links_than_one_wait_takes(monkeypatch):
    if not IS_WINDOWS:
        monkeypatch.setattr(watcher, "_MOST_WATCHED", 5)
    with contextlib.ExitStack() as stack:
        pairs = [list(map(stack.enter_context, socket.socketpair())) for _ in range(watcher._MOST_WATCHED + 10)]
        links = [SocketLink(near, "", 1024, None, None) for near, _ in pairs]
        watching = stack.enter_context(contextlib.closing(watcher.Watcher()))
        for index in (-1, 0):
            pairs[index][1].sendall(bytes(8))
            found = []
            while not found:
                found = [link for link in watching.wait(links, 600) if link.receive(0)]
            assert found == [links[index]]
