"""The torch actor against the network that it exports, and its distributions against torch's own."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import bridge
from bridge.policies.exporting.export import export
from bridge.policies.formats.weights_file import read_weights, write_weights
from bridge.protocol.spec import BehaviorSpec
from bridge.training.mappo.actor import ActorNetwork
from bridge.training.mappo.settings import BehaviorSettings
from bridge.training.mappo.standardizer import Standardizer
from bridge.training.mappo.tensors import to_tensors
from tests.training.mappo.tasks import Cockpit, Crowd

pytestmark = pytest.mark.heavy

ROWS = 12
OBSERVATIONS = {
    "vector": spaces.Box(-50, 90, (2, 3), np.float64),
    "dict": Cockpit.observation_space,
    "choices": spaces.Tuple([spaces.MultiDiscrete([[2, 3]], start=[[-1, 5]]), spaces.Box(0, 900, (), np.uint16)]),
    "camera": spaces.Box(0, 255, (50, 21, 3), np.uint8),
    "planes": spaces.Box(-np.inf, np.inf, (2, 5, 4)),
    "grey": spaces.Box(0, 255, (9, 14), np.uint8),
    "entities": spaces.Dict(crowd=Crowd.observation_space, rocks=bridge.EntityList(spaces.Box(0, 9, (2,)), 3)),
}
ACTIONS = spaces.Tuple([Cockpit.action_space, spaces.Box(-3, 4, (2,), np.int32), spaces.Box(2, np.inf, ())])


def stirred_actor(observation_space, **settings):
    """A behavior, an actor far from its first weights, and a batch of observations as columns."""
    torch.manual_seed(0)
    behavior = BehaviorSpec("agent", observation_space, ACTIONS, ROWS, has_masks=True)
    actor = ActorNetwork(behavior, BehaviorSettings(hidden=[16, 8], memory_size=5, **settings))
    columns = []
    for leaf in behavior.observations.leaves:
        space = batch_space(leaf.space, ROWS)
        space.seed(0)
        columns.append(space.sample().astype(leaf.dtype))
    actor.encoder.adapt(tensors(columns))
    with torch.no_grad():
        for parameter in actor.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return behavior, actor.requires_grad_(False), columns


def tensors(columns):
    return to_tensors(columns, torch.device("cpu"))


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_the_saved_network_gives_the_actors_outputs(tmp_path, kind, memory):
    behavior, actor, columns = stirred_actor(OBSERVATIONS[kind], memory=memory)
    write_weights(actor.export(), tmp_path / "policy.json")
    network = read_weights(tmp_path / "policy.json")
    network.bind(behavior)
    _, scales, offsets = actor.distribution.export()
    memories = torch.zeros(ROWS, actor.memory_size)
    state = None
    for _ in range(3):
        expected, memories = actor(tensors(columns), memories)
        outputs, state = network.outputs(behavior.observations.nest(columns), state)
        np.testing.assert_allclose((outputs - offsets) / scales, expected, atol=1e-5)


def test_onnx_gives_the_actors_likeliest_actions(tmp_path):
    behavior, actor, columns = stirred_actor(spaces.Dict(OBSERVATIONS), memory=True)
    write_weights(actor.export(), tmp_path / "policy.json")
    export(tmp_path / "policy.json", tmp_path / "policy.onnx")
    masks = [np.tile([False, True, True], (ROWS, 1)), np.ones((ROWS, 5), bool)]
    policy = bridge.load_policy(tmp_path / "policy.onnx").bind(behavior)
    extras = {"masks": behavior.actions.nest_masks(masks), "episode_starts": np.ones(ROWS, bool), "state": None}
    actions, _ = policy(behavior.observations.nest(columns), **extras)

    # Drawing is choosing the likeliest, once the logits are huge and the deviations nothing.
    outputs, _ = actor(tensors(columns), torch.zeros(ROWS, 5))
    is_logit = np.concatenate([[not hasattr(one, "bounds")] * one.width for one in actor.export().actions])
    outputs[:, is_logit] *= 1e6
    for name, parameter in actor.distribution.named_parameters():
        assert name.endswith("log_std")
        parameter.fill_(-50)
    draws = actor.distribution.sample(outputs, tensors(masks), torch.Generator())
    pairs = zip(behavior.actions.split(actions, ""), actor.distribution.actions_of(draws.numpy()), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-6)


def test_runs_in_time_equal_steps_one_at_a_time():
    _, actor, columns = stirred_actor(OBSERVATIONS["vector"], memory=True)
    lengths = [5, 1, 6]
    before = torch.randn(ROWS, 5)
    together, _ = actor(tensors(columns), before, torch.arange(6) < torch.tensor(lengths)[:, None])
    for row in range(ROWS):
        if row in (0, 5, 6):
            memory = before[[row]]
        alone, memory = actor(tensors([columns[0][[row]]]), memory)
        np.testing.assert_allclose(alone[0], together[row], atol=1e-6)


def test_entities_are_blind_to_order_and_padding():
    _, actor, (sides, *others) = stirred_actor(bridge.EntityList(spaces.Box(-1, 1, (2,)), 4))
    lengths = np.arange(ROWS) % 5
    changed = np.full_like(sides, 1e9)
    for row, length in enumerate(lengths):
        changed[row, :length] = sides[row, :length][::-1]
    outputs = [actor(tensors([items, lengths]), torch.zeros(ROWS, 0))[0] for items in (sides, changed)]
    assert len(others) == 1
    np.testing.assert_allclose(*outputs, atol=1e-6)


def test_draws_follow_the_chances_that_are_scored():
    actions = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(1), spaces.Box(0, 4, (1,))])
    actor = ActorNetwork(BehaviorSpec("agent", spaces.Discrete(1), actions, 1, True), BehaviorSettings())
    outputs = torch.tensor([[9.0, 1, 0, -1, 1, 0.5, 0.2]]).expand(20000, -1)
    masks = [torch.tensor([[False, True, True, True, True]]).expand(20000, -1)]
    parts = [
        torch.distributions.Categorical(logits=torch.tensor([-torch.inf, 1, 0])),
        torch.distributions.Categorical(logits=torch.tensor([-1.0, 1])),
        torch.distributions.Bernoulli(logits=torch.tensor(0.5)),
        torch.distributions.Normal(0.2, 0.5),
    ]
    with torch.no_grad():
        draws = actor.distribution.sample(outputs, masks, torch.Generator().manual_seed(0))
        log_chances, entropies = actor.distribution.score(outputs, masks, draws)
    expected = sum(part.log_prob(column) for part, column in zip(parts, draws.T, strict=True))
    np.testing.assert_allclose(log_chances, expected, atol=1e-5)
    np.testing.assert_allclose(entropies, sum(part.entropy() for part in parts), atol=1e-5)
    assert float(-log_chances.mean()) == pytest.approx(float(entropies[0]), abs=0.03)


@pytest.mark.parametrize(("std", "push"), [(0.5, 1), (1.5, 0)])
def test_the_entropy_bonus_widens_a_gaussian_only_up_to_its_bounds(std, push):
    behavior = BehaviorSpec("agent", spaces.Discrete(1), spaces.Box(0, 100, (1,)), 1, False)
    distribution = ActorNetwork(behavior, BehaviorSettings(initial_std=std)).distribution
    _, entropies = distribution.score(torch.zeros(1, 1), [], torch.zeros(1, 1))
    (gradient,) = torch.autograd.grad(entropies.sum(), list(distribution.parameters()))
    assert gradient.item() == push


def test_a_standardizer_equals_the_moments_of_all_its_finite_rows():
    rows = np.random.default_rng(0).normal(1000, 3, (50, 2)).astype(np.float32)
    rows[7, 0] = np.inf
    standardizer = Standardizer(2)
    for part in np.split(rows, [1, 1, 20]):
        standardizer.add(torch.from_numpy(part))
    finite = np.ma.masked_invalid(rows)
    np.testing.assert_allclose(standardizer.mean, finite.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(standardizer.std, finite.std(axis=0), rtol=1e-3)
