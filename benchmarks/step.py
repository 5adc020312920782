"""Times one step in every way, beside the floors and the other bridges, and prints Markdown tables."""

import argparse
import contextlib
import functools
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks import ours
from benchmarks.others import programs
from benchmarks.others.programs import BRIDGES, CHECKED_FLOOR, GRPC_FLOOR, Program
from benchmarks.simulators import cpp_simulator, python_simulator
from benchmarks.timing import Rounds, Timer, in_turns, paired_ratio, table
from benchmarks.workloads import COMPARED

_same_step = functools.partial(ours.vector_env, autoreset_mode="same_step")
_mean_evaluation = functools.partial(ours.evaluation, average=statistics.fmean)


@dataclass(frozen=True)
class Way:
    """One way to step envbridge: a row of the first table."""

    name: str
    simulator: Callable[[str], Sequence[str]]
    """The command for a workload."""
    driver: ours.Driver = ours.vector_env


def _python(lane: str, kind: str = "Idle", **arguments: float) -> Callable[[str], Sequence[str]]:
    return functools.partial(python_simulator, lane=lane, kind=kind, **arguments)


WAYS = {
    "no-spin": Way("shm, steady, with no spinning", _python("shm", spin=False), ours.without_spinning),
    "no-mailbox": Way("shm, steady, with no mailboxes", _python("shm", posts=False)),
    "steady": Way("shm, steady", _python("shm")),
    "next-step": Way("shm, endings and info, NEXT_STEP", _python("shm", "Ending")),
    "same-step": Way("shm, endings and info, SAME_STEP", _python("shm", "Ending"), _same_step),
    "arenas": Way("shm, `Fleet` with arenas", _python("shm", "Arenas"), ours.fleet),
    "evaluate": Way("shm, `evaluate`", _python("shm", "Ending"), ours.evaluation),
    "evaluate-mean": Way("shm, `evaluate`, mean with its records", _python("shm", "Ending"), _mean_evaluation),
    "tcp": Way("tcp, steady", _python("tcp")),
    "grpc": Way("gRPC, steady", _python("grpc")),
}

_FASTEST_OTHER = "the fastest other bridge"

RATIOS = (
    ("shm, steady, over the checked floor", WAYS["steady"].name, CHECKED_FLOOR.name),
    ("Endings and info, NEXT_STEP, over the checked floor", WAYS["next-step"].name, CHECKED_FLOOR.name),
    ("Endings and info, SAME_STEP, over the checked floor", WAYS["same-step"].name, CHECKED_FLOOR.name),
    ("gRPC over the bare stream", WAYS["grpc"].name, GRPC_FLOOR.name),
    ("The fastest other bridge over shm, steady", _FASTEST_OTHER, WAYS["steady"].name),
    ("`Fleet` with arenas over `VectorEnv`, SAME_STEP", WAYS["arenas"].name, WAYS["same-step"].name),
    ("`evaluate` over `VectorEnv`, NEXT_STEP", WAYS["evaluate"].name, WAYS["next-step"].name),
    ("The same for its mean tick, with its records", WAYS["evaluate-mean"].name, WAYS["next-step"].name),
    ("No spinning over shm, steady", WAYS["no-spin"].name, WAYS["steady"].name),
    ("No mailboxes over shm, steady", WAYS["no-mailbox"].name, WAYS["steady"].name),
)
"""A row's name, what is divided, and by what."""


def cpp_ways(program: str) -> list[Way]:
    """The ways to step the C++ SDK's envbridge_bench_simulator."""
    return [
        Way("C++ client, shm, steady", lambda workload: cpp_simulator(program, workload, "shm")),
        Way("C++ client, shm, endings and info", lambda workload: cpp_simulator(program, workload, "shm", "--endings")),
        Way("C++ client, gRPC, steady", lambda workload: cpp_simulator(program, workload, "grpc")),
    ]


def measure(workload: str, ways: Sequence[Way], others: Sequence[Program], rounds: int, seconds: float) -> Rounds:
    """Start everything for one workload, and time it in turns."""
    print(f"Timing {workload}.", file=sys.stderr)
    with contextlib.ExitStack() as running:
        servers = [running.enter_context(ours.launched(way.simulator(workload))) for way in ways]
        other_timers = {one.name: running.enter_context(programs.started(one, workload)) for one in others}
        timers: dict[str, Timer] = {way.name: way.driver(server) for way, server in zip(ways, servers, strict=True)}
        timers.update(other_timers)
        # No round may begin while something is still starting.
        in_turns(timers, 1, 0.02)
        return in_turns(timers, rounds, seconds)


def tables(results: Mapping[str, Rounds]) -> str:
    """The times and the ratios, with a column for each workload."""
    names = list(next(iter(results.values())))
    times = [[name, *(f"{statistics.median(rounds[name]):,.0f}" for rounds in results.values())] for name in names]
    ratios = []
    for title, name, base in RATIOS:
        found = [paired_ratio(_with_fastest_other(rounds), name, base) for rounds in results.values()]
        if None not in found:
            ratios.append([title, *(f"{ratio:.2f}" for ratio in found)])
    return f"{table(['Ratio', *results], ratios)}\n\n{table(['Microseconds a step', *results], times)}"


def _with_fastest_other(rounds: Rounds) -> Rounds:
    others = [rounds[one.name] for one in BRIDGES if one.name in rounds]
    return {**rounds, _FASTEST_OTHER: min(others, key=statistics.median)} if others else rounds


def add_options(parser: argparse.ArgumentParser) -> None:
    """The options that `run` reads."""
    parser.add_argument("workloads", nargs="*", default=COMPARED, help=f"some of {', '.join(COMPARED)}")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=float, default=0.15, help="of each turn")
    parser.add_argument("--cpp", metavar="PROGRAM", help="the C++ SDK's envbridge_bench_simulator, to time as well")


def run(arguments: argparse.Namespace, *, with_bridges: bool) -> str:
    """Measure what the options ask for, and return the tables."""
    ways = [WAYS[name] for name in arguments.ways]
    if arguments.cpp:
        ways += cpp_ways(arguments.cpp)
    others = [CHECKED_FLOOR]
    if "grpc" in arguments.ways:
        others.append(GRPC_FLOOR)
    if with_bridges:
        others += programs.usable_bridges()
    return tables({one: measure(one, ways, others, arguments.rounds, arguments.seconds) for one in arguments.workloads})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--others", action="store_true", help="install the other bridges, and time them too")
    arguments = parser.parse_args()
    print(run(arguments, with_bridges=arguments.others))


if __name__ == "__main__":
    main()
