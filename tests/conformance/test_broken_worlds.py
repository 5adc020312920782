"""Worlds that speak the protocol well but would train badly, and odd worlds that are sound."""

import math

import numpy as np
import pytest
from gymnasium import spaces

from bridge.client import Behavior, Completion, Parameter, Simulator
from tests.support.saboteur import Teams, Walkers, check_client, client_for

CASES = []


def earns(status, check, words):
    def register(simulator):
        CASES.append(pytest.param(simulator, status, check, words, id=simulator.__name__))
        return simulator

    return register


@earns("fail", "values", "the reward is nan")
class DividesByZero(Walkers):
    def reward(self, agent):
        return math.nan if self.places[agent] > 1.5 else self.places[agent]


@earns("fail", "values", "the reward is 3.4")
class LeavesARewardUnset(Walkers):
    def reward(self, agent):
        return np.finfo(np.float32).max


@earns("fail", "spaces", "holds 0 for agent")
class CountsSidesFromZero(Walkers):
    def observe(self, agent):
        return {**super().observe(agent), "side": int(self.places[agent] > 0)}


@earns("fail", "masks", "allows no action")
class ForbidsEverything(Walkers):
    def mask(self, agent):
        return {"gait": [self.places[agent] < 1] * 2, "push": None}


@earns("fail", "seeding", "different starts")
class IgnoresSeeds(Walkers):
    def reset(self, agent, seed, options):
        super().reset(agent, None, options)


@earns("fail", "seeding", "the seed 0 gave")
class TakesZeroForNoSeed(Walkers):
    capacity = 1

    def reset(self, agent, seed, options):
        super().reset(agent, seed or None, options)


@earns("warn", "seeding", "gave different runs")
class HasNoisyPhysics(Walkers):
    def reset(self, agent, seed, options):
        super().reset(agent, seed, options)
        self.places[agent] += 1e-9 * self.resets


@earns("warn", "seeding", "the seeds in Step.reset make no difference")
class SeedsOnlyTheWorld(Walkers):
    def reset_world(self, seed, options):
        self.generators = [np.random.default_rng([seed or 0, agent]) for agent in range(self.capacity)]

    def reset(self, agent, seed, options):
        super().reset(agent, None, options)


@earns("warn", "actions", "made no difference")
class IgnoresActions(Walkers):
    def act(self, agent, action):
        self.speeds[agent] = 0.3


@earns("warn", "parameters", "no parameter made a difference")
class IgnoresParameters(Walkers):
    def parameter(self, name):
        return 0.0


@earns("warn", "parameters", "did not bring the first run back")
class TakesZeroForNoValue(Walkers):
    drift = 0.0

    def parameter(self, name):
        self.drift = super().parameter(name) or self.drift
        return self.drift


@earns("warn", "steps", "no episode ended in 60 steps")
class NeverEnds(Walkers):
    def completion(self, agent):
        self.places[agent] = np.clip(self.places[agent], -8, 8)
        return False


@earns("warn", "endings", "the same as the last one of the episode before")
class TeleportsBeforeItsFinalObservation(Walkers):
    has_teleported = frozenset()

    def reset_world(self, seed, options):
        self.has_teleported = set()

    def completion(self, agent):
        if has_ended := super().completion(agent):
            super().reset(agent, None, {})
            self.has_teleported.add(agent)
        return has_ended

    def advance(self):
        super().advance()
        self.places[list(self.has_teleported)] -= self.parameter("drift")

    def reset(self, agent, seed, options):
        if agent not in self.has_teleported:
            super().reset(agent, seed, options)
        self.has_teleported.discard(agent)


@earns("warn", "partial_reset", "the same as the last one of the episode before")
class HasStaleSensorsAfterATeleport(Walkers):
    def reset_world(self, seed, options):
        self.sensed = None

    def advance(self):
        super().advance()
        self.sensed = [Walkers.observe(self, agent) for agent in range(self.capacity)]
        self.is_between_steps = False

    def reset(self, agent, seed, options):
        super().reset(agent, seed, options)
        if self.sensed and not self.is_between_steps:
            self.sensed[agent] = super().observe(agent)

    def observe(self, agent):
        self.is_between_steps = True
        return self.sensed[agent] if self.sensed else super().observe(agent)


@earns("warn", "masks", "never forbade an action")
class NeverMasks(Walkers):
    def mask(self, agent):
        return {"gait": [True, True], "push": None}


@earns("warn", "ranges", "the observation '/place' of 'agent' holds")
class DeclaresTightBounds(Walkers):
    observation_space = spaces.Dict({**Walkers.observation_space.spaces, "place": spaces.Box(-1, 1, (1,))})


