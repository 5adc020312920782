"""The example that shows the whole way: self-play in Godot, and then a packed game with no Python."""

import re
import shlex
import shutil

import pytest

from tests.support.godot import PROJECT, godot, run
from tests.support.running import envbridge

pytestmark = pytest.mark.heavy

SCENE = "res://examples/dodgeball/dodgeball.tscn"
PRESET = """
[preset.0]
name="game"
platform="Linux"
runnable=true
export_filter="all_resources"
include_filter=""
exclude_filter="tests/*"

[preset.0.options]
binary_format/embed_pck=false
"""


def play_packed(folder, matches):
    """Export the project, and return how many matches its policy wins against random play."""
    project = shutil.copytree(PROJECT, folder / "source", ignore=shutil.ignore_patterns(".godot", "*.uid"))
    (project / "export_presets.cfg").write_text(PRESET)
    export = run(godot("--export-pack", "game", folder / "game.pck", project=project), HOME=str(folder / "home"))
    assert export.returncode == 0, export.stdout
    options = ("--envbridge-offline", "--envbridge-speed=0", "--courts=10", f"--matches={matches}")
    result = run(godot("--main-pack", folder / "game.pck", SCENE, "--", *options, project=folder))
    assert (result.returncode, "ERROR" in result.stdout) == (0, False), result.stdout
    counts = [int(count) for count in re.search(r"won (\d+), blue won (\d+), and (\d+)", result.stdout).groups()]
    assert sum(counts) == matches
    return counts[0]


@pytest.mark.timeout(300)
def test_the_packed_game_beats_random_play(tmp_path):
    # With no trainer nothing is seeded. Against random play, random play would win under half.
    assert play_packed(tmp_path, 30) >= 24


def test_it_trains_by_self_play_and_the_engine_plays_the_result(tmp_path):
    command = shlex.join(godot(SCENE, "--", "--courts=8"))
    options = ["--algo", "mappo", "--self-play", "--steps", 2500, "--no-tensorboard", "--out", tmp_path]
    trained = envbridge("train", *options, "--launch", command)
    assert trained.returncode == 0, trained.stderr
    options = ["--envbridge-offline", "--envbridge-speed=0", f"--envbridge-policy={tmp_path / 'policy.json'}"]
    result = run(godot(SCENE, "--", *options, "--matches=1"))
    assert (result.returncode, "ERROR" in result.stdout, "Red won" in result.stdout) == (0, False, True), result.stdout
