"""The single-agent environment, its configuration and the masked models. Nothing here starts Ray."""

import pickle

import numpy as np
import pytest
import torch
import tree
from gymnasium import spaces
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from bridge.errors import InvalidActionError, SimulatorExitedError, UsageError
from bridge.rllib import MaskedAPPOModule, MaskedPPOModule, SingleAgentEnv, single_agent
from tests.support.counting import Counter
from tests.support.interrupted_play import Episode, Pair, check_every_line
from tests.support.running import sim

pytestmark = pytest.mark.heavy

CORRIDOR = sim("demo:corridor", copies=3)
SKIRMISH = sim("demo:skirmish", "--arg", "team_size=1")


class Picky(Counter):
    """Allows one choice of each action, another in each step. Its keys are not in sorted order."""

    action_space = spaces.Dict(
        [
            ("turn", spaces.Discrete(3, start=-1)),
            ("push", spaces.Box(-1, 1, (2,))),
            ("keys", spaces.MultiDiscrete([2, 4], start=[5, 0])),
        ]
    )

    def mask(self, agent):
        step = self.step[agent] + agent
        keys = np.concatenate([np.arange(2) == step % 2, np.arange(4) == step % 4])
        return {"turn": np.arange(3) == step % 3, "push": None, "keys": keys}

    def act(self, agent, action):
        self.taken = (int(action["turn"]), action["keys"].tolist())


class Showing(Counter):
    def observe(self, agent):
        return self.shown


def make(server, num_envs=1, **options):
    return SingleAgentEnv({"server": server, "num_envs": num_envs, **options})


def build(module_class, env, **model_config):
    model_config["fcnet_hiddens"] = [8]
    spec = RLModuleSpec(module_class, env.single_observation_space, env.single_action_space, model_config=model_config)
    return spec.build()


def as_batch(observations):
    return {"obs": tree.map_structure(torch.from_numpy, observations)}


def test_endings_come_a_step_before_the_next_episode(server, serve):
    serve(Counter(copies=2, length=1))
    with make(server, 2) as env:
        observations, _ = env.reset(seed=0)
        assert observations.dtype == np.float32
        assert observations.tolist() == [[0, 1, 0], [1, 1, 0]]
        steps = [[part.tolist() for part in env.step(np.array([1, 2]))[:3]] for _ in range(2)]
    assert steps == [
        [[[0, 1, 1], [1, 1, 1]], [11, 12], [True, False]],
        [[[0, 2, 0], [1, 1, 2]], [0, 12], [False, True]],
    ]


@pytest.mark.parametrize(
    ("space", "shown", "expected"),
    [
        (spaces.Discrete(3, start=1), 2, [0, 1, 0]),
        (spaces.Box(0, 255, (2, 2), np.uint8), [[1, 2], [3, 255]], [1, 2, 3, 255]),
        (spaces.Box(0, 255, (1, 2, 1), np.uint8), [[[0], [255]]], [[[0], [1]]]),
        (spaces.Box(-9, 9, (), np.float64), 4, [4]),
        (
            spaces.Dict([("z", spaces.Box(-9, 9, (1,))), ("a", spaces.Tuple([spaces.Discrete(2)]))]),
            {"z": [7], "a": (1,)},
            [7, 0, 1],
        ),
    ],
)
def test_observations_become_what_the_default_models_take(server, serve, space, shown, expected):
    serve(Showing(observation_space=space, shown=shown))
    with make(server) as env:
        observations, _ = env.reset()
        assert observations.tolist() == [expected]
        assert observations.dtype == np.float32
        assert observations in env.observation_space


def test_text_is_refused_unless_observations_are_left_alone(server, serve):
    serve(Showing(observation_space=spaces.Text(9), shown="hello"))
    with pytest.raises(UsageError, match="preprocess=False"):
        make(server)
    with make(server, preprocess=False) as env:
        assert env.reset()[0] == ("hello",)


@pytest.mark.parametrize("module_class", [MaskedPPOModule, MaskedAPPOModule])
def test_the_model_chooses_the_only_allowed_action(server, serve, module_class):
    picky = serve(Picky(copies=2))
    torch.manual_seed(0)
    with make(server, 2) as env:
        module, (observations, _) = build(module_class, env), env.reset()
        for step in range(1, 13):
            logits = module.forward_exploration(as_batch(observations))["action_dist_inputs"]
            actions = module.get_exploration_action_dist_cls().from_logits(logits).sample()
            observations, *_ = env.step(tree.map_structure(lambda part: part.detach().numpy(), actions))
            assert picky.taken == (step % 3 - 1, [5 + step % 2, step % 4])
        with pytest.raises(InvalidActionError, match="masked"):
            env.step(tree.map_structure(lambda part: part.detach().numpy(), actions))


