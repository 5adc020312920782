"""One stand-in player gives the same trajectories to Godot RL Agents' own Python package and to envbridge."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import bridge
from benchmarks.others.programs import BRIDGES, install
from bridge.launching.commands import join_command
from tests.godot_rl_games.playing import free_port, player
from tests.support.running import sim

pytestmark = pytest.mark.heavy

AGENTS = 4
SEED = 7


def with_their_package(python, options, script, folder):
    port = free_port()
    (folder / "actions.json").write_text(json.dumps(script, default=np.ndarray.tolist), encoding="utf-8")
    program = [python, Path(__file__).with_name("real_package.py"), str(port), "actions.json", "result.json"]
    with subprocess.Popen(player(port=port, env_seed=SEED, **options)) as game:
        try:
            subprocess.run(program, cwd=folder, check=True)
        finally:
            game.kill()
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def assert_same_observations(fleet, places_of, theirs):
    for name, places in places_of.items():
        ours = fleet.requests(name).observations
        assert list(ours) == list(theirs[0])
        for key, column in ours.items():
            assert column.tolist() == [theirs[place][key] for place in places]


def compare(theirs, options, script):
    names = theirs["policies"]
    places_of = {name: np.flatnonzero(np.array(names) == name) for name in dict.fromkeys(names)}
    launch = sim(f"godot-rl:{join_command(player(**options))}", "--arg", f"seed={SEED}")
    with bridge.Fleet(launch=launch, autoreset_mode="same_step") as fleet:
        assert [behavior.name for behavior in fleet.spec.behaviors] == list(places_of)
        for behavior in fleet.spec.behaviors:
            assert {key: repr(leaf) for key, leaf in behavior.action_space.items()} == theirs["action_spaces"][0]
        fleet.reset()
        assert_same_observations(fleet, places_of, theirs["start"])
        for actions, step in zip(script, theirs["steps"], strict=True):
            split = {name: {key: actions[key][places] for key in actions} for name, places in places_of.items()}
            outcomes = {}
            for rows in fleet.step(split).agents():
                for row in np.flatnonzero(~rows.first):
                    place = places_of[rows.behavior.name][rows.ids[row]]
                    outcomes[place] = (rows.rewards[row], rows.terminated[row], rows.own_info(row))
            assert outcomes == dict(enumerate(zip(step["rewards"], step["done"], step["infos"], strict=True)))
            assert_same_observations(fleet, places_of, step["observations"])


# One test for both dialects, so that two workers never install at once.
def test_trajectories_agree_in_both_dialects(tmp_path):
    python = install(next(program for program in BRIDGES if program.module == "godot_rl"))
    random = np.random.default_rng(0)
    script = [
        {"move": random.integers(-64, 65, (AGENTS, 2)) / 64, "jump": random.integers(3, size=AGENTS)}
        for _ in range(100)
    ]
    for policies in (None, ["runner", "chaser", "runner", "runner"]):
        options = {"lengths": [[1, 4, 9]] * AGENTS, "policies": policies}
        theirs = with_their_package(python, options, script, tmp_path)
        assert sum(sum(step["done"]) for step in theirs["steps"]) > 50
        compare(theirs, options, script)
