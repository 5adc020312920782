"""What recording adds to a HalfCheetah-v5 x 16 step: `python -m benchmarks.recording`."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bridge
from benchmarks.timing import report, time_steps

SIMULATOR = [sys.executable, "-m", "bridge", "sim", "gym:HalfCheetah-v5", "--copies", "16"]


def measure(record: Path | None, seconds: float) -> dict[str, float]:
    """The mean counts too, since the file is written in bursts, on another thread, which a median would hide."""
    actions = np.random.default_rng(0).uniform(-1, 1, (997, 16, 6)).astype(np.float32)
    steps = 0

    def step() -> None:
        nonlocal steps
        steps += 1
        envs.step(actions[steps % len(actions)])

    with bridge.VectorEnv(launch=SIMULATOR, record=record, connect_timeout=600) as envs:
        envs.reset(seed=0)
        started = time.perf_counter()
        cpu_started = time.process_time()
        timed = time_steps(step, seconds)
        wall = time.perf_counter() - started
        cpu = time.process_time() - cpu_started
    size = 0 if record is None else record.stat().st_size
    return {"mean_us": 1e6 * wall / steps, **timed, "trainer_cpu_us": 1e6 * cpu / steps, "bytes_a_step": size / steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4.0)
    arguments = parser.parse_args()
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(arguments.rounds):
            for is_recording, found in runs.items():
                found.append(measure(Path(folder, f"{turn}.mcap") if is_recording else None, arguments.seconds))
    plain, recorded = (
        {name: statistics.median(run[name] for run in found) for name in found[0]} for found in runs.values()
    )
    for is_recording, figures in ((False, plain), (True, recorded)):
        report(recording=is_recording, **{name: round(value, 1) for name, value in figures.items()})
    report(added_percent=round(100 * (recorded["mean_us"] / plain["mean_us"] - 1), 1))


if __name__ == "__main__":
    main()
