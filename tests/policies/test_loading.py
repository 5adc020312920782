"""Loading policies, and what they are given."""

import copy
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from gymnasium import spaces

import bridge
from bridge import errors
from bridge.policies import linear
from bridge.policies.linear import LinearPolicy
from bridge.protocol.spec import BehaviorSpec
from tests.support.gym_envs import Camera
from tests.support.seeded_worlds import Dice, broken, length_of, ones, rewards_of

SAMPLES = Path(__file__).parent.parent / "samples" / "evaluation"


def save_as_ars(path, *items):
    held = np.empty(len(items), object)
    for index, item in enumerate(items):
        held[index] = item
    np.savez(path, held)
    return path


def test_a_linear_policy_is_saved_with_no_pickle(tmp_path):
    random = np.random.default_rng(0)
    policy = LinearPolicy(random.normal(size=(6, 17)), random.normal(size=17), random.uniform(1, 2, 17))
    policy.save(path := tmp_path / "new" / "policy.npz")
    observations = random.normal(size=(33, 17))
    expected = [policy.weights @ ((row - policy.mean) / policy.std) for row in observations]
    assert np.array_equal(bridge.load_policy(path)(observations), expected)
    assert os.listdir(path.parent) == ["policy.npz"]
    with np.load(path, allow_pickle=False) as archive:
        assert dict(archive)["version"] == 1


def test_a_policy_that_cannot_be_saved_leaves_the_old_file(tmp_path, monkeypatch):
    (policy := LinearPolicy(np.ones((1, 1)), np.zeros(1), np.ones(1))).save(path := tmp_path / "policy.npz")
    with pytest.raises(errors.UsageError, match="must be finite"):
        LinearPolicy(np.full((1, 1), np.nan), np.zeros(1), np.ones(1)).save(path)
    monkeypatch.setattr(os, "fsync", lambda _: os.stat(tmp_path / "absent"))
    with pytest.raises(errors.UsageError, match="cannot write"):
        policy.save(path)
    assert (os.listdir(tmp_path), bridge.load_policy(path).weights.tolist()) == (["policy.npz"], [[1]])


def test_the_draft_of_a_killed_writer_is_removed_once_it_is_old(tmp_path):
    abandoned, fresh, users = (tmp_path / name for name in (f".{'a' * 32}.part", f".{'b' * 32}.part", ".mine.part"))
    for path in (abandoned, fresh, users):
        path.touch()
    for path in (abandoned, users):
        os.utime(path, (0, 0))
    LinearPolicy(np.ones((1, 1)), np.zeros(1), np.ones(1)).save(tmp_path / "policy.npz")
    assert set(tmp_path.iterdir()) == {fresh, users, tmp_path / "policy.npz"}


def test_the_frozen_linear_policy():
    assert bridge.load_policy(SAMPLES / "linear-v1.npz")(np.array([[3.0, 10.0]])).tolist() == [[5, 11, -1]]


@pytest.mark.parametrize(
    "weights", [np.arange(6.0).reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3), ">f4")], ids=["C", "F"]
)
@pytest.mark.parametrize(("mean", "std"), [(1, 2.0), (np.float64(1), np.int32(2)), (np.ones(3), np.full(3, 2.0))])
def test_the_files_of_the_original_ars_code(tmp_path, weights, mean, std):
    policy = bridge.load_policy(save_as_ars(tmp_path / "ars.npz", weights, mean, std))
    assert policy(np.array([[3.0, 5.0, 7.0]])).tolist() == [[8, 26]]


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_file_that_tries_to_run_code_is_refused(tmp_path):
    trap = MakesFolder(proof := tmp_path / "ran")
    save_as_ars(tmp_path / "ars.npz", np.ones((1, 1)), trap, 1)
    np.savez(tmp_path / "ours.npz", format="envbridge-linear", version=1, weights=np.array([trap]), mean=0, std=1)
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(trap))
    for name, problem in [("ars", r"would run \w+\.mkdir"), ("ours", "allow_pickle=False"), ("bare", "not a zip")]:
        with pytest.raises(errors.UsageError, match=problem):
            bridge.load_policy(tmp_path / f"{name}.npz")
    assert not proof.exists()
    # The trap is real.
    with np.load(tmp_path / "ars.npz", allow_pickle=True) as archive:
        archive["arr_0"]
    assert proof.exists()


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda path: None, "(Errno|WinError) 2"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "not a zip file"),
        (lambda path: np.savez(path, weights=np.ones(2)), r"\['weights'\], which is not a linear policy"),
        (lambda path: np.savez(path, np.ones(2)), "plain array"),
        (lambda path: np.savez(path, format="envbridge-linear", version=2), "version 2.*up to 1"),
        (lambda path: save_as_ars(path, np.ones((2, 3)), np.ones(2), 1), r"\(2, 3\), a mean of \(2,\)"),
        (lambda path: save_as_ars(path, np.ones((2, 3)), 0, 0), "std above 0"),
        (lambda path: save_as_ars(path, np.ones((2, 3)), 0), "not 2 arrays"),
        (lambda path: save_as_ars(path, np.ones((2, 3), object), 0, 1), "not of numbers"),
        (lambda path: save_as_ars(path, np.ones((2, 3)), {}, 1), "holds a dict"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, write, problem):
    write(tmp_path / "policy.npz")
    with pytest.raises(errors.UsageError, match=f"policy.npz: .*{problem}"):
        bridge.load_policy(tmp_path / "policy.npz")


