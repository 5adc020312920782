import numpy as np
import pytest

import bridge
from bridge.demos.catalogue import build_target
from bridge.demos.skirmish import EPISODE_STEPS, Skirmish
from bridge.demos.skirmish_picture import TEAM_COLOURS
from bridge.demos.skirmish_rules import BLUE, EAST, FIRST_ATTACK, NO_OP, NORTH, RED, WEST, Battles
from bridge.errors import InvalidActionError, UsageError
from tests.support.running import sim


def staged(blue, red):
    """One battle, from each unit's (x, y, health) on the map."""
    battles, units = Battles(1, len(blue)), np.array([blue, red], float)
    battles.places[0] = units[BLUE, :, :2], -units[RED, :, :2]
    battles.health[0] = units[..., 2]
    return battles


def seen_by(battles, team, unit):
    return battles.observations(np.array([0]), np.array([team]), np.array([unit]))[0]


def at_random(masks, generator):
    return (generator.random(masks.shape) * masks).argmax(axis=1)


def charge(choose):
    """A tactic: walk east until a foe is in range, and then shoot the one that `choose` scores highest."""

    def tactic(asking, generator):
        foes = asking.masks[:, FIRST_ATTACK:] == 1
        health = asking.observations[:, 4::5][:, : foes.shape[1]]
        target = np.where(foes, choose(health, generator), -np.inf).argmax(axis=1)
        return np.where(foes.any(axis=1), FIRST_ATTACK + target, EAST * asking.masks[:, EAST])

    return tactic


TACTICS = {
    "random": lambda asking, generator: at_random(asking.masks, generator),
    "idle": lambda asking, generator: np.full(len(asking), NO_OP),
    "any foe": charge(lambda health, generator: generator.random(health.shape)),
    "weakest foe": charge(lambda health, generator: -health),
}


def play(fleet, tactic, seed=0):
    """Every update of one battle in each arena."""
    generator, updates = np.random.default_rng(0), [fleet.reset(seed=seed)]
    while len(asking := fleet.requests()):
        updates.append(fleet.step({"unit": TACTICS[tactic](asking, generator)}))
    return updates


def endings(updates):
    """Each arena's info, returns and length at its end, in the order of the arenas."""
    parts = [
        {"id": rows.ids, "returns": rows.totals.returns, "steps": rows.totals.steps, "cut": rows.truncated} | rows.info
        for update in updates
        for rows in update.arenas()
        if rows.ended.any()
    ]
    ended = np.concatenate([rows.ended for update in updates for rows in update.arenas() if rows.ended.any()])
    joined = {key: np.concatenate([part[key] for part in parts])[ended] for key in parts[0]}
    return {key: column[joined["id"].argsort()] for key, column in joined.items()}


@pytest.fixture
def skirmish(server, serve):
    def start(copies, *, mode="disabled", **arguments):
        serve(Skirmish(copies, **arguments))
        return bridge.Fleet(server, autoreset_mode=mode)

    return start


def test_a_unit_sees_only_the_living_within_its_sight():
    battles = staged(blue=[(0, 3, 5), (-7, 3, 10), (0, 2, 0)], red=[(3, -1, 2), (7.5, 3, 10), (1, 3, 0)])
    own, near_foe, far_teammate, unseen = [0.5, 0, 0.5], [1, 0.2, 3 / 7, -4 / 7, 5 / 7], [1, 1, -1, 0, 1], [0] * 5
    assert seen_by(battles, BLUE, 0) == pytest.approx(own + near_foe + unseen + unseen + far_teammate + unseen)


def test_the_state_has_every_living_unit_whether_seen_or_not():
    battles = staged(blue=[(-8, 3, 5), (1, 1, 0)], red=[(4, -6, 10), (8, 0, 1)])
    expected = [[1, 0.5, -1, 0.5], [0, 0, 0, 0], [1, 1, 0.5, -1], [1, 0.1, 1, 0]]
    assert battles.states(np.array([0]))[0] == pytest.approx(np.ravel(expected))


def test_each_team_sees_and_moves_from_its_own_side():
    battles = staged(blue=[(-2, 1, 4), (-3, 0, 9)], red=[(2, -1, 4), (3, 0, 9)])
    assert seen_by(battles, BLUE, 1).tolist() == seen_by(battles, RED, 1).tolist()
    battles.fight(np.array([[[EAST, NORTH], [EAST, NORTH]]]))
    assert battles.map_places(0).tolist() == [[[-1, 1], [-3, 1]], [[1, -1], [3, -1]]]


