"""The workloads, and a simulator that serves one with no work of its own."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client import Simulator
from bridge.protocol.tensors import Array
from bridge.transport import byte_stream


@dataclass(frozen=True)
class Workload:
    agents: int
    shape: tuple[int, ...]
    dtype: str
    action_size: int


WORKLOADS = {
    "robot": Workload(1, (16,), "float32", 4),
    "squad": Workload(64, (64,), "float32", 8),
    "crowd": Workload(1024, (64,), "float32", 8),
    "pixels": Workload(16, (84, 84, 3), "uint8", 4),
    "horde": Workload(10240, (64,), "float32", 8),
}


class Idle(Simulator):
    """Fixed observations. A share `ending` of the episodes ends in each step.

    A step sleeps for `delay` seconds and computes for `work`. Without `spin`, this process never spins as it waits.
    """

    def __init__(
        self, workload: str, ending: float = 0.0, delay: float = 0.0, work: float = 0.0, spin: bool = True
    ) -> None:
        self._work = work
        if not spin:
            byte_stream.SPIN_SECONDS = 0
        sizes, random = WORKLOADS[workload], np.random.default_rng(0)
        self.capacity = sizes.agents
        self.observation_space = spaces.Box(0, 255, sizes.shape, np.dtype(sizes.dtype).type)
        self.action_space = spaces.Box(-1, 1, (sizes.action_size,))
        self._observations = random.uniform(0, 255, (sizes.agents, *sizes.shape)).astype(sizes.dtype)
        self._rewards = np.ones(sizes.agents)
        self._endings = (random.random((101, sizes.agents)) < ending).astype(np.uint8)
        self._delay, self._steps = delay, 0

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        pass

    def act_batch(self, agents: Array, actions: Array) -> None:
        pass

    def advance(self) -> None:
        self._steps += 1
        if self._delay:
            time.sleep(self._delay)
        if self._work:
            end = time.thread_time() + self._work
            while time.thread_time() < end:
                pass

    def observe_batch(self, agents: Array) -> Array:
        return self._of(self._observations, agents)

    def reward_batch(self, agents: Array) -> Array:
        return self._of(self._rewards, agents)

    def completion_batch(self, agents: Array) -> Array:
        return self._of(self._endings[self._steps % len(self._endings)], agents)

    def _of(self, column: Array, agents: Array) -> Array:
        return column if len(agents) == self.capacity else column[agents]


class Turnover(Idle):
    """In every step one agent leaves and another joins."""

    def advance(self) -> None:
        super().advance()
        self.remove_agent(self._steps % self.capacity)
        self.add_agent()
