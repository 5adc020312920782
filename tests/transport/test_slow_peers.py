"""Deadlines hold against a peer that never stops but never finishes. Each peer here outlasts its test."""

import contextlib
import socket
import struct
import threading

import pytest

import bridge
from bridge import errors
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.transport.address import Address
from bridge.transport.handshake import MAGIC, Handshake
from bridge.transport.keepalive import has_vanished
from bridge.transport.socket_link import SocketLink
from tests.support.raw import added, batch, hello
from tests.support.running import wait_until


@pytest.fixture
def sockets():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    with near, far:
        yield near, far


@contextlib.contextmanager
def repeating(action):
    """Calls `action` every few milliseconds during the block, until its socket fails."""
    stop = threading.Event()

    def repeat():
        with contextlib.suppress(OSError):
            while not stop.wait(0.005):
                action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def frame(**kind):
    message = pb.ExchangeRequest(**kind).SerializeToString()
    return struct.pack("<II", len(message), 0) + message


def test_receive_returns_while_a_frame_trickles_and_loses_none_of_it(sockets):
    near, far = sockets
    link = SocketLink(near, "", 2**20, None, None)
    far.sendall(struct.pack("<II", 0, 2**16))
    sent = []
    with repeating(lambda: sent.append(far.send(b"x"))):
        for timeout in (0, 0.01, 60):
            assert link.receive(timeout) is None
    threading.Thread(target=far.sendall, args=(b"x" * 2**16,), daemon=True).start()
    assert sent
    assert wait_until(lambda: link.receive(0.1)) == (b"", b"x" * 2**16)


def test_send_gives_up_on_a_peer_that_reads_slowly(sockets):
    near, far = sockets
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**15)
    link = SocketLink(near, "", 2**26, None, None)
    with repeating(lambda: far.recv(2**15)), pytest.raises(TimeoutError):
        link.send(b"", [bytes(2**25)], 2**25, 0.2)


def test_a_client_gives_up_on_a_preamble_that_trickles(sockets):
    near, far = sockets
    far.sendall(struct.pack("<8sBH", MAGIC, 2, 60_000))
    with repeating(lambda: far.send(b"x")), pytest.raises(TimeoutError):
        Handshake(near, 0.2).ask("", wants_memory=False)


@pytest.mark.parametrize(
    "opening",
    [struct.pack("<8sBH", MAGIC, 0, 60_000), struct.pack("<8sBHII", MAGIC, 0, 0, 60_000, 0)],
    ids=["token", "hello"],
)
def test_the_server_drops_a_peer_whose_opening_trickles(opening):
    with bridge.Server("127.0.0.1:0", hello_timeout=0.2) as server:
        with socket.create_connection(("127.0.0.1", Address.parse(server.tcp_address).port), 30) as peer:
            peer.sendall(opening)
            with repeating(lambda: peer.send(b"x")), contextlib.suppress(ConnectionResetError):
                while peer.recv(1000):
                    pass
        assert not server.stats().simulators


def test_a_tick_that_trickles_misses_the_step_timeout():
    with (
        bridge.Server("127.0.0.1:0", step_timeout=0.3) as server,
        socket.create_connection(("127.0.0.1", Address.parse(server.tcp_address).port)) as peer,
    ):
        peer.sendall(struct.pack("<8sBH", MAGIC, 0, 0) + frame(hello=hello()))
        envs = bridge.VectorEnv(server)
        peer.sendall(frame(tick=pb.Tick(number=1, command=1, events=[added(0, 1), batch()])))
        envs.reset()
        peer.sendall(struct.pack("<II", 60_000, 0))
        with repeating(lambda: peer.send(b"x")), pytest.raises(errors.SimulatorTimeoutError):
            envs.step([0, 0])


def test_a_system_that_says_little_of_a_connection_is_not_taken_for_a_vanished_peer():
    class Emulated(socket.socket):
        def getsockopt(self, *option):
            return b"\xff" * 4

    with Emulated() as sock:
        assert not has_vanished(sock, 1)