def test_a_file_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "MAX_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "large.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("arr_0.npy", bytes(2**20 + 1))
    with pytest.raises(errors.UsageError, match="limit of 1 MiB"):
        bridge.load_policy(tmp_path / "large.npz")


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("model.pt", "is not a policy; give a .npz"),
        ("no_such_module:act", "No module named 'no_such_module'"),
        ("os:no_such_name", "no attribute 'no_such_name'"),
        ("os:sep", "it is a str"),
    ],
)
def test_a_bad_name_is_refused(name, problem):
    with pytest.raises(errors.UsageError, match=problem):
        bridge.load_policy(name)


def test_a_class_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "my_bot.py").write_text("class Bot:\n    def __call__(self, observations):\n        return 7\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    assert bridge.load_policy("my_bot:Bot")(None) == bridge.load_policy("my_bot.py:Bot")(None) == 7


def test_a_linear_policy_picks_the_best_allowed_choice():
    behavior = BehaviorSpec("agent", spaces.Box(0, 1, (1,)), spaces.Discrete(3, start=5), 1, True)
    act = LinearPolicy(np.array([[1.0], [3.0], [2.0]]), np.zeros(1), np.ones(1)).bind(behavior)
    assert act(np.ones((2, 1)), np.array([[1, 1, 1], [1, 0, 1]], np.int8)).tolist() == [6, 7]


@pytest.mark.parametrize("role", ["policy", "baseline"])
def test_a_policy_that_does_not_fit_is_refused_at_once_with_both_shapes(server, serve, role):
    world, misfit = serve(Dice()), LinearPolicy(np.ones((6, 17)), np.zeros(17), np.ones(17))
    with pytest.raises(errors.UsageError, match=r"\(17,\) to actions of shape \(6,\).*\(2,\).*Discrete\(3\)"):
        bridge.evaluate(**{"policy": ones, role: misfit}, server=server, episodes=1)
    assert not world.played


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        (broken, r"(?s)the policy raised ValueError.*observations of shape \(2, 2\)"),
        (lambda seen: np.ones((len(seen), 4), int), r"shape \(2, 4\), not \(agents\)"),
        (lambda seen: np.ones(4, int), "gave 4 actions for 2 observations"),
    ],
)
def test_a_callable_that_does_not_fit_is_refused_in_its_first_call(server, serve, policy, problem):
    serve(Dice(4))
    with pytest.raises(errors.UsageError, match=problem):
        bridge.evaluate(policy, server, episodes=2)


@pytest.mark.parametrize("max_batch", [None, 1])
def test_recurrent_state_follows_its_agent_and_starts_afresh(server, serve, max_batch):
    serve(Dice(3))
    serve(Dice(2))
    sizes = set()

    def counting(observations, state, episode_starts):
        state = np.zeros(len(observations)) if state is None else state
        assert np.array_equal(state, observations[:, 1])
        assert np.array_equal(episode_starts, state == 0)
        sizes.add(len(state))
        return ones(observations), state + 1

    assert bridge.evaluate(counting, server, episodes=20, max_batch=max_batch).env_steps == sum(
        map(length_of, range(20))
    )
    assert (sizes == {1}) == (max_batch == 1)


def test_random_samples_any_space_evenly_within_masks():
    space = copy.deepcopy(Camera().observation_space)
    act = bridge.load_policy("random").bind(behavior := BehaviorSpec("agent", space, space, 1))
    columns = behavior.actions.columns(act(None, None, np.arange(5)), 5, "the action")
    assert all(behavior.actions.row(columns, row)["grid"] in space["grid"] for row in range(5))
    act = bridge.load_policy("random").bind(BehaviorSpec("agent", space, spaces.MultiDiscrete([3, 2]), 1, True))
    actions = act(None, np.tile([1, 0, 1, 0, 1], (1000, 1)), np.arange(1000))
    assert (set(actions[:, 0]), set(actions[:, 1])) == ({0, 2}, {1})
    assert 450 < np.count_nonzero(actions[:, 0]) < 550


