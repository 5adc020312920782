"""Which episodes are played and counted, and what each is worth."""

import itertools
import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bridge
from bridge import errors
from bridge.demos import catalogue
from bridge.evaluation import Episode, read_trajectories, write_trajectories
from bridge.evaluation.jobs import Report
from bridge.evaluation.plan import Plan
from bridge.evaluation.schedule import Schedule
from tests.support.counting import Counter
from tests.support.seeded_worlds import Bird, Dice, Duel, Latecomer, Mortal, length_of, ones, rewards_of, zeros


def assert_as_worked_out(evaluation, seeds):
    found = [(one.seed, one.return_, one.length, one.seconds, one.ending) for one in evaluation.episodes]
    endings = ["terminated" if seed % 5 else "truncated" for seed in seeds]
    assert found == [
        (seed, sum(rewards_of(seed)), length_of(seed), length_of(seed) / 2, ending)
        for seed, ending in zip(seeds, endings, strict=True)
    ]


@pytest.mark.parametrize("copies", [[1], [4], [1, 3, 2], [40]])
@pytest.mark.parametrize("partial_resets", [True, False])
def test_episode_k_has_seed_plus_k_however_it_is_played(server, serve, copies, partial_resets):
    worlds = [serve(Dice(count, partial_resets=partial_resets)) for count in copies]
    evaluation = bridge.evaluate(ones, server, episodes=17, seed=3)
    assert_as_worked_out(evaluation, range(3, 20))
    assert sorted(seed for world in worlds for seed in world.played) == list(range(3, 20))
    assert evaluation.env_steps == evaluation.agent_steps == sum(map(length_of, range(3, 20)))
    assert evaluation.mean_return == pytest.approx(np.mean([sum(rewards_of(seed)) for seed in range(3, 20)]))
    assert (evaluation.retries, evaluation.is_complete, evaluation.is_partial) == (0, True, False)


def test_a_lone_agent_gets_its_seed_as_the_worlds_too(server, serve):
    world = serve(Dice())
    bridge.evaluate(ones, server, episodes=3, seed=7)
    assert world.world_seeds[-3:] == [7, 8, 9]


def test_discounting(server, serve):
    serve(Dice(3))
    episodes = bridge.evaluate(ones, server, episodes=6, discount=0.5).episodes
    # Seed 5 earns 6.25, 6.5 and 6.75.
    assert episodes[5].discounted_return == 6.25 + 6.5 / 2 + 6.75 / 4
    for episode in episodes:
        assert episode.discounted_return == pytest.approx(np.polyval(rewards_of(episode.seed)[::-1], 0.5))
    assert bridge.evaluate(ones, server, episodes=1, seed=5, discount=0).episodes[0].discounted_return == 6.25


def test_an_agent_that_decides_every_other_tick_is_discounted_by_its_decisions(server, serve):
    class Slow(Dice):
        def deciding(self, agent):
            return self.step[agent] % 2 == 0

    serve(Slow())
    (episode,) = bridge.evaluate(ones, server, episodes=1, seed=5, discount=0.5).episodes
    assert (episode.length, episode.seconds, episode.discounted_return) == (2, 1.5, 6.25 + 6.5 + 6.75 / 2)
    assert not bridge.evaluate(ones, server, steps=2, seed=5).is_partial


def test_a_cut_off_truncates_but_does_not_hide_a_termination(server, serve):
    serve(Dice(2))
    for episode in bridge.evaluate(ones, server, episodes=11, max_episode_steps=4).episodes:
        assert episode.return_ == sum(rewards_of(episode.seed)[:4])
        is_own_ending = length_of(episode.seed) <= 4 and episode.seed % 5
        assert episode.ending == ("terminated" if is_own_ending else "truncated")


@pytest.mark.parametrize("copies", [[1], [8], [2, 5]])
@pytest.mark.parametrize(("steps", "count"), [(22, 3), (23, 3), (24, 4), (25, 4)])
def test_steps_count_the_episodes_that_fit_in_seed_order(server, serve, copies, steps, count):
    # Seeds 0 to 5 last 1, 8, 4, 11, 7 and 3 steps.
    for one in copies:
        serve(Dice(one))
    assert_as_worked_out(bridge.evaluate(ones, server, steps=steps), range(count))


def test_a_short_episode_does_not_count_ahead_of_a_long_one(server, serve, caplog):
    serve(Dice(8))
    evaluation = bridge.evaluate(ones, server, steps=10, seed=3, win_return=0)
    (episode,) = evaluation.episodes
    assert (episode.seed, episode.ending, episode.length, episode.seconds) == (3, "partial", 10, 5)
    assert evaluation.is_partial
    assert evaluation.mean_return == sum(rewards_of(3)[:10])
    assert evaluation.win_rate is None
    assert "No episode finished in 10 steps" in caplog.text


