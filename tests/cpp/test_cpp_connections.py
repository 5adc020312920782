"""How the C++ SDK dials, and what happens when either end goes away."""

import contextlib
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import trustme

import bridge
from bridge import errors
from bridge.protocol.commands import Quit
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.transport.memory_files import NamedFile
from bridge.transport.shared_memory import SharedMemory
from tests.support import cpp
from tests.support.namespaces import run_offline
from tests.support.raw import tensor
from tests.support.running import wait_until

pytestmark = pytest.mark.heavy

BOTH_LANES = pytest.mark.parametrize("lane", ["grpc", "tcp"])
ACTIONS = np.zeros((2, 2))


def lane_of(server):
    return wait_until(lambda: list(server.pool.connections), "a connection")[0].link.lane


def assert_it_steps(server):
    with bridge.VectorEnv(server) as envs:
        start = envs.reset()[0]["place"][0, 1]
        assert envs.step(ACTIONS)[0]["place"].tolist() == [[0, start + 1], [1, start + 1]]


@pytest.fixture
def tls(tmp_path):
    authority, files = trustme.CA(), [tmp_path / name for name in ("both.pem", "both.pem", "ca.pem")]
    authority.issue_cert("127.0.0.1", "trainer.test").private_key_and_cert_chain_pem.write_to_path(files[0])
    authority.cert_pem.write_to_path(files[2])
    return bridge.Tls(*files)


def test_a_launched_simulator_takes_the_fastest_lane_and_ignores_proxies(server):
    unused = {"http_proxy": "http://127.0.0.1:1", "grpc_proxy": "http://127.0.0.1:1"}
    server.launch(cpp.program("faulty"))
    assert lane_of(server) == "shm"
    with bridge.Server("127.0.0.1:0") as other:
        other.launch(cpp.program("faulty", transport="grpc"), env=unused)
        assert_it_steps(other)


@pytest.mark.parametrize("failure", ["not_offered", "wrong_proof", "not_the_memory", "too_small", "unknown_kind"])
def test_shm_falls_back_to_tcp(server, monkeypatch, failure):
    def create(half):
        memory, offer = real(half)
        if failure == "not_the_memory":
            return memory, offer[:4] + struct.pack("<I", sys.__stderr__.fileno()) + offer[8:]
        if failure == "too_small":
            return memory, offer[:8] + struct.pack("<I", 2**31) + offer[12:]
        if failure == "unknown_kind":
            return memory, offer + b"\x09"
        return memory, offer[:-16] + bytes(16)

    real = SharedMemory.create
    monkeypatch.setattr(SharedMemory, "create", (lambda half: None) if failure == "not_offered" else create)
    with cpp.connected(server, "faulty", "shm"):
        assert lane_of(server) == "tcp"
        assert_it_steps(server)


def test_shm_works_as_macos_offers_it_and_leaves_no_name(server, monkeypatch):
    monkeypatch.setattr("bridge.transport.shared_memory.OWN_KIND", NamedFile)
    with cpp.connected(server, "echo", "shm", side=800) as process, bridge.VectorEnv(server) as envs:
        assert envs.reset()[0]["camera"][:, 400, 400, 0].tolist() == [1, 11, 21]
        assert lane_of(server) == "shm"
        mapped = [line for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines() if "/envbridge-" in line]
    assert mapped
    assert all(line.endswith("(deleted)") for line in mapped)


@pytest.mark.parametrize("lane", cpp.LANES)
def test_a_launched_simulator_gets_the_token_and_tls(tls, lane):
    with bridge.Server("127.0.0.1:0", tls=tls, token="s3cret") as server:
        server.launch(cpp.program("echo", transport=lane, side=800))
        with bridge.VectorEnv(server) as envs:
            assert envs.reset()[0]["camera"][:, 400, 400, 0].tolist() == [1, 11, 21]
            assert lane_of(server) == lane


@pytest.mark.parametrize("lane", ["grpc", "tcp"])
def test_a_launched_simulator_needs_only_a_certificate_that_a_ca_signed_for_another_host(tmp_path, lane):
    path = tmp_path / "public.pem"
    trustme.CA().issue_cert("trainer.test").private_key_and_cert_chain_pem.write_to_path(path)
    with bridge.Server("127.0.0.1:0", tls=bridge.Tls(path, path)) as server:
        server.launch(cpp.program("faulty", transport=lane))
        assert_it_steps(server)


