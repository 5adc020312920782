"""A bridged PettingZoo environment is the local one, and passes PettingZoo's own tests."""

import importlib
import itertools
import sys
from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_world_comm_v3
from pettingzoo import test as zoo_test
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.utils import parallel_to_aec

import bridge
from bridge.client.adapters.targets import as_simulator
from bridge.demos.catalogue import build_target
from bridge.errors import InvalidActionError, SimulatorError, UsageError
from tests.support.comparing import assert_same
from tests.support.generated_envs import assert_identical
from tests.support.running import envbridge, sim
from tests.support.yard import Yard
from tests.support.zoo_envs import Knockout, Pond, Table

# PettingZoo's tests give advice as warnings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

# Python 3.10 gets an mpe2 with no v4 and no registry ids, and a parallel_api_test that ignores the masks in info.
IS_RECENT = sys.version_info >= (3, 11)
SPREAD = "v4" if IS_RECENT else "v3"
simple_spread = importlib.import_module(f"mpe2.simple_spread_{SPREAD}")

PARALLEL = {
    "simple_spread": lambda: simple_spread.parallel_env(max_cycles=6),
    "continuous": lambda: simple_spread.parallel_env(max_cycles=6, continuous_actions=True),
    "many_spaces": lambda: simple_world_comm_v3.parallel_env(max_cycles=3),
    "pond": Pond,
}
TURN_BASED = {
    "tictactoe": tictactoe.env,
    "simple_spread_in_turns": lambda: simple_spread.env(max_cycles=4),
    "knockout": Knockout,
    "table": Table,
}
EVERY = {
    **PARALLEL,
    **TURN_BASED,
    "yard": lambda: Yard(deaths={0: [1], 2: [0]}, births={1: [1], 3: [0]}, periods=(1, 2, 3)),
}


def sample(env, agent, observation, info):
    holder = observation if isinstance(observation, dict) else info
    return env.action_space(agent).sample(holder.get("action_mask"))


def seed_spaces(env):
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)


def as_floats(rewards):
    return {agent: float(reward) for agent, reward in rewards.items()}


def compare_parallel(bridged, local, episodes):
    """Returns how many agents joined, and how many left, in mid-episode."""
    assert bridged.possible_agents == local.possible_agents
    seed_spaces(local)
    changes = Counter()
    for episode in range(episodes):
        seed = None if episode % 2 else episode
        observations, infos = local.reset(seed=seed)
        assert_same(bridged.reset(seed=seed), (observations, infos))
        while before := list(local.agents):
            assert bridged.agents == before
            actions = {agent: sample(local, agent, observations[agent], infos[agent]) for agent in before}
            observations, rewards, *flags, infos = local.step(actions)
            assert_same(bridged.step(actions), (observations, as_floats(rewards), *flags, infos))
            assert_same(bridged.state(), local.state())
            if local.agents:
                changes.update(joined=len({*local.agents} - {*before}), left=len({*before} - {*local.agents}))
        assert not bridged.agents
    return changes


def compare_turns(bridged, local, episodes):
    """Returns each episode's reward totals."""
    seed_spaces(local)
    totals = []
    for episode in range(episodes):
        local.reset(seed=episode)
        bridged.reset(seed=episode)
        totals.append(Counter())
        for ours, agent in itertools.zip_longest(bridged.agent_iter(), local.agent_iter()):
            assert (ours, set(bridged.agents)) == (agent, set(local.agents))
            observation, reward, terminated, truncated, info = local.last()
            assert_same(bridged.last(), (observation, float(reward), terminated, truncated, info))
            totals[-1][agent] += reward
            action = None if terminated or truncated else sample(local, agent, observation, info)
            local.step(action)
            bridged.step(action)
            assert bridged.rewards == as_floats(local.rewards)
    return totals


@pytest.mark.parametrize("name", PARALLEL)
def test_a_parallel_env_has_the_same_trajectories(server, serve, name):
    serve(PARALLEL[name]())
    with bridge.ParallelEnv(server) as env:
        changes = compare_parallel(env, PARALLEL[name](), episodes=20 if name == "pond" else 2)
    assert name != "pond" or min(changes["joined"], changes["left"]) > 20


