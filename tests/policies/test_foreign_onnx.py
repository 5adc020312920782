"""ONNX models in the forms that other tools export act through the bridge as they do there."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from stable_baselines3 import DQN, PPO, SAC, TD3

import bridge
from bridge.errors import UsageError
from bridge.protocol.spec import BehaviorSpec
from tests.policies.test_export_sb3 import IMAGE, PUSH, SMALL, build

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
]

VECTOR = spaces.Box(-9, 9, (3,))
UNIT = spaces.Box(-1, 1, (2,))


class Exported(torch.nn.Module):
    def __init__(self, policy, function):
        super().__init__()
        self.policy = policy
        self.function = function

    def forward(self, *inputs):
        return self.function(self.policy, *inputs)


def export(folder, policy, function, *example, **names):
    torch.onnx.export(Exported(policy, function), example, folder / "model.onnx", dynamo=False, **names)
    return bridge.load_policy(folder / "model.onnx")


def export_for_godot(folder, policy, function, **example):
    """An input for each key, and a state that is passed through."""
    names = {"input_names": [*example, "state_ins"], "output_names": ["output", "state_outs"]}
    names["dynamic_axes"] = {name: {0: "batch_size"} for group in names.values() for name in group}

    def forward(policy, *inputs):
        return function(policy, dict(zip(example, inputs, strict=False))), inputs[-1]

    return export(folder, policy, forward, *example.values(), torch.zeros(1), **names)


def play(policy, seen, done, observations, masks=None):
    act = policy.bind(BehaviorSpec("agent", seen, done, 1))
    starts = np.ones(len(next(iter(observations.values())) if isinstance(observations, dict) else observations), bool)
    _, state = act(observations, masks, starts, None)
    return act(observations, masks, ~starts, state)[0]


def whole_policy(policy, observation):
    return policy(observation, deterministic=True)


def actor_only(policy, observation):
    return policy.actor(observation, deterministic=True)


def scores_and_value(policy, observation):
    for_action, for_value = policy.mlp_extractor(observation)
    return policy.action_net(for_action), policy.value_net(for_value)


def scores(policy, observations):
    return policy.action_net(policy.mlp_extractor.forward_actor(policy.features_extractor(observations)))


@pytest.mark.parametrize(
    ("algorithm", "seen", "done", "function", "options"),
    [
        (PPO, VECTOR, PUSH, whole_policy, {}),
        (PPO, VECTOR, spaces.Discrete(4), whole_policy, {}),
        (PPO, spaces.Discrete(9), spaces.MultiDiscrete([5, 4]), whole_policy, {"policy_kwargs": {"net_arch": []}}),
        (PPO, VECTOR, spaces.MultiBinary(3), whole_policy, {}),
        (PPO, IMAGE, spaces.Box(-9, 9, (2,)), whole_policy, {"n_steps": 64}),
        (PPO, VECTOR, spaces.Discrete(4), scores_and_value, {}),
        (PPO, VECTOR, spaces.MultiBinary(3), scores_and_value, {}),
        (DQN, VECTOR, spaces.Discrete(4), whole_policy, SMALL),
        (SAC, VECTOR, PUSH, actor_only, SMALL),
        (TD3, VECTOR, PUSH, whole_policy, SMALL),
    ],
)
def test_the_forms_in_the_manual_of_stable_baselines3(tmp_path, caplog, algorithm, seen, done, function, options):
    observations, predict = build(tmp_path, algorithm, seen, done, **options)
    network = bridge.load_policy(tmp_path / "model.zip").network
    example = torch.zeros(1, *network.observation_space.shape)
    policy = export(tmp_path, network, function, example, input_names=["input"])
    assert len(np.unique(predict(), axis=0)) > 1
    np.testing.assert_allclose(play(policy, seen, done, observations), predict(), rtol=0, atol=1e-5)
    assert not caplog.text
    if algorithm is SAC:
        policy(observations)
        assert "gives actions in [-1, 1]" in caplog.text


def test_an_unknown_model_that_ends_in_tanh_is_not_rescaled_and_says_so(tmp_path, caplog):
    policy = export(tmp_path, torch.nn.Identity(), lambda _, seen: torch.tanh(seen[:, :2]), torch.zeros(1, 3))
    observations = np.ones((2, 3), np.float32)
    np.testing.assert_allclose(play(policy, VECTOR, UNIT, observations), np.tanh(1), rtol=1e-6)
    assert not caplog.text
    np.testing.assert_allclose(play(policy, VECTOR, PUSH, observations), np.tanh(1), rtol=1e-6)
    assert "They are not rescaled" in caplog.text


@pytest.mark.parametrize("done", [spaces.Box(-0.2, 0.2, (2,)), spaces.MultiDiscrete([3, 2])])
def test_a_ppo_model_in_the_form_of_godot_rl(tmp_path, done):
    seen = spaces.Dict(obs=VECTOR, rays=UNIT)
    observations, predict = build(tmp_path, PPO, seen, done)
    network = bridge.load_policy(tmp_path / "model.zip").network
    policy = export_for_godot(tmp_path, network, scores, obs=torch.zeros(1, 3), rays=torch.zeros(1, 2))
    np.testing.assert_allclose(play(policy, seen, done, observations), predict(), rtol=0, atol=1e-5)
    assert policy(observations).shape == (len(predict()), 2 if isinstance(done, spaces.Box) else 5)


@pytest.mark.parametrize(
    "row",
    [[0.3, 0.9, 7, -0.25], [0.3, 0.9, 7, -0.25, -3, -3], [0.1, 7, -0.25]],
    ids=["logits and means", "log deviations too", "a sign for the choice"],
)
def test_one_row_of_godot_rl_is_shared_out_among_the_actions(tmp_path, row):
    seen = spaces.Dict(obs=spaces.Box(-9, 9, (len(row),)), unread=UNIT)
    done = spaces.Dict(jump=spaces.Discrete(2), move=UNIT)
    policy = export_for_godot(tmp_path, None, lambda _, inputs: inputs["obs"] * 1, obs=torch.zeros(1, len(row)))
    observations = {**batch_space(seen, 2).sample(), "obs": np.float32([row, np.negative(row)])}
    actions = play(policy, seen, done, observations)
    assert actions["jump"].tolist() == [1, 0]
    assert actions["move"].tolist() == [[1, -0.25], [-1, 0.25]]
    masks = {"jump": np.int8([[1, 0], [0, 1]]), "move": None}
    assert play(policy, seen, done, observations, masks)["jump"].tolist() == [0, 1]
    with pytest.raises(UsageError, match=r"gives 'output' as tensor\(float\).*'action/jump'"):
        play(policy, seen, spaces.Dict(jump=spaces.Discrete(9), move=UNIT), observations)
