"""Real time on the real clock. Nothing here depends on how fast the machine is."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import bridge
from bridge.conformance import check
from bridge.errors import ConnectTimeoutError, SimulatorError
from tests.support.fake_time import Cart
from tests.support.running import sim, wait_until
from tests.support.saboteur import Teams
from tests.support.systems import OWN_CONSOLE, STOPPING_SIGNALS, needs_sigterm, send_signal

ROBOT = Path(__file__).resolve().parents[2] / "examples" / "realtime_robot.py"
FORWARD = np.ones(1, np.float32)


class RealCart(Cart):
    clock = time
    step_duration = 0.005
    action_timeout = 60.0


class Announcer(RealCart):
    def safe_stop(self):
        # An impatient person presses Ctrl-C while it brakes.
        signal.raise_signal(signal.SIGINT)
        print("stopped", flush=True)


def announcer():
    """With the handlers that a terminal gives, even if the tests run under nohup or in the background."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    return Announcer()


def wait_for_ticks(robot, count=5):
    wanted = len(robot.times("tick")) + count
    wait_until(lambda: len(robot.times("tick")) >= wanted, "ticks")


@pytest.mark.parametrize("transport", ["grpc", "shm"])
def test_a_paused_learner_is_told_and_loses_no_reward(serve, server, transport):
    robot = serve(type("Cart", (RealCart,), {"action_timeout": 0.5})(), transport)
    with bridge.GymEnv(server) as env:
        env.reset()
        _, first, *_ = env.step(FORWARD)
        wait_until(lambda: robot.times("stop"), "the safe stop")
        wait_for_ticks(robot)
        _, second, terminated, truncated, info = env.step(-FORWARD)
        assert (terminated, truncated, info["end_reason"]) == (False, True, "action_expired")
        assert (info["applied_action"].tolist(), info["missed_ticks"]) == ([1], second - 1)
        assert info["action_age"] >= 0.5
        assert (first + second, robot.speeds[0]) == (robot.paid, 0)
        env.reset()
        assert env.step(FORWARD)[0][0] == 1


def test_it_stops_when_the_trainer_goes_and_a_redial_moves_nothing():
    robot, errors = RealCart(), []

    def run(address):
        try:
            bridge.client.run(robot, address, connect_timeout=60)
        except SystemExit as stop:
            errors.append(stop)

    with bridge.Server("127.0.0.1:0") as server:
        thread = threading.Thread(target=run, args=(address := server.tcp_address,), daemon=True)
        thread.start()
        env = bridge.GymEnv(server)
        env.reset()
        env.step(FORWARD)
        assert robot.speeds[0] == 1
    wait_until(lambda: robot.times("stop"), "the safe stop")
    wait_for_ticks(robot)
    with bridge.Server("127.0.0.1:0", tcp_address=address) as server, bridge.GymEnv(server) as env:
        wait_for_ticks(robot)
        assert (robot.speeds[0], len(robot.times("act"))) == (0, 1)
        env.reset()
        assert env.step(FORWARD)[0][0] == 1
        robot.advance = sys.exit
        thread.join(60)
        assert (len(errors), robot.speeds[0]) == (1, 0)
        (connection,) = server.pool.connections
        assert not connection.is_open()
        assert connection.goodbye == "exited"


def test_it_ticks_while_nobody_listens_and_gives_up_when_told_to():
    with bridge.Server("127.0.0.1:0") as server:
        address = server.tcp_address
    with pytest.raises(ConnectTimeoutError):
        bridge.client.run(robot := RealCart(), address, connect_timeout=0.3)
    assert robot.times("tick")
    assert robot.times("stop")


def test_an_exception_stops_it_and_reaches_the_trainer(serve, server):
    robot = serve(RealCart())
    with bridge.GymEnv(server) as env:
        env.reset()
        env.step(FORWARD)
        robot.act = lambda agent, action: 1 / 0
        with pytest.raises(SimulatorError, match="ZeroDivisionError"):
            env.step(FORWARD)
        assert robot.speeds[0] == 0


def test_a_resetting_step_has_the_long_deadline():
    class NeedsAPerson(RealCart):
        lifetime = 1

        def reset(self, agent, seed, options):
            time.sleep(1.5 * bool(self.times("act") or self.paid))
            super().reset(agent, seed, options)

    with bridge.Server("127.0.0.1:0", step_timeout=1) as server:
        arguments = {"args": (NeedsAPerson(), server.tcp_address), "kwargs": {"redial": False}}
        threading.Thread(target=bridge.client.run, daemon=True, **arguments).start()
        with contextlib.closing(bridge.VectorEnv(server, autoreset_mode="same_step")) as envs:
            envs.reset()
            assert envs.step([FORWARD])[2].tolist() == [True]


@pytest.mark.parametrize("name", [*STOPPING_SIGNALS, pytest.param("SIGHUP", marks=needs_sigterm)])
def test_a_signal_stops_it_safely_and_a_second_does_not_cut_that_short(server, name):
    command = sim(f"{__name__}:announcer", "--connect", server.tcp_address)
    with contextlib.ExitStack() as cleanup:
        process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **OWN_CONSOLE))
        cleanup.callback(process.kill)
        env = cleanup.enter_context(bridge.GymEnv(server))
        env.reset()
        env.step(FORWARD)
        send_signal(process, name)
        assert (process.stdout.read(), process.wait()) == ("stopped\n", 128 + signal.Signals[name])


class RealTeams(Teams):
    step_duration, action_timeout = 0.004, 0.2

    def safe_stop(self):
        self.speeds[:] = 0


def test_arenas_in_real_time_pass_the_check(serve, server):
    serve(RealTeams())
    report = check(server, steps=30)
    assert report.passed, str(report)
    assert {"real_time", "same_step", "truncation"} <= set(report.names("pass"))


def test_the_check_catches_actions_that_never_expire(serve, server, monkeypatch):
    monkeypatch.setattr("bridge.client.real_time.executor.RealTimeExecutor.expire", lambda self: None)
    serve(type("Cart", (RealCart,), {"action_timeout": 0.01})())
    report = check(server, steps=5)
    assert report.names("fail") == ["real_time"]
    assert "went on after a pause of more than 0.01 s" in report.results["real_time"].message


def test_the_example_robot_passes_the_check():
    report = check(launch=[sys.executable, str(ROBOT)], steps=30)
    assert report.names("fail") + report.names("warn") == [], str(report)
    assert {"real_time", "quit"} <= set(report.names("pass"))
