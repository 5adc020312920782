"""Trains on each task of docs/results.md, and gives the CPU time and the scores.

    python -m benchmarks.training drone --algo ppo --seeds 0 1 2
    python -m benchmarks.training plot

The time is that of the learner and its simulators, from the first step on. Each run prints a line, and leaves its
folder in `--out`, with a curve that `plot` draws. That needs matplotlib.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil

import bridge
from bridge.policies.run_folder import checkpoints

EXAMPLES = Path(__file__).parents[1] / "examples"
TEST_SEED = 2**31
BATTLES = 200
GAMES = 1000
COMA_TEST = re.compile(r"update \d+, step (?P<steps>\d+): won (?P<won>\d+)")


def cpu_seconds():
    process = psutil.Process()
    return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children(recursive=True)])


def simulator(target, copies, *arguments):
    return [sys.executable, "-m", "bridge", "sim", target, "--copies", str(copies), *arguments]


def train(score="recent_return", **options):
    """Returns the curve: the CPU seconds, the agent steps and this figure of the status, whenever it changed."""
    curve = []

    def note(status):
        found = getattr(status, score)
        if not curve or found != curve[-1][2] or status.steps >= options.get("steps", np.inf):
            curve.append((cpu_seconds(), status.steps, found))

    bridge.train(on_progress=note, tensorboard=False, **options)
    return [(seconds - curve[0][0], steps, found) for seconds, steps, found in curve]


def drone(**run):
    return train(launch=simulator("demo:drone", 128), target_return=150, **run), {}


def cheetah(**run):
    launch = simulator("gym:HalfCheetah-v5", 16)
    config = EXAMPLES / "half_cheetah.yaml" if run["algo"] == "mappo" else None
    curve = train(launch=launch, steps=500_000, config=config, **run)
    return curve, {"evaluated": bridge.evaluate(run["out"], launch=launch, episodes=16, seed=TEST_SEED).mean_return}


def battle(server, policy, **options):
    """The shares of battles won and lost. The rest are draws."""
    episodes = bridge.evaluate(policy, server, episodes=BATTLES, seed=TEST_SEED, **options).episodes
    return [sum(bool(one.info[key]) for one in episodes) / BATTLES for key in ("battle_won", "battle_lost")]


def skirmish(**run):
    """The curve is of the kept policies' win rates against the script."""
    if run["algo"] == "coma":
        return coma(run["out"], run["seed"])
    times = train(launch=simulator("demo:skirmish", 64), steps=120_000, keep_every=10_000, **run)
    seconds, steps, _ = zip(*times, strict=True)
    kept = {int(path.stem): path for path in checkpoints(run["out"])} | {steps[-1]: run["out"]}
    with bridge.Server("127.0.0.1:0") as server:
        server.launch(simulator("demo:skirmish", BATTLES), 1)
        curve = [(float(np.interp(at, steps, seconds)), at, battle(server, policy)[0]) for at, policy in kept.items()]
    return curve, {"first at 90%": next((point for point in curve if point[2] >= 0.9), None)}


def coma(out, seed):
    """The example, until one of its own tests wins 90%. Its time includes its start and those tests."""
    command = [sys.executable, EXAMPLES / "coma.py", out, "--seed", str(seed)]
    before = cpu_seconds()
    curve = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        for test in filter(None, map(COMA_TEST.match, example.stdout)):
            curve.append((cpu_seconds() - before, int(test["steps"]), int(test["won"]) / BATTLES))
            if curve[-1][2] >= 0.9:
                break
        example.terminate()
    return curve, {}


def self_play(**run):
    arguments = ("--arg", "two_teams=true")
    launch = simulator("demo:skirmish", 128, *arguments)
    curve = train("rating", launch=launch, config=EXAMPLES / "skirmish_self_play.yaml", **run)
    early = checkpoints(run["out"])[1:5]
    opponents = {"random": "random"} | {f"{int(path.stem):,} steps": path for path in early}
    with bridge.Server("127.0.0.1:0") as server:
        server.launch(simulator("demo:skirmish", BATTLES, *arguments), 1)
        wins = {name: battle(server, run["out"], policies={"red": one}) for name, one in opponents.items()}
    return curve, wins


def tic_tac_toe(**run):
    launch = simulator("pettingzoo:pettingzoo.classic.tictactoe_v3", 128)
    curve = train("rating", launch=launch, config=EXAMPLES / "tic_tac_toe.yaml", **run)
    losses = {}
    with bridge.Server("127.0.0.1:0") as server:
        server.launch(launch, 1)
        for seat in ("player_1", "player_2"):
            found = bridge.evaluate(
                {seat: run["out"]}, server, policies={"player": "random"}, score=seat, episodes=GAMES, seed=TEST_SEED
            )
            losses[f"losses as {seat}"] = sum(episode.return_ < 0 for episode in found.episodes) / GAMES
    return curve, losses


# For each task: its function, what its curve shows, and whether that is against time or steps.
TASKS = {
    "drone": (drone, "return", 0),
    "cheetah": (cheetah, "return", 1),
    "skirmish": (skirmish, "win rate", 0),
    "self-play": (self_play, "rating", 1),
    "tic-tac-toe": (tic_tac_toe, "rating", 1),
}


def plot(out):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 3), layout="constrained")
    colours = {"mappo": "C0", "ppo": "C1", "coma": "C2"}
    for axes, (task, (_, score, across)) in zip(figure.subplots(1, len(TASKS)), TASKS.items(), strict=True):
        lines = {}
        for algo, colour in colours.items():
            for path in sorted(out.glob(f"{task}-{algo}-*/curve.json")):
                curve = np.array(json.loads(path.read_text()), float) / [1, 1000, 1]
                (lines[algo],) = axes.plot(curve[:, across], curve[:, 2], color=colour, linewidth=1)
        axes.set(title=task, xlabel=("CPU seconds", "thousands of agent steps")[across], ylabel=score)
        axes.legend(lines.values(), lines)
    figure.savefig(out / "mappo.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*TASKS, "plot"])
    parser.add_argument("--algo", default="mappo")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    options = parser.parse_args()
    if options.task == "plot":
        plot(options.out)
        return
    for seed in options.seeds:
        folder = options.out / f"{options.task}-{options.algo}-{seed}"
        curve, scores = TASKS[options.task][0](algo=options.algo, seed=seed, out=folder)
        (folder / "curve.json").write_text(json.dumps(curve))
        seconds, steps, last = curve[-1]
        speed = f"{seconds:.1f} CPU s, {steps:,} steps, {steps / seconds:,.0f} a second"
        print(f"{folder.name}: {speed}, {TASKS[options.task][1]} {last:.3f}", scores, flush=True)


if __name__ == "__main__":
    main()
