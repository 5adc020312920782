"""`bridge.tournament` and `envbridge tournament`."""

import os

import numpy as np
import pytest
from pettingzoo.classic.tictactoe import tictactoe

import bridge
from bridge import errors
from bridge.client import Seat
from bridge.demos.skirmish import Skirmish
from bridge.evaluation import make_tournament_report, read_report, write_html
from bridge.evaluation.standings import Record
from bridge.evaluation.table import print_report
from bridge.launching.commands import join_command
from bridge.policies.actions import actions_for
from bridge.policies.formats.weights_file import write_weights
from bridge.policies.inputs import inputs_for
from bridge.policies.layers import Layer
from bridge.policies.network import Network
from bridge.policies.run_folder import checkpoint_path
from bridge.protocol.layout import Layout
from tests.evaluation.test_command import SAMPLES, Page
from tests.evaluation.test_journal import episodes_in, timeless
from tests.support.running import sim
from tests.support.seeded_worlds import Dice, Duel, ones, zeros
from tests.support.tictactoe_players import fair, perfect


class Auction(Duel):
    """For one step, each agent earns its action. On seeds that 3 divides, blue earns 1 more."""

    roster = (Seat("a", team="red"), Seat("b", team="blue"), Seat("c", team="blue"))

    def __init__(self, copies=1):
        super().__init__(copies)
        self.played = []

    def reset_arena(self, arena, seed, options):
        super().reset_arena(arena, seed, options)
        self.played += [] if seed is None else [seed]

    def advance(self):
        self.step += 1

    def reward(self, agent):
        return self.action[agent] * (agent % 3 != 2)

    def team_rewards(self, arena):
        return [0, self.seed[arena] % 3 == 0]

    def arena_completion(self, arena):
        return bool(self.step[arena])


def twos(observations):
    return np.full(len(observations), 2)


def test_a_perfect_a_fair_and_a_random_player_of_tic_tac_toe_are_ordered(server, serve):
    serve([tictactoe.env() for _ in range(10)])
    result = bridge.tournament({"fair": fair, "random": "random", "perfect": perfect}, server, episodes=30)
    assert (list(result.ratings), result.sides) == (["perfect", "fair", "random"], ("player_1", "player_2"))
    best, middle, worst = result.ratings.values()
    assert best.rating > middle.interval[1]
    assert middle.interval[0] > worst.interval[1]
    assert (result.record("perfect").losses, result.record("perfect").games) == (0, 120)
    assert result.record("perfect", "fair").draws > 20


def test_the_draws_of_tic_tac_toe_are_not_losses(server, serve):
    serve(tictactoe.env())
    evaluation = bridge.evaluate(perfect, server, episodes=3, score="player_1", win_return=1, draw_return=0)
    assert evaluation.outcomes == {"win": 0, "draw": 3, "loss": 0}


@pytest.mark.parametrize("copies", [[1], [3, 2]])
def test_each_pair_plays_both_sides_of_the_same_seeds(server, serve, copies):
    for count in copies:
        serve(Auction(count))
    result = bridge.tournament({"0": zeros, "2": twos, "1": ones}, server, episodes=6, seed=3)
    assert len(result.games) == 6
    for (first, second), episodes in result.games.items():
        expected = [(seed, {"red": int(first), "blue": int(second) + (seed % 3 == 0)}) for seed in range(3, 9)]
        assert [(one.seed, one.team_returns) for one in episodes] == expected
    assert list(result.ratings) == ["2", "1", "0"]
    assert (result.record("2", "1"), result.record("0", "2")) == (Record(10, 2, 0), Record(0, 0, 12))
    assert result.first_side == Record(14, 4, 18)


def test_a_win_key_other_sides_and_a_neutral_seat(server, serve):
    serve(Duel(2))
    result = bridge.tournament([ones, ones], server, episodes=4, win_key="red_won")
    assert (result.policies[1], result.first_side) == ("tests.support.seeded_worlds:ones#2", Record(4, 0, 4))
    with pytest.raises(errors.UsageError, match="no policy is given for agent 2"):
        bridge.tournament([ones, twos], server, episodes=1, teams=["a", "b"])
    result = bridge.tournament({"1": ones, "2": twos}, server, episodes=1, teams=["a", "b"], others={"c": zeros})
    assert result.games["1", "2"][0].team_returns == {"a": 33, "b": 30 + 2 - 100}


