"""Version 2 of the weights file, its ONNX model, and runs' folders."""

import copy
import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces

import bridge
from bridge.errors import UsageError
from bridge.policies.by_behavior import BehaviorPolicies
from bridge.policies.exporting.export import export
from bridge.policies.formats.weights_file import weights_text, write_weights
from bridge.policies.keys import leaves_of, nest
from bridge.policies.layers import Layer
from bridge.policies.linear import LinearPolicy
from bridge.policies.run_folder import checkpoint_path, checkpoints
from bridge.protocol.spec import BehaviorSpec
from tests.policies import plain_reader
from tests.policies.networks import IMAGES, behavior_for, full_network, masks_for, observations_for
from tests.policies.test_export import OBSERVATIONS, SAMPLE
from tests.policies.test_network import perceptron
from tests.support.running import envbridge
from tests.support.seeded_worlds import Bird, Dice, rewards_of
from tests.support.systems import files_limited_to, needs_file_size_limit

SAMPLES = Path(__file__).parents[1] / "samples" / "export"
DOCUMENT = json.loads((SAMPLES / "weights-v2.json").read_text())
ROWS = 12


def random_steps(image="last"):
    random = np.random.default_rng(1)
    return [(observations_for(random, ROWS, image), masks_for(random, ROWS)) for _ in range(4)]


def play(path, steps, behavior):
    """For each step, the actions by key."""
    act = pickle.loads(pickle.dumps(bridge.load_policy(path))).bind(behavior)
    state = None
    played = []
    for observations, masks in steps:
        starts = {"episode_starts": np.full(len(masks["aim"]), state is None)} if path.suffix == ".onnx" else {}
        actions, state = act(observations, masks, state=state, **starts)
        played.append(leaves_of(actions))
    return played


def assert_alike(found, wanted):
    for found_step, wanted_step in zip(found, wanted, strict=True):
        assert found_step.keys() == wanted_step.keys()
        for key, column in wanted_step.items():
            np.testing.assert_allclose(np.ravel(found_step[key]), np.ravel(column), rtol=0, atol=1e-5)


def flat_row(batch, row):
    return {key: np.ravel(leaf[row]).tolist() for key, leaf in leaves_of(batch).items() if leaf is not None}


@pytest.mark.parametrize("image", IMAGES)
def test_a_reader_written_from_the_docs_agrees(tmp_path, image):
    write_weights(full_network(image=image), tmp_path / "policy.json")
    document = json.loads((tmp_path / "policy.json").read_text())
    steps = random_steps(image)
    played = play(tmp_path / "policy.json", steps, behavior_for(image))
    for row in range(ROWS):
        state = []
        found = [plain_reader.act(document, flat_row(seen, row), flat_row(masks, row), state) for seen, masks in steps]
        assert_alike(found, [flat_row(nest(actions), row) for actions in played])


def test_that_reader_agrees_on_version_1():
    document = json.loads(SAMPLE.read_text())
    found = [plain_reader.act(document, flat_row(OBSERVATIONS, row), {}, []) for row in range(3)]
    assert found == [{"": [0]}, {"": [2]}, {"": [1]}]


@pytest.mark.parametrize("float32", [False, True])
@pytest.mark.parametrize("image", IMAGES)
def test_the_onnx_model_acts_alike(tmp_path, caplog, image, float32):
    write_weights(full_network(image=image), tmp_path / "policy.json")
    assert export(tmp_path, tmp_path / "policy.onnx", float32=float32).largest_difference < 1e-5
    steps = random_steps(image)
    wanted = play(tmp_path / "policy.json", steps, behavior_for(image))
    for observations, _ in steps:
        enemies = observations["enemies"]
        enemies["items"]["place"][enemies["length"] == 0] = 3e38
    assert_alike(play(tmp_path / "policy.onnx", steps, behavior_for(image)), wanted)
    kinds = {constant.data_type for constant in onnx.load(tmp_path / "policy.onnx").graph.initializer}
    assert (onnx.TensorProto.DOUBLE in kinds) != float32
    assert not caplog.text


@pytest.mark.parametrize("name", ["weights-v2.json", "model-v2.onnx"])
def test_the_frozen_samples_of_version_2(name):
    recorded = json.loads((SAMPLES / "actions-v2.json").read_text())
    layout = behavior_for().observations
    steps = []
    for step in recorded:
        columns = [np.reshape(step["observation"][leaf.key], (1, *leaf.shape)) for leaf in layout.leaves]
        masks = {key: np.int8([mask]) for key, mask in step["masks"].items()}
        steps.append((layout.nest(columns), {"aim": masks["/aim"], "drive": (None, masks["/drive/1"])}))
        steps[-1][1].update(buttons=None, gear=None)
    assert_alike(play(SAMPLES / name, steps, behavior_for()), [step["action"] for step in recorded])


