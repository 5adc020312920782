"""Pauses the learner under the 50 Hz robot, on the real clock: `python -m benchmarks.realtime`."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bridge
from examples.realtime_robot import Arm


class WatchedArm(Arm):
    """Notes when it ticked and stopped, and what it paid. `time.monotonic` is the same in every process."""

    def __init__(self, notes):
        super().__init__()
        self.path = Path(notes)
        self.notes = {"ticks": [], "stops": [], "rewards": []}

    def advance(self):
        self.notes["ticks"].append(time.monotonic())
        super().advance()

    def safe_stop(self):
        super().safe_stop()
        self.notes["stops"].append(time.monotonic())

    def reward(self, agent):
        reward = float(super().reward(agent))
        self.notes["rewards"].append(reward)
        return reward

    def completion(self, agent):
        return False

    def close(self):
        self.path.write_text(json.dumps(self.notes))


def drive(env, rounds, pause):
    """Each round is an episode: 50 prompt steps, a pause, and one more step."""
    pauses = []
    rewards = []
    missed = []
    reasons = []
    for seed in range(rounds):
        env.reset(seed=seed)
        for _ in range(50):
            sent = time.monotonic()
            _, reward, _, truncated, info = env.step(env.action_space.sample())
            rewards.append(reward)
            missed.append(info["missed_ticks"])
            if truncated:
                sys.exit("An action expired before the pause: this machine is too busy to measure on.")
        time.sleep(pause)
        pauses.append((sent, time.monotonic()))
        _, reward, _, truncated, info = env.step(env.action_space.sample())
        rewards.append(reward)
        reasons.append(truncated and info.get("end_reason") == "action_expired")
    return pauses, rewards, missed, reasons


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pause", type=float, default=5.0, help="seconds")
    parser.add_argument("--transport", default="grpc")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "notes.json")
        command = [sys.executable, "-m", "bridge", "sim", "benchmarks.realtime:WatchedArm", "--arg", f"notes={path}"]
        with bridge.GymEnv(launch=[*command, "--transport", arguments.transport]) as env:
            pauses, rewards, missed, reasons = drive(env, arguments.rounds, arguments.pause)
        notes = {name: np.array(values) for name, values in json.loads(path.read_text()).items()}
    ticks = notes["ticks"]
    stops = notes["stops"]
    gaps = np.concatenate([np.diff(ticks[(ticks > start) & (ticks < end)]) for start, end in pauses]) * 1000
    delays = np.array([stops[stops > start][0] - start for start, _ in pauses]) * 1000
    allowed = (Arm.action_timeout + Arm.step_duration) * 1000
    print(f"Rate during the pauses: {1000 / gaps.mean():.2f} Hz")
    print(f"Between ticks: median {np.median(gaps):.2f} ms, 99% {np.percentile(gaps, 99):.2f}, most {gaps.max():.2f}")
    print(f"From the last step to safe_stop: {delays.min():.1f} to {delays.max():.1f} ms; {allowed:.0f} is allowed")
    print(f"The next step said action_expired: {sum(reasons)} of {len(reasons)} times")
    print(f"Ticks missed by a prompt learner: {sum(missed)} in {len(missed)} steps")
    print(f"Rewards sent: {notes['rewards'].sum():.9f}; delivered: {sum(rewards):.9f}")
    is_whole = np.isclose(notes["rewards"].sum(), sum(rewards), rtol=1e-12)
    sys.exit(0 if is_whole and all(reasons) and delays.max() <= allowed else 1)


if __name__ == "__main__":
    main()
