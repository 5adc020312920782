"""The CPU time of a step in real Godot, with the add-on and with the least that any bridge must do. Linux only.

python -m benchmarks.godot 1 16 64 256      # GODOT names the engine
"""

import argparse
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import bridge

PROJECT = Path(__file__).resolve().parent.parent / "clients" / "godot"
OBSERVATION = 20
WARM_UP_STEPS = 20


def command(*flags: str) -> list[str]:
    return [os.environ["GODOT"], "--headless", "--no-header", "--path", str(PROJECT), "benchmarks/rooms.tscn", *flags]


def cpu_seconds(game: int) -> float:
    """Of this process and of every thread of the game, from the scheduler's count in nanoseconds."""
    threads = Path(f"/proc/{game}/task").glob("*/schedstat")
    return time.process_time() + sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def microseconds(step: Callable[[np.ndarray], object], game: int, agents: int) -> float:
    steps = max(100, 20_000 // (agents + 4))
    actions = np.random.default_rng(0).uniform(-1, 1, (WARM_UP_STEPS + steps, agents, 2)).astype(np.float32)
    for action in actions[:WARM_UP_STEPS]:
        step(action)
    before = cpu_seconds(game)
    for action in actions[WARM_UP_STEPS:]:
        step(action)
    return (cpu_seconds(game) - before) / steps * 1e6


def time_floor(agents: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        arguments = ["--", str(agents), "floor", str(listener.getsockname()[1])]
        with subprocess.Popen(command("--fixed-fps", "60", *arguments)) as game, listener.accept()[0] as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def step(action: np.ndarray) -> tuple[np.ndarray, ...]:
                table = np.empty((agents, 2 + 2 * OBSERVATION), np.float32)
                if link.recv_into(table, table.nbytes, socket.MSG_WAITALL) < table.nbytes:
                    raise ConnectionError("the game has gone")
                link.sendall(action)
                return table[:, -OBSERVATION:], table[:, 0], table[:, 1] == 1, table[:, 1] == 2

            return microseconds(step, game.pid, agents)


def time_addon(agents: int) -> float:
    with bridge.Server("127.0.0.1:0") as server:
        (game,) = server.launch(command("--", str(agents), "addon"))
        with bridge.VectorEnv(server, autoreset_mode="same_step") as envs:
            envs.reset(seed=0)
            return microseconds(envs.step, game.pid, agents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("agents", type=int, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Agents | Floor, µs | Add-on, µs | Ratio |\n|---|---|---|---|")
    for agents in options.agents:
        rounds = [(time_floor(agents), time_addon(agents)) for _ in range(options.rounds)]
        floor, addon = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(ours / least for least, ours in rounds)
        print(f"| {agents} | {floor:,.0f} | {addon:,.0f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
