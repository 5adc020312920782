"""The C++ SDK's real-time rules, on a fake clock. A cycle is 1/64 s, an action lasts 8, and cycle n pays n."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

import bridge
from bridge import errors
from bridge.conformance import check
from bridge.fleet.selection import Selection
from tests.support import cpp
from tests.support.running import wait_until

pytestmark = pytest.mark.heavy


class State(NamedTuple):
    speed: float
    stops: float
    earned: float
    is_connected: float


class Rig:
    def __init__(self, process, fleet):
        self.process, self.fleet = process, fleet

    def tell(self, line):
        """Run this many cycles, or make this happen."""
        print(line, file=self.process.stdin, flush=True)
        return State(*map(float, self.process.stdout.readline().split()))

    def replace_last_agent(self):
        for line in ("churn", 1, "churn"):
            self.tell(line)

    def step(self, speed=0.5, **arguments):
        self.fleet.send({"agent": [[speed]] * self.fleet.capacity()}, **arguments)
        self.tell(1)
        return self.fleet.recv()

    def row(self, speed=0.5):
        (rows,) = self.step(speed).agents()
        return rows


@contextlib.contextmanager
def rig(server, lane="shm", mode="next_step", exit_code=0, **arguments):
    started = cpp.connected(server, "fake_robot", lane, exit_code, **arguments)
    with started as process, bridge.Fleet(server, autoreset_mode=mode) as fleet:
        fleet.reset()
        yield Rig(process, fleet)


def timing(rows):
    return rows.info["action_age"][0] * 64, rows.info["missed_ticks"][0]


def test_one_tick_covers_all_that_happened_since_the_last(server):
    with rig(server) as robot:
        assert robot.fleet.spec.action_timeout == 8 / 64
        first = robot.row(0.25)
        assert (first.observations.item(), first.rewards[0], timing(first)) == (1, 1, (1, 0))
        assert robot.tell(3).speed == 0.25
        robot.fleet.set_parameters({"gain": 2.0})
        second = robot.row(0.75)
        assert (second.observations.item(), second.rewards[0], timing(second)) == (5, 2 + 3 + 4 + 5, (1, 3))
        assert [rows.action_columns[0].item() for rows in (first, second)] == [0.25, 0.75]
        assert robot.fleet.members[0].ledger.agents[0].episodes.seconds[0] == 5 / 64


@pytest.mark.parametrize("lane", ["tcp", "shm"])
def test_an_action_expires_on_time_and_the_next_step_says_so(server, lane):
    with rig(server, lane) as robot:
        delivered = robot.row().rewards[0]
        assert robot.tell(6)[:2] == (0.5, 1)
        assert robot.tell(1)[:2] == (0, 2)
        robot.tell(320)
        rows = robot.row(1.0)
        assert rows.truncated.all()
        assert rows.info["end_reason"][0] == "action_expired"
        assert (rows.observations.item(), rows.action_columns[0].item(), timing(rows)) == (8, 0.5, (8, 6))
        # The late action moved nothing, and every reward arrived.
        assert robot.tell(0)[:3] == (0, 2, delivered + rows.rewards[0])
        assert robot.row().first.all()
        assert not robot.row(1.0).ended.any()
        assert robot.tell(0).speed == 1


def test_an_ending_is_held_with_its_own_observation_and_stops_the_robot(server):
    with rig(server, mode="same_step") as robot:
        robot.row()
        robot.tell("fall")
        assert robot.tell(1).speed == 0
        robot.tell(100)
        final, first = robot.step(1.0).agents()
        assert final.terminated.all()
        assert "end_reason" not in final.info
        assert (final.observations.item(), final.rewards[0]) == (2, 2)
        assert first.first.all()
        assert (first.observations.item(), first.rewards[0], timing(first)) == (103, 0, (0, 0))
        assert robot.tell(0).speed == 0


def test_a_reset_drops_what_was_held_and_waits_until_the_robot_is_ready(server):
    with rig(server) as robot, ThreadPoolExecutor() as threads:
        robot.row()
        stops = robot.tell(20).stops
        robot.tell("stuck")
        reset = threads.submit(robot.fleet.reset)
        wait_until(lambda: robot.tell(0).stops > stops, "the reset to begin")
        robot.tell(1000)
        assert not reset.done()
        robot.tell("free")
        robot.tell(1)
        (rows,) = reset.result(60).agents()
        assert rows.first.all()
        assert not rows.ended.any()
        assert (rows.observations.item(), rows.rewards[0]) == (1022, 0)


def test_a_long_pause_with_deaths_and_team_rewards_fits_a_small_frame():
    with rig(bridge.Server("127.0.0.1:0", max_frame_bytes=2**15), arena=1) as robot:
        robot.tell(3000)
        robot.tell("churn")
        robot.tell(3000)
        robot.tell("churn")
        update = robot.step()
        death, rows = update.agents()
        assert (death.ids.tolist(), death.terminated[0], death.team_rewards[0]) == ([1], True, 3001)
        assert (rows.first.tolist(), rows.team_rewards[0]) == ([False, True], 6001)
        assert rows.rewards.tolist() == [robot.tell(0).earned, 0]
        assert sum(one.team_rewards.item() for one in update.arenas()) == 6001


def test_a_truncation_spares_the_next_life_in_the_slot(server):
    with rig(server) as robot:
        robot.step()
        robot.replace_last_agent()
        death, successor = robot.step(truncate=Selection({"agent": [0]})).agents()
        assert death.terminated.all()
        assert (successor.first[0], successor.ended[0]) == (True, False)


@pytest.mark.parametrize(("event", "cycles"), [(0, 5), ("win", 2)])
def test_an_arena_that_is_truncated_after_a_death_loses_no_team_reward(server, event, cycles):
    with rig(server, arena=1) as robot:
        robot.step()
        robot.replace_last_agent()
        robot.tell(event)
        robot.tell(3)
        (final,) = robot.step(truncate=Selection({}, [0])).arenas()
        assert (final.team_rewards.item(), final.ended[0], final.terminated[0]) == (cycles, True, event == "win")


def test_an_expired_action_truncates_the_arena(server):
    with rig(server, arena=1) as robot:
        robot.step()
        assert robot.tell(50).speed == 0
        arenas, agents = robot.step().events
        for rows in (arenas, agents):
            assert rows.truncated.all()
            assert set(rows.info["end_reason"]) == {"action_expired"}
        assert arenas.team_rewards.item() == 7


def test_the_bridges_info_keys_yield_to_the_simulators_own(server):
    own = ("end_reason", "action_age", "missed_ticks", "bridge_missed_ticks")
    with rig(server, arena=1, own_keys=1) as robot:
        robot.step()
        robot.tell(50)
        arenas, agents = robot.step().events
    for rows in (arenas, agents):
        assert [rows.info[key][0] for key in own] == list(own)
        assert set(rows.info["bridge_end_reason"]) == {"action_expired"}
    assert (agents.info["bridge_action_age"][0] * 64, agents.info["bridge_bridge_missed_ticks"][0]) == (8, 6)


def test_a_players_action_is_applied_reported_and_expires(server):
    with rig(server) as robot, ThreadPoolExecutor() as threads:
        update = threads.submit(robot.fleet.demonstrate)
        wait_until(lambda: robot.tell(0).speed == 0.75, "the player's action")
        robot.tell(1)
        (rows,) = update.result(60).agents()
        assert rows.action_columns[0].item() == 0.75
        assert robot.tell(8).speed == 0


def test_release_and_disconnection_stop_it_and_a_redial_moves_nothing(server):
    with cpp.running(cpp.program("fake_robot", address=server.tcp_address)) as process, server:
        with bridge.Fleet(server) as fleet:
            robot = Rig(process, fleet)
            fleet.reset()
            robot.row()
            assert robot.tell(0).speed == 0.5
        wait_until(lambda: robot.tell(0).speed == 0, "the release")
        with bridge.Fleet(server) as robot.fleet:
            robot.fleet.reset()
            robot.row()
            moving = robot.tell(0)
            robot.fleet.members[0].connection.link.close()
            wait_until(lambda: robot.tell(0).stops > moving.stops and robot.tell(0).is_connected, "the redial")
            assert moving.speed == 0.5
            assert robot.tell(5)[::2] == (0, moving.earned)


def test_a_mistake_between_commands_stops_it_at_once_and_is_reported_next(server):
    with rig(server, exit_code=cpp.FAILED) as robot:
        robot.row()
        robot.tell("nan")
        assert robot.tell(1).speed == 0
        with pytest.raises(errors.SimulatorError, match="the reward of agent 0"):
            robot.fleet.step({"agent": [[1.0]]})


def test_a_real_time_simulator_needs_a_safe_stop(server):
    started = cpp.connected(server, "faulty", exit_code=cpp.FAILED, fault="no_safe_stop")
    with started, bridge.Fleet(server) as fleet, pytest.raises(errors.SimulatorError, match="must override safe_stop"):
        fleet.reset()


@pytest.mark.parametrize("hidden", ["ENVBRIDGE_ADDRESS", "ENVBRIDGE_TCP_ADDRESS"], ids=["shm", "grpc"])
def test_the_example_on_the_wall_clock_passes_the_check(hidden):
    report = check(launch=["env", "-u", hidden, str(cpp.build() / "envbridge_motor")], steps=20)
    assert report.passed, str(report)
