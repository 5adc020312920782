import re

import pytest

from bridge.demos.corridor import Corridor
from bridge.launching.commands import join_command
from bridge.recording import Recording, compare
from tests.support.recorded import serving
from tests.support.running import ENVBRIDGE, envbridge, sim

CORRIDOR = join_command(sim("demo:corridor", copies=4))


@pytest.mark.slow
def test_train_records_shows_its_time_and_repeats_on_a_stand_in(tmp_path):
    def train(launch, out, *options):
        common = ["train", "--algo", "ars", "--steps", 600, "--max-episode-steps", 20, "--no-tensorboard"]
        run = envbridge(*common, "--launch", launch, "--out", out, *options, cwd=tmp_path)
        assert run.returncode == 0, run.stderr
        return run.stdout

    output = train(CORRIDOR, "live", "--record", "run.mcap", "--prometheus", 0)
    assert re.search(r"Statistics are at http://127\.0\.0\.1:\d+/metrics", output)
    shares = re.search(r"time in simulator (\d+)% / bridge (\d+)% / learner (\d+)%", output).groups()
    assert 98 <= sum(map(int, shares)) <= 102
    assert Recording(tmp_path / "run.mcap").is_complete
    train(join_command([*ENVBRIDGE, "replay", "run.mcap", "--serve"]), "again")
    assert (tmp_path / "again/policy.json").read_bytes() == (tmp_path / "live/policy.json").read_bytes()


@pytest.mark.parametrize("command", [["eval", "random", "--episodes", 6, "--max-episode-steps", 9], ["check"]])
def test_eval_and_check_record_what_can_be_replayed(tmp_path, command):
    options = ["--steps", 50] if command == ["check"] else ["--prometheus", 0]
    run = envbridge(*command, *options, "--launch", CORRIDOR, "--record", path := tmp_path / "run.mcap")
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(list(Recording(path).episodes())) >= 6
    with serving(Corridor(4)) as server:
        comparison = compare(path, server)
    assert comparison.difference is None
    assert comparison.ticks > 18