def test_the_frozen_sample_with_behaviors():
    policy = bridge.load_policy(SAMPLES / "behaviors-v2.json")
    assert policy.networks["agent"](np.zeros((1, 2))).tolist() == [2]
    assert policy.networks["bird"](np.zeros(1, int)).tolist() == [1]


def test_the_frozen_onnx_model_of_version_1():
    observations = {**OBSERVATIONS, "gear": OBSERVATIONS["gear"][:, None]}
    assert bridge.load_policy(SAMPLES / "model-v1.onnx")(observations).tolist() == [0, 2, 1]


def test_version_1_is_written_wherever_it_is_enough():
    def version(seen, done):
        return json.loads(weights_text(perceptron(BehaviorSpec("agent", seen, done, 1))))["version"]

    box = spaces.Box(-1, 1, (2,))
    assert version(spaces.Dict(a=box, b=spaces.Discrete(2)), spaces.MultiDiscrete([2, 3])) == 1
    assert version(box, spaces.Dict(a=box)) == 2
    assert version(box, spaces.Box(0, 5, (2,), np.int64)) == 2
    assert version(bridge.EntityList(box, 2), box) == 2


@pytest.mark.parametrize("name", ["policy.json", "policy.onnx"])
def test_missing_masks_and_other_bounds_get_one_warning_each(tmp_path, caplog, name):
    write_weights(full_network(memory=False), tmp_path / "policy.json")
    export(tmp_path, tmp_path / "policy.onnx")
    policy = bridge.load_policy(tmp_path / name)
    for _ in range(2):
        assert policy(observations_for(np.random.default_rng(0), 3))["drive"]["0"].shape == (3, 2)
    assert len(caplog.messages) == 1
    assert "No action masks reach" in caplog.text
    behavior = behavior_for()
    wider = spaces.Dict({**behavior.action_space.spaces, "gear": spaces.Box(-1, 5, (1,), np.int64)})
    policy.bind(replace(behavior, action_space=wider))
    assert len(caplog.messages) == 2
    assert "bounds of the action '/gear' are [-1.] to [5.]" in caplog.text


def test_an_onnx_model_of_a_later_version_is_refused(tmp_path):
    model = onnx.load(SAMPLES / "model-v2.onnx")
    onnx.helper.set_model_props(model, {"envbridge_format": "3"})
    onnx.save(model, tmp_path / "later.onnx")
    with pytest.raises(UsageError, match=r"later\.onnx: it has format version 3"):
        bridge.load_policy(tmp_path / "later.onnx")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["inputs", 2, "shape"], [7], r"inputs\[2\].shape must be 2 or 3 lengths"),
        (["inputs", 2, "shape"], [10**6, 10**6, 2], "at most 16777216 values"),
        (["inputs", 2, "channels_first"], 1, "must be true or false"),
        (["inputs", 2, "convolutions", 0, "padding"], 10**9, r"inputs\[2\].convolutions\[0\].padding must be less"),
        (["inputs", 2, "convolutions", 0, "stride"], 99, r"convolutions\[1\].weights must be kernels that fit"),
        (["inputs", 2, "convolutions", 1, "weights"], [[[[1]]]], "some by 3 by some by some numbers"),
        (["inputs", 3, "inputs", 0, "kind"], "entities", r"inputs\[3\].inputs\[0\].kind must be one of"),
        (["inputs", 3, "layers", 0, "kind"], "gru", r"inputs\[3\].layers\[0\].kind must be one of"),
        (["inputs", 3, "pools"], [["max"]], "pools must be a list of some of"),
        (["inputs", 3, "limit"], 10**12, "limit must be at most"),
        (["layers", 1, "size"], 5, r"layers\[1\].input_weights must be 15 by 8 numbers"),
        (["actions", 1, "key"], "/drive", "the actions '/drive' and '/drive/0' overlap"),
        (["actions", 2, "std"], [1, -1], r"actions\[2\].std must be at least 0"),
        (["behaviors"], {"red": {}}, r"behaviors\['red'\].inputs must be a list"),
    ],
)
def test_a_bad_file_is_refused_by_field(tmp_path, place, value, message):
    document = copy.deepcopy(DOCUMENT)
    level = document
    for name in place[:-1]:
        level = level[name]
    level[place[-1]] = value
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match=f"bad.json: .*{message}"):
        bridge.load_policy(tmp_path / "bad.json")


