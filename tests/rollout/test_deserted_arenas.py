"""An arena that goes on after its last member has died must still reach its step limit."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Completion, Seat, Simulator

LIMIT = 6


class Ghosts(Simulator):
    """No arena ends by itself, and each earns 1 a tick. In arena 0 both members end at time 2."""

    roster = (Seat("first"), Seat("second"))
    observation_space, action_space = spaces.Discrete(99), spaces.Discrete(2)
    max_episode_steps = LIMIT

    def __init__(self, copies=1, ending="removal", period=1, return_time=None):
        self.arena_count, self.capacity = copies, 2 * copies
        self.ending, self.period, self.return_time = ending, period, return_time
        self.time = np.zeros(copies, int)

    def reset_arena(self, arena, seed, options):
        self.time[arena] = 0

    def observe(self, agent):
        return self.time[agent // 2]

    def act(self, agent, action):
        pass

    def deciding(self, agent):
        return self.time[agent // 2] % self.period == 0

    def advance(self):
        self.time += 1
        if self.time[0] == 2 and self.ending == "removal":
            self.remove_agents([0, 1], Completion.TERMINATED)
        if self.time[0] == self.return_time:
            self.add_agent(0)

    def completion(self, agent):
        return self.ending == "completion" and agent < 2 and self.time[0] == 2

    def arena_completion(self, arena):
        return False

    def team_rewards(self, arena):
        return [1]


def arena_endings(fleet, ticks):
    """A (tick, arena, steps) for each episode, all of which must be truncated."""
    fleet.reset()
    found = []
    for tick in range(1, ticks + 1):
        for rows in fleet.step({"agent": np.zeros(fleet.capacity(), int)}).arenas():
            assert not rows.terminated.any()
            found += [(tick, rows.ids[row], rows.totals.steps[row]) for row in rows.ended.nonzero()[0]]
    return found


@pytest.mark.parametrize("ending", ["removal", "completion"])
@pytest.mark.parametrize(("mode", "ticks"), [("next_step", [6, 13]), ("same_step", [6, 12]), ("disabled", [6])])
def test_it_keeps_pace_with_an_arena_that_has_members(server, serve, ending, mode, ticks):
    serve(Ghosts(copies=2, ending=ending))
    with bridge.Fleet(server, autoreset_mode=mode) as fleet:
        assert arena_endings(fleet, 14) == [(tick, arena, LIMIT) for tick in ticks for arena in (0, 1)]


def test_ticks_between_decisions_count_only_while_it_is_empty(server, serve):
    serve(Ghosts(copies=2, period=3, return_time=4))
    with bridge.Fleet(server, autoreset_mode="disabled") as fleet:
        # Arena 0 steps from the times 0, 2 and 3 (empty), 6, 9 and 12; arena 1 from every third.
        assert arena_endings(fleet, 20) == [(13, 0, LIMIT), (16, 1, LIMIT)]


class Lobby(Ghosts):
    """Starts empty. Nobody dies."""

    def reset_arena(self, arena, seed, options):
        super().reset_arena(arena, seed, options)
        self.remove_agents([0, 1])


@pytest.mark.parametrize("wait", [3, 2 * LIMIT])
def test_the_wait_for_a_first_member_takes_none_of_the_limit(server, serve, wait):
    serve(Lobby(ending=None, return_time=wait))
    with bridge.Fleet(server, autoreset_mode="same_step") as fleet:
        ticks = wait + LIMIT
        assert arena_endings(fleet, 2 * ticks) == [(ticks, 0, LIMIT), (2 * ticks, 0, LIMIT)]


@pytest.mark.parametrize(("deaths", "last_reward", "ending"), [("remove", 1, 2), ("keep", 5, 3)])
def test_parallel_env_finishes_the_episode(server, serve, deaths, last_reward, ending):
    ghosts = serve(Ghosts())
    with bridge.ParallelEnv(server, deaths=deaths) as env:
        for _ in range(2):
            env.reset()
            result = [env.step({"first": 0, "second": 0}) for _ in range(2)][-1]
            assert (env.agents, ghosts.time[0]) == ([], LIMIT)
            assert result[1] == {"first": last_reward, "second": last_reward}
            assert result[ending] == {"first": True, "second": True}


def test_aec_env_finishes_the_episode(server, serve):
    serve(Ghosts())
    with bridge.AECEnv(server) as env:
        env.reset()
        turns = []
        for _ in env.agent_iter():
            turns.append(terminated := env.last()[2])
            env.step(None if terminated else 0)
    assert turns == [False] * 4 + [True] * 2


def test_smac_env_reports_the_limit(server, serve):
    serve(Ghosts())
    with bridge.SmacEnv(server) as env:
        env.reset()
        steps = [env.step([0, 0]) for _ in range(2)]
    assert [(reward, done, info["episode_limit"]) for reward, done, info in steps] == [
        (1, False, False),
        (5, True, True),
    ]


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_vector_env_begins_the_next_episode(server, serve, mode):
    serve(Ghosts())
    envs = bridge.VectorEnv(server, autoreset_mode=mode)
    envs.reset()
    steps = [envs.step([0, 0]) for _ in range(6)]
    envs.close()
    seen = [(observations[0], terminated[0]) for observations, _, terminated, *_ in steps]
    one_episode = [(1, False), (1, True), (0, False)] if mode == "next_step" else [(1, False), (0, True)]
    assert seen == (one_episode * 3)[:6]


def test_an_evaluation_scores_it_to_the_limit(server, serve):
    serve(Ghosts())
    episodes = bridge.evaluate("random", server, episodes=3).episodes
    assert [(one.return_, one.length, one.ending) for one in episodes] == [(LIMIT, 2, "truncated")] * 3
