import pickle
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces

import bridge
from bridge.errors import UsageError
from bridge.policies.actions import ChoicesAction, NumbersAction
from bridge.policies.exporting.export import export
from bridge.policies.formats.weights_file import weights_text
from bridge.policies.inputs import EntitiesInput, NumbersInput
from bridge.policies.layers import Gru
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec
from tests.policies.networks import FLOAT32, camera, dense, full_network, weights

SEEN = {
    "obs_0": spaces.Box(0, 255, (7, 6, 2), np.uint8),
    "obs_1": bridge.EntityList(spaces.Box(-9, 9, (2,)), 4),
    "obs_2": spaces.Box(-9, 9, (3,)),
}
DONE = {"continuous": spaces.Box(-1, 1, (2,)), "discrete": spaces.MultiDiscrete([3, 2])}
BEHAVIOR = BehaviorSpec("Striker", spaces.Dict(SEEN), spaces.Dict(DONE), 1, has_masks=True)


def unity_network():
    random = np.random.default_rng(0)
    item = NumbersInput("", (2,), FLOAT32, np.array([0.5, -1]), np.array([2, 0.5]))
    # Not in the sensors' order.
    inputs = [
        NumbersInput("/obs_2", (3,), FLOAT32, random.normal(size=3), random.uniform(0.5, 2, 3), clip=1.5),
        replace(camera(random, "last"), key="/obs_0"),
        EntitiesInput("/obs_1", 4, [item], [dense(random, 2, 3)], ("mean", "max", "sum")),
    ]
    actions = [
        NumbersAction((2,), (-np.ones(2), np.ones(2)), key="/continuous"),
        ChoicesAction((2,), np.array([3, 2]), np.zeros(2, int), masked=True, key="/discrete"),
    ]
    gru = Gru(weights(random, 18, 8), weights(random, 18, 6), weights(random, 18), weights(random, 18))
    return Network(inputs, [dense(random, 16, 8), gru, dense(random, 6, 7, "identity")], actions)


def exported(network, folder):
    (folder / "policy.json").write_text(weights_text(network), encoding="utf-8")
    export(folder, folder / "model.onnx", for_unity=True)
    return folder / "model.onnx"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(unity_network(), tmp_path_factory.mktemp("unity"))


def batch(random, rows=16):
    lengths = random.integers(5, size=rows)
    items = np.float32(random.normal(size=(rows, 4, 2)) * (np.arange(4) < lengths[:, None])[:, :, None])
    observations = {
        "obs_0": random.integers(256, size=(rows, 7, 6, 2), dtype=np.uint8),
        "obs_1": {"items": items, "length": lengths},
        "obs_2": np.float32(random.normal(size=(rows, 3))),
    }
    masks = np.hstack([np.arange(size) != random.integers(size, size=(rows, 1)) for size in (3, 2)])
    return observations, {"continuous": None, "discrete": masks.astype(np.int8)}


def test_the_signature_is_that_of_ml_agents_own_exports(model):
    """These are what mlagents 1.1.0 writes for such a behavior."""
    session = onnxruntime.InferenceSession(model)
    assert [(one.name, one.type, one.shape) for one in session.get_inputs()] == [
        ("obs_0", "tensor(float)", ["batch", 2, 7, 6]),
        ("obs_1", "tensor(float)", ["batch", 4, 2]),
        ("obs_2", "tensor(float)", ["batch", 3]),
        ("action_masks", "tensor(float)", ["batch", 5]),
        ("recurrent_in", "tensor(float)", ["batch", 1, 6]),
    ]
    assert [(one.name, one.type, one.shape) for one in session.get_outputs()] == [
        ("version_number", "tensor(float)", [1]),
        ("memory_size", "tensor(float)", [1]),
        ("continuous_actions", "tensor(float)", ["batch", 2]),
        ("continuous_action_output_shape", "tensor(float)", [1]),
        ("deterministic_continuous_actions", "tensor(float)", ["batch", 2]),
        ("discrete_actions", "tensor(int64)", ["batch", 2]),
        ("discrete_action_output_shape", "tensor(float)", [1, 2]),
        ("deterministic_discrete_actions", "tensor(int64)", ["batch", 2]),
        ("recurrent_out", "tensor(float)", ["batch", 1, 6]),
    ]
    assert [one.version for one in onnx.load(model).opset_import] == [9]