@pytest.mark.parametrize("name", TURN_BASED)
def test_a_turn_based_env_has_the_same_trajectories(server, serve, name):
    serve(TURN_BASED[name]())
    with bridge.AECEnv(server) as env:
        totals = compare_turns(env, TURN_BASED[name](), episodes=3 if "spread" in name else 20)
    if name == "tictactoe":
        assert {(one["player_1"], one["player_2"]) for one in totals} >= {(1, -1), (-1, 1)}


def test_a_parallel_env_is_played_in_turns_as_pettingzoo_would_convert_it(server, serve):
    serve(PARALLEL["simple_spread"]())
    with bridge.AECEnv(server) as env:
        compare_turns(env, parallel_to_aec(PARALLEL["simple_spread"]()), episodes=2)


def test_second_processes_serve_a_module_and_a_registered_id():
    spread = sim(f"pettingzoo:mpe2.simple_spread_{SPREAD}", "--arg", "max_cycles=6", transport="grpc")
    with bridge.ParallelEnv(launch=spread) as env:
        compare_parallel(env, PARALLEL["simple_spread"](), episodes=2)
    with bridge.AECEnv(launch=sim("pettingzoo:classic/tictactoe-v3")) as env:
        compare_turns(env, tictactoe.env(), episodes=3)


@pytest.mark.parametrize("deaths", ["remove", "keep"])
@pytest.mark.parametrize("name", EVERY)
def test_pettingzoos_own_tests_pass(server, serve, name, deaths):
    serve(EVERY[name]())
    serve(EVERY[name]())
    with bridge.ParallelEnv(server, deaths=deaths, on_masked="error" if IS_RECENT else "replace") as env:
        zoo_test.parallel_api_test(env, 50)
    with bridge.AECEnv(server, deaths=deaths) as env:
        zoo_test.api_test(env, 50)
    zoo_test.seed_test(lambda: bridge.AECEnv(server, deaths=deaths), 50)
    # This one samples without masks.
    zoo_test.parallel_seed_test(lambda: bridge.ParallelEnv(server, deaths=deaths, on_masked="replace"), 50)


def test_pettingzoos_state_test_passes(server, serve):
    serve(PARALLEL["simple_spread"]())
    serve(PARALLEL["simple_spread"]())
    with bridge.AECEnv(server) as turns, bridge.ParallelEnv(server) as parallel:
        zoo_test.state_test(turns, parallel)


def test_the_loser_gets_its_last_reward(server, serve):
    serve(tictactoe.env())
    with bridge.AECEnv(server) as env:
        env.reset()
        for square in (0, 3, 1, 4, 2):
            env.step(square)
        assert env.rewards == {"player_1": 1, "player_2": -1}
        assert (env.agent_selection, *env.last()[1:4]) == ("player_2", -1, True, False)
        with pytest.raises(InvalidActionError, match=r"'player_2' has ended.*None"):
            env.step(5)
        env.step(None)
        assert (env.agent_selection, *env.last()[1:4]) == ("player_1", 1, True, False)
        env.step(None)
        with pytest.raises(UsageError, match="call reset"):
            env.step(0)


def test_a_bad_move_names_the_player_and_the_game_goes_on(server, serve):
    serve(tictactoe.env())
    with bridge.AECEnv(server) as env:
        env.reset()
        env.step(4)
        for move, problem in [(4, "is masked"), (9, "not in Discrete"), (None, "not a value"), ([1, 2], "not a value")]:
            with pytest.raises(InvalidActionError, match=f"'player_2'.*{problem}"):
                env.step(move)
        env.step(0)
        assert env.last()[0]["action_mask"].tolist() == [0, 1, 1, 1, 0, 1, 1, 1, 1]
        with pytest.raises(NotImplementedError, match="no global state"):
            env.state()


def test_an_illegal_move_that_is_passed_on_loses_the_game(server, serve):
    serve(tictactoe.env())
    with bridge.AECEnv(server, on_masked="pass") as env:
        env.reset()
        env.step(4)
        env.step(4)
        assert env.rewards == {"player_1": 0, "player_2": -1}
        assert all([*env.terminations.values(), *env.truncations.values()])


def test_a_policy_plays_one_seat(server, serve):
    serve(tictactoe.env())
    with bridge.AECEnv(server, policies={"player_1": lambda observations, masks: masks.argmax(axis=1)}) as env:
        env.reset()
        assert env.agents == env.possible_agents == ["player_2"]
        env.step(8)
        env.step(7)
        assert env.last()[1:3] == (-1, True)


