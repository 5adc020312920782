"""SMAC's interface, on both sides of the bridge."""

import subprocess
import sys

import numpy as np
import pytest
from mpe2 import simple_speaker_listener_v4

import bridge
from bridge.client import Completion
from bridge.demos.skirmish import Skirmish
from bridge.errors import InvalidActionError, UsageError
from tests.support.comparing import assert_same
from tests.support.counting import Counter
from tests.support.running import sim
from tests.support.smac_like import Duel, play_randomly
from tests.support.yard import Yard, still_tower


@pytest.mark.parametrize("continuing", [True, False])
def test_a_loop_sees_the_same_through_the_bridge(server, serve, continuing):
    serve(Duel(continuing_episode=continuing))
    direct = play_randomly(Duel(seed=3, continuing_episode=continuing), 40)
    with bridge.SmacEnv(server, seed=3) as env:
        assert_same(play_randomly(env, 40), direct)
    stats = direct[-1]
    assert min(stats["battles_won"], stats["timeouts"], 40 - stats["battles_won"] - stats["timeouts"]) > 0


def test_an_object_that_takes_no_seed_says_so(server, serve):
    duel = Duel()
    duel.seed = lambda: 0
    serve(duel)
    with bridge.SmacEnv(server, seed=1) as env, pytest.warns(UserWarning, match="seeds are not used"):
        env.reset()


def test_the_skirmish_has_every_method_and_repeats_from_a_seed(server, serve):
    serve(Skirmish(1))
    with bridge.SmacEnv(server, render_mode="rgb_array") as env:
        sizes = env.get_env_info()
        assert env.get_stats()["win_rate"] == 0
        assert (env.seed(), env.seed(7), env.seed()) == (None, 7, 7)
        first = play_randomly(env, 3)
        assert np.shape(env.get_obs()) == (sizes["n_agents"], env.get_obs_size())
        assert np.shape(env.get_avail_actions()) == (env.n_agents, env.get_total_actions())
        assert env.get_state().shape == (env.get_state_size(),) == (sizes["state_shape"],)
        assert_same(env.get_obs_agent(1), env.get_obs()[1])
        assert (env.get_stats()["battles_game"], env.render().ndim) == (3, 3)
        env.seed(7)
        assert_same(play_randomly(env, 3)[:-1], first[:-1])


def test_a_dead_units_team_reward_is_counted_once(server, serve):
    serve(Yard(deaths={2: [0]}))
    with bridge.SmacEnv(server, policies={"blue": still_tower}, max_episode_steps=9) as env:
        env.reset()
        steps = [env.step(np.argmax(env.get_avail_actions(), axis=1)) for _ in range(4)]
        assert [reward for reward, _, _ in steps] == [100 + 1 + 2, 200 - 7 + 2, 300 + 2, 400 + 2]
        assert [is_over for _, is_over, _ in steps] == [False, False, False, True]
        assert steps[-1][2] == {"battle_won": True, "episode_limit": False}
        assert (env.get_obs_agent(0).tolist(), env.get_avail_agent_actions(0)) == ([0, 0, 0], [1, 0, 0])


def test_a_limit_is_reported_and_a_slow_unit_has_only_the_no_op(server, serve):
    serve(Yard(periods=(1, 2, 1)))
    with bridge.SmacEnv(server, policies={"blue": still_tower}, max_episode_steps=2) as env:
        env.reset()
        assert env.step([1, 1])[0] == 101
        assert env.get_avail_actions() == [[1, 0, 1], [1, 0, 0]]
        assert env.step([0, 0]) == (201 + 4, True, {"battle_won": False, "episode_limit": True})
        assert env.get_stats()["timeouts"] == 1


@pytest.mark.parametrize(
    ("actions", "problem"),
    [
        ([0], "no action for the agent 'red_1'"),
        ([0, 1, 1], "list of 2 actions"),
        (1, "list of 2 actions"),
        ([0, 0], "'red_1'.*masked"),
        ([1, 1], "'red_0'.*masked"),
        ([0, 1.5], "'red_1'.*1.5"),
        ([0, None], "'red_1'.*not one number"),
        (np.zeros((2, 3)), "'red_0'.*not one number"),
    ],
)
def test_a_bad_action_names_the_agent_and_the_env_stays_usable(server, serve, actions, problem):
    serve(Yard(deaths={0: [0]}))
    with bridge.SmacEnv(server, policies={"blue": still_tower}, max_episode_steps=9) as env:
        env.reset()
        with pytest.raises(InvalidActionError, match=problem):
            env.step(actions)
        assert env.step(np.array([[0], [2]]))[0] == 102


