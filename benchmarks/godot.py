"""The CPU time of a step in real Godot, with the add-on and with the least that any bridge must do. Linux only.

python -m benchmarks.godot      # GODOT names the engine

The two games take short turns, so that whatever else the machine does slows both alike.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bridge

PROJECT = Path(__file__).resolve().parent.parent / "clients" / "godot"
OBSERVATION = 20
WARM_UP_STEPS = 20


class Game(NamedTuple):
    """A running game, and how Python takes a step in it."""

    pid: int
    step: Callable[[np.ndarray], object]

    def cpu_seconds(self) -> np.ndarray:
        """So far: of every thread of the game, by the scheduler's count in nanoseconds, and of this process."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return np.array([sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9, time.process_time()])

    def play(self, actions: np.ndarray) -> np.ndarray:
        """Take these steps, and return the CPU seconds that a step took in Godot and in Python."""
        before = self.cpu_seconds()
        for action in actions:
            self.step(action)
        return (self.cpu_seconds() - before) / len(actions)


def command(*flags: str) -> list[str]:
    return [os.environ["GODOT"], "--headless", "--no-header", "--path", str(PROJECT), "benchmarks/rooms.tscn", *flags]


@contextlib.contextmanager
def floor(agents: int) -> Iterator[Game]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        arguments = ["--", str(agents), "floor", str(listener.getsockname()[1])]
        with subprocess.Popen(command("--fixed-fps", "60", *arguments)) as game, listener.accept()[0] as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def receive() -> tuple[np.ndarray, ...]:
                table = np.empty((agents, 2 + 2 * OBSERVATION), np.float32)
                if link.recv_into(table, table.nbytes, socket.MSG_WAITALL) < table.nbytes:
                    raise ConnectionError("the game has gone")
                observations, finals = table[:, -OBSERVATION:], table[:, 2:-OBSERVATION]
                return observations, finals, table[:, 0], table[:, 1] == 1, table[:, 1] == 2

            def step(action: np.ndarray) -> tuple[np.ndarray, ...]:
                link.sendall(action)
                return receive()

            receive()
            yield Game(game.pid, step)


@contextlib.contextmanager
def addon(agents: int) -> Iterator[Game]:
    with bridge.Server("127.0.0.1:0") as server:
        (game,) = server.launch(command("--", str(agents), "addon"))
        with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
            envs.reset(seed=0)
            yield Game(game.pid, envs.step)


def compare(games: list[Game], agents: int, seconds: float) -> np.ndarray:
    """Microseconds a step, as `[turns, games, Godot and Python]`."""
    rng = np.random.default_rng(0)

    def take_turns(steps: int) -> list[np.ndarray]:
        actions = rng.uniform(-1, 1, (steps, agents, 2)).astype(np.float32)
        return [game.play(actions) * 1e6 for game in games]

    take_turns(WARM_UP_STEPS)
    end = time.monotonic() + seconds
    turns = []
    while not turns or time.monotonic() < end:
        turns.append(take_turns(max(5, 1000 // (agents + 3))))
    return np.array(turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("agents", type=int, nargs="*", default=[1, 16, 64, 256])
    parser.add_argument("--seconds", type=float, default=15, help="for each number of agents")
    options = parser.parse_args()
    print("| Agents | Floor, µs | Add-on, µs | Of that in Python | Ratio |\n|---|---|---|---|---|")
    for agents in options.agents:
        with floor(agents) as least, addon(agents) as ours:
            floor_parts, addon_parts = compare([least, ours], agents, options.seconds).mean(axis=0)
        times = " | ".join(f"{value:,.0f}" for value in (floor_parts.sum(), addon_parts.sum(), addon_parts[1]))
        print(f"| {agents} | {times} | {addon_parts.sum() / floor_parts.sum():.2f} |", flush=True)


if __name__ == "__main__":
    main()
