"""A robot's file is checked before ROS is needed."""

import sys

import pytest

from bridge.client.adapters.ros2.robot_file import read_robot_file
from bridge.demos.catalogue import build_target
from bridge.errors import UsageError
from tests.support.pages import ROOT

EXAMPLE = ROOT / "examples" / "ros2" / "robot.yaml"
TEXT = EXAMPLE.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_alike(tmp_path, encoding):
    (tmp_path / "robot.yaml").write_text(TEXT, encoding=encoding, newline="\r\n")
    assert read_robot_file(tmp_path / "robot.yaml") == read_robot_file(EXAMPLE)


def test_a_robot_is_hardware_unless_its_file_says_otherwise(tmp_path):
    (tmp_path / "robot.yaml").write_text(TEXT.replace("hardware: false", ""), encoding="utf-8")
    assert read_robot_file(tmp_path / "robot.yaml").hardware


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("clip:", "clipp:", "robot.yaml: observations: scan: there is no key 'clipp'; the nearest is 'clip'"),
        ("safe_stop:", "# safe_stop:", "safe_stop: Field required"),
        ("rate: 10", "rate: fast", "rate: should be a valid number"),
        ("rate: 10", "rate: 1", "action_timeout must be longer than a tick, which is 1 s"),
        ("rate: 10", "rate: 10\nobserve_after: 0.1", "observe_after must be shorter than a tick"),
        ("rate: 10", "rate: 10\nrate: 20", "duplicate key"),
        ("[-2, 2]", "[2, -2]", r"action: fields: angular.z: should be \[low, high\]"),
        ("[-2, 2]", "[-2, .inf]", "angular.z: item 2: should be a finite number"),
        ("  fields: {", "  choices: [{}]\n  fields: {", "action: give either fields or choices"),
        ("{service: /reset,", "{service: /reset, topic: /reset,", "reset: give either a topic or a service"),
        ("{topic: /reward,", "{service: /reward, max_age: 1,", "reward: max_age is for a topic"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, old, new, words):
    assert old in TEXT
    (tmp_path / "robot.yaml").write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(UsageError, match=words):
        build_target(f"ros2:{tmp_path / 'robot.yaml'}", 1, {})


@pytest.mark.parametrize(
    ("path", "words"), [("", "write ros2:FILE.yaml"), ("missing.yaml", "cannot read"), (EXAMPLE, "Source its setup")]
)
def test_no_file_or_no_ros(monkeypatch, path, words):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(UsageError, match=words):
        build_target(f"ros2:{path}", 1, {})


def test_the_guide_shows_the_example():
    assert TEXT in (ROOT / "docs" / "ros2.md").read_text(encoding="utf-8")
