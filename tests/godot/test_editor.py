"""The add-on in Godot's editor, and in what the editor exports."""

import json
import shutil

import pytest

from tests.support.godot import PROJECT, godot, run

pytestmark = pytest.mark.heavy

# Godot follows what a scene refers to, but not what a script preloads.
SELECTED_SCENES = """
[preset.0]
name="game"
platform="Linux"
runnable=true
export_filter="scenes"
export_files=PackedStringArray("res://examples/roller/roller.tscn", "res://examples/roller/course.tscn")
include_filter="addons/envbridge/*"
exclude_filter=""

[preset.0.options]
binary_format/embed_pck=false
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    return shutil.copytree(PROJECT, folder / "godot", ignore=shutil.ignore_patterns(".godot", "*.uid"))


def run_editor(project, *arguments):
    result = run(godot(*arguments, project=project), HOME=str(project.parent / "home"))
    assert (result.returncode, "SCRIPT ERROR" in result.stdout) == (0, False), result.stdout
    return result.stdout


def test_the_preview_lists_a_scenes_mistakes_and_outlines_its_sensors_before_play(project):
    output = run_editor(project, "--editor", "--quit-after", 5000, "tests/mistaken.tscn")
    (found,) = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert found["points"] == {"Rays": 5 * 2, "Cone": 3 * 8 * 2, "Grid": 6 * 4 * 2}
    assert found["warnings"] == [
        "Bridge needs settling_frames of at least 1, or cameras would show the last episode.",
        "Arena has a state_size but no _state().",
        'Arena has too few seats for the behavior "agent" in the team "blue".',
        "Wrong has no _observe(); extend its script.",
        "Wrong has no _act(action), so its actions do nothing.",
        "Wrong has no actions; set its continuous_actions or discrete_actions.",
        "Wrong has an entry in its sensors that is not a sensor.",
        'Wrong has other observation or action settings than the first agent of the behavior "agent".',
        "Wrong cannot use its policy: it is not a weights file from `envbridge export`.",
        "Rays has an empty collision_mask, so it sees nothing.",
        "Grid is in no agent's sensors, so nothing reads it.",
    ]


def test_no_class_that_a_game_extends_is_a_tool_script():
    """Godot would warn of each of the game's scripts that extends one."""
    scripts = (PROJECT / "addons").rglob("*.gd")
    assert [path.name for path in scripts if "@tool" in path.read_text(encoding="utf-8")] == ["env_preview.gd"]


def test_a_policy_is_in_an_export_of_only_the_scenes_that_use_it(project, tmp_path):
    (project / "export_presets.cfg").write_text(SELECTED_SCENES)
    run_editor(project, "--export-pack", "game", tmp_path / "game.pck")
    alone = ("--", "--envbridge-offline", "--envbridge-speed=0", "--episodes=16")
    result = run(godot("--main-pack", tmp_path / "game.pck", *alone, project=tmp_path))
    assert (result.returncode, "ERROR" in result.stdout) == (0, False), result.stdout
    assert int(result.stdout.split(" of 16 episodes reached the goal")[0].split()[-1]) >= 12
