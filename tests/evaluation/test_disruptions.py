"""Simulators that crash, leave and join, and Ctrl-C."""

import json
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

import bridge
from bridge import errors
from bridge.launching.commands import join_command
from tests.evaluation.test_budgets import assert_as_worked_out
from tests.support.counting import Counter
from tests.support.running import ENVBRIDGE, sim
from tests.support.seeded_worlds import Dice, ones, rewards_of
from tests.support.systems import OWN_CONSOLE, STOPPING_SIGNALS, send_signal

CRASHING = "tests.support.seeded_worlds:CrashingDice"


@pytest.mark.parametrize("budget", [{"episodes": 8}, {"steps": 50}])
def test_a_lost_episode_is_run_again_and_never_scored(tmp_path, budget):
    command = sim(CRASHING, "--arg", "crash_seed=3", "--arg", f"marker={tmp_path / 'crashed'}", copies=2)
    evaluation = bridge.evaluate(ones, launch=command, **budget)
    assert_as_worked_out(evaluation, range(8))
    assert evaluation.episodes[3].retries == 1
    assert evaluation.retries == sum(episode.retries for episode in evaluation.episodes) == 2


def test_an_episode_that_always_crashes_ends_the_run_and_keeps_the_rest():
    with pytest.raises(errors.SimulatorExitedError, match="max_restarts") as caught:
        bridge.evaluate(ones, launch=sim(CRASHING, "--arg", "crash_seed=3"), episodes=8, max_restarts=1)
    assert_as_worked_out(caught.value.evaluation, range(3))
    assert not caught.value.evaluation.is_complete


class Quitter(Dice):
    def crash(self):
        sys.exit(0)


def test_the_others_go_on_without_a_simulator_that_never_comes_back(server, serve):
    serve(Quitter(crash_seed=1))
    serve(Dice(delay=0.02))
    server.pool.timeouts = replace(server.pool.timeouts, connect=0.2)
    evaluation = bridge.evaluate(ones, server, episodes=8, seed=1, simulators=2)
    assert_as_worked_out(evaluation, range(1, 9))
    assert evaluation.retries == 1


class Sleeper(Dice):
    def __init__(self, alarm):
        super().__init__(crash_seed=1, crash=lambda: alarm.wait(60))


@pytest.fixture
def alarm(server, serve):
    server.pool.timeouts = replace(server.pool.timeouts, step=1)
    yield (alarm := threading.Event())
    alarm.set()


def test_the_episodes_of_a_simulator_that_hangs_are_run_again(server, serve, alarm):
    serve(Sleeper(alarm))
    serve(Dice())
    evaluation = bridge.evaluate(ones, server, episodes=4, seed=1, simulators=2)
    assert_as_worked_out(evaluation, range(1, 5))
    assert evaluation.retries == evaluation.episodes[0].retries == 1


@pytest.mark.slow
def test_an_episode_that_always_hangs_ends_the_run_at_the_third_try(server, serve, alarm):
    sleepers = [serve(Sleeper(alarm)) for _ in range(4)]
    with pytest.raises(errors.SimulatorTimeoutError, match="stopped answering"):
        bridge.evaluate(ones, server, episodes=1, seed=1, simulators=4)
    assert [one.played for one in sleepers] == [[1], [1], [1], []]


def test_losing_the_last_simulator_is_an_error(server, serve):
    serve(Quitter(crash_seed=1))
    server.pool.timeouts = replace(server.pool.timeouts, connect=0.2)
    with pytest.raises(errors.SimulatorLostError, match="took its place"):
        bridge.evaluate(ones, server, episodes=3)


@pytest.mark.parametrize("join", [True, False])
def test_simulators_join_during_a_run(server, serve, caplog, join):
    serve(Dice(), labels={"host": "early"})
    late = []

    def on_progress(progress):
        if progress.episodes == 2 and not late:
            late.extend([serve(Counter()), serve(Dice(3), labels={"host": "late"})])

    evaluation = bridge.evaluate(ones, server, episodes=20, join=join, on_progress=on_progress)
    assert_as_worked_out(evaluation, range(20))
    assert {episode.labels["host"] for episode in evaluation.episodes} == ({"early", "late"} if join else {"early"})
    assert caplog.text.count("A simulator cannot join") == join


def test_an_interrupt_carries_what_finished(server, serve):
    serve(Dice(2))

    def interrupted(observations):
        if 4 in observations[:, 0]:
            raise KeyboardInterrupt
        return ones(observations)

    with pytest.raises(KeyboardInterrupt) as caught:
        bridge.evaluate(interrupted, server, episodes=100)
    assert_as_worked_out(caught.value.evaluation, range(3))
    assert_as_worked_out(bridge.evaluate(ones, server, episodes=2), range(2))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_policy_that_fails_right_after_an_ending_does_not_lose_that_episode(server, serve, error):
    serve(Dice(2))

    def fails_alone(observations):
        if len(observations) == 1:
            raise error
        return ones(observations)

    with pytest.raises((KeyboardInterrupt, errors.UsageError)) as caught:
        bridge.evaluate(fails_alone, server, episodes=100)
    assert_as_worked_out(caught.value.evaluation, [0])


def test_progress_is_shown_after_each_episode_of_a_lone_agent(server, serve):
    serve(Dice())
    seen = set()
    bridge.evaluate(ones, server, episodes=6, on_progress=lambda progress: seen.add(progress.episodes))
    assert seen >= {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize("how", STOPPING_SIGNALS)
def test_ctrl_c_writes_what_finished_and_passes_no_gate(tmp_path, how):
    arguments = ["eval", "tests.support.seeded_worlds:ones", "--episodes", "10000000", "--min-return", "0"]
    arguments += [
        "--launch",
        join_command(sim("tests.support.seeded_worlds:CrashingDice")),
        "--json",
        tmp_path / "out.json",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ENVBRIDGE, *arguments], text=True, **pipes, **OWN_CONSOLE) as run:
        next(line for line in run.stderr if "mean return" in line)
        send_signal(run, how)
        assert "The run stopped early" in run.communicate()[0]
    report = json.loads((tmp_path / "out.json").read_text())
    assert (run.returncode, report["complete"], report["passed"]) == (130, False, False)
    assert [one["return"] for one in report["episodes"]] == [sum(rewards_of(k)) for k in range(len(report["episodes"]))]
    assert report["episodes"]
