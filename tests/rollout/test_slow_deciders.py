"""Limits and resets keep episodes coming when agents do not decide in every tick."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Behavior, Seat, Simulator
from bridge.errors import UsageError
from tests.support.counting import Counter


class Dawdler(Counter):
    """Earns 10 a tick of half a second, and decides at every `period`th step from `delay` on."""

    period, delay = 1, 0

    def deciding(self, agent):
        return self.step[agent] >= self.delay and (self.step[agent] - self.delay) % self.period == 0


class FalseStarter(Dawdler):
    """The episode `doomed` of agent 0 ends before its first decision."""

    delay, max_episode_steps = 2, 3

    def completion(self, agent):
        return agent == 0 and self.episode[0] == self.doomed


def first_ending(fleet, agent=0):
    fleet.reset()
    for _ in range(50):
        for rows in fleet.step({"agent": np.zeros(fleet.capacity(), int)}).agents():
            for row in (rows.ended & (rows.ids == agent)).nonzero()[0]:
                return rows.totals.seconds[row], rows.totals.returns[row], rows.truncated[row]
    return None


@pytest.mark.parametrize(("period", "ticks"), [(1, 5), (3, 5), (4, 6), (10**9, 5)])
def test_a_time_limit_does_not_wait_for_the_next_decision(server, serve, period, ticks):
    serve(Dawdler(period=period))
    with bridge.Fleet(server, max_episode_seconds=2.5) as fleet:
        assert first_ending(fleet) == (ticks / 2, 10 * ticks, True)


def test_under_a_step_limit_the_last_action_runs_until_the_next_decision(server, serve):
    serve(Dawdler(period=4))
    with bridge.Fleet(server, max_episode_steps=2) as fleet:
        assert first_ending(fleet) == (4, 80, True)


def test_settling_is_not_taken_for_the_length_of_a_step(server, serve):
    class Unclocked(Counter):
        step_duration, settling_steps = 0.0, 5

        def advance(self):
            super().advance()
            return 1.0

        def completion(self, agent):
            return agent == 0 and self.advances == 6

    serve(Unclocked(2))
    with bridge.Fleet(server, max_episode_seconds=12) as fleet:
        assert first_ending(fleet, agent=1)[0] == 12


def count_episodes(envs, steps):
    """Resets what ends, as a learner must with autoreset disabled."""
    envs.reset()
    episodes = np.zeros(envs.num_envs, int)
    for _ in range(steps):
        truncated = envs.step(np.zeros(envs.num_envs, int))[3]
        episodes += truncated
        if truncated.any():
            envs.reset(options={"reset_mask": truncated})
    return episodes.tolist()


def test_with_autoreset_disabled_an_episode_that_the_learner_never_saw_is_reset(server, serve):
    serve(FalseStarter(2, doomed=2))
    with bridge.VectorEnv(server, autoreset_mode="disabled", padding=True) as envs:
        assert min(count_episodes(envs, 50)) >= 9


def test_with_autoreset_disabled_an_ending_that_the_learner_saw_waits_for_it(server, serve):
    simulator = serve(FalseStarter(2, doomed=1))
    with bridge.VectorEnv(server, autoreset_mode="disabled", padding=True) as envs:
        envs.reset()
        endings = np.zeros(2, int)
        while not endings.all():
            endings += envs.step([0, 0])[3]
        with pytest.raises(UsageError, match="every episode has ended; call reset first"):
            envs.step([0, 0])
    assert (endings.tolist(), simulator.episode.tolist()) == ([1, 1], [2, 1])


def test_a_reset_of_all_of_a_simulators_slots_waits_for_their_first_decisions(server, serve):
    simulators = [serve(Dawdler(delay=2, max_episode_steps=limit)) for limit in (2, 6)]
    with bridge.VectorEnv(server, 2, autoreset_mode="disabled") as envs:
        assert count_episodes(envs, 6) == [3, 1]
    assert [one.advances for one in simulators] == [6 + 4 * 2, 6 + 2 * 2]


@pytest.mark.parametrize("settings", [{}, {"settling_steps": 1}, {"partial_resets": False}])
def test_a_gym_env_gets_past_a_false_start(server, serve, settings):
    serve(FalseStarter(doomed=1, delay=3, **settings))
    with bridge.GymEnv(server) as env:
        assert env.reset()[0].tolist() == [0, 2, 3]


class Extras(Behavior):
    behavior_name, acts = "extra", 0
    observation_space = action_space = spaces.Discrete(2)

    def observe(self, agent):
        return 0

    def act(self, agent, action):
        self.acts += 1

    def reset(self, agent, seed, options):
        pass

    def reward(self, agent):
        return 0

    def completion(self, agent):
        return False


class Sideshow(Simulator):
    """A hero on its own, beside an arena of extras that ends every three ticks."""

    roster, arena_count = (Seat("extra", "extra"),), 1

    def __init__(self):
        self.behaviors = hero, self.extras = Extras(), Extras()
        hero.behavior_name = "hero"

    def reset_arena(self, arena, seed, options):
        self.time = 0

    def advance(self):
        self.time += 1

    def arena_completion(self, arena):
        return self.time == 3


@pytest.mark.parametrize("mode", ["next_step", "disabled"])
def test_arenas_that_only_policies_play_go_on(server, serve, mode):
    sideshow = serve(Sideshow())
    policies = {"extra": np.zeros_like}
    with bridge.VectorEnv(server, behavior="hero", policies=policies, autoreset_mode=mode) as envs:
        envs.reset()
        for _ in range(40):
            envs.step([0])
    assert sideshow.extras.acts == 30
