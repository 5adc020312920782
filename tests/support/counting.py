"""Simulators whose every value a test can predict."""

import os
import sys
import time

import numpy as np
from gymnasium import spaces

from bridge.client import Parameter, Simulator


class Counter(Simulator):
    """Agent i observes (i, episode, step), earns its action plus 10 a step, and terminates after `length` + i steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(3)
    step_duration = 0.5

    def __init__(self, copies=1, length=1000, **attributes):
        self.capacity = copies
        self.parameters = {"length": Parameter(length, 1, 10**6), "weather": Parameter("dry", choices=["dry", "wet"])}
        self.episode, self.step, self.action = (np.zeros(copies, int) for _ in range(3))
        self.seeds, self.options, self.advances, self.releases = [None] * copies, None, 0, 0
        vars(self).update(attributes)

    def reset(self, agent, seed, options):
        self.episode[agent] += 1
        self.step[agent] = self.action[agent] = 0
        self.seeds[agent], self.options = seed, options

    def act(self, agent, action):
        self.action[agent] = action

    def advance(self):
        self.advances += 1
        self.step += 1

    def observe(self, agent):
        return [agent, self.episode[agent], self.step[agent]]

    def reward(self, agent):
        return 10 + self.action[agent]

    def completion(self, agent):
        return self.step[agent] >= self.parameter("length") + agent

    def on_release(self):
        self.releases += 1


class Failing(Counter):
    """In its third step it hangs, raises, crashes or quits."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def advance(self):
        super().advance()
        if self.advances < 3:
            return
        print("about to", self.how)
        if self.how == "raise":
            raise RuntimeError("the wheels came off \x1b[2J")
        {"hang": lambda: time.sleep(600), "crash": lambda: os._exit(9), "quit": lambda: sys.exit(0)}[self.how]()


class Wide(Counter):
    """Observations of `size` bytes, each the number of the step, and actions as large."""

    def __init__(self, size):
        super().__init__()
        self.observation_space = self.action_space = spaces.Box(0, 255, (size,), np.uint8)

    def act(self, agent, action):
        self.action[agent] = action.sum()

    def observe(self, agent):
        return np.full(self.observation_space.shape, self.step[agent], np.uint8)


def zeros(envs):
    """The action 0 for every slot."""
    return np.zeros(envs.action_space.shape, envs.action_space.dtype)
