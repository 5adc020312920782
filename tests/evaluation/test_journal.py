"""A run's folder: what is journalled, what a resumed run plays, and what is refused."""

import codecs
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import bridge
from bridge import errors
from bridge.evaluation import read_report
from bridge.policies.folder_lock import LOCK_FILE
from bridge.policies.linear import LinearPolicy
from tests.support.seeded_worlds import Dice, Duel, ones, zeros
from tests.support.systems import files_limited_to, needs_file_size_limit

SAMPLES = Path(__file__).parent.parent / "samples" / "evaluation"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LOCK_FILE}


def timeless(folder):
    """A folder's report, but for when it was made."""
    return {**read_report(folder / "report.json"), "created": None, "wall_seconds": None}


def episodes_in(journal):
    """How many episodes the whole lines of a journal's bytes hold."""
    entries = [json.loads(line)["entry"] for line in journal.split(b"\n")[:-1]]
    return sum(len(entry["episodes"]["seed"]) for entry in entries if "episodes" in entry)


@pytest.mark.parametrize(
    "arguments",
    [
        {"episodes": 3, "scenarios": {"stretch": [1, 2]}, "paired": True, "baseline": zeros, "win_key": "won"},
        {"steps": 40, "rounds": 2, "discount": 0.9},
    ],
)
def test_a_journal_that_is_cut_anywhere_resumes_to_the_same_report(server, serve, tmp_path, arguments):
    world = serve(Dice(3))
    bridge.evaluate("random", server, out=tmp_path / "unbroken", **arguments)
    journal = (tmp_path / "unbroken" / "journal.jsonl").read_bytes()
    header = journal.index(b"\n") + 1
    for size in [header, len(journal) - 1, len(journal), *random.Random(0).sample(range(header, len(journal)), 2)]:
        folder = tmp_path / str(size)
        folder.mkdir()
        (folder / "journal.jsonl").write_bytes(journal[:size])
        (folder / f".{'a' * 32}.part").touch()
        world.played.clear()
        bridge.evaluate("random", server, out=folder, resume=True, **arguments)
        assert timeless(folder) == timeless(tmp_path / "unbroken")
        assert sorted(contents(folder)) == ["journal.jsonl", "report.html", "report.json"]
        if "episodes" in arguments:
            assert len(world.played) == 12 - episodes_in(journal[:size])
        world.played.clear()
        bridge.evaluate("random", server, out=folder, resume=True, **arguments)
        assert not world.played


def test_episodes_come_back_from_the_journal_as_they_were(server, serve, tmp_path):
    class Odd(Dice):
        def info(self, agent):
            typed = {"pose": np.ones((2, 300), np.float32), "path": (np.arange(2), b"\xff", {1}), "by": {(1, 2): 3}}
            return {"gap": np.inf, "name": "é\n", "none": {}, **(typed if self.seed[agent] else {})}

    serve(Odd(2))
    arguments = {"episodes": 3, "trajectories": True, "out": tmp_path, "resume": True}
    played = bridge.evaluate(ones, server, **arguments).episodes
    restored = bridge.evaluate(ones, server, **arguments).episodes
    for one, other in zip(played, restored, strict=True):
        np.testing.assert_equal(vars(other.trajectories.pop("agent")), vars(one.trajectories.pop("agent")))
        np.testing.assert_equal(vars(other), vars(one))
    assert (restored[1].info["pose"].dtype, type(restored[1].info["path"])) == (np.float32, tuple)
    assert timeless(tmp_path)["episodes"][1]["info"]["path"] == [[0, 1], "ff", [1]]


def test_episodes_that_end_together_share_a_line_and_keep_their_own_values(server, serve, tmp_path):
    class Alike(Dice):
        def info(self, agent):
            return {"score": [1, True, 1.0][self.seed[agent] % 3]}

    serve(Alike(3))
    arguments = {"episodes": 3, "max_episode_steps": 1, "out": tmp_path, "resume": True}
    played = bridge.evaluate(ones, server, **arguments).episodes
    # A header, the simulator and the episodes.
    assert contents(tmp_path)["journal.jsonl"].count(b"\n") == 3
    restored = bridge.evaluate(ones, server, **arguments).episodes
    assert repr(restored) == repr(played)
    assert restored[0].parameters is not restored[1].parameters


def test_an_interrupted_run_has_reports_and_goes_on_with_other_simulators(server, serve, tmp_path):
    def interrupt(progress):
        if progress.episodes >= 4:
            raise KeyboardInterrupt

    serve(Dice())
    with pytest.raises(KeyboardInterrupt):
        bridge.evaluate(ones, server, episodes=9, out=tmp_path, on_progress=interrupt)
    assert (timeless(tmp_path)["complete"], timeless(tmp_path)["episode_count"]) == (False, 4)
    serve(Dice(4))
    assert [one.seed for one in bridge.evaluate(ones, server, episodes=9, out=tmp_path, resume=True).episodes] == [
        *range(9)
    ]
    assert timeless(tmp_path)["complete"]


@pytest.fixture
def folder(server, serve, tmp_path):
    """It holds a finished run of `resume`."""
    serve(Dice(2))
    resume(server, tmp_path / "run")
    return tmp_path / "run"


