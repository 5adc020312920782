"""What recording adds to a HalfCheetah-v5 x 16 step: `python -m benchmarks.recording`."""

import argparse
import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bridge
from benchmarks.timing import in_turns, paired_ratio, table

SIMULATOR = [sys.executable, "-m", "bridge", "sim", "gym:HalfCheetah-v5", "--copies", "16"]


def mean_step(envs: bridge.VectorEnv, random: np.random.Generator, seconds: float) -> float:
    """Microseconds. The file is written in bursts, on another thread, which a median would hide."""
    steps = 0
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        envs.step(random.uniform(-1, 1, envs.action_space.shape).astype(np.float32))
        steps += 1
    return 1e6 * (time.perf_counter() - started) / steps


def run(rounds: int, seconds: float) -> str:
    """The table."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run.mcap")
        with bridge.VectorEnv(launch=SIMULATOR) as plain, bridge.VectorEnv(launch=SIMULATOR, record=file) as recorded:
            timers = {}
            for name, envs in {"plain": plain, "recorded": recorded}.items():
                envs.reset(seed=0)
                timers[name] = functools.partial(mean_step, envs, np.random.default_rng(0))
            found = in_turns(timers, rounds, seconds)
            steps = recorded.fleet.stats().steps
        size = file.stat().st_size
    times = [f"{statistics.median(figures):,.0f}" for figures in found.values()]
    row = [*times, f"{paired_ratio(found, 'recorded', 'plain'):.2f}", f"{size / steps:,.0f}"]
    return table(["Plain, µs", "Recorded, µs", "Ratio", "Bytes a step"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--seconds", type=float, default=0.25, help="of each turn")
    arguments = parser.parse_args()
    print(run(arguments.rounds, arguments.seconds))


if __name__ == "__main__":
    main()
