"""A C++ simulator that plays on exported policies does what it would do under the server."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import bridge
from bridge.policies.actions import ChoicesAction, NumbersAction
from bridge.policies.actor import Actor
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.formats.weights_file import write_weights
from bridge.policies.inputs import NumbersInput
from bridge.policies.layers import Gru, Layer
from bridge.policies.network import Network
from tests.policies.networks import dense, weights
from tests.support import cpp

pytestmark = pytest.mark.heavy

LANDER = cpp.SOURCE / "examples" / "lander.json"
FIGHTERS = ("knight", "archer")


def fighter(seed):
    """A network with memory, for the brawl."""
    chance = np.random.default_rng(seed)
    seen = NumbersInput("", (3,), np.dtype(np.float64), np.array([32000, 1, 1]), np.array([9000, 0.5, 2]))
    gru = Gru(3 * weights(chance, 18, 3), 3 * weights(chance, 18, 6), weights(chance, 18), weights(chance, 18))
    choice = ChoicesAction((), np.array([3]), np.array([0]), masked=True)
    return Network([seen], [gru, dense(chance, 6, 3, "identity")], [choice])


@pytest.fixture
def team(tmp_path):
    write_weights(BehaviorPolicies({"knight": fighter(0), "archer": fighter(1)}), tmp_path / "team.json")
    return tmp_path / "team.json"


def traced(output):
    return re.findall(r"^(?:act|reset) .*", output, re.MULTILINE)


def play_locally(exit_code=0, **arguments):
    with cpp.running(cpp.program("brawl", trace=1, **arguments), exit_code) as process:
        pass
    return process.output


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"seed": 5, "poll": 1},
        {"seed": 0, "seconds": 2, "no_duration": 1},
        {"seed": 1, "seconds": 2, "settling": 2},
    ],
    ids=str,
)
def test_local_play_makes_the_calls_that_python_would(server, team, rules):
    steps = 100
    with cpp.connected(server, "brawl", trace=1, **rules) as process, bridge.Fleet(server) as fleet:
        actors = {name: Actor(bridge.load_policy(team)) for name in FIGHTERS}
        fleet.reset(seed=rules.get("seed"))
        for _ in range(steps):
            actions = {name: np.zeros(fleet.capacity(name), int) for name in FIGHTERS}
            for name, actor in actors.items():
                requests = fleet.requests(name)
                if len(requests):
                    actions[name][requests.ids] = actor.act(requests)
            fleet.step(actions)
    expected = traced(process.output)
    found = traced(play_locally(policy=team, steps=steps * (1 + rules.get("settling", 0)) + 2, **rules))
    assert found[: len(expected)] == expected
    assert {line.split()[-1] for line in expected if line.startswith("act")} == {"0", "1", "2"}


def test_a_behavior_can_have_a_file_of_its_own(team, tmp_path):
    write_weights(fighter(0), tmp_path / "knight.json")
    write_weights(fighter(1), tmp_path / "archer.json")
    apart = play_locally(policy=tmp_path / "knight.json", owner="archer", own_policy=tmp_path / "archer.json", steps=50)
    assert traced(apart) == traced(play_locally(policy=team, steps=50))


def test_a_player_plays_beside_the_policy(tmp_path):
    # It chooses 2 whenever the mask allows, and the player never does.
    eager = replace(fighter(0), layers=[Layer(np.zeros((3, 3)), np.array([1, 0, 2]))])
    write_weights(eager, tmp_path / "eager.json")
    output = play_locally(owner="knight", own_policy=tmp_path / "eager.json", player=5, steps=200)
    assert set(re.findall(r"act knight [^5] (\d)", output)) == {"0", "2"}
    assert set(re.findall(r"act knight 5 (\d)", output)) == {"0", "1"}
    assert set(re.findall(r"act archer \d (\d)", output)) == {"0", "1"}


def test_drawn_actions_repeat_with_a_seed_and_only_then(team):
    def played(**arguments):
        return traced(play_locally(policy=team, steps=50, **arguments))

    assert played(sample=1, seed=3) == played(sample=1, seed=3) != played(seed=3)
    assert played(sample=1) != played(sample=1)


def test_a_policy_that_cannot_play_stops_the_client_and_says_why(team):
    assert "cannot read the weights file absent.json" in play_locally(cpp.FAILED, policy="absent.json")
    assert "the policy does not fit: it needs 6 numbers" in play_locally(cpp.FAILED, policy=LANDER)
    assert "names the behavior 'knigth'" in play_locally(cpp.FAILED, owner="knigth", own_policy=team)


def test_a_trainer_that_launches_the_game_takes_the_place_of_its_policy():
    with bridge.Fleet(launch=cpp.program("brawl", policy="not exported yet.json")) as fleet:
        assert fleet.reset().agents()


def test_a_real_time_simulator_gets_an_action_in_every_cycle(tmp_path):
    seen = NumbersInput("", (1,), np.dtype(np.float32), np.zeros(1), np.ones(1))
    write_weights(Network([seen], [Layer(np.array([[1 / 64]]), np.zeros(1))], [NumbersAction((1,))]), tmp_path / "p")
    command = cpp.program("fake_robot", policy=tmp_path / "p")
    result = subprocess.run(command, input="32\n", capture_output=True, text=True, check=True)
    speed, stops, *_ = map(float, result.stdout.splitlines()[0].split())
    # It has been stopped only for the first reset, and acts on what it saw after the last cycle.
    assert (speed, stops) == (32 / 64, 1)


def test_the_lander_lands_on_its_shipped_policy_with_no_trainer():
    command = [cpp.build() / "envbridge_lander", "--play", LANDER]
    result = subprocess.run(command, capture_output=True, text=True, check=True, env={})
    assert not result.stderr
    assert result.stdout == "200 of 200 flights landed\n"