@pytest.mark.parametrize("name", ["weights-v2.json", "model-v2.onnx"])
def test_a_file_that_was_cut_short_is_refused_by_name(tmp_path, name):
    contents = (SAMPLES / name).read_bytes()
    for length in (0, 1, 100, len(contents) // 2):
        (tmp_path / name).write_bytes(contents[:length])
        with pytest.raises(UsageError, match=f"cannot load the policy .*{name}"):
            bridge.load_policy(tmp_path / name)


def always(choice, behavior):
    network = perceptron(BehaviorSpec("any", behavior.observation_space, behavior.action_space, 1))
    weights = np.zeros_like(network.layers[0].weights)
    return replace(network, layers=[Layer(weights, np.eye(len(weights))[choice])])


def test_a_run_plays_each_behaviors_own_network(server, serve, tmp_path):
    bird = Bird()
    world = Dice(2)
    world.behaviors = [bird, world]
    serve(world)
    write_weights(BehaviorPolicies({"agent": always(2, Dice), "bird": always(1, Bird)}), tmp_path / "policy.json")
    evaluation = bridge.evaluate(tmp_path, server, episodes=3, score="agent")
    assert [episode.return_ for episode in evaluation.episodes] == [sum(rewards_of(seed, 2)) for seed in range(3)]
    assert set(bird.actions) == {1}
    write_weights(BehaviorPolicies({"agent": always(2, Dice)}), tmp_path / "policy.json")
    with pytest.raises(UsageError, match=r"trained for the behaviors \['agent'\], and not for 'bird'"):
        bridge.evaluate(tmp_path, server, episodes=1, score="agent")


def test_a_folder_stands_for_its_one_policy(tmp_path):
    with pytest.raises(UsageError, match="is not a training run's"):
        bridge.load_policy(tmp_path)
    LinearPolicy(np.full((1, 1), 3), np.zeros(1), np.ones(1)).save(tmp_path / "policy.npz")
    assert bridge.load_policy(tmp_path)(np.ones((1, 1))) == 3
    assert checkpoints(tmp_path) == []
    for steps in (10**13, 20, 3):
        write_weights(always(0, Bird), checkpoint_path(tmp_path, steps))
    assert [int(path.stem) for path in checkpoints(tmp_path)] == [3, 20, 10**13]
    write_weights(always(0, Bird), tmp_path / "policy.json")
    with pytest.raises(UsageError, match=r"has policy\.json and policy\.npz; name the one"):
        bridge.load_policy(tmp_path)


@pytest.fixture
def run(tmp_path):
    networks = {"bird": always(1, Bird), "../red team": full_network()}
    write_weights(BehaviorPolicies(networks), tmp_path / "run" / "policy.json")
    return tmp_path / "run"


def test_the_command_writes_a_file_for_each_behavior(run, tmp_path):
    result = envbridge("export", "run", "out/game.onnx", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(os.listdir(tmp_path / "out")) == ["game...%2Fred%20team.onnx", "game.bird.onnx"]
    assert result.stdout.count(f"Wrote out{os.sep}game.") == 2
    session = onnxruntime.InferenceSession(tmp_path / "out" / "game.bird.onnx")
    assert session.run(["action"], {"observation": np.zeros(2, np.int64)})[0].tolist() == [1, 1]


def test_one_behavior_is_exported_by_name_in_the_oldest_version(run, tmp_path):
    export(run, tmp_path / "bird.json", behavior="bird")
    assert json.loads((tmp_path / "bird.json").read_text())["version"] == 1
    with pytest.raises(UsageError, match="and not for 'fish'"):
        export(run, tmp_path / "fish.json", behavior="fish")
    with pytest.raises(UsageError, match="only one network"):
        export(tmp_path / "bird.json", tmp_path / "fish.json", behavior="fish")
    with pytest.raises(UsageError, match="would overwrite"):
        export(run, run / "policy.json", behavior="bird")


@needs_file_size_limit
def test_a_full_disk_names_the_file_and_leaves_none_of_the_behaviors(run, tmp_path):
    with files_limited_to(5000), pytest.raises(UsageError, match=r"cannot write .*red%20team\.json: File too large"):
        export(run, tmp_path / "out" / "game.json")
    assert os.listdir(tmp_path / "out") == []