def test_what_smac_cannot_hold_is_refused(server, serve):
    serve(Yard())
    for arguments, problem in [
        ({}, r"one team of \['red', 'blue'\]; give policies="),
        ({"policies": {"blue": still_tower}}, "give max_episode_steps="),
        ({"policies": {"red": still_tower}, "max_episode_steps": 9}, "Discrete actions, and 'blue_0'"),
        ({"seed": -1}, "a seed must be"),
    ]:
        with pytest.raises(UsageError, match=problem):
            bridge.SmacEnv(server, **arguments)
    with bridge.SmacEnv(server, policies={"blue": still_tower}, max_episode_steps=9) as env:
        with pytest.raises(UsageError, match="call reset"):
            env.get_obs()
        env.reset()
        with pytest.raises(UsageError, match="no agent 2"):
            env.get_avail_agent_actions(2)


def test_different_spaces_are_padded_and_own_rewards_are_summed(server, serve):
    local = simple_speaker_listener_v4.parallel_env()
    serve(simple_speaker_listener_v4.parallel_env())
    with bridge.SmacEnv(server, seed=0, max_episode_steps=25) as env:
        speaker, listener = local.reset(seed=0)[0].values()
        assert_same(env.reset()[0], [np.pad(speaker, (0, len(listener) - len(speaker))), listener])
        assert env.get_avail_actions() == [[1, 1, 1, 0, 0], [1] * 5]
        assert env.step([2, 4])[0] == sum(local.step(dict(zip(local.agents, [2, 4], strict=True)))[1].values())


def test_without_a_state_the_observations_stand_in(server, serve):
    yard = Yard()
    yard.state_space = None
    serve(yard)
    with bridge.SmacEnv(server, policies={"blue": still_tower}, max_episode_steps=9) as env:
        assert (env.reset()[1].tolist(), env.get_state_size()) == ([1, 0, -1, 2, 0, -1], 6)


class Alternating(Counter):
    def deciding(self, agent):
        return self.step[agent] % 2 == agent


class Respawning(Counter):
    def advance(self):
        super().advance()
        self.remove_agent(agent := self.advances % 2, Completion.TERMINATED, reward=10)
        self.add_agent(agent)


@pytest.mark.parametrize(("world", "ticks"), [(Alternating, [6, 5]), (Respawning, [5, 5])])
def test_without_an_arena_no_episode_is_longer_than_the_limit(server, serve, world, ticks):
    serve(world(2))
    with bridge.SmacEnv(server, max_episode_steps=5) as env:
        for _ in range(2):
            env.reset()
            rewards, dones, infos = zip(*[env.step([0, 0]) for _ in range(5)], strict=True)
            assert (dones, infos[-1]["episode_limit"]) == ((False,) * 4 + (True,), True)
            assert sum(rewards) == 10 * sum(ticks)


def test_a_lost_simulator_is_a_restart_and_not_a_battle():
    with bridge.SmacEnv(launch=sim("tests.support.smac_like:Duel")) as env:
        observations, _ = env.reset()
        env.fleet.members[0].connection.program.kill()
        info = {"battle_won": False, "episode_limit": True, "end_reason": "simulator_lost"}
        assert env.step([1, 1, 1]) == (0, True, info)
        assert_same(env.get_obs(), observations)
        stats = play_randomly(env, 1)[-1]
        assert (stats["battles_game"], stats["restarts"]) == (1, 1)


def test_only_the_pettingzoo_envs_need_pettingzoo():
    script = f"""
import sys
sys.modules["pettingzoo"] = None
import bridge
with bridge.SmacEnv(launch={sim("demo:skirmish")!r}) as env:
    print(len(env.reset()[0]))
bridge.ParallelEnv
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stdout == "3\n"
    assert 'pip install "pettingzoo>=' in result.stderr
