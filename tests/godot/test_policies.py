"""Weights files, run by the add-on in real Godot."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.policies.actions import actions_for
from bridge.policies.formats.weights_file import write_weights
from bridge.policies.inputs import inputs_for
from bridge.policies.layers import Gru
from bridge.policies.network import Network
from tests.policies import networks
from tests.support.godot import ROOT, godot, json_lines, stage

pytestmark = pytest.mark.heavy

SAMPLES = ROOT / "tests" / "samples" / "export"


def recipe(space):
    """How run_policy.gd is to make the space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return ["dict", [[str(key), recipe(part)] for key, part in parts]]
    if isinstance(space, spaces.Box):
        return ["box" if space.dtype.kind == "f" else "bytes", space.shape]
    if isinstance(space, spaces.MultiDiscrete):
        return ["multi_discrete", space.nvec.tolist()]
    return ["discrete" if isinstance(space, spaces.Discrete) else "multi_binary", int(space.n)]


def case(weights, sees, does, steps=(), behavior="agent", samples=False):
    found = {"weights": weights, "sees": recipe(sees), "does": recipe(does)}
    return {**found, "steps": steps, "behavior": behavior, "samples": samples}


def run_in_engine(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    found = json_lines(godot("--script", "tests/run_policy.gd", "--", folder / "cases.json"))
    assert len(found) == len(cases)
    return found


def as_file(network, folder):
    write_weights(network, folder / "weights.json")
    return json.loads((folder / "weights.json").read_text())


def flat(layout, batch):
    return [column[0].ravel().tolist() for column in layout.split(batch, "a batch")]


def episode(network, image, folder):
    """A case of eight steps, and the actions that Python takes in them."""
    random = np.random.default_rng(1)
    behavior = networks.behavior_for(image)
    policy = network.bind(behavior)
    steps = []
    actions = []
    state = None
    for _ in range(8):
        observations = networks.observations_for(random, 1, image)
        masks = networks.masks_for(random, 1)
        if isinstance(network.layers[1], Gru):
            action, state = policy(observations, masks=masks, state=state)
        else:
            action = policy(observations, masks=masks)
        mask = [*masks["drive"][1][0].tolist(), *masks["aim"][0].tolist()]
        steps.append({"observation": flat(behavior.observations, observations), "mask": mask})
        actions.append(np.concatenate(flat(behavior.actions, action)))
    return case(as_file(network, folder), behavior.observation_space, behavior.action_space, steps), actions


def test_images_entities_memory_and_hybrid_actions_come_out_as_in_python(tmp_path):
    kinds = [(seed, image, memory) for seed in range(3) for image in networks.IMAGES for memory in (True, False)]
    episodes = [episode(networks.full_network(*kind), kind[1], tmp_path) for kind in kinds]
    for (_, expected), found in zip(episodes, run_in_engine([one for one, _ in episodes], tmp_path), strict=True):
        assert found["fault"] == ""
        np.testing.assert_allclose(found["actions"], expected, rtol=0, atol=1e-5)


def test_the_frozen_samples_play_as_frozen(tmp_path):
    behavior = networks.behavior_for()
    frozen = json.loads((SAMPLES / "actions-v2.json").read_text())
    steps = [
        {
            "observation": [step["observation"][leaf.key] for leaf in behavior.observations.leaves],
            "mask": step["masks"]["/drive/1"] + step["masks"]["/aim"],
        }
        for step in frozen
    ]
    weights = json.loads((SAMPLES / "weights-v2.json").read_text())
    several = json.loads((SAMPLES / "behaviors-v2.json").read_text())
    cases = [
        case(weights, behavior.observation_space, behavior.action_space, steps),
        case(several, spaces.Box(0, 1, (2,)), spaces.Discrete(3), [{"observation": [[0, 0]], "mask": []}]),
        case(several, spaces.Discrete(3), spaces.Discrete(2), [{"observation": [[0]], "mask": []}], "bird"),
        case(several, spaces.Discrete(3), spaces.Discrete(2), behavior="fish"),
    ]
    full, agent, bird, fish = run_in_engine(cases, tmp_path)
    expected = [np.concatenate([step["action"][leaf.key] for leaf in behavior.actions.leaves]) for step in frozen]
    np.testing.assert_allclose(full["actions"], expected, rtol=0, atol=1e-5)
    assert (agent["actions"], bird["actions"]) == ([[2]], [[1]])
    assert 'trained for the behaviors ["agent", "bird"], and not for "fish"' in fish["fault"]


ACTIONS = {
    "numbers": (spaces.Box(-0.5, 2, (5,)), {"shape": [5], "low": [-0.5] * 5, "high": [2.0] * 5}),
    "choices": (spaces.MultiDiscrete([3, 2]), {"shape": [2], "sizes": [3, 2], "starts": [0, 0]}),
    "flags": (spaces.MultiBinary(5), {"shape": [5]}),
}


def version_1_case(random, kind, hidden=(7, 6)):
    def layer(inputs, outputs, activation):
        dense = networks.dense(random, inputs, outputs)
        return {"weights": dense.weights.tolist(), "biases": dense.biases.tolist(), "activation": activation}

    scaling = {"mean": random.normal(size=5).tolist(), "std": random.uniform(0.5, 2, 5).tolist()}
    inputs = [
        {"key": "/position", "kind": "numbers", "size": 5, "clip": random.choice([1.0, None]), **scaling},
        {"key": "/gear", "kind": "choices", "sizes": [3], "starts": [0]},
    ]
    layers = [layer(8, hidden[0], "relu"), layer(*hidden, "tanh"), layer(hidden[1], 5, "identity")]
    does, action = ACTIONS[kind]
    weights = {"format": "envbridge-weights", "version": 1, "inputs": inputs, "layers": layers}
    step = {
        "observation": [[int(random.integers(3))], np.float32(random.normal(size=5)).tolist()],
        "mask": [*random.permutation([1, 1, 0]).tolist(), 1, int(random.integers(2))] if kind == "choices" else [],
    }
    sees = spaces.Dict(gear=spaces.Discrete(3), position=spaces.Box(-9, 9, (5,)))
    return case({**weights, "action": {"kind": kind, **action}}, sees, does, [step])


def test_version_1_comes_out_as_in_python(tmp_path):
    random = np.random.default_rng(0)
    cases = [version_1_case(random, kind) for kind in [*ACTIONS] * 20]
    cases.append(version_1_case(random, "numbers", hidden=(256, 256)))
    for one, found in zip(cases, run_in_engine(cases, tmp_path), strict=True):
        (tmp_path / "weights.json").write_text(json.dumps(one["weights"]))
        (step,) = one["steps"]
        gear, position = step["observation"]
        observations = {"gear": np.array(gear), "position": np.float32([position])}
        masks = np.int8([step["mask"]]) if step["mask"] else None
        expected = bridge.load_policy(tmp_path / "weights.json")(observations, masks)
        np.testing.assert_allclose(found["actions"], expected, rtol=0, atol=1e-5)


def test_samples_follow_the_policys_distribution(tmp_path):
    outputs = [0.0, 1.0, 9.0, -1.0, 0.25]
    weights = {
        "format": "envbridge-weights",
        "version": 2,
        "inputs": [{"key": "", "kind": "choices", "sizes": [1], "starts": [0]}],
        "layers": [{"kind": "dense", "weights": [[0.0]] * 5, "biases": outputs, "activation": "identity"}],
        "actions": [
            {"key": "/a", "kind": "choices", "shape": [], "sizes": [3], "starts": [0]},
            {"key": "/b", "kind": "flags", "shape": [1]},
            {"key": "/c", "kind": "numbers", "shape": [1], "low": None, "high": None, "std": [2.0]},
        ],
    }
    does = spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiBinary(1), c=spaces.Box(-9, 9, (1,)))
    drawing = case(weights, spaces.Discrete(1), does, [{"observation": [[0]], "mask": [1, 1, 0]}] * 4000, samples=True)
    unable = copy.deepcopy(drawing)
    del unable["weights"]["actions"][2]["std"]
    first, again, refused = run_in_engine([drawing, drawing, unable], tmp_path)
    choices, flags, numbers = np.array(first["actions"])[..., 0].T
    assert set(choices) == {0, 1}
    assert (choices.mean(), flags.mean()) == pytest.approx((np.e / (1 + np.e), 1 / (1 + np.e)), abs=0.025)
    assert (numbers.mean(), numbers.std()) == pytest.approx((0.25, 2), abs=0.1)
    assert again == first
    assert "has no std to sample with" in refused["fault"]


