"""Each way in which a simulator fails to come or to answer has its own error, and none is a hang."""

import socket
import sys
import time

import pytest

import bridge
from bridge import errors
from bridge.transport.address import Address
from tests.support.counting import Counter, Wide, zeros
from tests.support.raw import RawClient, hello
from tests.support.running import Threads, sim
from tests.support.systems import interpreter_of

LANES = ["grpc", "tcp"]


def failing(how, transport="auto"):
    return sim("tests.support.counting:Failing", "--arg", f"how={how}", transport=transport)


def step_three_times(envs):
    envs.reset()
    for _ in range(3):
        envs.step(zeros(envs))


def test_nobody_connects():
    with (
        bridge.Server("127.0.0.1:0", connect_timeout=0.2) as server,
        pytest.raises(errors.ConnectTimeoutError) as raised,
    ):
        bridge.VectorEnv(server, 2)
    for part in ("0 of 2 simulators", server.address, server.tcp_address, "connect_timeout"):
        assert part in str(raised.value)


def test_an_exit_is_noticed_without_any_deadline_and_shows_the_last_output():
    program = "for line in range(50): print('line', line)\nprint('no GPU \\x1b[31m'); raise SystemExit(7)"
    with pytest.raises(errors.SimulatorExitedError, match="exited with code 7") as raised:
        bridge.VectorEnv(launch=[sys.executable, "-c", program], connect_timeout=None)
    assert "\n    line 49\n    no GPU \\x1b[31m" in str(raised.value)
    assert "\n    line 3\n" not in str(raised.value)


def test_a_program_that_does_not_exist():
    with pytest.raises(errors.SimulatorExitedError, match=r"cannot start `\./no-such-game`"):
        bridge.GymEnv(launch="./no-such-game")


@pytest.mark.parametrize("lane", LANES)
def test_a_peer_that_connects_and_says_nothing(lane):
    with (
        bridge.Server("127.0.0.1:0", connect_timeout=1) as server,
        RawClient(server, lane),
        pytest.raises(errors.SilentSimulatorError, match="must send Hello"),
    ):
        bridge.VectorEnv(server)


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.slow
def test_a_simulator_that_stops_answering_is_reported_and_the_next_reset_replaces_it(lane):
    with bridge.VectorEnv(launch=failing("hang", lane), step_timeout=1) as envs:
        with pytest.raises(errors.SimulatorTimeoutError, match=r"(?s)stopped answering.*step_timeout.*about to hang"):
            step_three_times(envs)
        with pytest.raises(errors.UsageError, match=r"call reset\(\)"):
            envs.step(zeros(envs))
        assert envs.reset()[0].tolist() == [[0, 1, 0]]


def test_a_reset_has_its_own_deadline():
    with bridge.Server("127.0.0.1:0", reset_timeout=0.2) as server, RawClient(server) as client:
        client.greet(hello())
        with pytest.raises(errors.SimulatorTimeoutError, match=r"\(Reset\) in 0.2 s.*reset_timeout"):
            bridge.VectorEnv(server).reset()


def test_a_simulator_that_answers_but_never_has_a_row_is_not_a_hang():
    with bridge.Server("127.0.0.1:0", reset_timeout=1) as server:
        Threads(server).serve(Counter(initial_agents=0))
        with pytest.raises(errors.SimulatorTimeoutError, match="none had a row"):
            bridge.VectorEnv(server).reset()


@pytest.mark.parametrize("lane", LANES)
@pytest.mark.slow
def test_with_deadlines_off_a_simulator_may_stop_at_a_breakpoint(lane):
    with bridge.Server("127.0.0.1:0", step_timeout=None, keepalive=1) as server:
        (program,) = server.launch(sim("tests.support.counting:Counter", transport=lane))
        fleet = bridge.Fleet(server)
        fleet.reset()
        interpreter_of(program.pid).suspend()
        fleet.send({"agent": [1]})
        assert not fleet.recv(timeout=2.5).events
        interpreter_of(program.pid).resume()
        assert fleet.recv().agents()[0].rewards.tolist() == [11]


@pytest.mark.slow
def test_streams_survive_a_learner_that_pauses_for_longer_than_every_deadline():
    with bridge.Server("127.0.0.1:0", keepalive=1, step_timeout=2) as server:
        for lane in LANES:
            server.launch(sim("tests.support.counting:Counter", transport=lane))
        # Too large for the sockets' buffers, so that its sender is stuck for the whole pause.
        Threads(server).serve(Wide(30_000_000), labels={"size": "wide"}, keepalive=1)
        fleet, wide = bridge.Fleet(server), bridge.Fleet(server, labels={"size": "wide"})
        fleet.reset()
        wide.send({"agent": wide.reset().agents()[0].observations})
        fleet.send({"agent": [1, 2]})
        time.sleep(4)
        assert wide.recv().agents()[0].observations.min() == 1
        assert [rows.rewards[0] for rows in fleet.recv().agents()] == [11, 12]
        assert [rows.observations[0, 2] for rows in fleet.step({"agent": [0, 0]}).agents()] == [2, 2]


@pytest.mark.parametrize("lane", LANES)
def test_an_exception_in_a_simulator_reaches_the_trainer_as_text(lane):
    with bridge.VectorEnv(launch=failing("raise", lane)) as envs, pytest.raises(errors.SimulatorError) as raised:
        step_three_times(envs)
    assert "RuntimeError: the wheels came off \\x1b[2J" in str(raised.value)


@pytest.mark.parametrize("lane", LANES)
def test_a_simulator_that_says_goodbye_is_not_launched_again(server, lane):
    (program,) = server.launch(failing("quit", lane))
    with pytest.raises(errors.SimulatorExitedError, match="quit on purpose"):
        step_three_times(bridge.VectorEnv(server))
    assert program.restarts == 0


@pytest.mark.parametrize("which", ["address", "tcp_address"])
def test_a_port_that_is_taken(server, which):
    taken = Address.parse(getattr(server, which))
    for host in ("127.0.0.1", "localhost"):
        addresses = {"address": "127.0.0.1:0", "tcp_address": "127.0.0.1:0", which: f"{host}:{taken.port}"}
        with pytest.raises(errors.ListenError, match=f"cannot listen on {taken}.*port is taken"):
            bridge.Server(**addresses)


def test_a_rerun_rebinds_at_once(server, serve):
    for lane in LANES:
        serve(Counter(), lane)
    step_three_times(bridge.VectorEnv(server, 2))
    server.close()
    with bridge.Server(server.address, tcp_address=server.tcp_address) as again:
        assert (again.address, again.tcp_address) == (server.address, server.tcp_address)


def test_clients_ignore_a_proxy_unless_told_to_use_it(server):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {**dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], url), "no_proxy": ""}
        server.launch(sim("demo:corridor", transport="grpc"), env=variables)
        assert bridge.GymEnv(server).reset()[0].tolist() == [0]
        program = (
            "import bridge.client as c, tests.support.counting as t; c.run(t.Counter(), None, 'grpc', use_proxy=1)"
        )
        server.launch([sys.executable, "-c", program], env=variables)
        proxy.settimeout(60)
        with proxy.accept()[0] as dialled:
            assert dialled.recv(100).startswith(f"CONNECT {server.address}".encode())