def test_a_limit_pays_the_players_who_are_waiting(server, serve):
    serve(Knockout())
    with bridge.AECEnv(server, max_episode_steps=1) as env:
        env.reset()
        env.step(0)
        assert env.rewards == {"player_0": 1, "player_1": 1.125, "player_2": 1.25}
        assert all(env.truncations.values())
        assert env.observe("player_2").tolist() == [2, 1]


def test_options_and_pictures_reach_a_served_env(server, serve):
    serve(Pond(render_mode="ansi"))
    with bridge.ParallelEnv(server, render_mode="ansi") as env:
        env.reset(options={"start": 2})
        assert env.render() == "frog_0 heron_0"
        assert [env.seat(agent).behavior for agent in env.agents] == ["frog", "heron"]


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_copies_are_arenas_with_the_totals_of_local_envs(server, serve, mode):
    def local_totals(seed):
        pond, totals = Pond(), []
        for episode in range(3):
            pond.reset(seed=None if episode else seed)
            totals.append(0.0)
            while pond.agents:
                totals[-1] += sum(pond.step({one: 1 if "frog" in one else [1, 1] for one in pond.agents})[1].values())
        return totals

    serve([Pond() for _ in range(3)])
    with bridge.Fleet(server, autoreset_mode=mode, on_masked="pass") as fleet:
        update, totals = fleet.reset(seed=0), [[], [], []]
        while min(map(len, totals)) < 4:
            for rows in update.events:
                if hasattr(rows, "states"):
                    for arena in rows.ids[rows.first]:
                        totals[arena].append(0.0)
                    continue
                for arena, reward in zip(rows.ids // 8, rows.rewards, strict=True):
                    totals[arena][-1] += reward
            update = fleet.step({"frog": np.ones(24, int), "heron": np.ones((24, 2))})
    assert [one[:3] for one in totals] == [pytest.approx(local_totals(seed)) for seed in (0, 8, 16)]


def test_a_served_env_plays_on_when_the_trainer_cuts_one_agent_short(server, serve):
    serve(simple_spread.parallel_env(max_cycles=3))
    with bridge.Fleet(server) as fleet:
        fleet.reset(seed=0)
        fleet.step({"agent": [1, 1, 1]}, truncate=bridge.Selection({"agent": [1]}))
        assert fleet.step({"agent": [1, 1]}).agents()[0].ids.tolist() == [0, 2]
        assert fleet.step({"agent": [1, 1]}).arenas()[0].truncated.all()


class Haunted(Pond):
    """Goes on listing its dead, and drops heron_0 without a word."""

    def step(self, actions):
        self._time += 1
        self.agents = ["frog_0", "frog_1"]
        observations, infos = self._look(self.agents)
        dead = {"frog_0": True, "frog_1": self._time == 3}
        return observations, {"frog_0": 1, "frog_1": 2, "heron_0": 5}, dead, dict.fromkeys(dead, False), infos


def test_loosely_kept_lists_of_agents_end_each_agent_once(server, serve):
    serve(Haunted())
    with bridge.ParallelEnv(server, on_masked="pass") as env:
        env.reset()
        _, rewards, terminations, truncations, infos = env.step({"frog_0": 0, "frog_1": 0, "heron_0": [0, 0]})
        assert rewards == {"frog_0": 1, "frog_1": 2, "heron_0": 5}
        assert (terminations["frog_0"], truncations["heron_0"]) == (True, True)
        assert infos["heron_0"]["end_reason"] == "removed"
        assert [env.step({"frog_1": 0})[1:3] for _ in range(2)] == [
            ({"frog_1": 2}, {"frog_1": False}),
            ({"frog_1": 2}, {"frog_1": True}),
        ]


class Levers(Pond):
    mask = (np.array([0, 1], np.int8), np.array([1, 0, 1], np.int8))

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 3])

    def _look(self, agents):
        return super()._look(agents)[0], {agent: {"action_mask": self.mask} for agent in agents}