def test_it_maps_about_as_much_shared_memory_as_its_frames_need(server):
    with cpp.connected(server, "faulty", "shm") as process:
        assert_it_steps(server)
        maps = psutil.Process(process.pid).memory_maps(grouped=False)
    assert 0 < sum(one.size for one in maps if "memfd:envbridge" in one.path) < 2**17


@BOTH_LANES
def test_a_wrong_token_or_certificate_ends_it_with_the_reason(tls, tmp_path, lane):
    trustme.CA().cert_pem.write_to_path(stranger := tmp_path / "stranger.pem")
    with bridge.Server("127.0.0.1:0", tls=tls, token="s3cret") as server:
        good = {**cpp.address_of(server, lane), "token": "s3cret", "tls_ca": tls.ca}
        for change, message in (
            ({"token": "guess"}, "the token is missing or wrong"),
            ({"tls_ca": stranger}, "is not trusted"),
            ({"tls_name": "other.test"}, "is not trusted"),
            ({"tls_ca": "", "connect_timeout": 0}, "cannot reach a server"),
        ):
            with cpp.running(cpp.program("faulty", **{**good, **change}), cpp.FAILED) as process:
                pass
            assert message in process.output
        with cpp.connected(server, "faulty", lane, token="s3cret", tls_ca=tls.ca, tls_name="trainer.test"):
            assert_it_steps(server)


TRAINER = """
import sys, time, numpy as np, bridge
server = bridge.Server(sys.argv[1], tcp_address=sys.argv[2])
launched = server.launch(sys.argv[3:]) if sys.argv[3:] else []
envs = bridge.VectorEnv(server)
envs.reset()
print(*[one.pid for one in launched], server.address, server.tcp_address, flush=True)
while True:
    envs.step(envs.action_space.sample())
"""


@contextlib.contextmanager
def doomed_trainer(*arguments):
    with subprocess.Popen([sys.executable, "-c", TRAINER, *arguments], stdout=subprocess.PIPE, text=True) as trainer:
        try:
            yield trainer
        finally:
            trainer.kill()


@pytest.mark.parametrize("lane", cpp.LANES)
def test_it_dials_before_the_trainer_starts_and_again_after_it_is_killed(lane):
    with socket.socket() as first, socket.socket() as second:
        # Bound but not listening: dialling is refused, and only a server that reuses addresses can have the ports.
        for held in (first, second):
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
        for_grpc, for_tcp = (f"127.0.0.1:{held.getsockname()[1]}" for held in (first, second))
        with cpp.running(cpp.program("echo", transport=lane, address=for_grpc if lane == "grpc" else for_tcp)) as game:
            assert "dialling until one answers" in game.stderr.readline()
            with doomed_trainer(for_grpc, for_tcp) as trainer:
                assert for_grpc in trainer.stdout.readline()
            assert "the trainer went away" in game.stderr.readline()
            with bridge.Server(for_grpc, tcp_address=for_tcp) as server, bridge.Fleet(server) as fleet:
                assert fleet.reset().agents()[0].info["releases"][0] == 1
                assert game.poll() is None
                fleet.members[0].connection.send(Quit(), None)


def test_a_launched_simulator_ends_with_a_killed_trainer():
    with doomed_trainer("127.0.0.1:0", "127.0.0.1:0", *cpp.program("echo")) as trainer:
        game = psutil.Process(int(trainer.stdout.readline().split()[0]))
    wait_until(lambda: not game.is_running() or game.status() == psutil.STATUS_ZOMBIE, "the simulator to end")


@BOTH_LANES
def test_with_a_launchers_variables_it_does_not_redial(server, lane):
    given = {"ENVBRIDGE_ADDRESS": server.address, "ENVBRIDGE_TCP_ADDRESS": server.tcp_address, "ENVBRIDGE_INDEX": "7"}
    with cpp.running(cpp.program("faulty", transport=lane), env={**os.environ, **given}) as process:
        (connection,) = wait_until(lambda: list(server.pool.connections), "a connection")
        assert connection.spec.launch_index == 7
        connection.link.close()
    assert "stopped: the trainer went away" in process.output


