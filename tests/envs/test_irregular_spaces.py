"""Irregular spaces work wherever spaces do: for many agents, in checks, and with the random policy."""

import copy
import json

import pettingzoo
import pytest
from gymnasium import spaces

import bridge
from bridge.conformance import check
from bridge.evaluation import read_trajectories
from bridge.evaluation.trajectories import write_trajectories
from tests.support.comparing import assert_same
from tests.support.generated_envs import Fixed, Generated, Mission, Recipe, assert_identical, irregular


class Pair(pettingzoo.ParallelEnv):
    """Two agents, each in an irregular environment of its own. Its state is a Sequence."""

    metadata = {"name": "pair"}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")
    state_space = spaces.Sequence(spaces.Discrete(9))

    def __init__(self):
        self.envs = {agent: irregular() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def state(self):
        return tuple(range(len(self.envs["player_0"].actions)))

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = (None, None) if seed is None else (seed, seed + 1)
        results = [env.reset(seed=own, options=options) for own, env in zip(seeds, self.envs.values(), strict=True)]
        return self._by_agent(results)

    def step(self, actions):
        observations, rewards, _, _, infos = self._by_agent([env.step(actions[a]) for a, env in self.envs.items()])
        running = dict.fromkeys(self.agents, False)
        return observations, rewards, running, running, infos

    def _by_agent(self, results):
        return tuple(dict(zip(self.agents, part, strict=True)) for part in zip(*results, strict=True))


def some_actions(local):
    return {agent: local.action_space(agent).sample() for agent in local.possible_agents}


@pytest.fixture
def local():
    local = Pair()
    for index, env in enumerate(local.envs.values()):
        env.action_space.seed(index)
    return local


def own(infos):
    """Without the keys that the bridge adds."""
    keys = irregular().recipe.infos
    return {agent: {key: info[key] for key in keys if key in info} for agent, info in infos.items()}


def test_a_parallel_environment_equals_its_local_run(server, serve, local):
    served = serve(Pair())
    with bridge.ParallelEnv(server) as env:
        ours = env.reset(seed=3, options={0: (1,)})
        theirs = local.reset(seed=3, options={0: (1,)})
        for _ in range(4):
            assert_same(ours[:-1], theirs[:-1])
            assert_identical(own(ours[-1]), theirs[-1])
            assert env.state() == local.state()
            actions = some_actions(local)
            ours = env.step(actions)
            theirs = local.step(actions)
    for agent in local.agents:
        assert_identical(served.envs[agent].actions, local.envs[agent].actions)
        assert_identical(served.envs[agent].options[-1], {0: (1,)})


def test_an_aec_environment_takes_turns_with_them(server, serve, local):
    served = serve(Pair())
    with bridge.AECEnv(server) as env:
        env.reset(seed=3)
        observations, _ = local.reset(seed=3)
        actions = some_actions(local)
        for agent in env.agent_iter(2):
            assert_same(env.last()[0], observations[agent])
            env.step(actions[agent])
    assert_identical({agent: one.actions[0] for agent, one in served.envs.items()}, actions)


def test_the_checks_pass(server, serve):
    digit = spaces.Discrete(9)
    recipe = Recipe(spaces.Sequence(digit, stack=True), spaces.OneOf([digit, Mission()]), {}, {}, None)
    served = serve(Generated(recipe))
    report = check(server, steps=10)
    # It is true that this environment ignores its actions.
    assert (report.names("fail"), report.names("warn")) == ([], ["actions"]), str(report)
    assert all(action in served.action_space for action in served.actions)


def test_the_checks_name_a_value_that_is_not_in_its_space(server, serve):
    serve(Fixed(spaces.OneOf([spaces.Discrete(2)]), observation=(0, 5)))
    assert "holds (0, 5) for agent 0" in str(check(server, steps=5, seconds=1))


def test_an_evaluation_with_typed_infos_is_saved_and_resumed_whole(server, serve, tmp_path):
    env = irregular()
    env.recipe.infos[0, "a"] = [{1, 2}]
    serve(env)
    arguments = {"episodes": 3, "seed": 0, "trajectories": True, "out": tmp_path}
    played = bridge.evaluate("random", server, **arguments)
    steps = len(env.actions)
    resumed = bridge.evaluate("random", server, resume=True, **arguments)
    assert len(env.actions) == steps
    for ours, theirs in zip(resumed.episodes, played.episodes, strict=True):
        assert_identical(ours.info, theirs.info)
        for agent, trajectory in theirs.trajectories.items():
            assert_identical(vars(ours.trajectories[agent]), vars(trajectory))
    assert b"\0\xff\0" in [episode.info.get("raw") for episode in resumed.episodes]


def test_the_random_policy_repeats_from_a_seed_and_its_trajectories_are_saved(server, serve, tmp_path):
    served = serve(irregular())
    runs = []
    for _ in range(2):
        evaluation = bridge.evaluate("random", server, episodes=3, seed=0, trajectories=True)
        runs.append(copy.deepcopy(served.actions))
        served.actions.clear()
    assert_identical(runs[0], runs[1])
    assert all(action in served.action_space for action in runs[0])
    write_trajectories(evaluation.episodes, tmp_path / "steps.npz")
    saved = [column for key, column in read_trajectories(tmp_path / "steps.npz").items() if key.endswith("actions/1")]
    assert [json.loads(text) for column in saved for text in column] == [list(action[1]) for action in runs[0]]
