"""The native API: sending and receiving apart, and resetting or cutting chosen agents."""

import threading

import pytest

import bridge
from bridge import Selection, errors
from tests.support.counting import Counter


class Gated(Counter):
    """Steps only when the test lets it."""

    def __init__(self, copies):
        super().__init__(copies, gate=threading.Semaphore(0))

    def advance(self):
        assert self.gate.acquire(timeout=60)
        super().advance()


@pytest.mark.parametrize("lane", ["grpc", "tcp"])
def test_one_slow_simulator_does_not_hold_up_the_rest(server, serve, lane):
    slow, _ = serve(Gated(1), lane), serve(Counter(2), lane)
    fleet = bridge.Fleet(server, 2)
    fleet.reset()
    fleet.send({"agent": [1, 0, 0]})
    for step in range(1, 6):
        update = fleet.recv(min_agents=2)
        (rows,) = update.agents()
        assert (update.simulators, rows.ids.tolist(), rows.observations[:, 2].tolist()) == ([1], [1, 2], [step] * 2)
        assert fleet.requests().ids.tolist() == [1, 2]
        fleet.send({"agent": [0, 2]})
    with pytest.raises(errors.UsageError, match=r"call recv\(\) first"):
        fleet.send({"agent": []})
    slow.gate.release()
    assert [rows.rewards.tolist() for rows in fleet.recv().agents()] == [[11], [10, 12]]


def test_a_step_can_reset_some_agents_and_truncate_others(server, serve):
    _, second = serve(Counter(2)), serve(Counter(2))
    fleet = bridge.Fleet(server, 2)
    fleet.reset()
    reset = Selection({"agent": [3]}, seeds={"agent": [42]})
    left, right = fleet.step({"agent": [1, 1, 1, 1]}, reset=reset, truncate=Selection({"agent": [0]})).agents()
    assert (left.truncated.tolist(), left.totals.returns[0], left.totals.seconds[0]) == ([True, False], 11, 0.5)
    assert (right.first.tolist(), right.rewards.tolist(), second.seeds) == ([False, True], [11, 0], [None, 42])
    assert fleet.requests().ids.tolist() == [1, 2, 3]


def test_parked_agents_ask_for_nothing_until_they_are_reset(server, serve):
    serve(Counter(2))
    fleet = bridge.Fleet(server)
    fleet.reset()
    fleet.park(one := Selection({"agent": [0]}))
    for _ in range(3):
        assert [rows.ids.tolist() for rows in fleet.step({"agent": [0]}).agents()] == [[1]]
    assert fleet.reset_only(one).agents()[0].observations.tolist() == [[0, 2, 0]]


def test_a_simulator_can_join_a_running_fleet_and_gets_its_parameters(server, serve):
    serve(Counter())
    fleet = bridge.Fleet(server, parameters={"length": 5})
    fleet.reset()
    assert fleet.add_simulators(wait=False) == []
    late = serve(Counter(2))
    assert fleet.add_simulators(wait=False) == [1]
    assert fleet.recv().agents()[0].ids.tolist() == [1, 2]
    assert late.parameter("length") == 5


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "asks for an action and has none"),
        ({"actions": {"agent": [0], "ghost": [0]}}, "no behavior 'ghost'"),
        ({"actions": {"agent": [0]}, "reset": Selection({"agent": [4]})}, "with id 4"),
        ({"actions": [0]}, "must be a dict"),
        ({"actions": {"agent": [0]}, "reset": Selection(seeds={"agent": [4]})}, "no ids for it"),
        ({"actions": {"agent": [0]}, "simulators": [2]}, "no simulator 2"),
    ],
)
def test_a_wrong_call_leaves_the_fleet_usable(server, serve, arguments, problem):
    serve(Counter())
    fleet = bridge.Fleet(server)
    with pytest.raises(errors.UsageError, match="before the first step"):
        fleet.step()
    fleet.reset()
    with pytest.raises(errors.UsageError, match=problem):
        fleet.send(**arguments)
    assert fleet.step({"agent": [0]}).agents()[0].observations.tolist() == [[0, 1, 1]]
