"""Lists of entities from the C++ SDK."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from tests.support import cpp

pytestmark = pytest.mark.heavy

BEE = spaces.Dict([("place", spaces.Box(np.float32([-9, 1]), 99)), ("kind", spaces.Discrete(3, start=1))])
BEES = bridge.EntityList(BEE, 3)
MARKS = bridge.EntityList(spaces.MultiBinary(2), 2)


def bees_seen(agent, age):
    return [{"place": [agent, 10 * age + bee + 1], "kind": 1 + (bee + age) % 3} for bee in range((agent + age) % 4)]


@pytest.mark.parametrize(("lane", "batch"), [("shm", 0), ("grpc", 1)])
def test_lists_arrive_counted_and_padded_as_pythons_are(server, lane, batch):
    with cpp.connected(server, "swarm", lane, batch=batch), bridge.Fleet(server) as fleet:
        assert repr(fleet.spec.behaviors[0].observation_space["bees"]) == repr(BEES)
        updates = [fleet.reset(), *(fleet.step({"agent": [0] * 3}) for _ in range(5))]
    for age, update in enumerate(updates):
        (rows,) = update.agents()
        padded = [BEES.pad(bees_seen(agent, age)) for agent in range(3)]
        assert rows.observations["age"].tolist() == [age] * 3
        assert rows.observations["bees"]["length"].tolist() == [one["length"] for one in padded]
        for key, column in rows.observations["bees"]["items"].items():
            np.testing.assert_equal(column, [one["items"][key] for one in padded])
        (arena,) = update.arenas()
        state = {key: column[0] for key, column in arena.states.items()}
        np.testing.assert_equal(state, MARKS.pad([[1, mark] for mark in range(age % 3)]))


MISTAKES = {
    "long": "'bees' in the observation of behavior 'agent' was given 40 entities, and its max_length is 3",
    "uneven": "'bees/items/kind' .* takes 1 values for each of 1 entities, but was given 2",
    "half": "'bees/items/place' .* takes 2 values for each of 2 entities, but was given 3",
    "length": "'bees/length' .* is counted by the SDK",
    "key": "has no list of entities at 'age'",
    "unended": "needs end_list after each of its 3 rows, but the batch called it 0 times",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_a_list_is_reported_and_not_sent(server, mistake):
    started = cpp.connected(server, "swarm", "shm", cpp.FAILED, fault=mistake, batch=int(mistake == "unended"))
    with started, bridge.Fleet(server) as fleet:
        fleet.reset()
        with pytest.raises(errors.SimulatorError, match=MISTAKES[mistake]):
            fleet.step({"agent": [0] * 3})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("no_room", "needs a max_length above 0"),
        ("nested", "with no text or list in them"),
        ("text", "with no text or list in them"),
        ("action", "the action of behavior 'agent' cannot hold a list of entities"),
    ],
)
def test_a_list_that_cannot_be_is_named(server, mistake, message):
    with cpp.running(cpp.program("swarm", address=server.tcp_address, fault=mistake), cpp.FAILED) as process:
        pass
    assert message in process.output
