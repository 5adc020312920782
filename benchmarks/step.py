"""Times one step of each workload on each lane, in rounds, and prints the median round of each as a JSON line."""

import argparse
import json
import shlex
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.timing import python_simulator, report, time_vector_env
from benchmarks.workloads import WORKLOADS


def one_round(name: str, arguments: argparse.Namespace) -> Iterator[tuple[str, float]]:
    work = WORKLOADS[name]
    if arguments.peers:
        lines = subprocess.check_output([*shlex.split(arguments.peers), name], text=True).splitlines()
        yield from ((row["peer"], row["median_us"]) for row in map(json.loads, lines))
    for lane in arguments.lanes:
        yield f"python {lane}", time_vector_env(python_simulator(name, lane))["median_us"]
        if arguments.cpp:
            sizes = map(str, (work.agents, work.action_size, work.dtype, *work.shape))
            yield f"cpp {lane}", time_vector_env([arguments.cpp, *sizes, "--transport", lane])["median_us"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["robot", "squad", "crowd", "pixels"])
    parser.add_argument("--lanes", nargs="+", default=["grpc", "tcp", "shm"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpp", help="the C++ SDK's envbridge_bench_simulator, to time as well")
    parser.add_argument("--peers", help='a command that takes a workload and prints {"peer", "median_us"} lines')
    arguments = parser.parse_args()
    for name in arguments.workloads:
        rounds = defaultdict(list)
        for _ in range(arguments.rounds):
            for bridge, microseconds in one_round(name, arguments):
                rounds[bridge].append(microseconds)
        for bridge, figures in rounds.items():
            report(workload=name, bridge=bridge, median_us=statistics.median(figures), rounds=figures)


if __name__ == "__main__":
    main()
