"""Timers for envbridge itself. Each has a server of its own and a simulator in a second process."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias
from unittest import mock

import numpy as np

import bridge
from benchmarks.timing import ROOT, Timer, timer_of
from bridge.transport import byte_stream

Driver: TypeAlias = Callable[[bridge.Server], Timer]
"""Makes a timer for the simulators of a server."""


@contextlib.contextmanager
def launched(command: Sequence[str], count: int = 1) -> Iterator[bridge.Server]:
    """A server whose simulators are starting."""
    with bridge.Server("127.0.0.1:0", connect_timeout=600) as server:
        server.launch(command, count, cwd=ROOT)
        yield server


def vector_step(server: bridge.Server, **options: Any) -> Callable[[], object]:
    """One whole `VectorEnv.step`, with every default check on."""
    envs = bridge.VectorEnv(server, **options)
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    return lambda: envs.step(actions)


def fleet_step(server: bridge.Server) -> Callable[[], object]:
    """One `Fleet.step`. With SAME_STEP every agent asks for an action in every tick."""
    fleet = bridge.Fleet(server, autoreset_mode="same_step")
    fleet.reset(seed=0)
    shape = (fleet.capacity(), *fleet.spec.behaviors[0].action_space.shape)
    actions = {"agent": np.zeros(shape, np.float32)}
    return lambda: fleet.step(actions)


def vector_env(server: bridge.Server, **options: Any) -> Timer:
    """Times `vector_step`."""
    return timer_of(vector_step(server, **options))


def fleet(server: bridge.Server) -> Timer:
    """Times `fleet_step`."""
    return timer_of(fleet_step(server))


def zero_actions(server: bridge.Server) -> np.ndarray:
    """One for each slot."""
    with bridge.Fleet(server) as probe:
        return np.zeros((probe.capacity(), *probe.spec.behaviors[0].action_space.shape), np.float32)


class _TimeIsUp(BaseException):
    """Ends an evaluation from inside its policy."""


def evaluation(server: bridge.Server, average: Callable[[np.ndarray], Any] = np.median) -> Timer:
    """Times `evaluate` from one call of the policy to the next."""
    actions = zero_actions(server)

    def measure(seconds: float) -> float:
        moments = []

        def policy(observations: np.ndarray) -> np.ndarray:
            moments.append(time.perf_counter())
            if moments[-1] - moments[0] > seconds:
                raise _TimeIsUp
            return actions[: len(observations)]

        with contextlib.suppress(_TimeIsUp):
            bridge.evaluate(policy, server, episodes=10**9)
        return float(average(np.diff(moments))) * 1e6

    return measure


def without_spinning(server: bridge.Server) -> Timer:
    """Like `vector_env`, with a server that never spins as it waits."""
    return mock.patch.object(byte_stream, "SPIN_SECONDS", 0)(vector_env(server))
