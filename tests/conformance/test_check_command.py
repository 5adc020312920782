"""`envbridge check`, and the Python client under it."""

import json
import sys

import pytest

import bridge
from bridge.conformance import CHECK_NAMES, check
from bridge.demos.catalogue import build_target
from bridge.errors import UsageError
from bridge.launching.commands import join_command
from tests.support.running import envbridge, sim
from tests.support.saboteur import Walkers
from tests.support.systems import needs_file_size_limit


@pytest.mark.parametrize("transport", ["grpc", "tcp", "shm"])
@pytest.mark.parametrize("target", ["demo:corridor", "demo:drone", "demo:skirmish", "gym:Pendulum-v1"])
def test_the_python_client_passes_on_each_lane(serve, server, target, transport):
    serve(build_target(target, 4, {}), transport)
    report = check(server, steps=210 if target.startswith("gym") else 100)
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
    done = envbridge(
        "check", "--json", "--steps", 50, "--launch", join_command(sim("gym:CartPole-v1", transport="grpc"))
    )
    report = json.loads(done.stdout)
    statuses = {one["name"]: one["status"] for one in report["checks"]}
    assert (done.returncode, report["passed"], report["simulator"], report["lane"]) == (0, True, "CartPole-v1", "grpc")
    assert tuple(statuses) == CHECK_NAMES
    assert (statuses["quit"], statuses["rewards"]) == ("pass", "warn")


@pytest.mark.parametrize("arguments", [{"steps": 0}, {"seconds": float("nan")}, {"listen": "127.0.0.1:0"}])
def test_bad_arguments_are_refused(server, arguments):
    with pytest.raises(UsageError):
        check(server, **arguments)


@needs_file_size_limit
def test_a_full_disk_is_not_blamed_on_the_simulator(tmp_path):
    import resource

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    arguments = ["--steps", 50, "--record", tmp_path / "run.mcap", "--launch", join_command(sim("demo:drone"))]
    done = envbridge("check", *arguments, preexec_fn=fill_the_disk)
    assert done.returncode == 3
    assert f"cannot write the recording {tmp_path / 'run.mcap'}" in done.stderr
    assert "FAIL" not in done.stdout


def test_the_report_is_printed_when_no_simulator_connects():
    done = envbridge("check", "--launch", join_command([sys.executable, "-c", "raise SystemExit('no licence')"]))
    assert done.returncode == 1
    assert "FAIL  handshake" in done.stdout
    assert "no licence" in done.stdout
