import os
import shutil
import subprocess
import sys

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.client.adapters.targets import as_simulator
from bridge.errors import UsageError
from bridge.recording import Recording, export_minari
from tests.support.counting import Counter
from tests.support.generated_envs import Fixed, Mission
from tests.support.recorded import busy_yard, play_yard, serving
from tests.support.running import ENVBRIDGE, envbridge, require, sim

pytestmark = pytest.mark.heavy


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "run.mcap"


def test_minari_loads_the_export_with_the_returns_that_the_trainer_saw(path):
    returns = []
    with serving([gymnasium.make("HalfCheetah-v5", max_episode_steps=30) for _ in range(2)], record=path) as server:
        envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(bridge.VectorEnv(server))
        envs.reset(seed=5)
        for actions in np.random.default_rng(0).uniform(-1, 1, (100, 2, 6)).astype(np.float32):
            if "episode" in (info := envs.step(actions)[4]):
                returns += info["episode"]["r"].tolist()
        envs.close()
    run = envbridge("replay", path, "--minari", "cheetah/random-v0")
    assert (run.returncode, run.stderr) == (0, "")
    dataset = minari.load_dataset("cheetah/random-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (6, 180)
    assert [sum(episode.rewards.tolist()) for episode in dataset] == returns
    assert dataset.action_space == envs.single_action_space
    assert next(iter(dataset.storage.get_episode_metadata([1])))["seed"] == 6
    for loaded, episode in zip(dataset, Recording(path).episodes(), strict=True):
        assert np.array_equal(loaded.observations, episode.observations)
        assert np.array_equal(loaded.actions, episode.actions)
        assert (loaded.truncations.nonzero()[0].tolist(), loaded.terminations.any()) == ([29], False)
    with pytest.raises(UsageError, match="exists"):
        export_minari(path, "cheetah/random-v0")
    assert minari.load_dataset("cheetah/random-v0").total_episodes == 6


def test_pictures_texts_and_nested_spaces_survive(path):
    class Rich(Counter):
        observation_space = spaces.Dict(
            camera=spaces.Box(0, 255, (32, 32, 3), np.uint8), pair=spaces.Tuple([spaces.Text(9), spaces.Discrete(9)])
        )

        def observe(self, agent):
            step = self.step[agent]
            return {"camera": pictures[step], "pair": (f"word{step}", step)}

    pictures = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    with serving(Rich(length=2), record=path) as server, bridge.GymEnv(server) as env:
        env.reset()
        env.step(1)
        env.step(2)
    export_minari(path, "rich-v0")
    (loaded,) = minari.load_dataset("rich-v0")
    assert np.array_equal(loaded.observations["camera"], pictures)
    assert [list(part) for part in loaded.observations["pair"]] == [["word0", "word1", "word2"], [0, 1, 2]]
    assert loaded.terminations.tolist() == [False, True]


def test_keys_that_hdf5_would_misread_are_renamed_and_a_custom_space_of_text_is_text(path):
    digit = spaces.Discrete(9)
    values = {"arm/left": 1, "arm_left": 2, "": 3, ".": 4, 0: 5, "mission": "find the clé"}
    seen = spaces.Dict([(key, Mission() if key == "mission" else digit) for key in values])
    done = spaces.Dict({"move/turn": spaces.Discrete(2)})
    env = Fixed(seen, done, values, {"action_mask": {"move/turn": np.array([0, 1], np.int8)}})
    served = as_simulator(env, masks=True)
    with serving(served, record=path) as server, bridge.GymEnv(server, max_episode_steps=1) as env:
        env.reset()
        env.step({"move/turn": 1})
    with pytest.warns(UserWarning, match="Minari cannot store the key") as caught:
        export_minari(path, "keys-v0")
    assert "'arm/left', so it is 'arm_left_'" in str(caught[0].message)
    (loaded,) = minari.load_dataset("keys-v0")
    firsts = {key: column[0] for key, column in loaded.observations.items()}
    assert firsts == {"arm_left_": 1, "arm_left": 2, "_": 3, "__": 4, "0": 5, "mission": "find the clé"}
    assert loaded.actions["move_turn"].tolist() == [1]
    assert loaded.infos["action_mask"]["move_turn"].tolist() == [[0, 1], [0, 1]]


def test_a_space_that_minari_lacks_is_named_and_nothing_is_written(path):
    env = Fixed(spaces.Sequence(spaces.Discrete(2)), observation=(1,))
    with serving(env, record=path) as server, bridge.GymEnv(server, max_episode_steps=1) as env:
        env.reset()
        env.step(0)
    with pytest.raises(UsageError, match=r"Minari cannot store the space Sequence\("):
        export_minari(path, "lists-v0")
    assert not minari.list_local_datasets()


def test_one_behavior_of_an_arena_is_exported_with_its_masks(path):
    with serving(busy_yard(), record=path) as server:
        totals = play_yard(server)
    with pytest.raises(UsageError, match="--behavior"):
        export_minari(path, "yard-v0")
    with pytest.raises(UsageError, match="NAME-vVERSION"):
        export_minari(path, "../yard-v0", behavior="soldier")
    dataset = export_minari(path, "yard-v0", behavior="soldier")
    expected = [total for name, _, steps, total in totals if name == "soldier" and steps]
    assert [episode.rewards.sum() for episode in dataset] == expected
    assert dataset[0].infos["action_mask"][:2].tolist() == [[0, 1, 1], [1, 0, 1]]


def test_a_full_disk_is_a_clear_error_and_leaves_a_readable_file(tmp_path):
    unshare = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), "--mount"]
    can_mount = (
        shutil.which("unshare") and not subprocess.run([*unshare, "mount", "-t", "tmpfs", "x", tmp_path]).returncode
    )
    require(sys.platform == "linux" and can_mount, "the right to make a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=160k small "$0" && "$@"; code=$?; cp "$0/run.mcap" "$0/.."; exit $code'
    launch = " ".join(sim("tests.support.recorded:Played"))
    command = [*ENVBRIDGE, "record", disk / "run.mcap", "--launch", launch, "--param", "length=3", "--pace", "500"]
    run = subprocess.run([*unshare, "sh", "-c", script, disk, *command], capture_output=True, text=True)
    assert run.returncode == 3
    assert f"error: cannot write the recording {disk / 'run.mcap'}: No space left on device." in run.stderr
    assert "Traceback" not in run.stderr
    assert {episode.return_ for episode in Recording(tmp_path / "run.mcap").episodes()} == {33}
