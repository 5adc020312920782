"""Both ends together, in a world where agents come, go, restart and decide at random."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Completion, Simulator


class BusyWorld(Simulator):
    """An agent observes the number of its episode, which no other shares, and the world notes what each earned."""

    observation_space = spaces.Discrete(10**6)
    action_space = spaces.Discrete(10**6)
    capacity, initial_agents = 6, 4

    def __init__(self, seed, settling_steps):
        self.random, self.settling_steps = random.Random(seed), settling_steps
        self.episode_of, self.earned, self.observed, self.episodes = {}, defaultdict(float), set(), 0

    def reset(self, agent, seed, options):
        self.episode_of[agent] = self.episodes = self.episodes + 1

    def act(self, agent, action):
        assert action == self.episode_of[agent], "an action reached another episode than the one that asked"

    def advance(self):
        agent, chance = self.random.randrange(self.capacity), self.random.random()
        if agent not in self.agent_ids:
            self.add_agent(agent)
        elif chance < 0.15:
            self.remove_agent(agent, self.random.choice(list(Completion)[:3]))
        elif chance < 0.25:
            self.restart_agent(agent)

    def reward(self, agent):
        self.earned[self.episode_of[agent]] += (reward := self.random.randint(1, 9))
        return reward

    def completion(self, agent):
        return self.random.random() < 0.05

    def deciding(self, agent):
        return self.random.random() < 0.6

    def observe(self, agent):
        self.observed.add(self.episode_of[agent])
        return self.episode_of[agent]


@pytest.mark.parametrize("settling_steps", [0, 2])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_fleet_gets_each_reward_and_each_ending_once(server, serve, mode, settling_steps):
    world = serve(BusyWorld(1, settling_steps))
    fleet = bridge.Fleet(server, autoreset_mode=mode, max_episode_steps=7)
    received, firsts, endings = defaultdict(float), Counter(), Counter()
    update = fleet.reset()
    for _ in range(500):
        for rows in update.agents():
            for row, episode in enumerate(rows.observations.tolist()):
                received[episode] += rows.rewards[row]
                firsts[episode] += rows.first[row]
                endings[episode] += rows.ended[row]
                if rows.ended[row] and episode:
                    assert rows.totals.returns[row] == world.earned[episode]
                    assert rows.totals.steps[row] <= 7
        update = fleet.step({"agent": fleet.requests().observations})
    finished = world.observed - set(range(world.episodes - 30, 10**4))
    assert len(finished) > 100
    for episode in finished:
        assert (firsts[episode], endings[episode], received[episode]) == (1, 1, world.earned[episode])


@pytest.mark.parametrize("settling_steps", [0, 2])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_padded_vector_env_never_joins_two_episodes_or_loses_a_reward(server, serve, mode, settling_steps):
    world = serve(BusyWorld(2, settling_steps))
    envs = bridge.VectorEnv(server, autoreset_mode=mode, padding=True)
    observations, info = envs.reset()
    current, returns, finished = observations * info["deciding"], np.zeros(6), 0
    for _ in range(500):
        observations, rewards, terminated, truncated, info = envs.step(observations)
        assert not (rewards * ~info["active"]).any()
        returns += rewards
        for slot in (terminated | truncated).nonzero()[0]:
            final = info["final_obs"][slot] if mode == "same_step" else observations[slot]
            assert (final, returns[slot]) == (current[slot], world.earned[final])
            current[slot], returns[slot], finished = 0, 0, finished + 1
        for slot in info["deciding"].nonzero()[0]:
            assert current[slot] in (0, observations[slot])
            current[slot] = observations[slot]
    assert finished > 50
