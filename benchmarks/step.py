"""Times one step of each workload on each lane: `python -m benchmarks.step [WORKLOAD...] [--cpp PROGRAM]`."""

import argparse

from benchmarks.timing import python_simulator, report, time_vector_env
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["robot", "squad", "crowd", "pixels"])
    parser.add_argument("--lanes", nargs="+", default=["grpc", "tcp", "shm"])
    parser.add_argument("--cpp", help="the C++ SDK's envbridge_bench_simulator, to time as well")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        work = WORKLOADS[name]
        for lane in arguments.lanes:
            report(client="python", lane=lane, workload=name, **time_vector_env(python_simulator(name, lane)))
            if arguments.cpp:
                sizes = map(str, (work.agents, work.action_size, work.dtype, *work.shape))
                timed = time_vector_env([arguments.cpp, *sizes, "--transport", lane])
                report(client="cpp", lane=lane, workload=name, **timed)


if __name__ == "__main__":
    main()
