"""One meaning of `policies`, wherever it is given."""

import numpy as np
import pytest

import bridge
from bridge.errors import InvalidActionError, UsageError
from bridge.rollout.router import PolicyError
from tests.support.brawl import Brawl
from tests.support.yard import Yard, still_tower


def always(action):
    return lambda observations: np.full(len(observations), action)


def started(server, serve, *worlds):
    for world in worlds:
        serve(world)
    fleet = bridge.Fleet(server, len(worlds), on_masked="pass")
    fleet.reset(seed=0)
    return fleet


def test_the_narrower_name_wins_whatever_the_order(server, serve):
    fleet = started(server, serve, Yard(copies=2))
    policies = {"red_1": always(2), "red": always(1), "soldier": always(0)}
    # The default does not fit soldiers, and need not.
    router = bridge.PolicyRouter(fleet, policies, default=still_tower)
    assert router.actions()["soldier"].tolist() == [1, 2, 1, 2]


def test_simulators_that_join_get_the_same_policies_in_batches_of_the_largest_size(server, serve):
    fleet = started(server, serve, Yard())
    batches = []

    def policy(observations, seats):
        batches.append(seats.tolist())
        return observations[:, 0] % 3

    router = bridge.PolicyRouter(fleet, {"red_0": policy, "red_1": policy, "blue": "random"}, max_batch=4)
    serve(Yard(copies=2))
    fleet.add_simulators()
    fleet.recv()
    actions = router.actions()
    assert actions["soldier"].tolist() == [1, 2, 1, 2, 0, 1]
    assert batches == [["red_0", "red_1"] * 2, ["red_0", "red_1"]]
    assert actions["tower"].shape == (3, 2)


def test_arenas_change_hands_and_a_recurrent_policy_starts_afresh(server, serve):
    fleet = started(server, serve, Yard(copies=2))

    def counting(observations, state):
        state = np.ones(len(observations), int) if state is None else state + 1
        return state % 3, state

    router = bridge.PolicyRouter(fleet, {"blue": still_tower, "red": counting})
    fleet.step(router.actions())
    router.assign("red_1", None, arenas=[0])
    assert router.has_policy("soldier").tolist() == [True, False, True, True]
    own = router.own_requests("soldier")
    assert router.actions({"soldier": (own.ids, [0])})["soldier"].tolist() == [2, 0, 2, 2]
    with pytest.raises(InvalidActionError, match=r"agents \[1\] of 'soldier' ask.*actions for \[2\]"):
        router.actions({"soldier": ([2], [0])})
    with pytest.raises(UsageError, match="no policy is given for agent 1 of behavior 'soldier'"):
        router.require_everyone()
    router.assign("red", counting, arenas=[0])
    assert router.actions()["soldier"].tolist() == [0, 1, 0, 0]
    with pytest.raises(UsageError, match="no arena with id 2"):
        router.assign("red", None, arenas=[2])


def test_a_policy_is_given_the_info_of_each_agents_latest_row(server, serve):
    serve(Brawl())
    fleet = bridge.Fleet(server)
    seen = []

    def policy(observations, infos):
        seen.extend(zip(observations[:, 0].tolist(), infos, strict=True))
        return np.zeros(len(observations), int)

    router = bridge.PolicyRouter(fleet, default=policy)
    router.note(fleet.reset(seed=1))
    for _ in range(20):
        router.note(fleet.step(router.actions()))
    assert all(info == ({} if state % 5 else {"fifth": state // 5}) for state, info in seen)
    assert any(info for _, info in seen)


@pytest.mark.parametrize(
    ("policies", "error", "message"),
    [
        ({"green": "random"}, UsageError, "no behavior, team or seat 'green'.*'red_0'"),
        ({"red": 3}, UsageError, "must be callable"),
        ({"red": "missing.npz"}, UsageError, "missing.npz"),
        ("random", UsageError, "must be a dict"),
        ({"red": lambda seen: [1]}, UsageError, "gave 1 actions for 2 observations of 'soldier'"),
        ({"red": lambda seen: seen["aim"]}, PolicyError, r"(?s)IndexError.*shape \(2, 3\) of the behavior 'soldier'"),
    ],
)
def test_errors_name_the_cause(server, serve, policies, error, message):
    fleet = started(server, serve, Yard())
    with pytest.raises(error, match=message):
        bridge.PolicyRouter(fleet, policies).act(fleet.requests("soldier"))
