"""The Python client's arena callbacks, as a Fleet sees them."""

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client import Completion, Seat, Simulator
from bridge.client.executor import CommandExecutor
from bridge.errors import SimulatorError, UsageError
from tests.support.brawl import Brawl
from tests.support.yard import Yard


def step(fleet, **arguments):
    actions = {"soldier": fleet.snapshot("soldier").masks.argmax(axis=1), "tower": np.zeros((fleet.arena_count, 2))}
    return fleet.step(actions, **arguments)


def joined(blocks, name):
    return np.concatenate([getattr(rows, name) for rows in blocks]).tolist()


def test_arenas_of_several_simulators_come_as_arrays(server, serve):
    yards = [serve(Yard(copies=2)), serve(Yard(copies=3))]
    with bridge.Fleet(server, 2) as fleet:
        first = fleet.reset(seed=10).arenas()
        assert [yard.seeds for yard in yards] == [[10, 12], [14, 16, 18]]
        assert (joined(first, "ids"), joined(first, "first")) == ([0, 1, 2, 3, 4], [True] * 5)
        assert fleet.arena_of("soldier").tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
        update = step(fleet)
        assert joined(update.arenas(), "states") == [[0, 1], [1, 1], [0, 1], [1, 1], [2, 1]]
        assert joined(update.arenas(), "team_rewards") == [[100, -100]] * 5
        assert joined(update.agents("soldier"), "rewards") == [1, 2] * 5
        assert joined(update.agents("soldier"), "total_rewards") == [101, 102] * 5
        assert joined(update.agents("tower"), "team_rewards") == [-100] * 5


def test_an_arena_ends_all_its_members_and_the_next_step_resets_it(server, serve):
    serve(Yard(copies=2))
    with bridge.Fleet(server, parameters={"length": 1}) as fleet:
        fleet.reset()
        update = step(fleet)
        (arenas,), (soldiers,) = update.arenas(), update.agents("soldier")
        assert (arenas.terminated.tolist(), arenas.info["_battle_won"].tolist()) == ([True, False], [True, False])
        assert soldiers.terminated.tolist() == [True, True, False, False]
        assert fleet.requests("soldier").ids.tolist() == [2, 3]
        (soldiers,) = step(fleet).agents("soldier")
        assert soldiers.first.tolist() == [True, True, False, False]
        assert soldiers.total_rewards.tolist() == [0, 0, 201, 202]


def test_same_step_sends_the_last_state_and_then_the_first(server, serve):
    serve(Yard(deaths={1: [0]}))
    with bridge.Fleet(server, autoreset_mode="same_step", parameters={"length": 2}) as fleet:
        fleet.reset()
        step(fleet)
        last, first = step(fleet).arenas()
        assert (last.states.tolist(), last.totals.returns.tolist()) == ([[0, 2]], [[300, -300]])
        assert (first.states.tolist(), first.team_rewards.tolist()) == ([[0, 0]], [[0, 0]])
        assert fleet.requests("soldier").ids.tolist() == [0, 1]


def test_one_arena_is_reset_with_its_seed_while_the_others_wait(server, serve):
    yard = serve(Yard(copies=2))
    with bridge.Fleet(server, autoreset_mode="disabled") as fleet:
        fleet.reset()
        step(fleet)
        update = fleet.reset_only(bridge.Selection(arenas=[1], arena_seeds=[0]), options={"side": "north"})
        assert (yard.time.tolist(), yard.seeds, yard.options) == ([1, 0], [None, 0], {"side": "north"})
        assert (joined(update.arenas(), "ids"), joined(update.agents("soldier"), "ids")) == ([1], [2, 3])
        with pytest.raises(UsageError, match="reset the arena instead"):
            fleet.reset_only(bridge.Selection({"soldier": [0]}))


def test_team_rewards_outlive_the_whole_team(server, serve):
    serve(Yard(deaths={1: [0], 2: [1]}))
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        updates = [step(fleet) for _ in range(4)]
    deaths = [rows for update in updates for rows in update.agents("soldier") if rows.ended.any()]
    assert [(rows.ids.tolist(), rows.totals.returns.tolist()) for rows in deaths] == [([0], [93]), ([1], [295])]
    assert updates[-1].arenas()[0].totals.returns.tolist() == [[1000, -1000]]


