"""How a step's cost grows: with endings, agents and simulators, a slow simulator, and too few cores."""

import argparse
import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import gymnasium
import numpy as np

import bridge
from benchmarks.timing import ROOT, python_simulator, report, time_steps, time_vector_env

ROUNDS = 7


@contextlib.contextmanager
def stepper(command: Sequence[str], simulators: int = 1, **options: str) -> Iterator[Callable[[], object]]:
    with bridge.Server("127.0.0.1:0") as server:
        server.launch(command, simulators, cwd=ROOT)
        with bridge.VectorEnv(server, **options) as envs:
            envs.reset(seed=0)
            actions = envs.action_space.sample()
            yield lambda: envs.step(actions)


def compare(name: str, base: Callable[[], object], other: Callable[[], object]) -> None:
    """In turns, so that the machine's moods hit both alike."""
    rounds = [[time_steps(step, 0.5)["median_us"] for step in (base, other)] for _ in range(ROUNDS)]
    base_us, other_us = map(statistics.median, zip(*rounds, strict=True))
    report(benchmark=name, base_us=base_us, other_us=other_us, ratio=round(other_us / base_us, 2))


def churn() -> None:
    for lane, mode in [("shm", "next_step"), ("tcp", "next_step"), ("grpc", "next_step"), ("shm", "same_step")]:
        with (
            stepper(python_simulator("crowd", lane), autoreset_mode=mode) as steady,
            stepper(python_simulator("crowd", lane, ending=0.02), autoreset_mode=mode) as ending,
        ):
            compare(f"2% of episodes end in each step, {lane}, {mode}", steady, ending)


def agents() -> None:
    with stepper(python_simulator("crowd", "shm")) as crowd, stepper(python_simulator("horde", "shm")) as horde:
        compare("10,240 agents against 1,024", crowd, horde)


def simulators() -> None:
    few, many = (time_vector_env(python_simulator("robot", "shm"), n)["median_us"] / n for n in (16, 256))
    report(benchmark="each of 256 simulators against 16", base_us=few, other_us=many, ratio=round(many / few, 2))


def straggler() -> None:
    def steps_a_second(fleet: bridge.Fleet, min_agents: int | None) -> float:
        actions, steps, started = np.zeros((fleet.capacity(), 8), np.float32), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < 0.5:
            fleet.send({"agent": actions[: len(fleet.requests())]})
            steps += sum(map(len, fleet.recv(min_agents).agents()))
        return steps / elapsed

    with bridge.Server("127.0.0.1:0") as server:
        server.launch(python_simulator("squad", "shm", delay=0.001), 14, cwd=ROOT)
        server.launch(python_simulator("squad", "shm", delay=0.01), cwd=ROOT)
        fast, mixed, half = bridge.Fleet(server, 7), bridge.Fleet(server, 8), 4 * 64
        fast.reset()
        mixed.reset()
        ways = {
            "seven in lockstep": (fast, None),
            "seven, first ready": (fast, half),
            "eight in lockstep": (mixed, None),
            "eight, first ready": (mixed, half),
        }
        rounds = [[steps_a_second(*way) for way in ways.values()] for _ in range(ROUNDS)]
    medians = map(round, np.median(rounds, axis=0))
    report(benchmark="agent steps a second, the eighth simulator slow", **dict(zip(ways, medians, strict=True)))


def spinning() -> None:
    for count in (3, 8):
        with (
            stepper(python_simulator("robot", "shm", work=50e-6, spin=0), count) as sleeping,
            stepper(python_simulator("robot", "shm", work=50e-6), count) as spinning,
        ):
            compare(f"spinning against not, {count} simulators", sleeping, spinning)


def mujoco() -> None:
    local = gymnasium.make_vec("HalfCheetah-v5", 16, "async", vector_kwargs={"context": "spawn"})
    local.reset(seed=0)
    actions = local.action_space.sample()
    with stepper([sys.executable, "-m", "bridge", "sim", "gym:HalfCheetah-v5", "--copies", "8"], 2) as bridged:
        compare("HalfCheetah-v5 x 16 against AsyncVectorEnv", lambda: local.step(actions), bridged)
    local.close()


if __name__ == "__main__":
    known = {one.__name__: one for one in (churn, agents, simulators, straggler, spinning, mujoco)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(known), help=f"some of {list(known)}")
    for name in parser.parse_args().names:
        known[name]()
