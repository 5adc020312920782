"""A link takes memory, address space and descriptors in proportion to what it carries."""

import contextlib
import os
import socket
import struct
import sys
import tracemalloc

import pytest

import bridge
from bridge import Fleet, Server, errors
from bridge.transport.address import Address
from bridge.transport.shared_memory import SharedMemory
from bridge.transport.socket_link import SocketLink
from tests.support.counting import Counter, Wide

needs_memfd = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has memfd and /proc")
needs_descriptor_limit = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on descriptors")


def shared_bytes():
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "memfd:envbridge" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@needs_memfd
@pytest.mark.parametrize("size", [1, 1_000_000])
def test_both_ends_map_about_what_their_frames_need(server, serve, size):
    before = shared_bytes()
    serve(Wide(size), "shm")
    env = bridge.GymEnv(server)
    observation, _ = env.reset()
    assert env.step(observation + 1)[1] == 10 + size
    assert shared_bytes() - before < 2**17 + 8 * size


@needs_memfd
def test_the_file_is_as_long_as_the_first_released_clients_expect():
    memory, offer = SharedMemory.create(2**20)
    descriptor = struct.unpack_from("<III", offer)[1]
    assert os.fstat(descriptor).st_size == 2 * 2**20 + 3 * 2**14
    memory.close()


def test_a_header_alone_takes_no_memory():
    near, far = socket.socketpair()
    with near, far:
        link = SocketLink(near, "", 2**28, None, None)
        far.sendall(struct.pack("<II", 0, 2**28) + bytes(100_000))
        tracemalloc.start()
        assert link.receive(0) is None
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2**20


@needs_memfd
def test_a_closed_link_holds_no_descriptor_of_its_memory(server, serve):
    def count():
        return sum("memfd:envbridge" in os.path.realpath(entry) for entry in os.scandir("/proc/self/fd"))

    before = count()
    serve(Counter(), "shm")
    assert count() == before + 2
    server.close()
    assert count() <= before + 1


@contextlib.contextmanager
def no_descriptors_left():
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@needs_descriptor_limit
@pytest.mark.parametrize("port", ["address", "tcp_address"])
def test_simulators_that_cannot_be_accepted_for_lack_of_descriptors_are_not_blamed(port):
    with Server("127.0.0.1:0", connect_timeout=0.2) as server, socket.socket() as peer, no_descriptors_left():
        peer.connect(("127.0.0.1", Address.parse(getattr(server, port)).port))
        with pytest.raises(errors.BridgeError, match="too many open files") as raised:
            Fleet(server)
    assert "Start a simulator" not in str(raised.value)


@needs_descriptor_limit
def test_a_server_that_cannot_listen_for_lack_of_descriptors_says_so():
    with no_descriptors_left(), pytest.raises(errors.ListenError, match="ulimit -n"):
        Server("127.0.0.1:0")
