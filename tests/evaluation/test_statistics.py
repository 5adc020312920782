"""Intervals against SciPy's, outcomes, and the gate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bridge
from bridge import errors
from bridge.evaluation import Episode, Evaluation, Gate
from bridge.evaluation.bootstrap import estimate_middle
from bridge.evaluation.outcomes import judge
from bridge.evaluation.plan import Plan
from bridge.evaluation.statistics import estimate_mean, estimate_rate, t_quantile
from tests.support.seeded_worlds import Dice, length_of, ones, rewards_of, zeros


@pytest.mark.parametrize("degrees", [*range(1, 12), 30, 99, 1000, 100_001])
def test_t_quantiles(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-8)


@pytest.mark.parametrize("groups", [1, 3])
def test_the_interval_of_a_mean(groups):
    values = np.random.default_rng(0).normal(1e6, 3, 12)
    estimate = estimate_mean(values.reshape(groups, -1).tolist())
    assert estimate.std == pytest.approx(values.std(ddof=1))
    assert estimate.interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-6)


def test_one_episode_has_no_interval():
    assert (estimate_mean([[4.0]]).mean, estimate_mean([[4.0]]).interval) == (4, None)


def test_the_interval_over_unequal_scenarios_covers_the_truth():
    random = np.random.default_rng(0)
    trials = [estimate_mean([random.normal(0, 1, 40).tolist(), random.normal(0, 1, 8).tolist()]) for _ in range(2000)]
    assert 0.93 < np.mean([one.interval[0] < 0 < one.interval[1] for one in trials]) < 0.97


@pytest.mark.parametrize(("wins", "count"), [(0, 1), (0, 10), (3, 10), (10, 10), (480, 500)])
def test_the_interval_of_a_rate(wins, count):
    expected = stats.binomtest(wins, count).proportion_ci(method="wilson")
    assert estimate_rate([[index < wins for index in range(count)]]).interval == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "winners"),
    [
        ({"win_key": "won"}, [0, 2, 4]),
        ({"win_key": "won=false"}, [1, 3]),
        ({"win_key": "match.winner=them"}, [1, 3]),
        ({"win_key": "seed=3"}, [3]),
        ({"win_return": sum(rewards_of(4))}, [3, 4]),
    ],
)
def test_wins(server, serve, rule, winners):
    serve(Dice(2))
    evaluation = bridge.evaluate(ones, server, episodes=5, **rule)
    assert [one.seed for one in evaluation.episodes if one.outcome == "win"] == winners
    assert evaluation.win_rate == len(winners) / 5


def test_a_win_key_that_is_missing_or_unclear(server, serve, caplog):
    serve(Dice())
    assert bridge.evaluate(ones, server, episodes=2, win_key="victory").win_rate == 0
    assert "has 'victory', so all are losses. The keys are ['match', 'seed', 'won']" in caplog.text
    with pytest.raises(errors.UsageError, match=r"'us', which is neither true nor false.*match\.winner=VALUE"):
        bridge.evaluate(ones, server, episodes=2, win_key="match.winner")


def test_a_baseline_is_paired_by_seed(server, serve):
    serve(Dice(3))
    comparison = bridge.evaluate(ones, server, episodes=9, seed=100, baseline=zeros).comparison
    own, other = ([sum(rewards_of(seed, action)) for seed in range(100, 109)] for action in (1, 0))
    assert comparison.difference.mean == pytest.approx(np.mean([length_of(seed) for seed in range(100, 109)]))
    assert comparison.difference.interval == pytest.approx(stats.ttest_rel(own, other).confidence_interval())


def made_of(returns, ending="terminated", **more):
    episodes = [
        Episode(seed, one, one, 1, 1, 0, ending, outcome="win" if one else "loss") for seed, one in enumerate(returns)
    ]
    return Evaluation(episodes, Plan(episodes=len(returns)), **more)


# These returns have the mean 2 and the interval -0.48 to 4.48.
@pytest.mark.parametrize(
    ("gate", "baseline", "passes"),
    [
        (Gate(), None, True),
        (Gate(min_return=2), None, True),
        (Gate(min_return=2.001), None, False),
        (Gate(min_return=0, confident=True), None, False),
        (Gate(min_return=-0.5, confident=True), None, True),
        (Gate(min_win_rate=1), None, True),
        (Gate(min_win_rate=0.5, confident=True), None, False),
        (Gate(min_return=3, min_win_rate=1), None, False),
        (Gate(), [1, 2, 3], True),
        (Gate(), [4, 4, 4], True),
        (Gate(), [5, 5, 5], False),
        (Gate(), [1.1, 2.1, 3.1], False),
        (Gate(margin=0.2), [1.1, 2.1, 3.1], True),
        (Gate(confident=True), [0, 0, 0], False),
        (Gate(confident=True, margin=0.5), [0, 0, 0], True),
    ],
)
def test_the_gate(gate, baseline, passes):
    assert gate.passes(made_of([1, 2, 3], baseline=baseline and made_of(baseline))) is passes


def test_what_is_partial_or_stopped_early_passes_no_gate():
    assert not Gate(min_return=0).passes(made_of([5], "partial"))
    assert not Gate(min_return=0).passes(made_of([5], is_complete=False))
    assert not Gate().passes(made_of([5], baseline=made_of([1], "partial")))
    assert not Gate(min_return=0, confident=True).passes(made_of([5]))


@pytest.mark.parametrize("arguments", [{"min_win_rate": 90}, {"min_return": float("nan")}, {"margin": -1}])
def test_a_gate_that_makes_no_sense_is_refused(arguments):
    with pytest.raises(errors.UsageError):
        Gate(**arguments)


def test_a_scenario_that_the_baseline_never_finished_fails_the_gate():
    own, other = made_of([5, -100]).episodes, made_of([1, 50]).episodes
    own[1].scenario = other[1].scenario = 1
    other[1].ending = "partial"
    plan = Plan(steps=9, scenarios=({}, {}))
    assert not Gate().passes(Evaluation(own, plan, baseline=Evaluation(other, plan)))


@pytest.mark.parametrize(
    ("value", "wanted", "outcome"),
    [
        (0.9999999, "1", "loss"),
        (1000001, "1e+06", "loss"),
        (2.0, "2.00", "win"),
        (float(np.float32(0.1)), "0.1", "win"),
        (True, "true", "win"),
        (True, "1", "win"),
        (1, "us", "loss"),
    ],
)
def test_a_winning_number_is_compared_unrounded(value, wanted, outcome):
    (episode,) = made_of([0]).episodes
    episode.info = {"goal": value}
    judge(episode, Plan(episodes=1, win_key=f"goal={wanted}"))
    assert episode.outcome == outcome


@pytest.mark.parametrize("count", [1, 2, 7, 8, 101])
def test_the_median_and_the_interquartile_mean(count):
    values = np.random.default_rng(count).exponential(size=count)
    median, iqm = estimate_middle([values.tolist()])
    assert (median.value, iqm.value) == pytest.approx((np.median(values), stats.trim_mean(values, 0.25)))
    assert (median.interval is None) == (count == 1)


def test_the_bootstrap_agrees_with_scipy_and_covers_the_truth():
    random = np.random.default_rng(0)
    values = random.exponential(size=200)
    for found, figure in zip(estimate_middle([values]), (np.median, lambda x: stats.trim_mean(x, 0.25)), strict=True):
        expected = stats.bootstrap((values,), figure, n_resamples=1000, method="percentile", random_state=0)
        assert found.interval == pytest.approx(expected.confidence_interval, abs=0.03)
    trials = [estimate_middle([random.normal(size=30)]) for _ in range(150)]
    assert 0.9 < np.mean([one.interval[0] < 0 < one.interval[1] for trial in trials for one in trial]) < 0.98


def test_each_scenario_weighs_the_same_in_the_median():
    median, iqm = estimate_middle([[0.0] * 12, [10.0] * 4])
    assert (median.value, iqm.value) == (5, 5)


def test_episodes_on_one_seed_are_one_sample():
    values = np.random.default_rng(0).normal(size=12).tolist()
    once = made_of(values)
    copies = [replace(one, scenario=scenario) for one in once.episodes for scenario in range(3)]
    thrice = Evaluation(copies, Plan(episodes=12, scenarios=({},) * 3, paired=True))
    assert thrice.returns.interval == pytest.approx(once.returns.interval)
    assert thrice.wins.interval == pytest.approx(once.wins.interval)
    # Other resamples are drawn. Counting the copies as samples would move each end by about 0.2.
    assert thrice.iqm.interval == pytest.approx(once.iqm.interval, abs=0.05)


@pytest.mark.parametrize(
    ("rule", "outcomes"),
    [
        ({"win_return": 1}, "loss loss loss win"),
        ({"win_return": 1, "draw_return": 0}, "loss draw draw win"),
        ({"draw_return": 0}, "loss draw win win"),
        ({"win_return": 0, "draw_key": "result=tie"}, "loss draw win win"),
        ({"win_key": "result=us", "draw_key": "result=tie"}, "loss draw loss win"),
    ],
)
def test_draws(rule, outcomes):
    evaluation = made_of([-1, 0.3 - 0.2 - 0.1, 0.5, 1])
    for episode, result in zip(evaluation.episodes, ["them", "tie", "them", "us"], strict=True):
        episode.info = {"result": result}
        judge(episode, Plan(episodes=4, **rule))
    assert [one.outcome for one in evaluation.episodes] == outcomes.split()
    assert evaluation.outcomes == {outcome: outcomes.count(outcome) for outcome in ("win", "draw", "loss")}
    assert evaluation.wins.mean + evaluation.draws.mean + evaluation.losses.mean == 1


def test_a_win_key_reaches_keys_that_are_numbers():
    (episode,) = made_of([0]).episodes
    episode.info = {"by_team": {0: np.True_, 1: False}}
    judge(episode, Plan(episodes=1, win_key="by_team.0"))
    assert episode.outcome == "win"


def with_infos():
    evaluation = made_of([0, 1, 2, 101])
    for number, episode in enumerate(evaluation.episodes):
        episode.info = {"car": {"laps": np.array([number])}, "crashed": number == 0, "name": "x", "gap": 1.7e308}
    evaluation.episodes[0].info["pit"] = 5.0
    return evaluation


def test_numeric_infos_are_summarised():
    evaluation = with_infos()
    assert evaluation.info_keys == ["car.laps", "crashed", "gap", "pit"]
    laps = evaluation.info("car.laps")
    assert (laps.count, laps.estimate.mean, laps.median, laps.min, laps.max) == (4, 1.5, 1.5, 0, 3)
    assert laps.estimate.interval == pytest.approx(stats.ttest_1samp(range(4), 0).confidence_interval())
    assert (evaluation.info("crashed").estimate.mean, evaluation.info("name")) == (0.25, None)


@pytest.mark.parametrize("crashes", [0, 1, 4])
def test_a_flag_in_the_infos_has_the_interval_of_a_rate(crashes):
    evaluation = with_infos()
    for number, episode in enumerate(evaluation.episodes):
        episode.info["crashed"] = np.bool_(number < crashes)
    expected = stats.binomtest(crashes, 4).proportion_ci(method="wilson")
    assert evaluation.info("crashed").estimate.interval == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gate", "passes", "reason"),
    [
        (Gate(min_median=1.5), True, "median return, 1.5, is at least 1.5"),
        (Gate(min_iqm=2), False, "interquartile mean return, 1.5, is below 2"),
        (Gate(min_median=1, confident=True), False, "low end"),
        (Gate(max_loss_rate=0.25), True, "loss rate, 0.25, is at most 0.25"),
        (Gate(max_loss_rate=0.5, confident=True), False, "high end"),
        (Gate(min_info={"car.laps": 1.5}), True, "'car.laps', 1.5, is at least"),
        (Gate(max_info={"crashed": 0.1}), False, "0.25, is above 0.1"),
        (Gate(max_info={"pit": 9}), True, "in the 1 of 4 episodes that have it"),
        (Gate(max_info={"gap": 9}), False, "not finite in 4 of 4"),
        (Gate(max_info={"crushed": 9}), False, "No final info has a number for 'crushed'"),
    ],
)
def test_gates_on_more_than_the_mean(gate, passes, reason):
    (check,) = gate.checks(with_infos())
    assert (check.passed, reason in check.reason) == (passes, True), check.reason