def assert_refused(fitting, edits, folder):
    cases = [copy.deepcopy(fitting) for _ in edits]
    for one, edit in zip(cases, edits.values(), strict=True):
        edit(one["weights"])
    for words, found in zip(edits, run_in_engine(cases, folder), strict=True):
        assert words in found["fault"]
        assert found["actions"] == []


def test_a_policy_that_does_not_fit_says_why(tmp_path):
    edits = {
        "has version 3 and this add-on reads up to 2": lambda file: file.update(version=3),
        "not a weights file": lambda file: file.pop("format"),
        'reads the observation "/speed"': lambda file: file["inputs"][0].update(key="/speed"),
        "has 4 numbers, and the agent's has 5": lambda file: file["inputs"][0].update(size=4),
        "needs the fields": lambda file: file["inputs"][0].pop("std"),
        'unknown kind "words"': lambda file: file["inputs"][1].update(kind="words"),
        'unknown activation "gelu"': lambda file: file["layers"][0].update(activation="gelu"),
        "layer 1 does not take 7 inputs": lambda file: file["layers"].pop(1),
        "is not the agent's": lambda file: file["action"].update(kind="flags"),
        "action has other choices": lambda file: file["action"].update(sizes=[2, 3]),
        '"weights" is damaged': lambda file: file["layers"][0]["weights"][1].pop(),
        '"biases" is damaged': lambda file: file["layers"][0].update(biases=["one"] * 7),
        "lacks a start, or a mean": lambda file: file["inputs"][0]["mean"].pop(),
    }
    assert_refused(version_1_case(np.random.default_rng(0), "choices"), edits, tmp_path)


