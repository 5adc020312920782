"""How a step's cost grows with agents and simulators, and what a slow simulator costs the others."""

import argparse
import contextlib
import functools
import statistics
import sys
import time
from collections.abc import Iterator, Sequence

import gymnasium
import numpy as np

import bridge
from benchmarks import ours
from benchmarks.simulators import forked_simulators, python_simulator
from benchmarks.timing import ROOT, Timer, in_turns, paired_ratio, table, timer_of
from benchmarks.workloads import WORKLOADS

_ROUNDS = 5
_SECONDS = 0.25


@contextlib.contextmanager
def vector_env(command: Sequence[str], count: int = 1) -> Iterator[Timer]:
    """A timer for `count` copies of a simulator, stepped as one."""
    with ours.launched(command, count) as server:
        yield ours.vector_env(server)


def compare(name: str, base: Timer, other: Timer) -> list[str]:
    """A row of the table."""
    rounds = in_turns({"base": base, "other": other}, _ROUNDS, _SECONDS)
    medians = [f"{statistics.median(figures):,.0f}" for figures in rounds.values()]
    return [name, *medians, f"{paired_ratio(rounds, 'other', 'base'):.2f}"]


def agents() -> list[str]:
    """Ten times the agents in one simulator."""
    with (
        vector_env(python_simulator("crowd", "shm", "Ending")) as crowd,
        vector_env(python_simulator("horde", "shm", "Ending")) as horde,
    ):
        return compare("1,024 agents, and 10,240, with endings and info", crowd, horde)


def simulators() -> list[str]:
    """Sixteen times the simulators."""

    @contextlib.contextmanager
    def each_of(count: int) -> Iterator[Timer]:
        with ours.launched(forked_simulators("robot", count)) as server:
            timer = ours.vector_env(server, simulators=count)
            yield lambda seconds: timer(seconds) / count

    with each_of(16) as few, each_of(256) as many:
        return compare("Each of 16 robot simulators, and each of 256", few, many)


def straggler() -> list[str]:
    """Seven simulators that take 1 ms a step and one that takes 10."""
    work = WORKLOADS["squad"]
    actions = np.zeros((8 * work.agents, work.action_size), np.float32)

    def time_per_thousand(min_agents: int | None, seconds: float) -> float:
        steps = 0
        started = time.perf_counter()
        while time.perf_counter() - started < seconds:
            fleet.send({"agent": actions[: len(fleet.requests())]})
            steps += sum(map(len, fleet.recv(min_agents).agents()))
        return 1e9 * (time.perf_counter() - started) / steps

    with ours.launched(python_simulator("squad", "shm", delay=0.001), 7) as server:
        server.launch(python_simulator("squad", "shm", delay=0.01), cwd=ROOT)
        fleet = bridge.Fleet(server)
        fleet.reset()
        return compare(
            "1,000 agent steps with one slow simulator of eight: in lockstep, and with `recv(min_agents=256)`",
            functools.partial(time_per_thousand, None),
            functools.partial(time_per_thousand, 4 * work.agents),
        )


def mujoco() -> list[str]:
    """Real work, against Gymnasium's own processes."""
    command = [sys.executable, "-m", "bridge", "sim", "gym:HalfCheetah-v5", "--copies", "8"]
    local = gymnasium.make_vec("HalfCheetah-v5", 16, "async", vector_kwargs={"context": "spawn"})
    with contextlib.closing(local), vector_env(command, 2) as bridged:
        local.reset(seed=0)
        actions = local.action_space.sample()
        name = "Sixteen HalfCheetah-v5 in Gymnasium's `AsyncVectorEnv`, and in two simulators"
        return compare(name, timer_of(lambda: local.step(actions)), bridged)


CHECKS = {one.__name__: one for one in (agents, simulators, straggler, mujoco)}


def run(names: Sequence[str] = tuple(CHECKS)) -> str:
    """The table."""
    return table(["Microseconds", "The first", "The second", "Ratio"], [CHECKS[name]() for name in names])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CHECKS), help=f"some of {', '.join(CHECKS)}")
    print(run(parser.parse_args().names))
