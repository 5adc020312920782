"""Exports that need no torch, and the weights file."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import bridge
from bridge.errors import UsageError
from bridge.policies.exporting.export import export
from bridge.policies.formats.weights_file import read_weights, write_weights
from bridge.policies.linear import LinearPolicy
from tests.support.running import envbridge
from tests.support.tasks import Homing

SAMPLE = Path(__file__).parents[1] / "samples" / "training" / "weights-v1.json"
DOCUMENT = json.loads(SAMPLE.read_text())
OBSERVATIONS = {"position": np.array([[4.5, 0], [-99, 1], [0.5, -3]], np.float32), "gear": np.array([0, 1, 1])}


def saved(folder, **changes):
    path = folder / "weights.json"
    path.write_text(json.dumps({**DOCUMENT, **changes}))
    return path


def run_onnx(path, **feed):
    return onnxruntime.InferenceSession(path).run(["action"], feed)[0]


@pytest.fixture
def linear(tmp_path):
    random = np.random.default_rng(0)
    policy = LinearPolicy(random.normal(size=(3, 5)), random.normal(size=5), np.array([0.5, 1, 2, np.inf, 3]))
    policy.save(tmp_path / "linear.npz")
    return policy


@pytest.mark.parametrize(("flags", "dtype"), [([], np.float64), (["--float32"], np.float32)])
def test_a_linear_policy_acts_alike_in_onnx(tmp_path, linear, flags, dtype):
    result = envbridge("export", "linear.npz", "linear.onnx", *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    observations = np.random.default_rng(1).normal(size=(500, 5)).astype(dtype)
    actions = run_onnx(tmp_path / "linear.onnx", observation=observations)
    np.testing.assert_allclose(actions, linear(observations), rtol=0, atol=1e-5)
    kinds = {constant.data_type for constant in onnx.load(tmp_path / "linear.onnx").graph.initializer}
    assert (onnx.TensorProto.DOUBLE in kinds) == (dtype is np.float64)


def test_a_linear_policy_acts_alike_as_a_weights_file(tmp_path, linear):
    export(tmp_path / "linear.npz", tmp_path / "linear.json")
    observations = np.random.default_rng(1).normal(size=(500, 5))
    np.testing.assert_allclose(read_weights(tmp_path / "linear.json")(observations), linear(observations), atol=1e-12)


def test_an_export_that_would_act_differently_is_not_written(tmp_path):
    LinearPolicy(np.ones((1, 1)), np.array([1e6]), np.array([1e-3])).save(tmp_path / "fine.npz")
    with pytest.raises(UsageError, match="float32 is too coarse"):
        export(tmp_path / "fine.npz", tmp_path / "fine.onnx", float32=True)
    assert not (tmp_path / "fine.onnx").exists()
    assert export(tmp_path / "fine.npz", tmp_path / "fine.onnx").largest_difference < 1e-9


def test_the_frozen_weights_file_is_the_documented_one_and_acts_as_worked_out_by_hand():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "policy-files.md").read_text()
    assert json.loads(page.split("```json")[1].split("```")[0]) == DOCUMENT
    policy = pickle.loads(pickle.dumps(bridge.load_policy(SAMPLE)))
    assert policy(OBSERVATIONS).tolist() == [0, 2, 1]
    assert policy(OBSERVATIONS, np.array([[0, 1, 1], [1, 1, 0], [1, 0, 0]], np.int8)).tolist() == [1, 1, 0]


HIDDEN = np.tanh([[2.5, 0.1], [-10.5, -0.65], [-0.5, 3.35]])
OUTPUTS = np.column_stack([HIDDEN, 0.2 - HIDDEN.sum(axis=1)])


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ({"kind": "numbers", "shape": [3], "low": None, "high": None}, OUTPUTS),
        ({"kind": "numbers", "shape": [3, 1], "low": [0, -1, 0], "high": [0.5] * 3}, OUTPUTS.clip([0, -1, 0], 0.5)),
        ({"kind": "flags", "shape": [3]}, OUTPUTS > 0),
        ({"kind": "choices", "shape": [2], "sizes": [2, 1], "starts": [-1, 7]}, [[-1, 7], [0, 7], [0, 7]]),
    ],
)
def test_every_kind_of_action_survives_rewriting_and_onnx(tmp_path, action, expected):
    write_weights(read_weights(saved(tmp_path, action=action)), tmp_path / "again.json")
    export(tmp_path / "again.json", tmp_path / "policy.onnx")
    feed = {"observation/position": OBSERVATIONS["position"], "observation/gear": OBSERVATIONS["gear"][:, None]}
    for actions in (read_weights(tmp_path / "again.json")(OBSERVATIONS), run_onnx(tmp_path / "policy.onnx", **feed)):
        np.testing.assert_allclose(actions, np.reshape(expected, (3, *action["shape"])), atol=1e-12)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], 3, "version 3, and this envbridge reads up to 2"),
        (["format"], "onnx", "format must be one of"),
        (["inputs"], [], "inputs must be a list that is not empty"),
        (["inputs", 0, "key"], "position", r"inputs\[0\].key must be a JSON Pointer"),
        (["inputs", 0, "std"], [1, 0], r"inputs\[0\].std must be above 0"),
        (["inputs", 0, "mean"], [1, float("nan")], r"inputs\[0\].mean must be 2 numbers"),
        (["inputs", 0, "mean"], [1, "2"], r"inputs\[0\].mean must be 2 numbers"),
        (["inputs", 1, "sizes"], [10**12], r"layers\[0\].weights must be some by 1000000000002 numbers"),
        (["inputs", 1, "sizes"], [1.5], r"inputs\[1\].sizes must be whole"),
        (["layers", 0, "weights", 1], [1], r"layers\[0\].weights must be some by 4 numbers"),
        (["layers", 1, "activation"], "gelu", r"layers\[1\].activation must be one of"),
        (["action"], None, "action must be an object"),
        (["action", "sizes"], [4], "the last layer has 3 outputs, but the action needs 4"),
    ],
)
def test_a_bad_weights_file_is_refused_by_field(tmp_path, place, value, message):
    document = level = copy.deepcopy(DOCUMENT)
    for name in place[:-1]:
        level = level[name]
    level[place[-1]] = value
    with pytest.raises(UsageError, match=message):
        bridge.load_policy(saved(tmp_path, **document))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_weights_file_saved_by_a_windows_editor_reads_alike(tmp_path, encoding):
    (tmp_path / "edited.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert read_weights(tmp_path / "edited.json")(OBSERVATIONS).tolist() == [0, 2, 1]


def test_a_weights_file_for_other_spaces_is_refused(server, serve):
    serve(Homing())
    with pytest.raises(UsageError, match=r"does not fit.*'/position': '2 numbers'.*'': '1 numbers'"):
        bridge.evaluate(SAMPLE, server, episodes=1)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("weights.json", "policy.txt", "must end in .onnx"),
        ("weights.json", "weights.json", "would overwrite"),
        ("policy.onnx", "policy.json", "only a .npz, .zip or .json"),
        ("absent.npz", "policy.onnx", "(Errno|WinError) 2"),
    ],
)
def test_bad_names_are_refused(tmp_path, source, target, message):
    saved(tmp_path)
    with pytest.raises(UsageError, match=message):
        export(tmp_path / source, tmp_path / target)
    assert [path.name for path in tmp_path.iterdir()] == ["weights.json"]
