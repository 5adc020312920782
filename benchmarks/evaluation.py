"""Measures how an evaluation grows with its episodes, what its journal costs, and what a tick costs.

Times are the CPU time of the evaluating process, so that a busy machine matters less. Nothing spins, since a spin
would count as work.
"""

import argparse
import cProfile
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

import bridge
from benchmarks.timing import ROOT, table
from bridge.evaluation import evaluator, make_report, write_html, write_json
from bridge.evaluation.journal import JOURNAL_FILE, Journal
from bridge.evaluation.outputs import Outputs
from bridge.transport import byte_stream

SIZES = (10_000, 30_000, 100_000)
_CORRIDOR = "demo:corridor --copies 1024"
# A name, the simulator, and how many episodes make a run.
_WORKLOADS = [
    ("Pendulum, 2 copies", "gym:Pendulum-v1 --copies 2", 4),
    ("CartPole, 1 copy", "gym:CartPole-v1", 40),
    ("CartPole, 64 copies", "gym:CartPole-v1 --copies 64", 1_500),
    ("Pendulum, 64 copies", "gym:Pendulum-v1 --copies 64", 128),
    ("Corridor, 1,024 copies", _CORRIDOR, 8_192),
]


@contextmanager
def _serving(target: str) -> Iterator[tuple[bridge.Server, Callable[[Any], Any]]]:
    """A server with one launched simulator, and a policy for it that costs next to nothing."""
    with mock.patch.object(byte_stream, "SPIN_SECONDS", 0), bridge.Server("127.0.0.1:0") as server:
        server.launch([sys.executable, "-m", "bridge", "sim", *target.split()])
        with bridge.Fleet(server) as fleet:
            space = fleet.spec.behavior().action_space
            actions = np.ones((fleet.capacity(), *space.shape), space.dtype)
        yield server, lambda observations: actions[: len(observations)]


def _cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_size(episodes: int) -> dict[str, float]:
    """One size, which needs a process of its own for the sake of its peak memory."""
    with _serving(_CORRIDOR) as (server, policy), tempfile.TemporaryDirectory() as folder:

        def play(count: int, out: Path) -> Any:
            with mock.patch.object(Outputs, "write"):
                return bridge.evaluate(policy, server, episodes=count, out=out, resume=True)

        def publish(evaluation: Any) -> None:
            report = make_report(evaluation)
            write_json(report, Path(folder, "report.json"))
            write_html(report, Path(folder, "report.html"))

        publish(play(2, Path(folder, "warm-up")))
        before = _peak_megabytes()
        run = Path(folder, "run")
        playing, evaluation = _cpu_seconds(lambda: play(episodes, run))
        after_playing = _peak_megabytes()
        reporting, _ = _cpu_seconds(lambda: publish(evaluation))
        after_reporting = _peak_megabytes()
        resuming, _ = _cpu_seconds(lambda: play(episodes, run))
        return {
            "Playing, s": playing,
            "Reports, s": reporting,
            "Reading the journal, s": resuming,
            "Memory to play, MB": after_playing - before,
            "With reports, MB": after_reporting - before,
            "Journal, MB": (run / JOURNAL_FILE).stat().st_size / 2**20,
        }


def growth() -> str:
    """The table of sizes."""
    found = []
    for size in SIZES:
        command = [sys.executable, "-m", "benchmarks.evaluation", "--size", str(size)]
        found.append(json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout))
    rows = [[f"{size:,}", *(f"{one:.2f}" for one in row.values())] for size, row in zip(SIZES, found, strict=True)]
    return table(["Episodes", *found[0]], rows)


class _TimedJournal(Journal):
    """The difference between two whole runs is smaller than their noise, so the journal's own time is taken."""

    seconds = 0.0

    def add(self, *arguments: Any) -> None:
        started = time.thread_time()
        super().add(*arguments)
        _TimedJournal.seconds += time.thread_time() - started


def _simulator_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def _journal_cost(server: bridge.Server, policy: Any, episodes: int) -> tuple[float, float]:
    """Its seconds for an episode, and its share of the playing, which is the simulator's work too."""
    _TimedJournal.seconds = 0.0
    simulator_before = _simulator_seconds()
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(evaluator, "Journal", _TimedJournal),
        mock.patch.object(Outputs, "write"),
    ):
        total, _ = _cpu_seconds(lambda: bridge.evaluate(policy, server, episodes=episodes, out=folder))
    total += _simulator_seconds() - simulator_before
    return _TimedJournal.seconds / episodes, _TimedJournal.seconds / (total - _TimedJournal.seconds)


def _vector_steps(server: bridge.Server, policy: Any, count: int) -> None:
    env = bridge.VectorEnv(server)
    observations, _ = env.reset(seed=0)
    for _ in range(count):
        observations = env.step(policy(observations))[0]
    env.close()


def _python_calls(work: Callable[[], Any]) -> int:
    profile = cProfile.Profile()
    profile.runcall(work)
    # A function in C has its name in place of code.
    return sum(entry.callcount for entry in profile.getstats() if not isinstance(entry.code, str))


def measure_workload(target: str, episodes: int, rounds: int) -> list[str]:
    """A row of the table of costs."""
    with _serving(target) as (server, policy):

        def evaluate() -> Any:
            return bridge.evaluate(policy, server, episodes=episodes)

        (connection,) = server.pool.connections
        ticks_before = connection.ticks
        length = evaluate().lengths.mean
        ticks = connection.ticks - ticks_before

        def step() -> None:
            _vector_steps(server, policy, ticks)

        times = [(_cpu_seconds(evaluate)[0], _cpu_seconds(step)[0]) for _ in range(rounds)]
        each, share = np.median([_journal_cost(server, policy, episodes) for _ in range(rounds)], axis=0)
        return [
            f"{length:.0f}",
            f"{each * 1e6:.0f}",
            f"{share:.1%}",
            *(f"{seconds / ticks * 1e6:.0f}" for seconds in np.median(times, axis=0)),
            *(f"{_python_calls(work) / ticks:.0f}" for work in (evaluate, step)),
        ]


def costs(rounds: int) -> str:
    """The table of workloads."""
    head = [
        "Simulator",
        "Steps in an episode",
        "Journal, µs an episode",
        "Journal, share",
        "Tick, µs",
        "VectorEnv step, µs",
    ]
    head += ["Tick, Python calls", "VectorEnv step, Python calls"]
    return table(head, [[name, *measure_workload(target, count, rounds)] for name, target, count in _WORKLOADS])


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["growth", "costs"], help="print one table")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each workload, of which the median is shown")
    parser.add_argument("--size", type=int, help="measure only this many episodes, and print JSON")
    arguments = parser.parse_args()
    if arguments.size is not None:
        print(json.dumps(measure_size(arguments.size)))
        return
    if arguments.only != "costs":
        print(growth(), end="\n\n", flush=True)
    if arguments.only != "growth":
        print(costs(arguments.rounds))


if __name__ == "__main__":
    main()
