"""Kills, hangs and interruptions in every phase of the supervisor, on real processes."""

import itertools
import random
import sys
import types

import psutil
import pytest

import bridge
from bridge import errors
from bridge.fleet.supervisor import State
from bridge.transport import wait_budget
from tests.support import flaky
from tests.support.interrupts import interrupted

WHILE_RUNNING = ["die step", "hang step", "die reset", "hang reset", "die set_parameters", "hang set_parameters"]
WHILE_STARTING = [f"{how} {phase}" for how in ("die", "hang") for phase in ("start", "set_parameters", "reset")]


class Run:
    """A fleet of two, of which simulator 1 has the faults, beside a plain model of what it must deliver."""

    def __init__(self, server, folder, monkeypatch, **options):
        self.folder = folder
        self.programs = server.launch(flaky.command_for(folder), 2)
        self.fleet = bridge.Fleet(server, **options)
        self.p = 0
        self.steps = {}
        self.now = 0
        monkeypatch.setattr(wait_budget, "time", types.SimpleNamespace(monotonic=self.clock))
        self.reset()

    def clock(self):
        """Time passes only while simulator 1 hangs, so a slow machine misses no deadline."""
        program = self.programs[1]
        is_hung = (self.folder / f"hung-{program.pid}").exists() and not program.has_exited
        self.now += is_hung and not self.fleet.simulators[0].is_busy
        return self.now

    def script(self, *faults):
        (self.folder / "script").write_text("\n".join(faults))

    @property
    def fired(self):
        return (self.folder / "fired").read_text().splitlines()

    def follow(self, update):
        """Each row is an episode's first, the very next of its episode, or a truncation for a loss."""
        cut = []
        for rows in update.agents():
            p, step = rows.observations[0].tolist()
            if rows.ended[0]:
                assert (step, rows.rewards[0]) == (self.steps.pop(rows.simulator), 0)
                cut.append(rows.simulator)
                continue
            assert rows.first[0] == (rows.simulator not in self.steps)
            assert step == rows.rewards[0] == self.steps.get(rows.simulator, -1) + 1
            assert p == self.fleet.simulators[rows.simulator].parameters["p"] == self.p
            self.steps[rows.simulator] = step
        assert set(cut) <= set(update.lost)
        return update

    def reset(self):
        self.steps = {}
        return self.follow(self.fleet.reset())

    def step(self):
        return self.follow(self.fleet.step({"agent": [0, 0]}))

    def set_parameters(self):
        self.fleet.set_parameters({"p": self.p + 1})
        self.p += 1
        self.step()

    def trigger(self, fault):
        getattr(self, fault.split()[1])()


@pytest.fixture
def server():
    with bridge.Server("127.0.0.1:0", connect_timeout=1, reset_timeout=1, step_timeout=1, max_restarts=100) as server:
        yield server


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    monkeypatch.setattr(wait_budget, "time", types.SimpleNamespace(monotonic=lambda: 0))
    return lambda **options: Run(server, tmp_path, monkeypatch, **options)


def test_whatever_happens_to_a_replacement_is_one_more_loss(start):
    run = start()
    run.fleet.set_parameters({"p": 7})
    run.p = 7
    faults = ["die step", *WHILE_STARTING, "error reset"]
    run.script(*faults)
    update = run.step()
    assert (run.fired, update.lost, update.restarted) == (faults, [1], [1])
    assert run.fleet.simulators[1].restarts == len(faults)
    run.step()
    assert run.steps == {0: 2, 1: 1}


def test_a_hang_in_set_parameters_leaves_no_simulator_on_the_old_values(start):
    run = start()
    run.script("hang set_parameters")
    with pytest.raises(errors.SimulatorTimeoutError, match="SetParameters"):
        run.fleet.set_parameters({"p": 5})
    run.p = 5
    run.reset()
    assert run.steps == {0: 0, 1: 0}


@pytest.mark.parametrize("needs_all", [True, False])
def test_when_the_restarts_run_out_only_a_fleet_that_needs_all_stops(server, start, needs_all, caplog):
    server.pool.max_restarts = 1
    run = start(needs_all=needs_all)
    run.script("die step", "die start")
    if needs_all:
        with pytest.raises(errors.SimulatorExitedError, match=r"(?s)while it was starting.*max_restarts"):
            run.step()
        return
    while not run.fleet.simulators[1].has_failed:
        run.step()
    assert run.step().simulators == run.reset().simulators == [0]
    assert caplog.text.count("go on without it") == 1
    run.programs[0].kill()
    run.step()
    run.programs[0].kill()
    with pytest.raises(errors.SimulatorExitedError, match="max_restarts"):
        run.step()


@pytest.mark.parametrize("seed", range(2))
def test_random_faults_and_interruptions_lose_nothing_silently(server, start, seed):
    dice = random.Random(seed)
    run = start()
    run.fleet.tolerate_hangs(1, True)
    supervisor = run.fleet.members[1].supervisor
    states = [state for state in State if state is not State.FAILED]
    for fault, state in zip(dice.sample(WHILE_RUNNING, 6), [None, *dice.sample(states, 5)], strict=True):
        fired, restarts = len(run.fired), supervisor.restarts
        faults = [fault, *dice.sample(WHILE_STARTING, dice.randrange(2))]
        run.script(*faults)
        countdown = itertools.count(dice.randrange(5), -1)

        def is_the_place(place, state=state, countdown=countdown):
            return supervisor.state is state and not next(countdown)

        was_interrupted = interrupted(lambda fault=fault: run.trigger(fault), is_the_place, ["fleet", "server"])
        assert was_interrupted == (state is not None)
        if was_interrupted:
            # Either value may stand, but the same one everywhere.
            run.p = run.fleet.simulators[0].parameters["p"]
            run.reset()
        while len(run.fired) < fired + len(faults) and (run.folder / "script").read_text().startswith(fault):
            run.trigger(fault)
        run.script()
        run.step()
        assert run.steps.keys() == {0, 1}
        # A fault whose stream the interruption ended first goes uncounted. The interruption itself never counts.
        assert 0 <= (len(run.fired) - fired) - (supervisor.restarts - restarts) <= was_interrupted
    assert run.fleet.simulators[0].restarts == 0
    run.fleet.close()
    bridge.Fleet(server, 2).reset()
    running = [
        child for child in psutil.Process().children() if child.cmdline()[:2] == [sys.executable, flaky.__file__]
    ]
    assert len(running) == 2