def test_a_policy_of_version_2_that_does_not_fit_says_why(tmp_path):
    edits = {
        'its image "/camera" is [6, 7, 2]': lambda file: file["inputs"][2].update(shape=[6, 7, 2]),
        "does not take 2 channels": lambda file: file["inputs"][2]["convolutions"].pop(0),
        "stride or padding": lambda file: file["inputs"][2]["convolutions"][0].update(stride=0),
        '"pools" is damaged': lambda file: file["inputs"][3].update(pools=["median"]),
        'reads the observation "/friends/length"': lambda file: file["inputs"][3].update(key="/friends"),
        "three biases": lambda file: file["layers"][1].update(size=5),
        "with the parts": lambda file: file["actions"].pop(),
        "it has no actions": lambda file: file.update(actions=None),
    }
    assert_refused(episode(networks.full_network(), "last", tmp_path)[0], edits, tmp_path)


def recalling_network(behavior):
    random = np.random.default_rng(0)
    inputs = inputs_for(behavior.observations)
    continuous, discrete = actions_for(behavior.actions, masked=False)
    gru = Gru(*(networks.weights(random, *shape) for shape in [(12, 5), (12, 4), (12,), (12,)]))
    layers = [networks.dense(random, sum(one.width for one in inputs), 5), gru, networks.dense(random, 4, 3)]
    return Network(inputs, layers, [discrete, replace(continuous, std=np.ones(1))])


def test_each_agent_plays_alone_with_a_memory_of_its_own_episode(tmp_path):
    agents = [{"script": "recaller", "stacked_observations": 2, "offset": offset} for offset in (0, 4)]
    expected = []
    state = None
    with bridge.Fleet(launch=stage(*agents)) as fleet:
        (behavior,) = fleet.simulators[0].spec.behaviors
        network = recalling_network(behavior)
        fleet.reset()
        for _ in range(3):
            action, state = network.bind(behavior)(fleet.requests().observations, state=state)
            expected.append(np.column_stack([action["continuous"], action["discrete"]]))
            fleet.step({"agent": action})
    write_weights(network, tmp_path / "weights.json")
    agents.append({**agents[0], "offset": 1, "sample_actions": True})
    players = [{**agent, "weights": str(tmp_path / "weights.json")} for agent in agents]
    lines = json_lines(stage(*players, flags=["--fixed-fps", "60", "--quit-after", "60"]))
    first, second, sampled = (
        [[*line["continuous"], line["discrete"]] for line in lines if line["offset"] == offset][:6]
        for offset in (0, 4, 1)
    )
    np.testing.assert_allclose(np.stack([first, second], axis=1), expected * 2, rtol=0, atol=1e-5)
    assert len({number for number, _ in sampled}) == 6
