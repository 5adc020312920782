"""Networks with images, lists, memory and hybrid actions, in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.errors import UsageError
from bridge.policies.actions import ChoicesAction, FlagsAction, NumbersAction, actions_for
from bridge.policies.formats.weights_file import write_weights
from bridge.policies.inputs import inputs_for, leaf_inputs
from bridge.policies.keys import leaves_of, nest
from bridge.policies.layers import Layer
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec
from tests.policies.networks import LIMIT, behavior_for, dense, full_network, masks_for, observations_for
from tests.support.seeded_worlds import Dice


def perceptron(behavior, inputs=inputs_for):
    seen = inputs(behavior.observations)
    done = actions_for(behavior.actions, masked=behavior.has_masks)
    widths = [sum(part.width for part in parts) for parts in (seen, done)]
    return Network(seen, [dense(np.random.default_rng(0), *widths)], done)


def test_a_list_is_read_without_its_order_or_its_padding():
    network = full_network()
    observations = observations_for(np.random.default_rng(0), 50)
    expected, _ = network.outputs(observations)
    enemies = observations["enemies"]
    assert set(enemies["length"]) == set(range(LIMIT + 1))
    for row, length in enumerate(enemies["length"]):
        for column in enemies["items"].values():
            column[row, :length] = column[row, :length][::-1]
        enemies["items"]["place"][row, length:] = np.nan
    np.testing.assert_allclose(network.outputs(observations)[0], expected, rtol=0, atol=1e-12)
    enemies["items"]["place"][:, 0] = 5
    assert np.array_equal(~np.isclose(network.outputs(observations)[0], expected).all(axis=1), enemies["length"] > 0)


def test_a_row_gets_the_same_bits_in_any_batch():
    network = full_network()
    observations = observations_for(np.random.default_rng(0), 20)
    together, _ = network.outputs(observations)
    for row in range(20):
        alone = nest({key: leaf[[row]] for key, leaf in leaves_of(observations).items()})
        assert network.outputs(alone)[0].tobytes() == together[row].tobytes()


@pytest.mark.parametrize("samples", [False, True])
def test_bound_actions_are_in_the_space_and_within_the_masks(caplog, samples):
    random = np.random.default_rng(0)
    behavior = behavior_for()
    masks = masks_for(random, 100)
    act = replace(full_network(), samples=samples).bind(behavior)
    seeds = {"seeds": np.arange(100, dtype=np.uint64)} if samples else {}
    actions, state = act(observations_for(random, 100), masks, None, **seeds)
    columns = behavior.actions.columns(actions, 100, "the action")
    assert all(behavior.actions.row(columns, row) in behavior.action_space for row in range(100))
    assert masks["drive"][1][np.arange(100), actions["drive"][1]].all()
    assert np.take_along_axis(masks["aim"], actions["aim"] + [0, 4], axis=1).all()
    assert state.shape == (100, 6)
    assert not caplog.text


def test_samples_follow_the_distributions():
    rows = 40_000
    behavior = BehaviorSpec("agent", spaces.Discrete(1), spaces.Discrete(1), 1)
    actions = [
        ChoicesAction((), np.array([4]), np.array([0]), key="/choice"),
        FlagsAction((), key="/flag"),
        NumbersAction((2,), std=np.array([0.5, 2]), key="/numbers"),
    ]
    outputs = np.array([*np.log([1, 3, 9, 4]), np.log(3), -1, 7])
    network = Network(inputs_for(behavior.observations), [Layer(np.zeros((7, 1)), outputs)], actions)
    masks = {"choice": np.tile([1, 1, 0, 1], (rows, 1))}
    seeds = np.arange(rows, dtype=np.uint64)
    (choices, flags, numbers), _ = network.act(np.zeros(rows, int), masks, seeds=seeds)
    np.testing.assert_allclose(np.bincount(choices) / rows, [1 / 8, 3 / 8, 0, 4 / 8], atol=0.01)
    assert flags.mean() == pytest.approx(3 / 4, abs=0.01)
    normal = (numbers - [-1, 7]) / [0.5, 2]
    np.testing.assert_allclose(np.quantile(normal, [0.0228, 0.5, 0.8413], axis=0).T, [[-2, 0, 1]] * 2, atol=0.05)
    np.testing.assert_allclose(np.corrcoef([choices, flags, *numbers.T]), np.eye(4), atol=0.02)


def test_a_sampled_evaluation_repeats_however_it_is_batched(server, serve, tmp_path):
    serve(Dice(3))
    network = perceptron(BehaviorSpec("agent", Dice.observation_space, Dice.action_space, 1))
    write_weights(network, tmp_path / "policy.json")

    def returns(sample, **options):
        policy = bridge.load_policy(tmp_path, sample=sample)
        return [episode.return_ for episode in bridge.evaluate(policy, server, episodes=6, **options).episodes]

    assert returns(True) == returns(True, max_batch=1) != returns(False)


def test_what_needs_more_than_observations_says_so():
    observations = observations_for(np.random.default_rng(0), 1)
    for network in (full_network(), replace(full_network(memory=False), samples=True)):
        with pytest.raises(UsageError, match=r"call its bind\(behavior\)"):
            network(observations)
    with pytest.raises(UsageError, match="no deviations"):
        replace(perceptron(behavior_for()), samples=True)


@pytest.mark.parametrize("inputs", [inputs_for, leaf_inputs])
def test_blank_inputs_read_their_own_space(inputs):
    behavior = behavior_for(has_masks=False)
    network = perceptron(behavior, inputs)
    assert [one.key for one in network.inputs].count("/enemies") == (inputs is inputs_for)
    assert network.bind(behavior)(observations_for(np.random.default_rng(0), 3))["aim"].shape == (3, 2)


def test_keys_that_are_not_text():
    space = spaces.Dict([(0, spaces.Box(-9, 9, (1,))), ("0", spaces.Box(-9, 9, (1,)))])
    behavior = BehaviorSpec("agent", space, space, 1)
    network = replace(perceptron(behavior), layers=[Layer(np.eye(2), np.zeros(2))])
    assert network.bind(behavior)({0: np.ones((1, 1)), "0": np.full((1, 1), 2)}) == {0: 1, "0": 2}


@pytest.mark.parametrize(
    ("part", "space", "message"),
    [
        ("camera", spaces.Box(0, 255, (2, 7, 6), np.uint8), r"an image of shape \(7, 6, 2\)"),
        ("enemies", bridge.EntityList(spaces.Box(0, 1, (2,)), LIMIT), r"a list of {'/kind'"),
        ("gear", spaces.Box(-1, 1, (1,)), r"'/gear': '1 integers'.*'/gear': '1 numbers'"),
    ],
)
def test_other_spaces_are_refused(part, space, message):
    behavior = behavior_for()
    whole = "action_space" if part == "gear" else "observation_space"
    changed = spaces.Dict({**getattr(behavior, whole).spaces, part: space})
    with pytest.raises(UsageError, match=f"does not fit.*{message}"):
        full_network().bind(replace(behavior, **{whole: changed}))


def test_a_stack_of_frames_starts_afresh_in_each_episode_and_keeps_the_inner_policys_state(
    server, serve, tmp_path, monkeypatch
):
    (tmp_path / "stacked_bot.py").write_text(
        "import numpy as np\n"
        "def act(observations, state, episode_starts):\n"
        "    step = np.zeros(len(observations)) if state is None else state\n"
        "    assert np.array_equal(episode_starts, step == 0)\n"
        "    steps = step[:, None] - [2, 1, 0]\n"
        "    assert np.array_equal(observations[:, 1::2], steps.clip(0))\n"
        "    assert np.array_equal(observations[:, ::2], observations[:, [4]] * (steps >= 0))\n"
        "    return np.ones(len(step), int), step + 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    serve(Dice(3))
    policy = bridge.load_policy("stacked_bot:act", frame_stack=3)
    assert len(bridge.evaluate(policy, server, episodes=9).episodes) == 9
    with pytest.raises(UsageError, match="only a Box"):
        policy.bind(behavior_for())
    for frames in (0, 1025, 2.0):
        with pytest.raises(UsageError, match="must be from 1 to 1024"):
            bridge.load_policy("stacked_bot:act", frame_stack=frames)
