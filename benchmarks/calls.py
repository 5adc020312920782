"""Counts the calls and bytecodes of a step at each end, which do not depend on the machine's speed."""

import collections
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any
from unittest import mock

import bridge
import bridge.client
from benchmarks import ours
from benchmarks.simulators import Arenas, Ending, Idle
from benchmarks.step import WAYS
from benchmarks.timing import table
from benchmarks.workloads import EPISODE_STEPS
from bridge.transport import byte_stream

WORKLOAD = "squad"
_STEPS = 2 * EPISODE_STEPS
_EVENTS = {"call": "Python calls", "c_call": "C calls", "opcode": "bytecodes"}
_WAYS = {
    "steady": (Idle, ours.vector_step),
    "next-step": (Ending, ours.vector_step),
    "same-step": (Ending, functools.partial(ours.vector_step, autoreset_mode="same_step")),
    "arenas": (Arenas, ours.fleet_step),
}


@contextlib.contextmanager
def counting(counts: collections.Counter[str]) -> Iterator[None]:
    """Add what this thread does in the block to `counts`."""

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        counts[event] += 1

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        frame.f_trace_opcodes = True
        counts["opcode"] += event == "opcode"
        return trace

    sys.settrace(trace)
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)
        sys.settrace(None)


def count_step(simulator: Idle, make_step: Callable[[bridge.Server], Callable[[], object]]) -> list[str]:
    """The server's counts and then the simulator's, for one step. The simulator runs on a thread."""
    in_server: collections.Counter[str] = collections.Counter()
    in_simulator: collections.Counter[str] = collections.Counter()

    def serve(address: str) -> None:
        with counting(in_simulator):
            bridge.client.run(simulator, address, "shm", redial=False)

    with bridge.Server("127.0.0.1:0") as server:
        threading.Thread(target=serve, args=(server.tcp_address,), daemon=True).start()
        step = make_step(server)
        for _ in range(_STEPS):
            step()
        in_simulator.clear()
        with counting(in_server):
            for _ in range(_STEPS):
                step()
        return [f"{counts[event] / _STEPS:,.0f}" for counts in (in_server, in_simulator) for event in _EVENTS]


def run() -> str:
    """The table."""
    # A spin makes as many calls as there is time for.
    with mock.patch.object(byte_stream, "SPIN_SECONDS", 0):
        rows = [[WAYS[way].name, *count_step(kind(WORKLOAD), step)] for way, (kind, step) in _WAYS.items()]
    columns = [f"{end}: {name}" for end in ("Server", "Simulator") for name in _EVENTS.values()]
    return table([f"A step of {WORKLOAD}", *columns], rows)


if __name__ == "__main__":
    print(run())
