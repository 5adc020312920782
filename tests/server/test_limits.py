"""Large frames work. What is past a limit, or is not the protocol at all, is turned away and harms no other."""

import random
import socket
import struct
import subprocess
import sys

import numpy as np
import psutil
import pytest

import bridge
from bridge import errors
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.transport.address import Address
from bridge.transport.link import LinkClosedError
from tests.support.counting import Counter, Wide, zeros
from tests.support.raw import FLOATS, RawClient, hello
from tests.support.running import Threads, wait_until

LANES = ["grpc", "tcp"]


def connect(address):
    address = Address.parse(address)
    return socket.create_connection((address.host, address.port), 60)


def read_until_closed(sock):
    data = b""
    try:
        while more := sock.recv(4096):
            data += more
    except ConnectionResetError:
        pass
    return data


@pytest.mark.parametrize("lane", [*LANES, "shm"])
def test_frames_past_four_mebibytes_work_both_ways(server, serve, lane):
    serve(Wide(9_000_001), lane)
    env = bridge.GymEnv(server)
    env.reset()
    for step in (1, 2):
        observation, reward, *_ = env.step(np.full(9_000_001, step, np.uint8))
        assert (set(np.unique(observation)), reward) == ({step}, 10 + 9_000_001 * step)


def nested(depth):
    return pb.Space(tuple=pb.TupleSpace(spaces=[nested(depth - 1)])) if depth else FLOATS


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (hello(capacity=2**32 - 1), "4,294,967,295 agents and the limit is 1,048,576"),
        (hello(observation_space=nested(20)), "limit of 16"),
        (hello(observation_space=pb.Space(box={"dtype": pb.DTYPE_UINT8, "shape": [2**16] * 3})), "max_frame_bytes"),
        (hello(capacity=2**20, observation_space=pb.Space(multi_binary={"shape": [4096]})), "max_frame_bytes"),
        (hello(protocol_version=2), "upgrade envbridge"),
        (hello(capacity=0), "capacity 0"),
        (hello(observation_space=pb.Space()), "observation space of 'agent'"),
        (hello(arenas={"count": 3, "roster": [{"name": "a", "behavior": "agent"}]}), "seats in 3 arenas need 3"),
    ],
    ids=["agents", "nesting", "space", "batch", "version", "capacity", "no space", "roster"],
)
def test_a_hello_that_cannot_be_served_is_refused_with_the_reason(server, lane, message, reason):
    with RawClient(server, lane) as client:
        assert reason in client.greet(message).refusal.reason


def test_the_trainer_is_told_of_refusals_too():
    with bridge.Server("127.0.0.1:0", max_agents=3, connect_timeout=0.2) as server:
        with pytest.raises(errors.RefusedError, match="max_agents"):
            Threads(server).serve(Counter(4))
        with pytest.raises(errors.ConnectTimeoutError, match=r"Refused .*4 agents and the limit is 3"):
            bridge.VectorEnv(server)


@pytest.mark.parametrize("lane", LANES)
def test_connections_past_the_limit_are_refused(lane):
    with bridge.Server("127.0.0.1:0", max_connections=1) as server, RawClient(server) as first:
        assert first.greet(hello()).HasField("welcome")
        with RawClient(server, lane) as second:
            assert "limit of 1 (max_connections)" in second.greet(hello()).refusal.reason


def test_a_length_past_the_limit_is_refused_before_any_of_its_bytes_come(server):
    with connect(server.tcp_address) as sock:
        sock.sendall(b"ENVBRDG1\0\0\0" + struct.pack("<II", 2**30, 2**30))
        assert b"2,147,483,648 bytes is past the limit" in read_until_closed(sock)


def test_grpc_refuses_an_oversize_frame_without_taking_it_in():
    program = "import bridge; s = bridge.Server('127.0.0.1:0', max_frame_bytes=2**20); print(s.address); input()"
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        class Remote:
            address = process.stdout.readline().decode()

        def peak_kibibytes():
            with open(f"/proc/{process.pid}/status") as status:
                return int(status.read().partition("VmHWM:")[2].split()[0])

        before = peak_kibibytes() if psutil.LINUX else 0
        with RawClient(Remote, "grpc") as client:
            client.link.send(bytes(200 * 2**20), (), 0)
            with pytest.raises(errors.RefusedError, match="larger than max"):
                client.receive()
        assert not psutil.LINUX or peak_kibibytes() - before < 50 * 2**10
        process.communicate(b"\n")


@pytest.mark.parametrize("lane", LANES)
def test_a_tick_past_the_limit_is_an_error_at_both_ends(lane):
    class Chatty(Counter):
        def info(self, agent):
            return {"log": np.zeros(5000 * self.advances, np.uint8)}

    with bridge.Server("127.0.0.1:0", max_frame_bytes=4096) as server:
        threads = Threads(server)
        threads.serve(Chatty(), lane)
        env = bridge.GymEnv(server)
        env.reset()
        with pytest.raises(errors.SimulatorError, match="past the limit of 4,096"):
            env.step(0)
        assert isinstance(wait_until(lambda: threads.errors)[0], errors.LimitError)


def test_a_space_that_cannot_be_sent_is_an_error_before_dialling():
    with pytest.raises(errors.UsageError, match="not a space that can be sent"):
        bridge.client.run(Counter(observation_space=range(2)), "127.0.0.1:0")


def test_garbage_and_silence_on_either_port_are_dropped_and_the_others_never_notice():
    noise = random.Random(0).randbytes(2000)
    with bridge.Server("127.0.0.1:0", hello_timeout=2) as server:
        for lane in LANES:
            Threads(server).serve(Counter(), lane)
        envs = bridge.VectorEnv(server, 2)
        envs.reset()
        framed = b"ENVBRDG1\0\0\0" + struct.pack("<II", 100, 0) + noise
        sent = [
            (to, data) for to in (server.address, server.tcp_address) for data in (b"", noise, framed, b"GET /\n\n")
        ]
        peers = [connect(address) for address, _ in sent]
        for step, (peer, (_, data)) in enumerate(zip(peers, sent, strict=True), start=1):
            peer.sendall(data)
            assert envs.step(zeros(envs))[0][:, 2].tolist() == [step, step]
        for peer in peers:
            with peer:
                read_until_closed(peer)
        assert envs.step(zeros(envs))[0][:, 2].tolist() == [9, 9]
        assert len(server.pool.connections) == 2


@pytest.mark.parametrize("lane", LANES)
def test_a_first_message_that_is_not_hello_is_refused(server, lane):
    with RawClient(server, lane) as client:
        client.send(tick=pb.Tick(number=1))
        assert "must be Hello" in client.receive().refusal.reason
        with pytest.raises(LinkClosedError):
            client.receive()
