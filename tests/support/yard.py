"""A simulator with arenas whose every value a test can predict."""

import numpy as np
from gymnasium import spaces

from bridge.client import Behavior, Completion, Parameter, Seat, Simulator


class Soldiers(Behavior):
    """Sees [1 + slot, time, last action], earns 1 + its seat each tick, and may not take the action time % 3."""

    behavior_name = "soldier"
    observation_space = spaces.Box(-1, 1000, (3,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, yard):
        self.yard, self.capacity = yard, 2 * yard.arena_count
        self.actions = np.full(self.capacity, -1)

    def reset(self, agent, seed, options):
        self.actions[agent] = -1

    def observe(self, agent):
        return [1 + agent, self.yard.time[agent // 2], self.actions[agent]]

    def act(self, agent, action):
        self.actions[agent] = action

    def reward(self, agent):
        return 1 + agent % 2

    def mask(self, agent):
        return np.arange(3) != self.yard.time[agent // 2] % 3

    def deciding(self, agent):
        return self.yard.time[agent // 2] % self.yard.periods[agent % 2] == 0


class Towers(Behavior):
    behavior_name = "tower"
    observation_space = spaces.Dict(time=spaces.Discrete(1000), aim=spaces.Box(-9, 9, (2,), np.float32))
    action_space = spaces.Box(-9, 9, (2,), np.float32)

    def __init__(self, yard):
        self.yard, self.capacity = yard, yard.arena_count
        self.aims = np.zeros((self.capacity, 2), np.float32)

    def reset(self, agent, seed, options):
        self.aims[agent] = 0

    def observe(self, agent):
        return {"time": self.yard.time[agent], "aim": self.aims[agent]}

    def act(self, agent, action):
        self.aims[agent] = action

    def deciding(self, agent):
        return self.yard.time[agent] % self.yard.periods[2] == 0


class Yard(Simulator):
    """Two red soldiers and a blue tower. Red earns 100 * time each tick, and blue loses as much.

    Arena a lasts `length` + a ticks. `deaths` and `births` give, for a time, the soldiers' seats that die (for a
    last reward of -7) or are filled. At time 0, a death is a seat that starts empty.
    """

    roster = (Seat("red_0", "soldier", "red"), Seat("blue_0", "tower", "blue"), Seat("red_1", "soldier", "red"))
    state_space = spaces.Box(0, 1000, (2,), np.float32)
    parameters = {"length": Parameter(4, low=1)}  # noqa: RUF012
    render_modes = ("ansi",)

    def __init__(self, copies=1, deaths=None, births=None, periods=(1, 1, 1)):
        self.arena_count, self.deaths, self.births, self.periods = copies, deaths or {}, births or {}, periods
        self.time, self.seeds, self.options = np.zeros(copies, int), [None] * copies, None
        self.behaviors = self.soldiers, self.towers = Soldiers(self), Towers(self)

    def reset_arena(self, arena, seed, options):
        self.time[arena], self.seeds[arena], self.options = 0, seed, options
        for seat in self.deaths.get(0, ()):
            self.soldiers.remove_agent(2 * arena + seat)

    def advance(self):
        self.time += 1
        for arena, time in enumerate(self.time.tolist()):
            for seat in self.deaths.get(time, ()):
                if 2 * arena + seat in self.soldiers.agent_ids:
                    self.soldiers.remove_agent(2 * arena + seat, Completion.TERMINATED, reward=-7)
            for seat in self.births.get(time, ()):
                self.soldiers.add_agent(2 * arena + seat)

    def arena_completion(self, arena):
        return self.time[arena] >= self.parameter("length") + arena

    def arena_state(self, arena):
        return [arena, self.time[arena]]

    def team_rewards(self, arena):
        return [100 * self.time[arena], -100 * self.time[arena]]

    def arena_info(self, arena):
        return {"battle_won": True} if self.arena_completion(arena) else {}

    def render(self, mode):
        return [f"arena {arena} at {time}" for arena, time in enumerate(self.time)]


def allowed_actions(env):
    """For each agent of a ParallelEnv that decides, the first action that it may take."""
    masks = {name: env.action_mask(name) for name in env.deciding}
    return {name: np.ones(2, np.float32) if mask is None else int(mask.argmax()) for name, mask in masks.items()}


def still_tower(observations):
    return np.zeros_like(observations["aim"])