def test_random_samples_irregular_spaces():
    space = spaces.Dict(path=spaces.Sequence(spaces.Discrete(3)), word=spaces.Text(5))
    act = bridge.load_policy("random").bind(BehaviorSpec("agent", space, space, 1))
    actions = act(None, None, np.array([1, 2, 1]))
    assert all({name: part[row] for name, part in actions.items()} in space for row in range(3))
    assert actions["path"][0] == actions["path"][2]


def save_onnx(folder, graph, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    onnx.save(model, folder / "policy.onnx", **options)
    return folder / "policy.onnx"


BEST_OF = """
g (float[{rows}, {size}] x) => (int64[{rows}] y) <float[3] bias = {{0, 1, 0}}> {{
    total = ReduceMean <axes = [1]> (x)
    scores = Add (total, bias)
    y = ArgMax <axis = 1, keepdims = 0> (scores)
}}"""


@pytest.mark.parametrize("rows", ["N", 1])
def test_onnx_with_any_names_and_an_open_or_fixed_batch(server, serve, tmp_path, rows):
    serve(Dice(3))
    policy = pickle.loads(pickle.dumps(bridge.load_policy(save_onnx(tmp_path, BEST_OF.format(rows=rows, size=2)))))
    assert [one.return_ for one in bridge.evaluate(policy, server, episodes=5).episodes] == [
        sum(rewards_of(seed)) for seed in range(5)
    ]
    assert policy(np.zeros((2, 2))).tolist() == [1, 1]


def test_onnx_with_recurrent_state(server, serve, tmp_path):
    graph = """
    g (double[N, 2] observation, int64[N] state_in) => (int64[N] action, int64[N] state_out)
    <int64 one = {1}, int64 three = {3}> {
        action = Mod (state_in, three)
        state_out = Add (state_in, one)
    }"""
    serve(Dice(2))
    for episode in bridge.evaluate(save_onnx(tmp_path, graph), server, episodes=5, trajectories=True).episodes:
        assert episode.trajectories["agent"].actions[""].tolist() == [step % 3 for step in range(episode.length)]


def test_onnx_with_named_leaves_and_a_mask(tmp_path):
    graph = """
    g (int8[N, 3] action_mask, float[N, 3] "observation/b", float[N, 1] "observation/a") => (int64[N] action) {
        allowed = Cast <to = 1> (action_mask)
        scaled = Mul ("observation/b", "observation/a")
        scores = Mul (scaled, allowed)
        action = ArgMax <axis = 1, keepdims = 0> (scores)
    }"""
    policy = bridge.load_policy(save_onnx(tmp_path, graph))
    seen = spaces.Dict(a=spaces.Box(0, 9, (1,)), b=spaces.Box(0, 9, (3,)))
    act, observations = policy.bind(BehaviorSpec("agent", seen, spaces.Discrete(3), 1)), {"a": [[1]], "b": [[1, 3, 2]]}
    for masks, best in [(None, 1), (np.array([[1, 0, 1]]), 2)]:
        assert act(observations, masks, np.ones(1, bool), None)[0] == policy(observations, masks) == [best]
    with pytest.raises(errors.UsageError, match=r"masks of shape \['N', 3\], but the simulator has 4 choices"):
        policy.bind(BehaviorSpec("agent", seen, spaces.Discrete(4), 1))


def test_onnx_outputs_that_are_named_as_parts_are_never_taken_for_the_whole_action(tmp_path):
    graph = """
    g (float[N, 1] x) => (float[N, 1] value, float[N, 1] "action/turn") {
        value = Neg (x)
        "action/turn" = Identity (x)
    }"""
    policy = bridge.load_policy(save_onnx(tmp_path, graph))
    box = spaces.Box(-9, 9, (1,))
    act = policy.bind(BehaviorSpec("agent", box, spaces.Dict(turn=box), 1))
    assert act(np.ones((1, 1)), None, np.ones(1, bool), None)[0] == {"turn": 1}
    with pytest.raises(errors.UsageError, match="does not fit"):
        policy.bind(BehaviorSpec("agent", box, box, 1))


def test_onnx_that_does_not_fit_or_is_damaged(server, serve, tmp_path):
    serve(Dice())
    path = save_onnx(tmp_path, BEST_OF.format(rows="N", size=7))
    with pytest.raises(errors.UsageError, match=r"'x' of shape \(7,\).*'observation' of shape \(2,\)"):
        bridge.evaluate(path, server, episodes=1)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(errors.UsageError, match=r"cannot load the policy .*policy\.onnx"):
        bridge.load_policy(path)