def test_masks_forbid_leaving_the_field_and_shooting_the_far_or_the_dead():
    battles = staged(blue=[(-7.5, 6, 1), (0, 0, 1), (0, 1, 0)], red=[(3, 4, 1), (5.1, 0, 1), (1, 0, 0)])
    assert battles.masks()[0, BLUE].tolist() == [
        [1, 0, 1, 1, 0, 0, 0, 0],
        [1, 1, 1, 1, 1, 1, 0, 0],
        [1, 0, 0, 0, 0, 0, 0, 0],
    ]


def test_a_forbidden_order_does_nothing():
    battles = staged(blue=[(-8, 0, 10)], red=[(8, 0, 10)])
    battles.fight(np.array([[[WEST], [FIRST_ATTACK]]]))
    assert battles.map_places(0).tolist() == [[[-8, 0]], [[8, 0]]]
    assert battles.health.tolist() == [[[10], [10]]]


def test_shots_add_up_and_land_before_anyone_moves_or_dies():
    battles = staged(blue=[(0, 0, 10), (0, 0, 10)], red=[(5, 0, 1.5), (5, 0, 10)])
    battles.damage[0, RED] = 2.5
    battles.fight(np.array([[[FIRST_ATTACK, FIRST_ATTACK], [FIRST_ATTACK + 1, WEST]]]))
    assert battles.health.tolist() == [[[10, 7.5], [0, 10]]]


def test_the_script_prefers_its_opposite_number_then_the_nearest_and_else_walks():
    battles = staged(blue=[(-4, 0, 1), (0, 1, 1), (-8, 0, 0)], red=[(0, 0, 1), (8, 1, 1), (-1, 1, 1)])
    assert battles.scripted_orders(RED).tolist() == [[FIRST_ATTACK, EAST, FIRST_ATTACK + 1]]


def test_teamwork_decides_an_even_battle(skirmish):
    with skirmish(200) as fleet:
        rates = {tactic: endings(play(fleet, tactic))["battle_won"].mean() for tactic in TACTICS}
    assert rates["idle"] == 0
    assert rates["random"] < 0.1
    assert rates["any foe"] < 0.6
    assert rates["weakest foe"] > 0.8


def test_dense_reward_is_the_health_taken_and_one_for_a_win(skirmish):
    with skirmish(40) as fleet:
        updates = play(fleet, "any foe")
    states = {arena: state for u in updates for r in u.arenas() for arena, state in zip(r.ids, r.states, strict=True)}
    red_health = np.array([states[arena].reshape(2, 3, 4)[RED, :, 1].mean() for arena in range(40)])
    ended = endings(updates)
    assert 0 < ended["battle_won"].sum() < 40
    assert ended["returns"][:, 0] == pytest.approx(1 - red_health + ended["battle_won"], abs=1e-6)