def test_a_tournament_resumes(server, serve, tmp_path):
    world = serve(Auction(2))
    arguments = {"episodes": 3, "out": tmp_path, "resume": True}
    bridge.tournament([zeros, ones, "random"], server, **arguments)
    unbroken = timeless(tmp_path)
    lines = (tmp_path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "journal.jsonl").write_bytes(b"".join(lines[:-4]))
    world.played.clear()
    with pytest.raises(errors.UsageError, match="the list of policies"):
        bridge.tournament([ones, zeros, "random"], server, **arguments)
    bridge.tournament([zeros, ones, "random"], server, **arguments)
    assert (timeless(tmp_path), len(world.played)) == (unbroken, episodes_in(b"".join(lines[-4:])))


def always(action):
    layers = [Layer(np.zeros((3, 2)), np.eye(3)[action])]
    actions = actions_for(Layout(Duel.action_space), masked=False)
    return Network(inputs_for(Layout(Duel.observation_space)), layers, actions)


def test_a_run_enters_its_checkpoints(server, serve, tmp_path):
    for steps in range(5):
        write_weights(always(steps // 2), checkpoint_path(tmp_path, steps))
    write_weights(always(2), tmp_path / "policy.json")
    serve(Auction(4))
    result = bridge.tournament(tmp_path, server, episodes=2, checkpoints=3)
    assert list(result.ratings) == [str(checkpoint_path(tmp_path, steps)) for steps in (4, 2, 0)]
    assert bridge.tournament([tmp_path, "random"], server, episodes=1).policies == [str(tmp_path), "random"]
    assert bridge.evaluate(tmp_path, server, episodes=1).episodes[0].team_returns == {"red": 2, "blue": 3}


def test_sampled_actions_follow_from_the_seed_also_for_a_baseline_of_the_same_kind(server, serve, tmp_path):
    write_weights(always(2), tmp_path / "a.json")
    serve(Auction(4))
    evaluation = bridge.evaluate(tmp_path / "a.json", server, episodes=12, sample=True, baseline=tmp_path / "a.json")
    assert len({one.return_ for one in evaluation.episodes}) > 1
    assert evaluation.baseline.episodes == evaluation.episodes
    assert [one["sample"] for one in evaluation.provenance["policies"]] == [True, True]


@pytest.mark.parametrize(
    ("world", "arguments", "problem"),
    [
        (Dice, {}, "needs a game with two teams, and the agents of 'Dice' are on their own"),
        (Skirmish, {}, r"needs a game with two teams, and '\w+' has teams \['\w+'\]"),
        (Duel, {"teams": ["red", "a"]}, "share none"),
        (Duel, {"others": {"blue": "random"}}, "played by the tournament's policies"),
        (Duel, {"policies": ["random"]}, "from 2 to 100 policies"),
        (Duel, {"policies": ["random"] * 101}, "from 2 to 100 policies"),
    ],
)
def test_what_is_no_tournament_is_refused_and_changes_no_file(server, serve, tmp_path, world, arguments, problem):
    serve(world())
    with pytest.raises(errors.UsageError, match=problem):
        bridge.tournament(**{"policies": ["random"] * 2, **arguments}, server=server, episodes=1, out=tmp_path / "run")
    assert os.listdir(tmp_path) == []


def test_the_command(command, tmp_path):
    names = [f"tests.support.seeded_worlds:{name}" for name in ("zeros", "ones")]
    launch = join_command(sim(f"{__name__}:Auction", copies=2))
    code, output, _ = command("tournament", *names, "--episodes", 6, "--launch", launch, "--json", "a.json")
    assert (code, "10-2-0" in output) == (0, True)
    best, worst = read_report(tmp_path / "a.json")["ratings"]
    assert [worst["policy"], best["policy"]] == names
    assert best["interval"][0] < best["rating"] < best["interval"][1]


def test_names_stay_text(server, serve, tmp_path, capsys):
    markup = '"><script src="x">[bold]\x1b[2J'
    serve(Auction())
    report = make_tournament_report(bridge.tournament({markup: ones, "b": zeros}, server, episodes=1), error=markup)
    write_html(report, tmp_path / "out.html")
    print_report(report)
    page = Page(tmp_path / "out.html")
    assert "script" not in page.tags
    for text in (page.text, capsys.readouterr().out):
        assert ('1. "><script src="x">[bold]\\x1b[2J' in text, "\x1b" in text) == (True, False)


def test_the_frozen_report(tmp_path):
    report = read_report(SAMPLES / "tournament-v1.json")
    assert [(one["policy"], one["wins"]) for one in report["ratings"]] == [("ones", 3), ("zeros", 0)]
    write_html(report, tmp_path / "out.html")
    assert "3-1-0" in Page(tmp_path / "out.html").text