def test_limits_and_the_trainer_truncate_an_arena_with_its_slow_members(server, serve):
    serve(Yard(copies=2, periods=(1, 3, 3)))
    with bridge.Fleet(server, max_episode_steps=2, autoreset_mode="disabled") as fleet:
        fleet.reset()
        (soldiers,) = step(fleet, truncate=bridge.Selection(arenas=[1])).agents("soldier")
        assert (soldiers.ids.tolist(), soldiers.truncated.tolist()) == ([0, 2, 3], [False, True, True])
        update = step(fleet)
        assert (joined(update.arenas(), "ids"), joined(update.arenas(), "truncated")) == ([0], [True])
        assert joined(update.agents("soldier"), "total_rewards") == [201, 304]


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
@pytest.mark.parametrize("time", [1, 2])
def test_an_agent_that_joins_an_arena_that_is_over_waits_for_its_reset(server, serve, mode, time):
    serve(Yard(copies=3, deaths={0: [1]}, births={time: [1]}))
    with bridge.Fleet(server, autoreset_mode=mode, parameters={"length": 1}) as fleet:
        fleet.reset()
        seen = [slot for _ in range(3) for rows in step(fleet).agents("soldier") for slot in rows.ids]
    assert 1 not in seen
    assert 5 in seen


def test_settling_steps_pass_before_an_arenas_first_row(server, serve):
    yard = Yard()
    yard.settling_steps = 2
    serve(yard)
    with bridge.Fleet(server) as fleet:
        (arenas,) = fleet.reset().arenas()
        assert (arenas.states.tolist(), arenas.first.tolist()) == ([[0, 2]], [True])


class Race(Simulator):
    """Only the batch callbacks. An arena ends when its two runners have gone 3 together."""

    arena_count, capacity, roster = 4, 8, (Seat("left"), Seat("right"))
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(3)
    state_space = spaces.Dict(distance=spaces.Discrete(9))

    def __init__(self):
        self.distance, self.strides = np.zeros(4, int), np.zeros(8, int)

    def reset_arena_batch(self, arenas, seeds, options):
        self.distance[arenas] = 0

    def observe_batch(self, agents):
        return self.distance[agents // 2]

    def act_batch(self, agents, actions):
        self.strides[agents] = actions

    def advance(self):
        self.distance += self.strides.reshape(4, 2).sum(axis=1)

    def arena_completion_batch(self, arenas):
        return np.where(self.distance[arenas] >= 3, Completion.TERMINATED, Completion.RUNNING)

    def arena_state_batch(self, arenas):
        return {"distance": self.distance[arenas]}

    def team_rewards_batch(self, arenas):
        return self.distance[arenas, None]

    def arena_info_batch(self, arenas):
        return {"lead": self.distance[arenas] - 3}


def test_the_batch_callbacks_alone_are_enough(server, serve):
    serve(Race())
    with bridge.Fleet(server, autoreset_mode="same_step") as fleet:
        fleet.reset()
        last, first = fleet.step({"agent": [0, 0, 1, 1, 2, 1, 2, 2]}).arenas()
    assert last.states["distance"].tolist() == last.team_rewards[:, 0].tolist() == [0, 2, 3, 4]
    assert (last.info["lead"].tolist(), last.ended.tolist()) == ([-3, -1, 0, 1], [False, False, True, True])
    assert (first.ids.tolist(), first.states["distance"].tolist()) == ([2, 3], [0, 0])


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"capacity": 7}, "its seats in 4 arenas need 8"),
        ({"roster": (Seat("left"), Seat("left"))}, "two seats have the same name"),
        ({"arena_count": 0}, "a count of at least 1"),
        ({"arena_state_batch": Simulator.arena_state_batch}, "must define arena_state"),
        ({"reset_arena_batch": Simulator.reset_arena_batch}, "must define reset_arena"),
    ],
)
def test_a_wrong_declaration_is_refused_before_dialling(change, problem):
    with pytest.raises(UsageError, match=problem):
        CommandExecutor(type("Broken", (Race,), change)())


def test_team_rewards_of_the_wrong_shape_are_reported(server, serve):
    race = Race()
    race.team_rewards_batch = lambda arenas: np.zeros((len(arenas), 2))
    serve(race)
    with bridge.Fleet(server) as fleet:
        fleet.reset()
        with pytest.raises(SimulatorError, match=r"team rewards has shape \(4, 2\), not \(4, 1\)"):
            fleet.step({"agent": np.zeros(8, int)})


def test_settling_after_a_reset_of_everything_is_no_part_of_an_arenas_time(server, serve):
    serve(Brawl(2))
    with bridge.Fleet(server) as fleet:
        fleet.reset(seed=0)
        assert fleet.arena_episodes().seconds.tolist() == [0, 0]