def test_masks_of_several_choices_keep_gymnasiums_form(server, serve):
    serve(Levers())
    with bridge.ParallelEnv(server) as env:
        _, infos = env.reset(options={"start": 1})
        assert_same(infos["frog_0"]["action_mask"], Levers.mask)
        with pytest.raises(InvalidActionError, match=r"'frog_0'.*masked"):
            env.step({"frog_0": [1, 1]})
        env.step({"frog_0": env.action_space("frog_0").sample(infos["frog_0"]["action_mask"])})


@pytest.mark.parametrize("form", [np.bool_, np.float32, list, np.zeros_like])
def test_a_mask_in_the_info_keeps_the_games_own_form(server, serve, form):
    class Own(Pond):
        def _look(self, agents):
            observations, infos = super()._look(agents)
            for info in infos.values():
                if "action_mask" in info:
                    info["action_mask"] = form(info["action_mask"])
            return observations, infos

    serve(Own())
    local = Own()
    with bridge.ParallelEnv(server) as env:
        assert_identical(env.reset(seed=0), local.reset(seed=0))
        actions = {agent: env.action_space(agent).sample(env.action_mask(agent)) for agent in env.agents}
        assert_identical(env.step(actions)[-1], local.step(actions)[-1])


def test_an_agent_outside_possible_agents_is_named(server, serve):
    class Gatecrashed(Pond):
        def reset(self, seed=None, options=None):
            super().reset(seed)
            self.agents += ["frog_99"] if options else []
            return self._look(self.agents)

    serve(Gatecrashed())
    with bridge.ParallelEnv(server) as env, pytest.raises(SimulatorError, match=r"'frog_99'.*possible_agents"):
        env.reset(options={"crash": True})


def test_targets_that_cannot_be_served_say_why():
    from pettingzoo.test.example_envs import generated_agents_parallel_v0

    for target, problem in [
        (generated_agents_parallel_v0.parallel_env(), "no possible_agents"),
        ([Pond(), simple_spread.parallel_env()], "different agents or spaces"),
        ([Pond(), Knockout()], "envs of one kind"),
        ([Pond()] * 2, "one environment twice"),
        (Pond, "the class Pond itself"),
    ]:
        with pytest.raises(UsageError, match=problem):
            as_simulator(target)


@pytest.mark.parametrize(
    ("target", "arguments", "kind"),
    [
        (f"pettingzoo:mpe2.simple_spread_{SPREAD}", {}, "ParallelGame"),
        (f"pettingzoo:mpe2.simple_spread_{SPREAD}", {"env_type": "aec"}, "AECGame"),
        *[
            ("pettingzoo:mpe2:mpe/simple_spread-v4", {"max_cycles": 3}, "ParallelGame"),
            ("pettingzoo:mpe2:mpe/simple_spread", {"env_type": "aec"}, "AECGame"),
        ]
        * IS_RECENT,
        ("pettingzoo:pettingzoo.classic.tictactoe_v3", {}, "AECGame"),
        ("pettingzoo:classic/tictactoe_v3", {}, "AECGame"),
        ("tests.support.zoo_envs:Pond", {}, "ParallelGame"),
        ("tests.support.smac_like:Duel", {}, "SmacGame"),
    ],
)
def test_each_way_to_name_an_env(target, arguments, kind):
    simulator = as_simulator(build_target(target, 2, arguments))
    assert [type(game).__name__ for game in simulator._games] == [kind] * 2


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("classic/tictactoe-v99", {}, "registry has no parallel or aec environment"),
        ("classic/tictactoe_v3", {"env_type": "parallel"}, "registry has no parallel environment"),
        ("classic/tictactoe_v3", {"env_type": "turns"}, "env_type must be"),
        ("classic/tictactoe_v3", {"colour": 1}, "cannot make.*colour"),
        ("no_such_module", {}, "cannot import 'no_such_module'"),
        ("no_such_module:some/id-v0", {}, "cannot import 'no_such_module'"),
        ("json", {}, "has no parallel_env or env"),
    ],
)
def test_a_wrong_name_says_what_to_write(name, arguments, problem):
    with pytest.raises(UsageError, match=problem):
        build_target(f"pettingzoo:{name}", 1, arguments)


def test_the_command_reports_a_wrong_name_without_a_traceback():
    result = envbridge("sim", "pettingzoo:classic/nothing-v0")
    assert result.returncode != 0
    assert "classic/nothing-v0" in result.stderr
    assert "Traceback" not in result.stderr
