"""Irregular spaces, typed infos and typed options are recorded and replayed."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.recording import Recording, compare, summarize
from bridge.recording.differences import mismatches
from tests.support.comparing import assert_same
from tests.support.generated_envs import assert_identical, irregular
from tests.support.recorded import serving, standing_in

SAMPLE = Path(__file__).parent.parent / "samples/recording/format-1-irregular.mcap"
SEED = 23
OPTIONS = {"start": (1, 2), 0: b"map"}
ACTIONS = [
    ((0, 2), (1, 3), "find the key"),
    ((1, np.array([0.5, -1], np.float32)), (), "find the door"),
    ((0, 0), (2,), ""),
]


def play(env):
    """All that an environment gives for the three actions, which are one whole episode from this seed."""
    return [env.reset(seed=SEED, options=OPTIONS), *map(env.step, ACTIONS)]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "run.mcap"
    with serving(irregular(), record=path) as server, bridge.GymEnv(server) as env:
        play(env)
    return path


def test_the_episode_holds_what_the_environment_gives_locally(path):
    local = play(irregular())
    (episode,) = Recording(path).episodes()
    for key in ("mission", "path", "words", 0):
        assert_identical(episode.observations[key], tuple(result[0][key] for result in local))
    assert_identical(episode.actions, tuple(zip(*ACTIONS, strict=True)))
    assert_identical(episode.infos, [result[-1] for result in local])
    assert "CustomSpace('Mission')" in summarize(path)


def test_a_stand_in_gives_the_same_again(path):
    with standing_in(path) as server, bridge.GymEnv(server) as env:
        assert_same([result[:-1] for result in play(env)], [result[:-1] for result in play(irregular())])


def test_a_live_simulator_repeats_it_and_a_changed_one_is_caught(path):
    with serving(irregular()) as server:
        assert compare(path, server).difference is None
    changed = irregular()
    changed._seen["words"] = spaces.Sequence(spaces.Text(3, charset="xy"))
    with serving(changed) as server:
        assert compare(path, server).difference.field == "observation '/words'[0]"


def test_an_older_recordings_lists_and_texts_equal_a_newer_clients_tuples_and_keys():
    assert not list(mismatches({"0": [1, ["a"]]}, {0: (np.int8(1), np.array(["a"]))}))
    assert list(mismatches({0: (1, b"a")}, {0: (1, b"a\0")})) == [("['0'][1]", b"a", b"a\0")]
    assert list(mismatches({0: 1, "0": 2}, {0: 3, "0": 2})) == [("[0]", 1, 3)]


def test_the_frozen_sample_opens_whole():
    (episode,) = Recording(SAMPLE).episodes()
    seen = episode.observations
    assert_identical(episode.actions, tuple(zip(*ACTIONS, strict=True)))
    assert seen["mission"] == ("find the door", "find the door", "find the clé", "find the key")
    assert [points.shape for points in seen["path"]] == [(1, 2), (4, 2), (6, 2), (6, 2)]
    assert seen["words"][2:] == (("a",), ("b",))
    assert (seen[0][0].edges, seen[0][1].edge_links.tolist()) == (None, [[1, 0]])
    assert seen[1, "a/b"]["length"].tolist() == [0, 0, 0, 1]
    assert seen[1, "a/b"]["items"][3, 0].tolist() == pytest.approx([0.14653687, 0.10177887])
    assert_identical(episode.infos[2], {"cell": (1, 2), "raw": b"\0\xff\0", 7: np.float32(0.1), "seen": {0: {1, 2}}})
