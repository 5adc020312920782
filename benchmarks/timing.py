"""The timing loop, and the commands that start the benchmarks' simulators."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import bridge

ROOT = Path(__file__).resolve().parent.parent


def python_simulator(workload: str, lane: str, kind: str = "Idle", **arguments: float) -> list[str]:
    options = [f"--arg={name}={value}" for name, value in {"workload": workload, **arguments}.items()]
    return [sys.executable, "-m", "bridge", "sim", f"benchmarks.workloads:{kind}", "--transport", lane, *options]


def time_steps(step: Callable[[], object], seconds: float = 2.0) -> dict[str, float]:
    """The median and 99th percentile of a call, in microseconds."""
    for _ in range(10):
        step()
    laps, deadline = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        step()
        laps.append(time.perf_counter() - start)
    median, tail = np.percentile(laps, [50, 99]) * 1e6
    return {"median_us": round(float(median), 1), "p99_us": round(float(tail), 1)}


def time_vector_env(command: Sequence[str], simulators: int = 1) -> dict[str, float]:
    """One whole `VectorEnv.step`, with every default check on."""
    with bridge.Server("127.0.0.1:0", connect_timeout=600) as server:
        server.launch(command, simulators, cwd=ROOT)
        with bridge.VectorEnv(server) as envs:
            envs.reset(seed=0)
            actions = envs.action_space.sample()
            return time_steps(lambda: envs.step(actions))


def report(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)
