"""What the add-on reads, sends and senses."""

import json
import struct

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

import bridge
from bridge.errors import InvalidValueError, SimulatorError, SimulatorExitedError
from bridge.protocol.generated import bridge_pb2 as pb
from tests.support.godot import ROOT, counter, godot, json_lines, stage
from tests.support.running import require_program

pytestmark = pytest.mark.heavy

FRAMES = ROOT / "tests" / "samples" / "frames"


def decode(paths):
    return json_lines(godot("--script", "tests/decode_frames.gd", "--", *paths))


def as_godot_holds_it(value):
    """Seeds are spelled out, and a tensor among plain values is a flat array."""
    if isinstance(value, list):
        return [as_godot_holds_it(item) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {"tensor"}:
        return {"tensor": {"values": value["tensor"]["values"]}}
    value = {key: as_godot_holds_it(item) for key, item in value.items()}
    for ids, seeds in (("ids", "seeds"), ("arenas", "arena_seeds")):
        if value.get(seeds) == []:
            value[seeds] = ["-1"] * len(value[ids])
    return value


def test_the_golden_frames_decode_as_frozen():
    paths = [path for path in sorted(FRAMES.glob("*.bin")) if not path.stem.startswith(("hello", "tick"))]
    assert len(paths) >= 19
    for path, found in zip(paths, decode(paths), strict=True):
        expected = as_godot_holds_it(json.loads(path.with_suffix(".json").read_text(encoding="utf-8")))
        for only_the_server_enforces in ("protocol_version", "max_agents", "max_nesting"):
            expected.pop(only_the_server_enforces, None)
        assert {key: found[key] for key in [*expected, "fault"]} == {**expected, "fault": ""}, path.stem


def test_a_frame_cut_short_is_a_fault_and_no_crash(tmp_path):
    for name in ("step-inline", "step-attachment"):
        (tmp_path / name).write_bytes((FRAMES / f"{name}.bin").read_bytes()[:-3])
    inline, attached = decode([tmp_path / "step-inline", tmp_path / "step-attachment"])
    assert "not protobuf" in inline["fault"]
    assert "do not agree" in attached["fault"]


def test_a_count_of_actions_that_are_not_there_is_a_fault(tmp_path):
    message = pb.ExchangeResponse(command={"step": {"actions": [{"count": 2**31}]}}).SerializeToString()
    (tmp_path / "step").write_bytes(struct.pack("<II", len(message), 0) + message)
    assert "are not 2147483648 rows" in decode([tmp_path / "step"])[0]["fault"]


def test_every_kind_of_space_makes_the_round_trip():
    envs = bridge.VectorEnv(launch=stage({"script": "echo"}, {"script": "echo"}), on_masked="pass")
    gears = spaces.Dict({"a/b": spaces.Discrete(3), "pair": spaces.MultiDiscrete([2, 4])})
    thrust = spaces.Box(-1, np.float32([[1, 2], [3, 4]]))
    assert envs.single_action_space == spaces.Dict(thrust=thrust, gears=gears, lamps=spaces.MultiBinary(3))
    envs.reset()
    envs.action_space.seed(0)
    for _ in range(5):
        actions = envs.action_space.sample()
        actions["thrust"] *= 10
        observations, *_, info = envs.step(actions)
        assert data_equivalence(observations["last"], actions, exact=True)
    masks = envs.fleet.snapshot().masks
    envs.close()
    assert observations["mixed"][1].tolist() == [1, 2, 3, 4, 5, 6, 7.5, 8]
    assert data_equivalence(observations["picture"][1], np.uint8([[[0, 1, 2], [253, 254, 255]]]), exact=True)
    assert masks["gears"]["a/b"].tolist() == [[1, 0, 1]] * 2
    assert masks["gears"]["pair"].tolist() == [[1, 1, 0, 1, 1, 1]] * 2
    assert (info["place"][1], info["word"][1], info["_word"].tolist()) == ([1, 2], "é", [False, True])
    assert (info["share"].tolist(), info["flag"].dtype) == ([1, 0.5], np.bool_)


def test_rays_and_areas_have_settled_by_the_first_observation():
    with bridge.Fleet(launch=stage({"script": "rays"})) as fleet:
        for gap in (4.0, 8.0, 4.0, 20.0):
            seen = fleet.reset(options={"gap": gap}).agents()[0].observations
            hit, miss = [1 - gap / 10, 0, 1] if gap < 10 else [0, 0, 0], [0, 0, 0]
            assert seen["flat"][0] == pytest.approx(miss + hit + miss + miss, abs=1e-3)
            assert seen["deep"][0] == pytest.approx(hit + miss + miss + miss, abs=1e-3)
            assert seen["state"][0] == (gap == 4)


def test_rays_and_areas_settle_in_no_time_too():
    with bridge.Fleet(launch=stage({"script": "rays"}), autoreset_mode="disabled") as fleet:
        fleet.reset(options={"gap": 20.0})
        for gap in (4.0, 8.0, 4.0):
            seen = fleet.reset_only(bridge.Selection({"agent": [0]}), options={"gap": gap}).agents()[0].observations
            assert (seen["flat"][0, 3], seen["deep"][0, 0]) == pytest.approx([1 - gap / 10] * 2, abs=1e-3)
            assert seen["state"][0] == (gap == 4)


def test_cameras_show_the_frame_that_just_ran():
    command = stage({"script": "cameras"}, headless=False, decision_period=1, settling_frames=1, window_speed=0)
    env = bridge.GymEnv(launch=[require_program("xvfb-run"), "--auto-servernum", *command], render_mode="rgb_array")
    for action in (None, 1, 0, 1, None, 1):
        observation = env.reset()[0] if action is None else env.step(action)[0]
        for picture in observation.values():
            assert (picture.shape, picture.dtype) == ((32, 48, 3), np.uint8)
            rows, columns = ((picture[..., 0] > 200) & (picture[..., 1] < 50)).nonzero()
            assert rows.max() < 16
            assert columns.min() > 24 if action else columns.max() < 24
    assert env.render().shape == (100, 160, 3)
    env.close()


@pytest.mark.parametrize(
    ("flaw", "error", "words"),
    [
        ("count", SimulatorError, r"/root/Stage/Node\d*: its _observe\(\) has 2 numbers, but its space has 5"),
        ("text", SimulatorError, "must hold only numbers"),
        ("script", SimulatorError, r"script error in _reward \(res://tests/counter.gd:\d+\): Out of bounds"),
        ("nan", InvalidValueError, "agent 0 .* reward"),
    ],
)
def test_a_broken_callback_is_an_error_and_a_reset_recovers(flaw, error, words):
    env = bridge.GymEnv(launch=stage(counter(flaw=flaw)))
    env.reset()
    with pytest.raises(error, match=words):
        env.step(1)
    env.reset()
    assert env.step(0)[1] == 4
    env.close()


def test_an_agent_with_no_slot_is_an_error():
    with bridge.Fleet(launch=stage(counter(flaw="crowd"), decision_period=20)) as fleet:
        fleet.reset()
        with pytest.raises(SimulatorError, match=r"no free slot .* raise its capacity"):
            fleet.step({"agent": [0]})


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([], "the scene has no EnvAgent"),
        ([counter(observation_size=0)], "observes nothing"),
        ([counter(), counter(continuous_actions=2)], "other spaces or masks than the first agent"),
        ([{"script": "cameras"}], "camera sensors see nothing with --headless"),
    ],
)
def test_a_scene_that_cannot_work_says_why_and_exits(nodes, words):
    with pytest.raises(SimulatorExitedError, match=words):
        bridge.Fleet(launch=stage(*nodes, menu_timeout=0))