def test_fed_as_unity_feeds_it_the_export_acts_as_the_network_does(model):
    session = onnxruntime.InferenceSession(model)
    random = np.random.default_rng(1)
    state = None
    memory = np.zeros((16, 1, 6), np.float32)
    for _ in range(3):
        observations, masks = batch(random)
        (continuous, discrete), state = unity_network().act(observations, masks, state)
        feed = {
            "obs_0": np.float32(observations["obs_0"].transpose(0, 3, 1, 2) / 255),
            "obs_1": observations["obs_1"]["items"],
            "obs_2": observations["obs_2"],
            "action_masks": np.float32(masks["discrete"]),
            "recurrent_in": memory,
        }
        version, size, numbers, count, same_numbers, choices, branches, same_choices, memory = session.run(None, feed)
        assert [one.tolist() for one in (version, size, count, branches)] == [[3], [6], [2], [[3, 2]]]
        np.testing.assert_allclose([numbers, same_numbers], [continuous] * 2, atol=1e-5)
        np.testing.assert_array_equal([choices, same_choices], [discrete] * 2)


def test_a_model_for_unity_loads_as_a_policy(model):
    loaded = pickle.loads(pickle.dumps(bridge.load_policy(model))).bind(BEHAVIOR)
    original = unity_network().bind(BEHAVIOR)
    random = np.random.default_rng(2)
    state = own_state = None
    for _ in range(3):
        observations, masks = batch(random)
        wanted, state = original(observations, masks, state)
        found, own_state = loaded(observations, masks, own_state)
        np.testing.assert_allclose(found["continuous"], wanted["continuous"], atol=1e-5)
        np.testing.assert_array_equal(found["discrete"], wanted["discrete"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observation_space": SEEN["obs_2"]}, r"has the sensors .* but the simulator has \{'obs_0': \(3,\)\}"),
        ({"action_space": spaces.Discrete(5)}, r"2 continuous actions and the discrete branches \[3, 2\]"),
    ],
)
def test_a_model_for_other_spaces_is_refused(model, change, message):
    with pytest.raises(UsageError, match=message):
        bridge.load_policy(model).bind(replace(BEHAVIOR, **change))


def test_a_model_with_no_deterministic_outputs_is_run_on_its_others(model, tmp_path):
    older = onnx.load(model)
    for output in [one for one in older.graph.output if one.name.startswith("deterministic")]:
        older.graph.output.remove(output)
    onnx.save(older, tmp_path / "older.onnx")
    observations, masks = batch(np.random.default_rng(3))
    wanted, _ = unity_network().bind(BEHAVIOR)(observations, masks, None)
    found, _ = bridge.load_policy(tmp_path / "older.onnx").bind(BEHAVIOR)(observations, masks, None)
    np.testing.assert_array_equal(found["discrete"], wanted["discrete"])


def test_an_older_model_is_refused(model, tmp_path):
    older = onnx.load(model)
    (maker,) = [node for node in older.graph.node if "version_number" in node.output]
    (constant,) = [one for one in older.graph.initializer if one.name == maker.input[0]]
    constant.raw_data = np.float32(2).tobytes()
    onnx.save(older, tmp_path / "older.onnx")
    with pytest.raises(UsageError, match="ML-Agents model of version 2"):
        bridge.load_policy(tmp_path / "older.onnx")


def test_what_unity_lacks_is_refused(tmp_path):
    with pytest.raises(UsageError, match="the policy's action '/aim' is choices among"):
        exported(full_network(), tmp_path)
    with pytest.raises(UsageError, match=r"must end in \.onnx"):
        export(tmp_path, tmp_path / "model.json", for_unity=True)
