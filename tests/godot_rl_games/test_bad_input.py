"""A program that is not such a game, and a game that sends what the plugin would not."""

import socket
import struct
import sys

import pytest

from bridge.client.adapters.godot_rl.answers import Answer
from bridge.client.adapters.godot_rl.description import read_policies
from bridge.client.executor import CommandExecutor
from bridge.demos.catalogue import build_target, recipe_for
from bridge.errors import (
    BridgeError,
    LimitError,
    ListenError,
    ProtocolError,
    SimulatorExitedError,
    SimulatorTimeoutError,
    UsageError,
)
from bridge.launching.commands import join_command
from bridge.protocol.commands import Reset
from tests.godot_rl_games.player import ACTIONS, OBSERVATIONS, Agent
from tests.godot_rl_games.playing import game

ENV_INFO = {"n_agents": 2, "observation_space": OBSERVATIONS, "action_space": ACTIONS}
ROW = Agent(0, [1]).observe()


def python(code):
    return f"godot-rl:{join_command([sys.executable, '-S', '-c', code])}"


@pytest.mark.parametrize(
    ("target", "arguments", "error", "words"),
    [
        ("godot-rl:./no-such-game", {}, UsageError, "cannot start .*no-such-game"),
        (python("print('usage: ...'); raise SystemExit(4)"), {}, SimulatorExitedError, r"code 4(.|\n)*usage: \.\.\."),
        (python("import time; time.sleep(600)"), {"start_timeout": 0.1}, SimulatorTimeoutError, "did not connect as"),
        ("godot-rl:game", {"sped": 2}, UsageError, "no argument 'sped'; it takes port, seed"),
        ("godot-rl:game", {"seed": True}, UsageError, "--arg seed must be int"),
        ("godot-rl:game", {"action_repeat": 0}, UsageError, "action_repeat must be above 0"),
        ("godot-rl:game", {"port": 70000}, UsageError, "port must be from 0 to 65535"),
        ("godot-rl:", {"speedup": 8}, UsageError, "need a PROGRAM"),
    ],
)
def test_a_wrong_program_or_argument(target, arguments, error, words):
    with pytest.raises(error, match=words):
        build_target(target, 1, arguments)


def test_copies_and_wrappers_are_refused_before_anything_starts():
    with pytest.raises(UsageError, match="takes no --copies"):
        build_target("godot-rl:game", 2, {})
    with pytest.raises(UsageError, match="--wrap is for Python environments"):
        recipe_for("godot-rl:game", 1, {}, ["gymnasium.wrappers:FlattenObservation"])


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ListenError, match="cannot listen"):
        build_target("godot-rl:", 1, {"port": taken.getsockname()[1]})


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (list(b"GET / HTTP/1.1\r\n"), LimitError, "past the limit .* b'GET '"),
        ([*struct.pack("<I", 5000), 8], ProtocolError, "does not begin a JSON object"),
        ([0, 0, 0, 0], ProtocolError, "empty message"),
        ('{"obs": [nan]}', ProtocolError, "not JSON near .*nan"),
        ({"type": "hello"}, ProtocolError, "protocol 0.7: .*'hello' in place of 'env_info'"),
        ("crash", SimulatorExitedError, r"closed its connection(.|\n)*the game fell over"),
    ],
)
def test_a_malformed_message(fault, error, words):
    with pytest.raises(error, match=words):
        game(faults={"env_info": fault})


def test_a_game_that_dies_later_is_reported_with_its_last_words():
    simulator = game(faults={"reset": "crash"})
    with pytest.raises(SimulatorExitedError, match=r"exited with code 1(.|\n)*the game fell over"):
        CommandExecutor(simulator).apply(Reset(True))
    simulator.close()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"n_agents": 0}, "n_agents must be a whole number"),
        ({"n_agents": 10**9}, "1,000,000,000 agents, past the limit"),
        ({"action_space": [ACTIONS]}, "action_space has 1 entries for 2 agents"),
        ({"action_space": None}, "action_space holds None"),
        ({"agent_policy_names": ["a", 3]}, "agent_policy_names holds 3"),
        ({"action_space": [ACTIONS, {"jump": ACTIONS["jump"]}]}, "agents 0 and 1 .* different spaces"),
        ({"action_space": {"aim": {"action_type": "mouse", "size": 2}}}, "the action 'aim' must be"),
        ({"observation_space": {"obs": {"space": "repeated", "size": [2]}}}, "the observation 'obs' must be"),
        ({"observation_space": {"obs": {"space": "box", "size": [2.5]}}}, "the size of the observation 'obs'"),
        ({"observation_space": {"obs": {"space": "box", "size": [10**6] * 2}}}, "past the limit"),
    ],
)
def test_a_wrong_description(change, words):
    with pytest.raises(BridgeError, match=words):
        read_policies(ENV_INFO | change, channels_last=False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"obs": [ROW]}, "'obs' must be a list for its 2 agents"),
        ({"obs": [ROW, None]}, "the 'obs' of agent 1 must be a dictionary"),
        ({"obs": [ROW, {}]}, "'state' is declared, but"),
        ({"obs": [ROW | {"state": [1]}] * 2}, r"'state' has shape \(2, 1\), not \(2, 5\)"),
        ({"obs": [ROW, ROW | {"state": [None] * 5}]}, "'state' must hold numbers"),
        ({"obs": [ROW, ROW | {"level": 0.5}]}, "'level' holds 0.5"),
        ({"obs": [ROW, ROW | {"camera_2d": "00ff"}]}, "has 2 bytes, but its shape .* needs 24"),
        ({"obs": [ROW, ROW | {"camera_2d": None}]}, "show_window"),
        ({"reward": [1, "2"]}, "the reward must hold numbers"),
        ({"done": [0, 2]}, "done holds 2"),
        ({"info": [{}, 3]}, "the 'info' of agent 1"),
    ],
)
def test_a_wrong_step(change, words):
    (policy,) = read_policies(ENV_INFO, channels_last=False)
    answer = Answer({"obs": [ROW, ROW], "reward": [0, 1], "done": [False, True]} | change, 2)

    def read(places):
        answer.observations(places, policy.observation_space)
        return answer.rewards(places), answer.done(places), answer.infos(places)

    with pytest.raises(ProtocolError, match=words):
        read(policy.places)
