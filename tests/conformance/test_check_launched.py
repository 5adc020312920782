"""`envbridge check` on launched programs. Each test starts a process or two."""

import shlex
import sys

import pytest

from bridge.conformance import check
from tests.support.running import envbridge, sim

pytestmark = pytest.mark.heavy


def script(code):
    return [sys.executable, "-c", f"import os, time, bridge.client, bridge.demos.corridor as c; {code}"]


def test_strict_makes_a_warning_fail():
    done = envbridge("check", "--strict", "--steps", 50, "--launch", shlex.join(sim("gym:CartPole-v1")))
    assert done.returncode == 1
    assert "WARN  rewards         the reward of 'agent' was always 1\n                      Fix: " in done.stdout


def test_a_program_that_never_connects_fails_the_handshake():
    done = envbridge("check", "--launch", shlex.join([sys.executable, "-c", "raise SystemExit('no licence')"]))
    assert done.returncode == 1
    assert done.stdout.startswith("FAIL  handshake")
    assert "no licence" in done.stdout


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        ("del os.environ['ENVBRIDGE_INDEX']; bridge.client.run(c.Corridor())", "handshake", "launch_index"),
        ("bridge.client.run(c.Corridor()); os._exit(7)", "quit", "exited with code 7"),
        ("c.Corridor.render = lambda *_: os._exit(9); bridge.client.run(c.Corridor())", "render", "exited with code 9"),
    ],
)
def test_faults_of_a_launched_program(code, name, words):
    report = check(launch=script(code), steps=1)
    assert report.names("fail") == [name]
    assert words in report.results[name].message


def test_a_program_that_ignores_quit(monkeypatch):
    monkeypatch.setattr("bridge.conformance.command_checks._QUIT_SECONDS", 0.2)
    report = check(launch=script("bridge.client.run(c.Corridor()); time.sleep(60)"), steps=1)
    assert report.names("fail") == ["quit"]
    assert "still running" in report.results["quit"].message