@earns("warn", "ranges", "the state holds")
class DeclaresATightState(Teams):
    state_space = spaces.Box(0, 9, (2,))


@earns("warn", "observations", "the camera '/camera' of agent 0 of behavior 'agent' never changed")
class HasABlackCamera(Walkers):
    def observe(self, agent):
        return {**super().observe(agent), "camera": np.zeros((2, 2, 3))}


@earns("warn", "observations", "the observation of agent 2 of behavior 'agent' never changed")
class HasOneBlindAgent(Walkers):
    def observe(self, agent):
        return super().observe(agent) if agent < 2 else {"camera": np.zeros((2, 2, 3)), "place": [0], "side": 1}


@earns("warn", "rewards", "was always 0")
class NeverPays(Walkers):
    def reward(self, agent):
        return 0


@earns("warn", "render", "never changed")
class RendersAStill(Walkers):
    def render(self, mode):
        return "..."


@pytest.mark.parametrize(("simulator", "status", "check", "words"), CASES)
def test_only_the_right_check_speaks_up(simulator, status, check, words):
    report = check_client(client_for(simulator))
    assert report.names(status) == [check], str(report)
    assert words in report.results[check].message
    assert report.results[check].fix
    assert report.passed == (status == "warn")


class Settles(Teams):
    settling_steps = 2


class CannotResetSome(Walkers):
    partial_resets = False


class HasLimits(Teams):
    max_episode_steps = 7
    max_episode_seconds = 0.9


class TakesTurns(Teams):
    def reset_world(self, seed, options):
        self.turn = 0

    def advance(self):
        super().advance()
        self.turn += 1

    def deciding(self, agent):
        return self.turn % 3 == agent % 2


class HasOneSlowStep(Walkers):
    max_episode_steps, frame = 1, 0

    def advance(self):
        super().advance()
        self.frame += 1

    def deciding(self, agent):
        return self.frame % 3 == 0


class ComesAndGoes(Walkers):
    capacity, initial_agents = 4, 0

    def reset_world(self, seed, options):
        self.remove_agents(self.agent_ids)
        self.generators = [np.random.default_rng([seed or 0, agent]) for agent in range(self.capacity)]
        self.frame = 0

    def advance(self):
        super().advance()
        self.frame += 1
        for agent in self.agent_ids[np.abs(self.places[self.agent_ids]) > 1.5].tolist():
            self.remove_agent(agent, Completion.TERMINATED, -1)
        if self.frame % 5 == 0 and len(self.agent_ids) < self.capacity:
            self.add_agent()


class Bandit(Behavior):
    """Every episode terminates in its one step, even one that is truncated."""

    observation_space = spaces.Box(0, 99, (), np.int64)
    action_space = spaces.Tuple(
        [
            spaces.MultiDiscrete([[2, 3]], start=[[-1, 5]]),
            spaces.MultiBinary(2),
            spaces.Text(3),
            spaces.Box(np.array([-np.inf, 5, -np.inf]), np.array([np.inf, np.inf, -7]), dtype=np.float64),
            spaces.Box(0, 255, (2,), np.uint8),
        ]
    )

    def reset(self, agent, seed, options):
        self.pulled = 0

    def act(self, agent, action):
        assert action in self.action_space
        self.pulled = int(action[0].sum())

    def observe(self, agent):
        return self.pulled

    def reward(self, agent):
        return self.pulled

    def completion(self, agent):
        return True


class Casino(Simulator):
    def __init__(self):
        self.behaviors = [Bandit()]
        self.parameters = {"motto": Parameter("good luck")}

    def advance(self):
        pass


@pytest.mark.parametrize(
    "simulator", [Walkers, Teams, Settles, CannotResetSome, HasLimits, TakesTurns, ComesAndGoes, Casino]
)
def test_a_sound_world_has_no_failure_or_warning(simulator):
    report = check_client(client_for(simulator))
    assert report.names("fail") + report.names("warn") == [], str(report)
    assert {"steps", "truncation", "next_step", "seeding", "actions", "unknown_fields"} <= set(report.names("pass"))


def test_a_limit_in_the_step_that_tests_truncation_is_no_failure():
    assert check_client(client_for(HasOneSlowStep)).results["truncation"].status == "pass"


@pytest.mark.parametrize("allow_hardware", [False, True])
def test_hardware_moves_only_when_that_is_allowed(allow_hardware):
    client = client_for(Walkers, hardware=True)
    report = check_client(client, allow_hardware=allow_hardware)
    robot = client.world.simulator
    assert report.passed
    assert (robot.acts > 0, robot.resets > 0) == (allow_hardware, allow_hardware)
    assert ("--allow-hardware" in report.results["steps"].message) != allow_hardware
    assert report.results["seeding"].status == "skip"