@pytest.mark.parametrize("lane", cpp.LANES)
def test_a_killed_simulator_truncates_its_episodes_and_is_relaunched(server, lane):
    (launched,) = server.launch(cpp.program("faulty", transport=lane))
    with bridge.VectorEnv(server) as envs:
        envs.reset()
        assert [envs.step(ACTIONS)[0]["place"][0, 1] for _ in range(3)] == [1, 2, 3]
        psutil.Process(launched.pid).kill()
        *_, truncated, info = envs.step(ACTIONS)
        assert truncated.all()
        assert info["end_reason"].tolist() == ["simulator_lost"] * 2
        assert envs.step(ACTIONS)[0]["place"].tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize(("lane", "fault"), [("grpc", "close"), ("tcp", "close"), ("shm", "close_inside")])
def test_a_goodbye_reaches_the_trainer(lane, fault):
    with bridge.Server("127.0.0.1:0") as server:
        server.launch(cpp.program("faulty", transport=lane, fault=fault))
        with bridge.VectorEnv(server) as envs:
            envs.reset()
            with pytest.raises(errors.BridgeError, match="the player left"):
                [envs.step(ACTIONS) for _ in range(5)]


VANISHING = """
import subprocess, sys, time
import bridge
from tests.support import cpp
from tests.support.running import wait_until

server = bridge.Server("127.0.0.1:0", keepalive=None)
command = cpp.program("fake_robot", **cpp.address_of(server, sys.argv[1]), redial=0, keepalive=2)
robot = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1)
fleet = bridge.Fleet(server)
fleet.reset()
fleet.send({"agent": [[1.0]]})
time.sleep(0.2)
subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
print(1, file=robot.stdin)
sys.exit(robot.wait(60))
"""


@BOTH_LANES
def test_a_trainer_that_vanishes_with_a_tick_on_its_way_is_found(lane):
    cpp.build()
    result = run_offline([sys.executable, "-c", VANISHING, lane])
    assert result.returncode == 0, result.stderr
    assert "stopped: the trainer went away" in result.stdout


def framed(**kind):
    message = pb.ExchangeResponse(**kind).SerializeToString()
    return struct.pack("<II", len(message), 0) + message


def step_with(**actions):
    column = pb.Column(tensor=tensor(ACTIONS, np.float32))
    return framed(command=pb.Command(number=2, step=pb.Step(actions=[{"count": 2, "actions": [column], **actions}])))


WELCOME = b"ENVBRDG1\0\0\0" + framed(welcome=pb.Welcome(protocol_version=1, max_frame_bytes=2**16))
RESET = WELCOME + framed(command=pb.Command(number=1, reset=pb.Reset(everything=True)))
PLANNED_WELCOME = framed(
    welcome=pb.Welcome(protocol_version=1, max_frame_bytes=2**16, capabilities=[pb.CAPABILITY_PLANNED_FRAMES])
)


def planned_step(orders, rest=b"", float_size=0):
    attachment = struct.pack("<QBB", 1, 0, float_size) + bytes(orders) + rest
    return b"ENVBRDG1\0\0\0" + PLANNED_WELCOME + struct.pack("<II", 0, len(attachment)) + attachment


BAD_SERVERS = {
    "a planned step is shorter": planned_step([1, 2 | 8], bytes(15)),
    "a planned step is longer": planned_step([1, 0], bytes(9)),
    "changed the actions' dtype": planned_step([0, 0], float_size=8),
    "does not speak envbridge's tcp lane": b"HTTP/1.1 400 Bad Request\r\n",
    "a reset of everything must come first": WELCOME + step_with(),
    "is past the limit of 65536": WELCOME + struct.pack("<II", 2**30, 2**30),
    "not a protobuf message": WELCOME + struct.pack("<II", 2, 0) + b"\x1a\x7f",
    "no command that this client knows": WELCOME + framed(command=pb.Command(number=1)),
    "refused this simulator: ?[2Jbye": WELCOME + framed(refusal=pb.Refusal(reason="\x1b[2Jbye")),
    "for agents that it does not have": RESET + step_with(ids=tensor([0, 2], np.uint32)),
    "is not 1 rows of float32 [2]": RESET + step_with(count=1),
    "a behavior that does not exist": RESET + step_with(behavior=1),
    "agents or arenas that don't exist": RESET + framed(command={"number": 2, "step": {"truncate": {"arenas": [0]}}}),
}


@pytest.mark.parametrize("message", BAD_SERVERS)
def test_a_server_that_breaks_the_protocol_is_blamed(message):
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as peers:
        command = cpp.program("faulty", transport="tcp", address=f"127.0.0.1:{listener.getsockname()[1]}")
        with cpp.running(command, cpp.FAILED) as process:
            peers.enter_context(listener.accept()[0]).sendall(BAD_SERVERS[message])
    assert message in process.output