def play_in_any_order(schedule, lengths, slots, random):
    """Yields each episode's key and result, as a runner would report them, whose slots step at random."""
    playing = {}
    while not schedule.is_done:
        order, report = schedule.order(slots - len(playing)), Report()
        playing.update({job.key: 0 for job in order.jobs})
        key = random.choice(list(playing))
        done = playing[key]
        if done == lengths[key.seed] or done >= order.limits[key]:
            ending = "terminated" if done == lengths[key.seed] else "partial"
            report.episodes[key] = Episode(key.seed, 0, 0, done, done, 0, ending)
            del playing[key]
        else:
            report.lengths[key] = playing[key] = done + 1
        schedule.note(report)
        yield from report.episodes.items()


@given(st.lists(st.integers(0, 12), min_size=60, max_size=60), st.integers(1, 50), st.integers(1, 9), st.randoms())
def test_the_schedule_counts_the_same_whatever_the_timing_and_wherever_it_is_resumed(lengths, steps, slots, random):
    unbroken, resumed = Schedule(Plan(steps=steps)), Schedule(Plan(steps=steps))
    journal = list(play_in_any_order(unbroken, lengths, slots, random))
    kept = dict(journal[: random.randint(0, len(journal))])
    resumed.restore(kept)
    replayed = [key for key, _ in play_in_any_order(resumed, lengths, slots, random)]
    assert all(kept[key].is_partial for key in replayed if key in kept)
    fitting = [total for total in itertools.accumulate(max(one, 1) for one in lengths) if total <= steps]
    expected = [(seed, "terminated") for seed in range(len(fitting))] or [(0, "partial")]
    for schedule in (unbroken, resumed):
        assert [(one.seed, one.ending) for one in schedule.tallies[0].episodes()] == expected


