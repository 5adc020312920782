"""The least that a careful bridge must do in Python, for agents that all step and never end.

Its arrays are in shared memory, and eight bytes on a TCP socket pass the turn. It refuses values that are not finite,
hands out copies, and adds up returns. It has no deadlines, and does not spin.
"""

import mmap
import multiprocessing
import socket
from dataclasses import dataclass

import numpy as np

from benchmarks.others.serving import chosen_workload, take_turns
from benchmarks.workloads import Workload

_TURN = bytes(8)


def shared_copy(array: np.ndarray) -> np.ndarray:
    """A copy that forked processes share."""
    shared = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes))
    shared[...] = array
    return shared


@dataclass
class Columns:
    """What the two ends share."""

    actions: np.ndarray
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def simulate(sock: socket.socket, shared: Columns, work: Workload) -> None:
    """The simulator's end."""
    observations = work.observations()
    rewards = np.ones(work.agents)
    no_endings = np.zeros(work.agents, bool)
    while sock.recv(len(_TURN)):
        shared.actions.copy()
        shared.observations[...] = observations
        shared.rewards[...] = rewards
        shared.terminated[...] = no_endings
        shared.truncated[...] = no_endings
        sock.send(_TURN)


def require_finite(values: np.ndarray) -> None:
    """One pass and no new array: a NaN or an infinity spoils the sum of squares."""
    if not np.vdot(values, values) < np.inf:
        raise ValueError("a value is not finite")


def connect(shared: Columns, work: Workload) -> socket.socket:
    """Start the simulator, and return the trainer's socket."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname())
        theirs.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        multiprocessing.get_context("fork").Process(target=simulate, args=(theirs, shared, work), daemon=True).start()
        sock, _ = listener.accept()
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def main() -> None:
    work = chosen_workload()
    actions = work.actions()
    returns = np.zeros(work.agents)
    flags = np.zeros(work.agents, bool)
    no_flags = flags.tobytes()
    has_floats = not work.is_image
    shared = Columns(*map(shared_copy, (actions, work.observations(), returns, flags, flags)))
    sock = connect(shared, work)

    def step() -> object:
        shared.actions[...] = actions
        require_finite(shared.actions)
        sock.send(_TURN)
        sock.recv(len(_TURN))
        observations = shared.observations.copy()
        rewards = shared.rewards.copy()
        terminated = shared.terminated.copy()
        truncated = shared.truncated.copy()
        if has_floats:
            require_finite(observations)
        require_finite(rewards)
        np.add(returns, rewards, returns)
        if terminated.tobytes() != no_flags or truncated.tobytes() != no_flags:
            returns[terminated | truncated] = 0
        return observations, rewards, terminated, truncated, {}

    take_turns(step)


if __name__ == "__main__":
    main()
