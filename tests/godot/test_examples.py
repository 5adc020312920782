"""The example scenes and the manual's, from a fresh copy, and policies run inside the engine."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bridge
from tests.support.godot import PROJECT, ROOT, godot, json_lines, run
from tests.support.running import envbridge, require_program

pytestmark = pytest.mark.heavy

SKIRMISH = "examples/skirmish/skirmish.tscn"
ALONE = ("--", "--envbridge-offline", "--envbridge-speed=0")


@pytest.fixture
def fresh(tmp_path):
    """The project as a clone has it, with no import cache."""
    return shutil.copytree(PROJECT, tmp_path / "godot", ignore=shutil.ignore_patterns(".godot", "*.uid"))


@pytest.mark.parametrize("scene", [(), (SKIRMISH,)], ids=["roller", "skirmish"])
def test_each_example_passes_the_check_with_no_warning(scene, fresh):
    command = shlex.join(godot(*scene, project=fresh))
    result = envbridge("check", "--strict", "--steps", 200, "--launch", command)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_shipped_policy_scores_alike_in_the_engine_and_from_python(fresh):
    result = run(godot(*ALONE, "--episodes=160", project=fresh))
    assert (result.returncode, "ERROR" in result.stdout) == (0, False), result.stdout
    in_engine = int(re.search(r"(\d+) of 160 episodes reached the goal", result.stdout)[1]) / 160
    policy = bridge.load_policy(PROJECT / "examples" / "roller" / "policy.json")
    episodes = bridge.evaluate(policy, launch=godot(), episodes=160, seed=0, win_key="is_success").episodes
    from_python = np.mean([episode.outcome == "win" for episode in episodes])
    assert min(in_engine, from_python) >= 0.9
    assert abs(in_engine - from_python) <= 0.05


def test_the_skirmish_has_deaths_reinforcements_and_winners():
    winners, deaths, joiners = [], 0, 0
    with bridge.Fleet(launch=godot(SKIRMISH), autoreset_mode="same_step") as fleet:
        fleet.reset(seed=0)
        assert fleet.requests().ids[:4].tolist() == [0, 1, 3, 4]
        for _ in range(100):
            asking = fleet.requests()
            x, y = asking.observations["state"][:, 2:4].T
            approach = np.where(abs(x) > abs(y), 1 + (x > 0), 3 + (y > 0))
            is_red = asking.ids % 6 < 3
            update = fleet.step({"fighter": np.where(asking.masks[:, 5] * is_red, 5, approach)})
            for rows in update.agents():
                deaths += np.count_nonzero(rows.terminated & (rows.rewards == -0.5))
                joiners += np.count_nonzero(rows.first & (rows.ids % 3 == 2))
            for rows in update.arenas():
                if rows.terminated.any():
                    winners += rows.info["winner"].tolist()
                    assert rows.totals.returns.tolist() == [[1, -1]]
    assert set(winners) == {"red"}
    assert deaths >= 2 * len(winners) >= 8
    assert joiners > 0


def test_the_skirmish_plays_alone_on_its_controls():
    result = run(godot("--quit-after", 600, SKIRMISH, *ALONE))
    assert (result.returncode, result.stdout.strip().splitlines()[1:]) == (0, [])


def test_a_newcomer_connects_a_fresh_project_by_the_manual(tmp_path):
    page = (ROOT / "docs" / "godot.md").read_text(encoding="utf-8")
    files = dict(re.findall(r"<!-- file: (\S+) -->\n```\w+\n(.*?)```", page, re.DOTALL))
    assert len(files["walker.gd"].splitlines()) < 40
    for name, text in {**files, "project.godot": "config_version=5\n"}.items():
        (tmp_path / name).write_text(text)
    shutil.copytree(PROJECT / "addons", tmp_path / "addons")
    scan = run(godot("--import", project=tmp_path), HOME=str(tmp_path / ".home"))
    assert (scan.returncode, "SCRIPT ERROR" in scan.stdout) == (0, False), scan.stdout

    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    result = run([sys.executable, "-c", f"import os; os.chdir({str(tmp_path)!r})\n{script}"], GODOT=godot()[0])
    assert result.stdout == "arrived\n"


ACTIONS = {
    "numbers": {"shape": [5], "low": [-0.5] * 5, "high": [2.0] * 5},
    "choices": {"shape": [2], "sizes": [3, 2], "starts": [0, 0]},
    "flags": {"shape": [5]},
}


def random_case(random, kind):
    def layer(inputs, outputs, activation):
        weights, biases = random.normal(size=(outputs, inputs)), random.normal(size=outputs)
        return {"weights": weights.tolist(), "biases": biases.tolist(), "activation": activation}

    scaling = {"mean": random.normal(size=5).tolist(), "std": random.uniform(0.5, 2, 5).tolist()}
    inputs = [
        {"key": "/position", "kind": "numbers", "size": 5, "clip": random.choice([1.0, None]), **scaling},
        {"key": "/gear", "kind": "choices", "sizes": [3], "starts": [0]},
    ]
    layers = [layer(8, 7, "relu"), layer(7, 6, "tanh"), layer(6, 5, "identity")]
    weights = {"format": "envbridge-weights", "version": 1, "inputs": inputs, "layers": layers}
    return {
        "kind": kind,
        "weights": {**weights, "action": {"kind": kind, **ACTIONS[kind]}},
        "gear": int(random.integers(3)),
        "position": random.normal(size=5).tolist(),
        "mask": [*random.permutation([1, 1, 0]).tolist(), 1, int(random.integers(2))] if kind == "choices" else [],
    }


def run_in_engine(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    return json_lines(godot("--script", "tests/run_policy.gd", "--", folder / "cases.json"))


def test_the_engine_computes_the_actions_that_python_does(tmp_path):
    random = np.random.default_rng(0)
    cases = [random_case(random, kind) for kind in [*ACTIONS] * 20]
    for case, found in zip(cases, run_in_engine(cases, tmp_path), strict=True):
        (tmp_path / "weights.json").write_text(json.dumps(case["weights"]))
        observations = {"gear": np.array([case["gear"]]), "position": np.float32([case["position"]])}
        masks = np.int8([case["mask"]]) if case["mask"] else None
        expected = bridge.load_policy(tmp_path / "weights.json")(observations, masks)
        assert found["action"] == pytest.approx(expected[0].tolist(), abs=1e-4)


def test_a_policy_that_does_not_fit_says_why(tmp_path):
    edits = {
        "has version 2 and this add-on reads up to 1": lambda file: file.update(version=2),
        "not a weights file": lambda file: file.pop("format"),
        'reads the observation "/speed"': lambda file: file["inputs"][0].update(key="/speed"),
        "has 4 numbers, and the agent's has 5": lambda file: file["inputs"][0].update(size=4),
        "needs the fields": lambda file: file["inputs"][0].pop("std"),
        'unknown kind "words"': lambda file: file["inputs"][1].update(kind="words"),
        'unknown activation "gelu"': lambda file: file["layers"][0].update(activation="gelu"),
        "layer 1 does not take 7 inputs": lambda file: file["layers"].pop(1),
        "is not the agent's": lambda file: file["action"].update(kind="flags"),
        "action has other choices": lambda file: file["action"].update(sizes=[2, 3]),
    }
    cases = [random_case(np.random.default_rng(0), "choices") for _ in edits]
    for case, edit in zip(cases, edits.values(), strict=True):
        edit(case["weights"])
    for words, found in zip(edits, run_in_engine(cases, tmp_path), strict=True):
        assert words in found["fault"]
        assert found["action"] is None


def test_files_of_version_2_are_refused(tmp_path):
    samples = [ROOT / "tests" / "samples" / "export" / name for name in ("weights-v2.json", "behaviors-v2.json")]
    case = random_case(np.random.default_rng(0), "choices")
    found = run_in_engine([{**case, "weights": json.loads(sample.read_text())} for sample in samples], tmp_path)
    assert ["has version 2 and this add-on reads up to 1" in one["fault"] for one in found] == [True, True]


@pytest.mark.parametrize("tool", [["gdlint"], ["gdformat", "--check"]], ids=lambda tool: tool[0])
def test_the_scripts_are_linted_and_formatted(tool):
    command = [require_program(tool[0]), *tool[1:], "."]
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
