"""Simulators that serve a workload with no work of their own, and the commands that start them."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from benchmarks.workloads import EPISODE_STEPS, WORKLOADS
from bridge.client import Seat, Simulator, run
from bridge.protocol.tensors import Array
from bridge.transport import byte_stream, mailbox


def python_simulator(workload: str, lane: str, kind: str = "Idle", **arguments: float) -> list[str]:
    """The command for one of the classes below."""
    options = [f"--arg={name}={value}" for name, value in {"workload": workload, **arguments}.items()]
    return [sys.executable, "-m", "bridge", "sim", f"benchmarks.simulators:{kind}", "--transport", lane, *options]


def cpp_simulator(program: str, workload: str, lane: str, *options: str) -> list[str]:
    """The command for the C++ SDK's envbridge_bench_simulator."""
    work = WORKLOADS[workload]
    sizes = (work.agents, work.action_size, work.dtype, *work.shape)
    return [program, *map(str, sizes), "--transport", lane, *options]


def forked_simulators(workload: str, count: int) -> list[str]:
    """The command for many simulators on shm. They are forks of one process, which start far sooner."""
    return [sys.executable, "-m", "benchmarks.simulators", workload, str(count)]


class Idle(Simulator):
    """Fixed observations, and no episode ends.

    A step sleeps for `delay` seconds. Without `spin`, this process never spins as it waits.
    Without `posts`, it ignores the mailboxes.
    """

    def __init__(self, workload: str, delay: float = 0.0, spin: bool = True, posts: bool = True) -> None:
        if not spin:
            byte_stream.SPIN_SECONDS = 0
        if not posts:
            mailbox.IS_SUPPORTED = False
        work = WORKLOADS[workload]
        low, high = (0, 255) if work.is_image else (-np.inf, np.inf)
        self.capacity = work.agents
        self.observation_space = spaces.Box(low, high, work.shape, np.dtype(work.dtype).type)
        self.action_space = spaces.Box(-1, 1, (work.action_size,))
        self._observations = work.observations()
        self._rewards = np.ones(work.agents)
        self._running = np.zeros(work.agents, np.uint8)
        self._delay = delay
        self._steps = 0

    def reset_batch(self, agents: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        pass

    def act_batch(self, agents: Array, actions: Array) -> None:
        pass

    def advance(self) -> None:
        self._steps += 1
        if self._delay:
            time.sleep(self._delay)

    def observe_batch(self, agents: Array) -> Array:
        return _rows(self._observations, agents)

    def reward_batch(self, agents: Array) -> Array:
        return _rows(self._rewards, agents)

    def completion_batch(self, agents: Array) -> Array:
        return _rows(self._running, agents)


class Ending(Idle):
    """2% of the episodes end in each step, and every row has one number of info."""

    def __init__(self, workload: str) -> None:
        super().__init__(workload)
        self._endings = _endings(self.capacity)

    def completion_batch(self, agents: Array) -> Array:
        return _rows(self._endings[self._steps % EPISODE_STEPS], agents)

    def info_batch(self, agents: Array) -> dict[str, Array]:
        return {"score": _rows(self._rewards, agents)}


class Arenas(Ending):
    """The same agents in arenas of up to four. 2% of the arenas end in each step."""

    def __init__(self, workload: str) -> None:
        super().__init__(workload)
        seats = min(4, self.capacity)
        self.roster = [Seat(f"seat_{seat}", self.behavior_name) for seat in range(seats)]
        self.arena_count = self.capacity // seats
        self._endings = _endings(self.arena_count)

    def completion_batch(self, agents: Array) -> Array:
        return _rows(self._running, agents)

    def reset_arena_batch(self, arenas: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        pass

    def arena_completion_batch(self, arenas: Array) -> Array:
        return _rows(self._endings[self._steps % EPISODE_STEPS], arenas)


class Turnover(Idle):
    """In every step one agent leaves and another joins."""

    def advance(self) -> None:
        super().advance()
        self.remove_agent(self._steps % self.capacity)
        self.add_agent()


def _rows(column: Array, ids: Array) -> Array:
    return column if len(ids) == len(column) else column.take(ids, axis=0)


def _endings(count: int) -> Array:
    """For each step of a cycle, a completion for each of `count` episodes. They take turns to end."""
    steps = np.arange(EPISODE_STEPS)[:, None]
    return (np.arange(count) % EPISODE_STEPS == steps).astype(np.uint8)


def _serve_forks(workload: str, count: int) -> None:
    for _ in range(count - 1):
        if os.fork() == 0:
            break
    # Only the first to connect is the launched program. The server takes the rest as started by hand.
    run(Idle(workload), transport="shm")
    # Hundreds of interpreters that each clean up would keep the machine busy for seconds.
    os._exit(0)


if __name__ == "__main__":
    _serve_forks(sys.argv[1], int(sys.argv[2]))
