"""The planned path through an evaluation is equal to the general one, also when something goes wrong in it."""

import collections
import contextlib
import copy
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

import bridge
from bridge import errors
from bridge.evaluation import runner
from bridge.evaluation.jobs import Job, JobKey, Order
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.plan import Plan
from bridge.fleet.update import PlannedUpdate
from tests.fleet.test_planned_frames import clients, overwrite
from tests.support.carnival import Carnival, draw
from tests.support.comparing import assert_same, plain
from tests.support.recorded import serving
from tests.support.seeded_worlds import Dice, Duel, length_of, ones

SEEDS = 45


@pytest.fixture
def steps(monkeypatch):
    """Counts the planned path's steps, by whether they reset anyone and whether their ticks were as planned."""
    counts = collections.Counter()
    step_planned = bridge.Fleet.step_planned

    def counting(fleet, actions, seeds):
        update = step_planned(fleet, actions, seeds)
        counts["resetting" if len(seeds) else "steady", isinstance(update, PlannedUpdate)] += 1
        return update

    monkeypatch.setattr(bridge.Fleet, "step_planned", counting)
    # So that the clock does not decide which path a tick takes.
    monkeypatch.setattr(runner, "_GATHER_SECONDS", 60)
    monkeypatch.setattr(runner, "_TURN_SECONDS", 60)
    return counts


class Spy:
    """A recurrent policy that keeps a copy of all that it is given, and then overwrites it."""

    def __init__(self, space):
        self.space = space
        self.dice = np.random.default_rng(0)
        self.calls = []

    def __call__(self, observations, masks, episode_starts, seeds, seats, state):
        self.calls.append(copy.deepcopy([observations, masks, episode_starts, seeds, seats, state]))
        actions = draw(self.space, len(seeds), self.dice)
        next_state = seeds % 7 + (0 if state is None else state)
        overwrite((observations, masks, episode_starts, seeds))
        return actions, next_state


def evaluation_of(seed, is_planned, monkeypatch):
    """The episodes, the policy's calls and the simulator's callbacks of one seeded evaluation."""
    dice = np.random.default_rng([seed, 1])
    is_tolerant = dice.random() < 0.2
    world = Carnival(seed, is_regular=True, invalid=0.005 * is_tolerant, meddling=dice.choice([0, 0, 0.01]))
    if world.arena_count:
        return None
    (clowns,) = world.behaviors
    clowns.capacity = int(dice.integers(1, 9))
    clowns.ending = dice.choice([0.1, 0.3])
    policy = Spy(clowns.action_space)
    options = {
        "max_episode_steps": [None, None, 4][dice.integers(3)],
        "max_batch": [None, None, 2][dice.integers(3)],
        "rounds": int(dice.choice([1, 1, 2])),
        "baseline": policy if dice.random() < 0.2 else None,
        "reset_options": {"level": 2} if dice.random() < 0.1 else None,
        "on_invalid": "truncate" if is_tolerant else "error",
    }
    monkeypatch.setattr(runner, "_GATHER_SECONDS", dice.choice([0, 60, 60]))
    with clients(is_planned), serving(world) as server:
        evaluation = bridge.evaluate(policy, server, episodes=5 * clowns.capacity, **options)
    episodes = [*evaluation.episodes, *(evaluation.baseline.episodes if evaluation.baseline else ())]
    return [plain([replace(one, simulator="") for one in episodes]), policy.calls, world.log]


def test_both_paths_give_the_same_episodes_policy_calls_and_callbacks(steps, monkeypatch):
    for seed in range(SEEDS):
        planned, general = (evaluation_of(seed, is_planned, monkeypatch) for is_planned in (True, False))
        assert_same(planned, general, f"seed {seed}")
    assert min(steps["steady", True], steps["resetting", True]) > 100, steps
    assert min(steps["steady", False], steps["resetting", False]) > 5, steps


class Numbers(Dice):
    """Its infos have no text, so its ticks are planned."""

    def info(self, agent):
        return {"seed": int(self.seed[agent])}


def assert_played(evaluation, seeds):
    assert [(one.seed, one.length, one.info) for one in evaluation.episodes] == [
        (seed, length_of(seed), {"seed": seed}) for seed in seeds
    ]


def test_a_policy_that_asks_for_infos_gets_those_of_every_tick(server, serve):
    serve(Numbers(3))
    seen = []

    def policy(observations, infos):
        seen.append([info["seed"] for info in infos] == observations[:, 0].tolist())
        return ones(observations)

    assert_played(bridge.evaluate(policy, server, episodes=20), range(20))
    assert set(seen) == {True}


