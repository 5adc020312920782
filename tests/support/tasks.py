"""Small tasks that a learner can master in seconds."""

from pathlib import Path

import numpy as np
import psutil
from gymnasium import spaces

from bridge.client import Parameter, Simulator


class Doors(Simulator):
    """Ten rounds. In each, the two best of six doors are shown, the best is locked half the time, and the best that
    is open pays 1. A policy that chooses evenly among the open doors earns about 1.8, and a perfect one 10."""

    observation_space = spaces.Dict(best=spaces.Discrete(6), second=spaces.Discrete(6))
    action_space = spaces.Discrete(6)
    max_episode_steps = 10

    def __init__(self, copies=1):
        self.capacity = copies
        self.randoms = [np.random.default_rng(agent) for agent in range(copies)]
        self.doors, self.is_locked, self.paid = np.zeros((copies, 2), int), np.zeros(copies, int), np.zeros(copies)

    def _deal(self, agent):
        self.doors[agent] = self.randoms[agent].permutation(6)[:2]
        self.is_locked[agent] = self.randoms[agent].integers(2)

    def reset(self, agent, seed, options):
        if seed is not None:
            self.randoms[agent] = np.random.default_rng(seed)
        self._deal(agent)

    def act(self, agent, action):
        self.paid[agent] = action == self.doors[agent, self.is_locked[agent]]
        self._deal(agent)

    def advance(self):
        pass

    def observe(self, agent):
        return {"best": self.doors[agent, 0], "second": self.doors[agent, 1]}

    def mask(self, agent):
        return np.arange(6) != (self.doors[agent, 0] if self.is_locked[agent] else -1)

    def reward(self, agent):
        return self.paid[agent]

    def completion(self, agent):
        return False


class Homing(Simulator):
    """Ten steps to move a point to 0. Each pays `pay`, less the distance left, so doing nothing earns about -7.5.

    With `dies_at`, the process kills itself in that step, unless the file `grave` shows that one already has.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float32)
    max_episode_steps = 10

    def __init__(self, copies=1, dies_at=None, grave=None):
        self.capacity, self.dies_at, self.grave, self.advances = copies, dies_at, grave, 0
        self.parameters = {"pay": Parameter(0.0)}
        self.places, self.pushes, self.random = np.zeros(copies), np.zeros(copies), np.random.default_rng(0)

    def reset(self, agent, seed, options):
        random = self.random if seed is None else np.random.default_rng(seed)
        self.places[agent], self.pushes[agent] = random.choice([-1, 1]) * random.uniform(0.5, 1), 0

    def act_batch(self, agents, actions):
        self.pushes[agents] = actions[:, 0]

    def advance(self):
        self.advances += 1
        if self.advances == self.dies_at and not (self.grave and Path(self.grave).exists()):
            if self.grave:
                Path(self.grave).touch()
            psutil.Process().kill()
        self.places += self.pushes

    def observe_batch(self, agents):
        return self.places[agents, None]

    def reward_batch(self, agents):
        return self.parameter("pay") - abs(self.places[agents])

    def completion_batch(self, agents):
        return np.zeros(len(agents), bool)


def logged(folder, name):
    """A figure's values in a run's TensorBoard logs, by step."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(folder / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload()
    return {event.step: float(make_ndarray(event.tensor_proto)) for event in events.Tensors(name)}