def test_the_loss_sees_the_masks_and_stays_finite(server, serve):
    serve(Picky(copies=2))
    with make(server, 2) as env:
        module, batch = build(MaskedAPPOModule, env), as_batch(env.reset()[0])
    module.make_target_networks()
    logits, (target,) = module.forward_train(batch)["action_dist_inputs"], module.forward_target(batch).values()
    for found in (logits, target):
        assert torch.equal(found > -1e6, batch["obs"]["action_mask"] == 1)
    now, before = map(module.get_train_action_dist_cls().from_logits, (logits, target))
    loss = (now.entropy() + before.kl(now) + module.compute_values(batch)).sum()
    loss.backward()
    assert loss.isfinite()
    assert all(weights.grad.isfinite().all() for weights in module.pi.parameters())


def test_the_config_is_plain_data_and_launches_enough_simulators():
    config = single_agent(PPOConfig(), launch=CORRIDOR, simulators=2, parameters={"corridor_length": 4})
    assert config.num_envs_per_env_runner == 6
    assert config.rl_module_spec.module_class is PPOConfig().rl_module_spec.module_class
    env_class, env_config = pickle.loads(pickle.dumps((config.env, config.env_config)))
    with env_class({**env_config, "num_envs": 6}) as env:
        assert len(env.fleet.members) == 2
        assert env.reset()[1]["corridor_length"].tolist() == [4] * 6


def test_configuring_again_keeps_the_number_of_envs_and_drops_the_old_options():
    config = single_agent(PPOConfig().env_runners(num_envs_per_env_runner=5), launch=CORRIDOR, max_episode_steps=9)
    config = single_agent(config, launch=CORRIDOR)
    assert config.num_envs_per_env_runner == 5
    assert "max_episode_steps" not in config.env_config


@pytest.mark.parametrize(
    ("config_class", "expected"),
    [(PPOConfig, MaskedPPOModule), (IMPALAConfig, MaskedPPOModule), (APPOConfig, MaskedAPPOModule)],
)
def test_masks_choose_the_model(config_class, expected):
    assert single_agent(config_class(), launch=SKIRMISH).rl_module_spec.module_class is expected


def test_a_model_that_ignores_masks_is_refused_until_something_handles_them():
    with pytest.raises(UsageError, match="DQNConfig's model ignores"):
        single_agent(DQNConfig(), launch=SKIRMISH)
    with pytest.raises(UsageError, match="on_masked"):
        single_agent(DQNConfig(), launch=SKIRMISH, masks=False)
    config = single_agent(DQNConfig(), launch=SKIRMISH, masks=False, on_masked="replace")
    with config.env({**config.env_config, "num_envs": 1}) as env:
        assert env.reset(seed=0)[0].shape == (1, 8)
        env.step(np.array([5]))
        assert env.fleet.masked_actions == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"padding": True}, UsageError, "learn from padding"),
        ({"autoreset_mode": "same_step"}, UsageError, "autoreset_mode"),
        ({"simulators": 0}, UsageError, "at least 1"),
        ({"num_envs": 2}, UsageError, "num_envs_per_env_runner"),
        ({"server": object()}, UsageError, "other processes"),
        ({"parameters": {"length": 3}}, UsageError, "corridor_length"),
        ({"launch": sim("demo:nothing")}, SimulatorExitedError, "there is no demo"),
    ],
)
def test_mistakes_show_before_ray_starts(options, error, message):
    with pytest.raises(error, match=message):
        single_agent(PPOConfig(), **{"launch": CORRIDOR, **options})


def test_the_wrong_vectorize_mode_is_named():
    with pytest.raises(UsageError, match="vector_entry_point"):
        SingleAgentEnv({"launch": CORRIDOR})


def test_an_interrupted_episode_has_its_true_return_or_demands_a_reset(server, serve):
    class Loop(Episode):
        def advance(self):
            _, rewards, terminated, _, _ = self.env.step(np.zeros(2, int))
            self.total += rewards.sum()
            self.is_over = terminated.all()

    serve(Pair())
    with SingleAgentEnv({"server": server, "num_envs": 2}) as envs:
        check_every_line(Loop(envs), 6)
