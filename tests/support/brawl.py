"""Every part of the lifecycle at once, decided by a hash. clients/cpp/tests/brawl.cpp is the same world in C++."""

import numpy as np
from gymnasium import spaces

from bridge.client import Behavior, Completion, Parameter, Seat, Simulator


def mix(first, second):
    return (((first % 65521 + 1) * 2654435761 + second * 40503) >> 7) % 2**32 % 65521


class Fighters(Behavior):
    observation_space = spaces.Box(0, 65536, (3,), np.float64)
    action_space = spaces.Discrete(3)
    escort = None

    def __init__(self, kind, capacity, seated, world):
        self.behavior_name, self.capacity, self.seated, self.world = kind, capacity, seated, world
        self.initial_agents, self.states = capacity - 1, [0] * capacity

    def reset(self, agent, seed, options):
        self.states[agent] = mix(self.world.luck if seed is None else seed, agent)
        if agent == 0 and self.escort and 2 not in self.escort.agent_ids:
            self.escort.add_agent(2)

    def act(self, agent, action):
        self.states[agent] = mix(self.states[agent], int(action))
        if self.states[agent] % 31 == 0:
            self.strike(agent)

    def strike(self, agent):
        if (other := (agent + 1) % self.capacity) in self.agent_ids:
            self.remove_agent(other, Completion.TERMINATED, -1)

    def reward(self, agent):
        if self.states[agent] % 41 == 0:
            self.remove_agent(agent)
        if self.states[agent] % 37 == 0:
            self.strike(agent)
        return self.states[agent] % 7 * 0.25

    def completion(self, agent):
        if self.states[agent] % 43 == 0:
            self.strike(agent)
        if (state := self.states[agent]) % 13 == 0:
            return Completion.TERMINATED_AT_LIMIT if state % 2 else Completion.TERMINATED
        return Completion.RUNNING if state % 29 else Completion.TRUNCATED

    def observe(self, agent):
        reward = self.last_reward(agent)
        return [self.states[agent], self.episode_time(agent), 9 if reward is None else reward]

    def mask(self, agent):
        return [True, self.states[agent] % 2 == 0, self.states[agent] % 3 == 0]

    def deciding(self, agent):
        return self.states[agent] % 4 != 0

    def info(self, agent):
        return {} if self.states[agent] % 5 else {"fifth": self.states[agent] // 5}

    def move(self):
        for agent in range(self.capacity):
            roll = mix(self.world.luck, agent + self.capacity) % 100
            if agent not in self.agent_ids:
                if roll < 30:
                    self.add_agent(agent)
            elif roll < 3:
                self.remove_agent(agent, Completion(roll), 0.5)
            elif roll < 6 and agent >= self.seated:
                self.restart_agent(agent)
            else:
                self.states[agent] = mix(self.states[agent], 7)


class Brawl(Simulator):
    name = "brawl"
    arena_count = 2
    roster = (Seat("left", "knight", "red"), Seat("right", "knight", "blue"), Seat("tower", "archer", "red"))
    state_space = spaces.Box(0, 65536, (1,), np.int32)
    step_duration = 0.25
    max_episode_steps = 9

    def __init__(self, settling=0):
        self.behaviors = [Fighters("knight", 9, 4, self), Fighters("archer", 3, 2, self)]
        self.behaviors[0].escort = self.behaviors[1]
        self.parameters = {"prize": Parameter(1, 0, 10)}
        self.settling_steps = settling
        self.luck, self.time, self.scores = 0, 0, [0, 0]

    def reset_world(self, seed, options):
        self.luck, self.time = mix(self.luck if seed is None else seed, 1), 0

    def reset_arena(self, arena, seed, options):
        self.scores[arena] = mix(self.luck if seed is None else seed, arena)
        if self.scores[arena] % 3 == 0:
            self.behaviors[1].remove_agent(arena)

    def arena_completion(self, arena):
        return self.scores[arena] % 11 == 0

    def arena_state(self, arena):
        return [self.scores[arena]]

    def team_rewards(self, arena):
        return np.eye(2)[self.scores[arena] % 2] * self.parameter("prize")

    def arena_info(self, arena):
        # Text is irregular info, which needs an ordinary tick. Most ticks have none, so that they can be planned.
        return {} if self.scores[arena] % 5 else {"leader": "blue" if self.scores[arena] % 2 else "red"}

    def advance(self):
        self.time += 1
        self.luck = mix(self.luck, self.time)
        self.scores = [mix(score, self.luck) for score in self.scores]
        for fighters in self.behaviors:
            fighters.move()
