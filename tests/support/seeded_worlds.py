"""Simulators whose episodes follow from their seeds alone, so that a test can work out every result."""

import os
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces

from bridge.client import Behavior, Completion, Parameter, Seat, Simulator


def length_of(seed, stretch=1):
    return stretch * (1 + seed * 7 % 11)


def rewards_of(seed, action=1, stretch=1):
    return [seed + step / 4 + action for step in range(1, length_of(seed, stretch) + 1)]


def ones(observations):
    return np.ones(len(observations), int)


def zeros(observations):
    return np.zeros(len(observations), int)


def broken(observations):
    return observations @ np.ones((5, 1))


class Dice(Simulator):
    """An agent observes (seed, step) and earns `rewards_of(seed)`. Seeds that 5 divides are truncated; even ones win.

    With `crash_seed`, the process dies in that episode's second step: each time, or with `marker` only the first.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3)
    step_duration = 0.5
    crash_seed = marker = None
    delay = 0

    def __init__(self, copies=1, **attributes):
        self.capacity = copies
        self.parameters = {"stretch": Parameter(1, 1, 10**9), "weather": Parameter("dry")}
        self.seed, self.step, self.action = (np.zeros(copies, int) for _ in range(3))
        self.played, self.world_seeds = [], []
        vars(self).update(attributes)

    def reset_world(self, seed, options):
        self.world_seeds.append(seed)

    def reset(self, agent, seed, options):
        self.seed[agent], self.step[agent], self.action[agent] = 999 if seed is None else seed, 0, 0
        self.played += [] if seed is None else [seed]

    def act(self, agent, action):
        self.action[agent] = action
        if self.seed[agent] == self.crash_seed and self.step[agent] == 1:
            self.crash()

    def crash(self):
        if self.marker is not None:
            if Path(self.marker).exists():
                return
            Path(self.marker).touch()
        os._exit(9)

    def advance(self):
        time.sleep(self.delay)
        self.step += 1

    def observe(self, agent):
        return [self.seed[agent], self.step[agent]]

    def reward(self, agent):
        return self.seed[agent] + self.step[agent] / 4 + self.action[agent]

    def completion(self, agent):
        # The parameter is read in mid-episode, so changing it then would show.
        if self.step[agent] < length_of(self.seed[agent], self.parameter("stretch")):
            return Completion.RUNNING
        return Completion.TERMINATED if self.seed[agent] % 5 else Completion.TRUNCATED

    def info(self, agent):
        is_even = bool(self.seed[agent] % 2 == 0)
        return {"won": is_even, "match": {"winner": "us" if is_even else "them"}, "seed": int(self.seed[agent])}


def CrashingDice(copies=1, crash_seed=None, marker=None):  # noqa: N802
    return Dice(copies, crash_seed=crash_seed, marker=marker)


class Mortal(Dice):
    """Agents are removed when they end, and only a reset of everything brings them back: those in `slots`."""

    initial_agents = 0
    slots = (0, 1, 2)

    def reset_world(self, seed, options):
        self.world_seeds.append(seed)
        self.add_agents([slot for slot in self.slots if slot not in self.agent_ids])

    def advance(self):
        super().advance()
        for agent in self.agent_ids.tolist():
            if ending := Dice.completion(self, agent):
                self.remove_agent(agent, ending, self.reward(agent))


class Latecomer(Dice):
    """Its one agent appears in the last slot, three ticks after a reset, and has only the world's seed."""

    initial_agents = 0
    wait = 3

    def reset_world(self, seed, options):
        self.world_seeds.append(seed)
        self.remove_agents(self.agent_ids)
        self.ticks = 0

    def reset(self, agent, seed, options):
        super().reset(agent, self.world_seeds[-1], options)

    def advance(self):
        super().advance()
        self.ticks += 1
        if self.ticks == self.wait:
            self.add_agent(self.capacity - 1)


class Bird(Behavior):
    """A bystander whose episodes last two steps."""

    behavior_name = "bird"
    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self):
        self.age, self.actions, self.seeds = 0, [], []

    def reset(self, agent, seed, options):
        self.age = 0
        self.seeds.append(seed)

    def observe(self, agent):
        return self.age

    def act(self, agent, action):
        self.age += 1
        self.actions.append(action)

    def reward(self, agent):
        return 1000

    def completion(self, agent):
        return self.age == 2


class Duel(Simulator):
    """Seats a and b (team "red") against c ("blue"), for `length_of(seed)` + 2 steps.

    Each step, an agent earns its action, red earns 10 and blue earns the seed. b dies in step 2, which costs it 100.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3)
    roster = (Seat("a", team="red"), Seat("b", team="red"), Seat("c", team="blue"))
    step_duration = 0.25

    def __init__(self, copies=1):
        self.arena_count, self.capacity = copies, 3 * copies
        self.seed, self.step, self.action = np.zeros(copies, int), np.zeros(copies, int), np.zeros(3 * copies, int)

    def reset_arena(self, arena, seed, options):
        self.seed[arena], self.step[arena] = 999 if seed is None else seed, 0

    def observe(self, agent):
        return [self.seed[agent // 3], self.step[agent // 3]]

    def act(self, agent, action):
        self.action[agent] = action

    def advance(self):
        self.step += 1
        for agent in self.agent_ids.tolist():
            if agent % 3 == 1 and self.step[agent // 3] == 2:
                self.remove_agent(agent, Completion.TERMINATED, -100)

    def reward(self, agent):
        return self.action[agent]

    def team_rewards(self, arena):
        return [10, self.seed[arena]]

    def arena_completion(self, arena):
        return bool(self.step[arena] >= length_of(self.seed[arena]) + 2)

    def arena_info(self, arena):
        return {"red_won": bool(self.seed[arena] % 2)}