def test_scenarios_and_rounds(server, serve):
    serve(Dice(3))
    serve(Dice(2))
    sweep = {"stretch": [1, 3], "weather": ["dry", "wet"]}
    evaluation = bridge.evaluate(ones, server, episodes=4, scenarios=sweep, rounds=2)
    assert [episode.seed for episode in evaluation.episodes] == list(range(32))
    for episode in evaluation.episodes:
        assert (episode.round, episode.scenario) == divmod(episode.seed // 4, 4)
        assert episode.parameters == evaluation.scenarios[episode.scenario].parameters
        assert episode.return_ == sum(rewards_of(episode.seed, stretch=episode.parameters["stretch"]))
    assert evaluation.scenarios[2].parameters == {"stretch": 3, "weather": "dry"}
    assert [len(one.episodes) for one in evaluation.scenarios + evaluation.rounds] == [8] * 4 + [16] * 2


@pytest.mark.parametrize("copies", [1, 5])
def test_paired_scenarios_play_the_same_seeds(server, serve, copies):
    serve(Dice(copies))
    sweep = {"stretch": [1, 3]}
    evaluation = bridge.evaluate(ones, server, episodes=3, rounds=2, scenarios=sweep, paired=True, baseline=zeros)
    found = [(one.seed, one.scenario, one.round) for one in evaluation.episodes]
    assert found == [(seed, scenario, seed // 3) for seed in range(6) for scenario in range(2)]
    gains = [sum(rewards_of(seed, stretch=3)) - sum(rewards_of(seed)) for seed in range(6)]
    assert [own.return_ - first.return_ for own, first in evaluation.paired_differences[1].pairs] == gains
    assert [own.return_ - other.return_ for own, other in evaluation.comparison.pairs] == [
        one.length for one in evaluation.episodes
    ]
    short, long = bridge.evaluate(ones, server, steps=40, scenarios=sweep, paired=True).scenarios
    assert ([one.seed for one in short.episodes], [one.seed for one in long.episodes]) == ([*range(6)], [0, 1, 2])


def test_chosen_seeds_replay_their_episodes(server, serve):
    world = serve(Dice(2))
    everything = bridge.evaluate("random", server, episodes=9).episodes
    world.played.clear()
    assert bridge.evaluate("random", server, seeds=[8, 3, 5]).episodes == [everything[seed] for seed in (3, 5, 8)]
    assert world.played == [3, 5, 8]


def test_every_episode_gets_the_reset_options(server, serve):
    class Shifted(Dice):
        def reset(self, agent, seed, options):
            super().reset(agent, (seed or 0) + options["shift"], options)

    serve(Shifted(3))
    episodes = bridge.evaluate(ones, server, episodes=8, reset_options={"shift": 10}).episodes
    assert [one.return_ for one in episodes] == [sum(rewards_of(seed + 10)) for seed in range(8)]


def test_an_argument_of_a_served_env_is_swept(server, serve):
    def idle(observations):
        return np.zeros((len(observations), 1), np.float32)

    serve(catalogue.recipe_for("gym:Pendulum-v1", 2, {"g": 10.0}))
    sweep = {"g": [2.0, 10.0]}
    evaluation = bridge.evaluate(idle, server, episodes=2, scenarios=sweep, paired=True, max_episode_steps=5)
    for episode in evaluation.episodes:
        local = gymnasium.make("Pendulum-v1", **episode.parameters)
        local.reset(seed=episode.seed)
        assert episode.return_ == sum(local.step(idle([0])[0])[1] for _ in range(5))
    assert len({episode.return_ for episode in evaluation.episodes}) == 4


def test_a_policy_can_ask_for_infos(server, serve):
    serve(Dice(3))
    evaluation = bridge.evaluate(lambda _, infos: [info["seed"] % 3 for info in infos], server, episodes=7)
    assert [one.return_ for one in evaluation.episodes] == [sum(rewards_of(seed, seed % 3)) for seed in range(7)]


def test_an_infinite_observation_is_blamed_and_not_the_policy(server, serve):
    class Blinded(Dice):
        action_space = gymnasium.spaces.Box(-1, 1, (), np.float64)

        def observe(self, agent):
            return [np.inf if self.seed[agent] == 1 else 0, 0]

    def linear(observations):
        with np.errstate(invalid="ignore"):
            return observations @ np.zeros(2)

    serve(Blinded(2))
    with pytest.raises(errors.InvalidValueError, match=r"agent 1 .* the observation is infinite"):
        bridge.evaluate(linear, server, episodes=2)
    with pytest.raises(errors.InvalidActionError, match="The policy is at fault"):
        bridge.evaluate(lambda observations: observations[:, 1] + np.nan, server, episodes=1)


def test_a_scenario_leaves_no_value_behind_for_the_next(server, serve):
    serve(Dice())
    listed = [{"stretch": 5}, {"weather": "wet"}]
    evaluation = bridge.evaluate(ones, server, episodes=1, scenarios=listed, parameters={"stretch": 2})
    assert [tuple(one.parameters.values()) for one in evaluation.episodes] == [(5, "dry"), (2, "wet")]


def test_with_steps_a_scenario_of_short_episodes_weighs_no_more(server, serve):
    serve(Dice(4))
    evaluation = bridge.evaluate(ones, server, steps=100, scenarios={"stretch": [1, 4]})
    short, long = evaluation.scenarios
    assert len(short.episodes) > 3 * len(long.episodes)
    assert evaluation.mean_return == pytest.approx((short.mean_return + long.mean_return) / 2)
    assert bridge.evaluate(ones, server, steps=100, scenarios={"stretch": [1, 1000]}).is_partial


@pytest.mark.parametrize("slots", [(0, 1, 2), (0, 2), (3,)])
def test_agents_that_are_removed_or_missing(server, serve, slots):
    class SeededByWorld(Mortal):
        def reset(self, agent, seed, options):
            super().reset(agent, self.world_seeds[-1] if seed is None else seed, options)

    serve(SeededByWorld(4, slots=slots))
    assert_as_worked_out(bridge.evaluate(ones, server, episodes=9), range(9))


@pytest.mark.parametrize(
    ("how", "reason"), [("gone", "removed"), ("replaced", "removed"), ("restarted", "reset_by_simulator")]
)
def test_an_episode_that_is_dropped_before_its_first_decision_has_no_steps(server, serve, how, reason):
    class Fickle(Counter):
        def deciding(self, agent):
            return self.step[agent] >= 2

        def advance(self):
            super().advance()
            if self.seeds[0] == 1 and self.step[0] == 1:
                (self.restart_agent if how == "restarted" else self.remove_agent)(0)
                if how == "replaced":
                    self.add_agent(0)

    serve(Fickle(length=5))
    episodes = bridge.evaluate(ones, server, episodes=3, trajectories=True).episodes
    found = [(one.length, one.return_, one.ending, one.end_reason) for one in episodes]
    assert found[:2] == [(3, 53, "terminated", None), (0, 0, "truncated", reason)]
    assert found[2] == found[0]
    assert [len(one.trajectories["agent"].rewards) for one in episodes] == [3, 0, 3]


def test_an_agent_that_appears_later(server, serve):
    serve(Latecomer(3))
    assert_as_worked_out(bridge.evaluate(ones, server, episodes=4), range(4))


def test_an_agent_that_never_appears_is_an_error(server, serve):
    serve(Latecomer(wait=-1))
    server.pool.timeouts = replace(server.pool.timeouts, reset=2)
    with pytest.raises(errors.SimulatorTimeoutError, match="none had a row for the scored agents"):
        bridge.evaluate(ones, server, episodes=1)


def test_an_episode_that_the_simulator_restarts_is_scored_once(server, serve):
    class Impatient(Dice):
        def advance(self):
            super().advance()
            if self.step[0] == 2:
                self.restart_agent(0)

    serve(Impatient())
    episodes = bridge.evaluate(ones, server, episodes=2, seed=1).episodes
    assert [(one.seed, one.length, one.end_reason) for one in episodes] == [
        (s, 2, "reset_by_simulator") for s in (1, 2)
    ]


def test_other_behaviors_act_and_are_reset_but_not_scored(server, serve):
    world, bird = Dice(2), Bird()
    world.behaviors = [bird, world]
    serve(world)
    assert_as_worked_out(bridge.evaluate(ones, server, episodes=5, policies={"bird": zeros}), range(5))
    assert set(bird.actions) == {0}
    assert len(bird.actions) > 10
    assert [seed for seed in bird.seeds if seed is not None] == [0, 2, 4]
    assert bridge.evaluate(ones, server, episodes=2, score="bird").mean_return == 2000


def test_trajectories(server, serve, tmp_path):
    serve(Dice(2))

    def meddling(observations):
        actions = observations[:, 1].astype(int) % 3
        observations.fill(-1)
        return actions

    episodes = bridge.evaluate(meddling, server, episodes=6, trajectories=True).episodes
    write_trajectories(episodes, tmp_path / "steps.npz")
    arrays = read_trajectories(tmp_path / "steps.npz")
    assert arrays["5/agent/observations"].tolist() == [[5, 0], [5, 1], [5, 2], [5, 3]]
    assert arrays["5/agent/actions"].tolist() == [0, 1, 2]
    assert arrays["5/agent/rewards"].tolist() == [5.25, 6.5, 7.75]
    assert [one.trajectories["agent"].rewards.sum() for one in episodes] == [one.return_ for one in episodes]


def test_the_trajectories_of_a_partial_episode_have_its_open_decisions(server, serve):
    class Uneven(Duel):
        def deciding(self, agent):
            return agent != 2 or self.step[0] % 4 == 0

        def reward(self, agent):
            return 1

    serve(Uneven())
    (episode,) = bridge.evaluate(ones, server, steps=6, seed=1, trajectories=True).episodes
    slow = episode.trajectories["c"]
    assert slow.observations[""][:, 1].tolist() == [0, 4]
    # Each tick pays it 1, and its team the seed, 1. The last decision has had no row yet.
    assert slow.rewards.tolist() == [8, 0]


def test_pace_holds_a_simulator_to_real_time(server, serve):
    serve(Dice())
    started = time.monotonic()
    bridge.evaluate(ones, server, episodes=1, seed=3, pace=10)
    assert time.monotonic() - started >= 10 * 0.5 / 10


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "exactly one budget"),
        ({"episodes": 1, "steps": 1}, "exactly one budget"),
        ({"episodes": 0}, "episodes must be a whole number above 0"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"episodes": 1, "seed": -1}, "a seed must be"),
        ({"episodes": 1, "discount": 1.5}, "discount must be"),
        ({"seeds": [1, 1]}, "seed 1 is given twice"),
        ({"seeds": []}, "one or more"),
        ({"seeds": [1], "rounds": 2}, "neither seed nor rounds"),
        ({"episodes": 1, "draw_key": "drawn"}, "does not tell wins from losses"),
        ({"episodes": 1, "draw_return": 1, "win_return": 1}, "must be below the one that wins"),
        ({"episodes": 1, "reset_options": {"a": object()}}, "cannot be sent"),
        ({"episodes": 1, "score": "agent_0"}, "score the behavior"),
        ({"episodes": 1, "pace": 0}, "pace must be"),
        ({"episodes": 1, "win_key": "won", "win_return": 1}, "not by both"),
        ({"episodes": 1, "scenarios": {"stretch": []}}, "scenarios times rounds"),
        ({"episodes": 1, "scenarios": dict.fromkeys("abcdefgh", range(100))}, "scenarios times rounds"),
        ({"episodes": 1, "scenarios": {"stretch": [1, 0]}}, "'stretch' must be at least 1"),
        ({"episodes": 1, "scenarios": {"gravity": [1]}}, "no parameter 'gravity'"),
        ({"episodes": 1, "score": "red"}, "no behavior, team or seat 'red'"),
        ({"episodes": 1, "video": "never.mp4"}, "needs the render mode 'rgb_array'"),
        ({"episodes": 1, "workers": 2}, "need a Ray address"),
    ],
)
def test_bad_arguments_are_refused_before_any_episode(server, serve, arguments, problem):
    world = serve(Dice())
    with pytest.raises(errors.UsageError, match=problem):
        bridge.evaluate(ones, server, **arguments)
    assert not world.played
    assert len(bridge.evaluate(ones, server, episodes=1).episodes) == 1
