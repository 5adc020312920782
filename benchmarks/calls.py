"""Counts the calls and bytecodes of a step at each end, which do not depend on the machine's speed."""

import collections
import contextlib
import functools
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeAlias
from unittest import mock

import bridge
import bridge.client
from benchmarks import ours
from benchmarks.simulators import Arenas, Ending, Idle
from benchmarks.step import WAYS
from benchmarks.timing import table
from benchmarks.workloads import EPISODE_STEPS
from bridge.evaluation import runner
from bridge.protocol.tensors import Array
from bridge.transport import byte_stream

WORKLOAD = "squad"
_STEPS = 2 * EPISODE_STEPS
_EVENTS = {"call": "Python calls", "c_call": "C calls", "opcode": "bytecodes"}

Counting: TypeAlias = contextlib.AbstractContextManager[None]
Play: TypeAlias = Callable[[bridge.Server, Counting], None]
"""Warms up, and then takes `_STEPS` steps inside the context."""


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
    # The functions that are under way may do part of a step too.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        frame.f_trace = trace
        frame.f_trace_opcodes = True
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)
        sys.settrace(None)


def stepping(make_step: Callable[[bridge.Server], Callable[[], object]]) -> Play:
    """Calls a function for each step."""

    def play(server: bridge.Server, counted: Counting) -> None:
        step = make_step(server)
        for _ in range(_STEPS):
            step()
        with counted:
            for _ in range(_STEPS):
                step()

    return play


def evaluating(server: bridge.Server, counted: Counting) -> None:
    """Counts from one call of the policy to a later one, so the records and reports between them too."""
    actions = ours.zero_actions(server)
    calls = itertools.count()
    # Counting is slow, so reports by the clock would come far more often than they really do.
    never = dict.fromkeys(("_TURN_SECONDS", "_GATHER_SECONDS", "_LOOK_SECONDS"), 1e6)
    with mock.patch.multiple(runner, **never), contextlib.ExitStack() as window:

        def policy(observations: Array) -> Array:
            call = next(calls)
            if call == _STEPS:
                window.enter_context(counted)
            elif call == 2 * _STEPS:
                window.close()
            return actions[: len(observations)]

        bridge.evaluate(policy, server, episodes=len(actions) * 3 * _STEPS // EPISODE_STEPS)


def count_step(simulator: Idle, play: Play) -> list[str]:
    """The server's counts and then the simulator's, for one step. The simulator runs on a thread."""
    in_server: collections.Counter[str] = collections.Counter()
    in_simulator: collections.Counter[str] = collections.Counter()
    figures: list[str] = []

    def serve(address: str) -> None:
        with counting(in_simulator):
            bridge.client.run(simulator, address, "shm", redial=False)

    @contextlib.contextmanager
    def counted() -> Iterator[None]:
        in_simulator.clear()
        with counting(in_server):
            yield
        figures.extend(f"{counts[event] / _STEPS:,.0f}" for counts in (in_server, in_simulator) for event in _EVENTS)

    with bridge.Server("127.0.0.1:0") as server:
        threading.Thread(target=serve, args=(server.tcp_address,), daemon=True).start()
        play(server, counted())
    return figures


_WAYS = {
    "steady": (Idle, stepping(ours.vector_step)),
    "next-step": (Ending, stepping(ours.vector_step)),
    "same-step": (Ending, stepping(functools.partial(ours.vector_step, autoreset_mode="same_step"))),
    "arenas": (Arenas, stepping(ours.fleet_step)),
    "evaluate-mean": (Ending, evaluating),
}


def run() -> str:
    """The table."""
    # A spin makes as many calls as there is time for.
    with mock.patch.object(byte_stream, "SPIN_SECONDS", 0):
        rows = [[WAYS[way].name, *count_step(kind(WORKLOAD), play)] for way, (kind, play) in _WAYS.items()]
    columns = [f"{end}: {name}" for end in ("Server", "Simulator") for name in _EVENTS.values()]
    return table([f"A step of {WORKLOAD}", *columns], rows)


if __name__ == "__main__":
    print(run())
