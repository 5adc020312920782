"""What RLlib's own episodes make of the multi-agent environment, and its configuration. Nothing here starts Ray."""

import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from bridge.client import Completion, Seat, Simulator
from bridge.demos.skirmish import Skirmish
from bridge.errors import InvalidActionError, UsageError
from bridge.rllib import MaskedPPOModule, MultiAgentEnv, multi_agent
from bridge.rllib.policy_map import PolicyMap
from tests.support.counting import Counter
from tests.support.interrupted_play import Episode, Pair, check_every_line
from tests.support.running import sim

pytestmark = pytest.mark.heavy


class Story(Simulator):
    """Two agents see the step's number. Each earns 1 a step and its team 10, and `plot` says what else happens."""

    observation_space = spaces.Box(0, 99, (1,))
    action_space = spaces.Discrete(2)
    roster = (Seat("a", team="x"), Seat("b", team="y"))
    arena_count, capacity = 1, 2

    def __init__(self, plot=None, length=4, ending=Completion.TRUNCATED, takes_turns=False):
        self.plot, self.length, self.ending, self.takes_turns = plot or {}, length, ending, takes_turns

    def reset_arena(self, arena, seed, options):
        self.step = 0

    def act(self, agent, action):
        pass

    def advance(self):
        self.step += 1
        for event, agent in self.plot.get(self.step, ()):
            if event == "joins":
                self.add_agent(agent)
            else:
                self.remove_agent(agent, Completion.TERMINATED if event == "dies" else Completion.RUNNING, 1)

    def deciding(self, agent):
        return not self.takes_turns or self.step % 2 == agent

    def observe(self, agent):
        return [self.step]

    def reward(self, agent):
        return 1

    def team_rewards(self, arena):
        return [10, 10]

    def arena_completion(self, arena):
        return self.ending if self.step == self.length else False


@pytest.fixture(params=[False, True], ids=["whole", "cut_at_every_step"])
def play(request, server, serve):
    """Plays as an env runner does. Gives each agent's (observation, reward, next observation)s, and its ending."""

    def play(simulator, **options):
        serve(simulator)
        with MultiAgentEnv({"server": server, **options}) as env:
            chunks = [MultiAgentEpisode(observation_space=env.observation_spaces, action_space=env.action_spaces)]
            observations, infos = env.reset()
            chunks[0].add_env_reset(observations=observations, infos=infos)
            while not chunks[-1].is_done:
                actions = dict.fromkeys(chunks[-1].get_agents_to_act(), 0)
                observations, rewards, terminated, truncated, infos = env.step(actions)
                chunks[-1].add_env_step(
                    observations, actions, rewards, infos, terminateds=terminated, truncateds=truncated
                )
                assert chunks[-1].is_done == (terminated["__all__"] or truncated["__all__"])
                if request.param and not chunks[-1].is_done:
                    chunks.append(chunks[-1].cut(len_lookback_buffer=1))
        return transitions_of(chunks)

    return play


def transitions_of(chunks):
    found = defaultdict(list)
    for chunk in chunks:
        for agent, episode in chunk.agent_episodes.items():
            seen = [int(observation[0]) for observation in episode.get_observations()]
            found[agent] += zip(seen, episode.get_rewards(), seen[1:], strict=False)
            if len(episode) and episode.is_done:
                found[agent].append("terminated" if episode.is_terminated else "truncated")
    return found


def steady(start, end):
    return [(step, 11, step + 1) for step in range(start, end)]


@pytest.mark.parametrize("ending", [Completion.TERMINATED, Completion.TRUNCATED])
def test_a_death_does_not_change_how_the_survivors_end(play, ending):
    found = play(Story({2: [("dies", 0)]}, ending=ending))
    assert found["a"] == [(0, 11, 1), (1, 11, 1), "terminated"]
    assert found["b"] == [*steady(0, 4), ending.name.lower()]


def test_a_death_at_the_time_limit_terminates_only_the_dead(play):
    found = play(Story({4: [("dies", 0)]}))
    assert (found["a"][-1], found["b"][-1]) == ("terminated", "truncated")


def test_an_agent_that_leaves_is_truncated(play):
    found = play(Story({2: [("leaves", 0)]}, ending=Completion.TERMINATED))
    assert (found["a"][-1], found["b"][-1]) == ("truncated", "terminated")


def test_the_kept_dead_earn_their_teams_rewards(play):
    found = play(Story({2: [("dies", 0)]}), deaths="keep")
    assert found["a"] == [(0, 11, 1), (1, 11, 0), (0, 10, 0), (0, 10, 0), "truncated"]


def test_a_turn_earns_all_that_comes_until_the_next(play):
    found = play(Story(length=5, takes_turns=True))
    assert found["a"] == [(0, 22, 2), (2, 22, 4), (4, 11, 5), "truncated"]
    # What b earned before its first turn is paid with that turn.
    assert found["b"] == [(1, 33, 3), (3, 22, 5), "truncated"]