def resume(server, folder, policy=ones, **changes):
    return bridge.evaluate(policy, server, **{"episodes": 3, "out": folder, "resume": True, **changes})


def assert_refused(server, folder, problem, **changes):
    before = contents(folder)
    with pytest.raises(errors.UsageError, match=problem):
        resume(server, folder, **changes)
    assert contents(folder) == before


def test_another_run_is_refused(server, folder):
    for changes, problem in [
        ({"resume": False}, "holds an earlier run"),
        ({"policy": zeros}, "the policy's source was .*ones"),
        ({"baseline": zeros}, "the list of policies"),
        ({"episodes": 4}, "episodes was 3, and is now 4"),
        ({"seed": 1}, "seed was 0"),
        ({"max_episode_steps": 2}, "max_episode_steps was None"),
        ({"reset_options": {"a": 1}}, "reset_options was"),
        ({"scenarios": {"stretch": [2]}}, "scenarios was"),
        ({"parameters": {"stretch": 2}}, "the simulator's parameters was"),
        ({"launch": "another game"}, "the launch command was None"),
    ]:
        assert_refused(server, folder, problem, **changes)
    with pytest.raises(errors.UsageError, match="that run is not a tournament"):
        bridge.tournament([ones, zeros], server, episodes=3, out=folder, resume=True)


def test_another_task_is_refused(server, serve, tmp_path):
    serve(Dice())
    resume(server, tmp_path)
    with bridge.Fleet(server):
        serve(Duel())
        assert_refused(server, tmp_path, "the simulator's name was 'Dice'")


def test_a_policy_file_may_move_but_not_change(server, serve, tmp_path):
    def save(name, weight):
        LinearPolicy(np.full((3, 2), weight), np.zeros(2), np.ones(2)).save(tmp_path / name)
        return tmp_path / name

    serve(Dice())
    resume(server, tmp_path / "run", save("a.npz", 1.0))
    assert resume(server, tmp_path / "run", (tmp_path / "a.npz").rename(tmp_path / "b.npz")).is_complete
    assert_refused(server, tmp_path / "run", "the policy's sha256 was", policy=save("b.npz", 2.0))


def test_a_damaged_journal_is_refused(server, folder):
    path = folder / "journal.jsonl"
    whole = path.read_bytes()
    for place in random.Random(0).sample(range(len(whole) - 1), 100):
        damaged = bytearray(whole)
        damaged[place] ^= 4
        path.write_bytes(damaged)
        assert_refused(server, folder, r"journal.jsonl (is damaged at line \d|has format version)")
    for damaged in (b"", b"text", b"[" * 100_000, whole + b"{}\n", whole + whole):
        path.write_bytes(damaged)
        assert_refused(server, folder, "is damaged at line")
    path.write_bytes(whole.replace(b'"version":2', b'"version":3'))
    assert_refused(server, folder, "format version 3.*up to 2")


def test_a_journal_that_an_editor_saved_still_opens(server, folder):
    before = timeless(folder)
    *kept, _ = (folder / "journal.jsonl").read_bytes().splitlines()
    (folder / "journal.jsonl").write_bytes(codecs.BOM_UTF8 + b"\r\n".join(kept) + b"\r\n\r\n")
    for _ in range(2):
        resume(server, folder)
        assert timeless(folder) == before


def test_a_folder_that_is_not_this_runs_is_refused(server, tmp_path):
    (tmp_path / "checkpoint.zip").touch()
    assert_refused(server, tmp_path, "nothing to resume")
    assert_refused(server, tmp_path, "is another run's", resume=False)


def test_two_runs_cannot_share_a_folder(server, serve, tmp_path):
    refusals = []

    def intrude(progress):
        if progress.episodes:
            refusals.append(assert_refused(server, tmp_path, "another run is using"))

    serve(Dice())
    resume(server, tmp_path, on_progress=intrude)
    assert refusals


@needs_file_size_limit
def test_a_full_disk_stops_the_run_and_leaves_a_whole_journal(server, serve, tmp_path):
    serve(Dice())
    with files_limited_to(4000), pytest.raises(errors.WriteError, match=r"journal\.jsonl") as caught:
        resume(server, tmp_path, episodes=20)
    assert list(contents(tmp_path)) == ["journal.jsonl"]
    assert contents(tmp_path)["journal.jsonl"].endswith(b"\n")
    finished = caught.value.evaluation.episodes
    assert resume(server, tmp_path, episodes=20).episodes[: len(finished)] == finished != []


@pytest.mark.parametrize("version", [1, 2])
def test_the_frozen_journal_resumes(server, serve, tmp_path, version):
    shutil.copy(SAMPLES / f"journal-v{version}.jsonl", tmp_path / "journal.jsonl")
    world = serve(Dice())
    arguments = {"episodes": 4, "win_key": "won", "trajectories": True}
    resumed = bridge.evaluate("random", server, out=tmp_path, resume=True, **arguments).episodes
    assert len(bridge.evaluate("random", server, out=tmp_path, resume=True, **arguments).episodes) == 4
    assert world.played == [2, 3]
    for one, other in zip(resumed, bridge.evaluate("random", server, **arguments).episodes, strict=True):
        np.testing.assert_equal(vars(one.trajectories["agent"]), vars(other.trajectories["agent"]))
        one.simulator = other.simulator
        assert one == other