class Quitter(Numbers):
    """It quits as it is told to begin the episode of `last_seed`."""

    last_seed = -1

    def reset(self, agent, seed, options):
        if seed == self.last_seed:
            sys.exit(0)
        super().reset(agent, seed, options)


def test_the_episodes_that_a_lost_step_began_are_run_again(server, serve, steps):
    serve(Quitter(4, last_seed=9))
    serve(Quitter(4))
    evaluation = bridge.evaluate(ones, server, episodes=20, join=False)
    assert_played(evaluation, range(20))
    assert (evaluation.retries, evaluation.episodes[9].retries) == (4, 1)
    assert steps["resetting", False]


@pytest.mark.parametrize(("last_try", "is_fatal"), [(5, True), (1, False)])
def test_a_hang_ends_the_run_only_while_a_job_on_its_last_try_is_played(server, serve, last_try, is_fatal):
    server.pool.timeouts = replace(server.pool.timeouts, step=1)
    alarm = threading.Event()
    # Seed 1 takes eight steps, and seed 5 begins after it.
    serve(Numbers(2, crash_seed=5, crash=lambda: alarm.wait(60)))
    jobs = [Job(JobKey(0, 0, seed), 0, retries=2 * (seed == last_try)) for seed in (1, 3, 5, 6, 7)]
    player = runner.EpisodeRunner(Plan(episodes=5), [Lineup(ones)], {"server": server}, join=False, spare_jobs=True)
    outcome = pytest.raises(errors.SimulatorTimeoutError) if is_fatal else contextlib.nullcontext()
    try:
        with outcome, contextlib.closing(player):
            report = player.play(Order(jobs))
            while not report.retried:
                report = player.play(Order())
            assert JobKey(0, 0, 5) in report.retried
    finally:
        alarm.set()


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_a_policy_that_fails_loses_no_episode_that_has_ended(server, serve, steps, error):
    world = serve(Numbers(4))

    def policy(observations):
        if 6 in observations[:, 0] and len(observations) < 4:
            raise error
        return ones(observations)

    with pytest.raises((KeyboardInterrupt, errors.UsageError)) as caught:
        bridge.evaluate(policy, server, episodes=100)
    under_way = [seed for seed, step in zip(world.seed, world.step, strict=True) if step < length_of(seed)]
    assert_played(caught.value.evaluation, sorted(set(world.played) - set(under_way)))
    assert steps["resetting", True]


def test_an_infinite_observation_is_blamed_and_not_the_policy(server, serve, steps):
    world = Numbers(2, action_space=Numbers.observation_space, act=lambda agent, action: None)
    world.observe = lambda agent: [0, np.inf if agent == 1 and world.step[agent] == 3 else 0]
    serve(world)

    def policy(observations):
        return np.where(np.isinf(observations), np.nan, 0)

    with pytest.raises(errors.InvalidValueError, match=r"agent 1 .* the observation is infinite"):
        bridge.evaluate(policy, server, episodes=2, seed=1)
    assert steps["steady", True]


@pytest.mark.parametrize(
    ("worlds", "mode"), [([Numbers], "next_step"), ([Numbers, Numbers], "disabled"), ([Duel], "disabled")]
)
def test_a_fleet_that_has_no_planned_updates_says_so(server, serve, worlds, mode):
    for world in worlds:
        serve(world())
    with bridge.Fleet(server, len(worlds), autoreset_mode=mode) as fleet:
        fleet.reset()
        assert not fleet.has_planned_updates
        with pytest.raises(errors.UsageError, match="one simulator"):
            fleet.step_planned(np.ones(fleet.capacity(), np.int64), np.zeros(0, np.int64))


@pytest.mark.parametrize(
    ("seeds", "words"),
    [
        (np.zeros(0, np.int64), "0 seeds for 1 ids"),
        (np.array([7, 8], np.int64), "2 seeds for 1 ids"),
        (np.array([7, 8], np.int32), "2 seeds for 1 ids"),
        (np.array([7.0]), "whole number"),
        (np.array([-1], np.int64), "whole number"),
    ],
)
def test_a_planned_step_needs_a_seed_for_each_ended_agent(server, serve, seeds, words):
    world = serve(Numbers(2))
    with bridge.Fleet(server, autoreset_mode="disabled") as fleet:
        fleet.reset(seed=0)
        assert fleet.step_planned(np.ones(2, np.int64), np.zeros(0, np.int64)).ended.tolist() == [0]
        with pytest.raises(errors.UsageError, match=words):
            fleet.step_planned(np.ones(1, np.int64), seeds)
        fleet.step_planned(np.ones(1, np.int64), [7])
    assert (world.seed.tolist(), world.step.tolist()) == ([7, 1], [0, 2])
