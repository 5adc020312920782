"""`envbridge check`, and the Python client under it, in a second process."""

import json
import shlex
import sys

import pytest

import bridge
from bridge.conformance import CHECK_NAMES, check
from bridge.demos.catalogue import build_target
from bridge.errors import UsageError
from tests.support.running import envbridge, sim
from tests.support.saboteur import Walkers


def script(code):
    return [sys.executable, "-c", f"import os, time, bridge.client, bridge.demos.corridor as c; {code}"]


@pytest.mark.parametrize("transport", ["grpc", "tcp", "shm"])
@pytest.mark.parametrize("target", ["demo:corridor", "demo:drone", "demo:skirmish", "gym:Pendulum-v1"])
def test_the_python_client_passes_on_each_lane(serve, server, target, transport):
    serve(build_target(target, 4, {}), transport)
    report = check(server, steps=210)
    assert report.names("fail") + report.names("warn") == [], str(report)
    assert report.lane == transport
    assert report.speed.agent_steps_per_second > report.speed.steps_per_second > 0


def test_a_checked_simulator_can_be_trained_on_afterwards(serve, server):
    walkers = serve(Walkers())
    assert check(server, steps=1).passed
    with bridge.Fleet(server) as fleet:
        fleet.reset(seed=0)
        assert len(fleet.requests()) == walkers.capacity


def test_json_and_the_exit_code_of_a_pass():
    done = envbridge("check", "--json", "--steps", 50, "--launch", shlex.join(sim("gym:CartPole-v1", transport="grpc")))
    report = json.loads(done.stdout)
    statuses = {one["name"]: one["status"] for one in report["checks"]}
    assert (done.returncode, report["passed"], report["simulator"], report["lane"]) == (0, True, "CartPole-v1", "grpc")
    assert tuple(statuses) == CHECK_NAMES
    assert (statuses["quit"], statuses["rewards"]) == ("pass", "warn")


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


@pytest.mark.parametrize("arguments", [{"steps": 0}, {"seconds": float("nan")}, {"listen": "127.0.0.1:0"}])
def test_bad_arguments_are_refused(server, arguments):
    with pytest.raises(UsageError):
        check(server, **arguments)
