"""Tokens, TLS, redialling, and the death of either side."""

import contextlib
import os
import socket
import subprocess
import sys

import psutil
import pytest
import trustme

import bridge
from bridge.errors import BridgeError
from tests.support.godot import counter, run, stage

pytestmark = pytest.mark.heavy

TRAINER = """
import sys, bridge
server = bridge.Server("127.0.0.1:0", tcp_address=sys.argv[1])
print(server.tcp_address, flush=True)
env = bridge.GymEnv(server, parameters={"lives": 9})
env.reset()
print("training", flush=True)
while True:
    env.step(0)
"""


@contextlib.contextmanager
def started(command, **variables):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env={**os.environ, **variables}, **output) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, words):
    lines = []
    for line in process.stdout:
        if words in line:
            return line.strip()
        lines.append(line)
    pytest.fail(f"it ended without saying {words!r}:\n{''.join(lines)}")


def endless_game(**settings):
    return stage(counter(length=10**9), **settings)


def trainer(address="127.0.0.1:0"):
    return started([sys.executable, "-c", TRAINER, address])


def identity(folder, name):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return bridge.Tls(folder / "server.pem", folder / "server.pem", folder / "ca.pem")


def test_a_launched_game_uses_the_token_and_tls(tmp_path):
    tls = identity(tmp_path, "127.0.0.1")
    with bridge.Fleet(launch=endless_game(), token="s3cret", tls=tls) as fleet:
        # Longer than a TLS record, in both directions.
        (rows,) = fleet.reset(options={"text": "é" * 100_000}).agents()
        assert rows.info["options"]["text"][0] == "é" * 100_000
        assert fleet.step({"agent": [3]}).agents()[0].rewards.tolist() == [4]


@pytest.mark.parametrize(
    ("name", "token", "words"),
    [("127.0.0.1", "wrong", "the token is missing or wrong"), ("other.test", "s3cret", "not trusted for 127.0.0.1")],
)
def test_a_wrong_token_or_certificate_is_final(name, token, words, tmp_path):
    tls = identity(tmp_path, name)
    with bridge.Server("127.0.0.1:0", token="s3cret", tls=tls) as server:
        variables = {"ENVBRIDGE_TCP_ADDRESS": server.tcp_address, "ENVBRIDGE_TLS_CA": str(tls.ca)}
        result = run(endless_game(), ENVBRIDGE_TOKEN=token, **variables)
    assert result.returncode == 1
    assert words in result.stdout


def test_a_refused_hello_shows_the_reason():
    with bridge.Server("127.0.0.1:0", max_agents=1) as server:
        result = run(stage(counter(), counter()), ENVBRIDGE_TCP_ADDRESS=server.tcp_address)
    assert result.returncode == 1
    assert "Hello declares 2 agents and the limit is 1" in result.stdout


def test_the_grpc_port_is_named_as_a_likely_mistake(server):
    result = run(endless_game(), ENVBRIDGE_TCP_ADDRESS=server.address, ENVBRIDGE_INDEX="0")
    assert result.returncode == 1
    assert "gRPC has its own" in result.stdout


def test_a_game_started_by_hand_waits_for_a_trainer_and_outlives_a_killed_one():
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with started(endless_game(), ENVBRIDGE_TCP_ADDRESS=address) as game:
            read_until(game, "nothing answers there; playing alone")
            with trainer(address) as first:
                read_until(first, "training")
            read_until(game, "is gone: the connection was closed; playing alone, and dialling again")
            with bridge.Server("127.0.0.1:0", tcp_address=address) as server, bridge.GymEnv(server) as env:
                observation, info = env.reset()
                assert (observation[0], info["stage"]["lives"]) == (2, 3)


def test_a_launched_game_quits_when_its_trainer_is_killed():
    with trainer() as killed:
        address = read_until(killed, "127.0.0.1")
        with started(endless_game(), ENVBRIDGE_TCP_ADDRESS=address, ENVBRIDGE_INDEX="0") as game:
            read_until(killed, "training")
            killed.kill()
            read_until(game, "is gone: the connection was closed; quitting")
            assert (game.stdout.read(), game.wait()) == ("", 0)


def test_a_silent_trainer_is_given_up(server):
    result = run(endless_game(silence_timeout=0.2), ENVBRIDGE_TCP_ADDRESS=server.tcp_address, ENVBRIDGE_INDEX="0")
    assert "no command came within the bridge's silence_timeout" in result.stdout


def test_a_killed_game_truncates_its_episodes_and_is_launched_again(server):
    (game,) = server.launch(endless_game())
    with bridge.GymEnv(server) as env:
        env.reset()
        psutil.Process(game.pid).kill()
        _, _, terminated, truncated, info = env.step(0)
        assert (terminated, truncated, info["end_reason"]) == (False, True, "simulator_lost")
        env.reset()
        assert env.step(0)[1] == 4


def test_a_game_that_quits_says_goodbye():
    with bridge.GymEnv(launch=stage(counter(flaw="quit"), decision_period=20), connect_timeout=30) as env:
        env.reset()
        with pytest.raises(BridgeError, match="the game quit"):
            env.step(0)
