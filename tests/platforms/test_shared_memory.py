"""Every kind of shared memory carries frames, is its user's alone, and leaves no name behind."""

import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bridge
from bridge.transport import shared_memory
from bridge.transport.address import Address
from bridge.transport.handshake import MAGIC
from bridge.transport.memory_files import KINDS, NamedFile, SealedFile
from bridge.transport.shared_memory import SharedMemory
from tests.support.counting import Wide
from tests.support.running import wait_until

sees_names = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists POSIX shared memory, in /dev/shm")


@pytest.fixture(params=KINDS.values(), ids=lambda kind: kind.__name__)
def kind(request, monkeypatch):
    monkeypatch.setattr(shared_memory, "OWN_KIND", request.param)
    if request.param is SealedFile and sys.platform != "linux":
        pytest.skip("only Linux has memfd")


@pytest.fixture
def named(monkeypatch):
    monkeypatch.setattr(shared_memory, "OWN_KIND", NamedFile)


def path_of(offer):
    return Path("/dev/shm/envbridge-{:08x}{:08x}".format(*struct.unpack_from("<II", offer)))


def test_large_frames_reach_a_simulator_and_come_back(kind, server, serve):
    serve(Wide(100_000), "shm")
    assert [connection.link.lane for connection in server.pool.connections] == ["shm"]
    env = bridge.GymEnv(server)
    observation, _ = env.reset()
    assert env.step(observation + 1)[1] == 10 + 100_000


def test_frames_stay_whole_as_the_mapping_grows(kind):
    server, offer = SharedMemory.create(2**22 + 3)
    client = SharedMemory.attach(offer)
    for size in (10, 70_000, 5, 2**22 - 5):
        for sender, receiver in [(server, client), (client, server)]:
            parts = [os.urandom(size), np.zeros((0, 3)), np.ones((2, 2), np.float16)]
            sender.write(parts, size + 8)
            assert bytes(receiver.read(size + 8)) == b"".join(parts)
    server.close()
    client.close()


def test_another_process_reads_and_writes_past_two_gibibytes(kind):
    client = """
import sys
from bridge.transport.shared_memory import SharedMemory
memory = SharedMemory.attach(bytes.fromhex(sys.argv[1]))
memory.write([bytes(memory.read(5)).upper()], 5)
"""
    memory, offer = SharedMemory.create(2**31 - 1)
    memory.write([b"hello"], 5)
    subprocess.run([sys.executable, "-c", client, offer.hex()], check=True)
    assert memory.read(5) == b"HELLO"
    memory.close()


@pytest.mark.parametrize("fault", ["proof", "kind", "short", "closed"])
def test_an_offer_that_is_not_good_is_declined(kind, fault):
    memory, offer = SharedMemory.create(1024)
    if fault == "closed":
        memory.close()
    changed = {"proof": offer[:12] + bytes(16) + offer[28:], "kind": offer[:28] + b"\x09", "short": offer[:27]}
    assert SharedMemory.attach(changed.get(fault, offer)) is None
    memory.close()


@sees_names
def test_the_client_removes_the_name_so_the_server_may_be_killed(named):
    memory, offer = SharedMemory.create(1024)
    assert path_of(offer).stat().st_mode & 0o077 == 0
    SharedMemory.attach(offer).close()
    assert not path_of(offer).exists()
    memory.close()


@sees_names
@pytest.mark.parametrize("answer", [b"", b"\x00", b"\x01"], ids=["killed", "declines", "accepts"])
def test_the_server_removes_the_name_whatever_the_client_does(named, server, answer):
    with socket.create_connection(("127.0.0.1", Address.parse(server.tcp_address).port)) as client:
        client.sendall(MAGIC + b"\x01\x00\x00")
        path = path_of(client.recv(11 + 29, socket.MSG_WAITALL)[11:])
        assert path.exists()
        client.sendall(answer)
        if not answer:
            client.close()
        wait_until(lambda: not path.exists(), "the name to go")