def test_sparse_reward_is_one_for_a_win_and_minus_one_for_a_loss(skirmish):
    with skirmish(60) as fleet:
        fleet.set_parameters({"sparse_reward": True})
        updates = play(fleet, "any foe")
    ended = endings(updates)
    assert set(ended["returns"][:, 0]) == {-1, 0, 1}
    assert ended["returns"][:, 0].tolist() == np.sign(ended["dead_enemies"] // 3 - ended["dead_allies"] // 3).tolist()
    assert ended["returns"][:, 0].tolist() == (1 * ended["battle_won"] - ended["battle_lost"]).tolist()
    assert not any(rows.team_rewards[~rows.ended].any() for update in updates for rows in update.arenas())


def test_each_unit_ends_once_and_the_dead_before_their_arena(skirmish):
    with skirmish(10) as fleet:
        updates = play(fleet, "random")
    ends = [(i, step) for step, update in enumerate(updates) for r in update.agents() for i in r.ids[r.terminated]]
    assert sorted(agent for agent, _ in ends) == list(range(30))
    lives = np.array([step for _, step in sorted(ends)]).reshape(10, 3)
    assert lives.max(axis=1).tolist() == endings(updates)["steps"].tolist()
    assert (lives.min(axis=1) < lives.max(axis=1)).any()


def test_a_battle_that_nobody_wins_is_truncated_at_the_limit(skirmish):
    with skirmish(2, difficulty=0, sparse_reward=True) as fleet:
        ended = endings(play(fleet, "idle"))
    assert ended["steps"].tolist() == [EPISODE_STEPS] * 2
    assert ended["cut"].all()
    assert not ended["returns"].any()


def test_difficulty_decides_who_wins(skirmish):
    with skirmish(20) as fleet:
        for difficulty, wins in ((0.5, 20), (2, 0)):
            fleet.set_parameters({"difficulty": difficulty})
            assert endings(play(fleet, "weakest foe"))["battle_won"].sum() == wins


def test_a_smaller_team_leaves_seats_empty_from_the_next_battle(skirmish):
    with skirmish(2, team_size=4, difficulty=0.5) as fleet:
        fleet.reset(seed=0)
        fleet.set_parameters({"team_size": 2})
        fleet.step({"unit": np.zeros(8, int)})
        assert len(fleet.requests()) == 8
        updates = play(fleet, "weakest foe")
    assert [rows.ids.tolist() for rows in updates[0].agents()] == [[0, 1, 4, 5]]
    assert endings(updates)["dead_enemies"].tolist() == [2, 2]
    assert endings(updates)["returns"] == pytest.approx(2)


def test_with_two_teams_red_is_played_by_agents_and_paid_apart(skirmish):
    with skirmish(1, team_size=2, two_teams=True, sparse_reward=True) as fleet:
        assert [seat.name for seat in fleet.spec.arenas.roster] == ["blue_0", "blue_1", "red_0", "red_1"]
        assert endings(play(fleet, "idle"))["dead_allies"].tolist() == [0]
        updates = [fleet.reset(seed=0)]
        while len(asking := fleet.requests()):
            updates.append(fleet.step({"unit": TACTICS["weakest foe"](asking, None) * (asking.ids >= 2)}))
    assert endings(updates)["returns"].tolist() == [[-1, 1]]
    assert endings(updates)["battle_lost"].all()


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize(("team_size", "two_teams"), [(1, False), (3, False), (5, True)])
def test_values_stay_in_their_spaces_across_autoresets(skirmish, mode, team_size, two_teams):
    generator, battles = np.random.default_rng(0), 0
    with skirmish(4, mode=mode, team_size=team_size, two_teams=two_teams) as fleet:
        fleet.reset(seed=0)
        for _ in range(2 * EPISODE_STEPS + 2):
            update = fleet.step({"unit": at_random(fleet.requests().masks, generator)})
            assert all(np.abs(rows.columns[0]).max() <= 1 for rows in update.events)
            battles += sum(rows.ended.sum() for rows in update.arenas())
    assert battles >= 8


def test_a_masked_shot_is_refused_and_the_battle_goes_on(skirmish):
    with skirmish(1) as fleet:
        fleet.reset(seed=0)
        with pytest.raises(InvalidActionError, match="agent 1 of behavior 'unit'"):
            fleet.step({"unit": [NO_OP, FIRST_ATTACK, NO_OP]})
        assert fleet.step({"unit": [NO_OP] * 3}).agents()[0].ids.tolist() == [0, 1, 2]


def test_a_seed_gives_the_same_battle_however_arenas_are_spread_over_processes(skirmish):
    def states(fleet, seed):
        steps = [update.arenas() for update in play(fleet, "weakest foe", seed)]
        return [np.concatenate([rows.states for rows in step]).tolist() for step in steps]

    with (
        skirmish(4) as one,
        bridge.Fleet(simulators=2, launch=sim("demo:skirmish", copies=2), autoreset_mode="disabled") as two,
    ):
        assert states(one, 7) == states(two, 7)
        assert states(one, 7) != states(one, 8)


def test_the_picture_shows_the_teams_where_they_are_and_not_the_dead(skirmish):
    def columns(picture, team):
        return (picture == TEAM_COLOURS[team]).all(axis=-1).nonzero()[1]

    with skirmish(2) as fleet:
        fleet.reset(seed=0)
        first, second = fleet.render()
        play(fleet, "idle")
        last = fleet.render()[0]
    assert (first.shape, first.dtype) == ((192, 240, 3), np.uint8)
    assert (first != second).any()
    assert columns(first, BLUE).max() < 120 < columns(first, RED).min()
    assert (len(columns(last, BLUE)), len(columns(last, RED)) > 0) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [{"team_size": 0}, {"team_size": 17}, {"team_size": 2.5}, {"difficulty": "hard"}, {"two_teams": "no"}],
    ids=str,
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(UsageError, match=f"the skirmish's {next(iter(arguments))} must be"):
        build_target("demo:skirmish", 1, arguments)