def test_the_episode_goes_on_when_all_die_and_others_come(play):
    plot = {1: [("dies", 0), ("dies", 1)], 2: [("joins", 0)], 3: [("dies", 0), ("joins", 1)]}
    found = play(Story(plot, length=5), max_lives=2)
    assert found["a"] == found["b"] == [(0, 11, 0), "terminated"]
    assert [one if isinstance(one, str) else one[::2] for one in found["a#2"]] == [(2, 2), "terminated"]
    assert found["b#2"][1:] == [(4, 11, 5), "truncated"]


def test_too_many_lives_name_the_way_out(play):
    with pytest.raises(UsageError, match=r"'a#2'.*max_lives"):
        play(Story({1: [("dies", 0)], 2: [("joins", 0)]}))


def test_masks_are_in_the_observations_and_are_enforced(server, serve):
    skirmish = serve(Skirmish(two_teams=True))
    with MultiAgentEnv({"server": server}) as env:
        observations, _ = env.reset(seed=0)
        assert all(observation in env.observation_spaces[agent] for agent, observation in observations.items())
        masks = [observation["action_mask"] for observation in observations.values()]
        np.testing.assert_array_equal(masks, skirmish.battles.masks().reshape(6, -1))
        with pytest.raises(InvalidActionError, match="masked"):
            env.step(dict.fromkeys(observations, 5))
        with pytest.raises(InvalidActionError, match="no agent 'green_0'"):
            env.step({"green_0": 0})


def test_rllibs_checker_passes(server, serve):
    serve(Skirmish(two_teams=True))
    with MultiAgentEnv({"server": server, "on_masked": "replace"}) as env:
        check_multiagent_environments(env)
        assert env.agents == [seat.name for seat in env.fleet.spec.arenas.roster]


SEATS = {"p": Seat("p", "tank", "red"), "q": Seat("q", "medic", "red"), "r": Seat("r", "tank", "../blue")}


@pytest.mark.parametrize(
    ("policy_per", "expected"),
    [
        ("behavior", ["tank", "medic", "tank"]),
        ("team", ["red_tank", "red_medic", "___blue"]),
        ("seat", ["p", "q", "r"]),
        (lambda seat: seat.behavior[0], ["t", "m", "t"]),
    ],
)
def test_policies_are_named_for_what_shares_them(policy_per, expected):
    mapping = pickle.loads(pickle.dumps(PolicyMap(SEATS, policy_per)))
    assert [mapping(agent, None) for agent in SEATS] == expected


@pytest.mark.parametrize(
    ("policy_per", "message"),
    [
        ("teams", "policy_per must be"),
        (lambda seat: None, "not a policy's name"),
        (lambda seat: "a/b" if seat.name == "p" else "a:b", "punctuation"),
    ],
)
def test_unusable_policy_names_are_refused(policy_per, message):
    with pytest.raises(UsageError, match=message):
        PolicyMap(SEATS, policy_per)


def test_the_config_maps_teams_to_policies_that_obey_masks():
    launch = sim("demo:skirmish", "--arg", "two_teams=True")
    config = multi_agent(PPOConfig(), launch=launch, policy_per="team", simulators=2, max_lives=2)
    assert list(config.policies) == ["blue", "red"]
    assert [config.policy_mapping_fn(agent, None) for agent in ("blue_0", "red_2#2")] == ["blue", "red"]
    assert config.rl_module_spec.module_class is MaskedPPOModule
    assert config.num_envs_per_env_runner == 2


def test_agents_with_different_spaces_cannot_share_a_policy(server, serve):
    kinds = [Counter(behavior_name=f"kind{size}", action_space=spaces.Discrete(size)) for size in (2, 3)]
    serve(Counter(behaviors=kinds))
    with MultiAgentEnv({"server": server}) as env, pytest.raises(UsageError, match="cannot share 'one'"):
        PolicyMap(env.seats, lambda seat: "one").check_sharing(env)


def test_the_policy_map_of_a_released_checkpoint_loads():
    mapping = pickle.loads((Path(__file__).parents[1] / "samples" / "rllib" / "policy-map-v1.pkl").read_bytes())
    assert [mapping(agent, None) for agent in "pqr"] == ["red_tank", "red_medic", "blue"]


def test_an_interrupted_episode_has_its_true_return_or_demands_a_reset(server, serve):
    class Loop(Episode):
        def advance(self):
            _, rewards, terminated, _, _ = self.env.step({"agent_0": 0, "agent_1": 0})
            self.total += sum(rewards.values())
            self.is_over = terminated["__all__"]

    serve(Pair())
    check_every_line(Loop(MultiAgentEnv({"server": server})), 6)
