"""The example scenes and the manual's, from a fresh copy, and policies run inside the engine."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest

import bridge
from tests.support.godot import PROJECT, ROOT, godot, run
from tests.support.running import envbridge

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
