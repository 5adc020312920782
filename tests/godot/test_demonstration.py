import shlex

import pytest

from bridge.recording import Recording
from tests.support.godot import counter, stage
from tests.support.running import envbridge

pytestmark = pytest.mark.heavy


def test_a_godot_players_demonstration_is_recorded_and_replays(tmp_path):
    path, launch = tmp_path / "play.mcap", shlex.join(stage(counter()))
    run = envbridge("record", path, "--launch", launch, "--episodes", 2, "--max-episode-steps", 3)
    assert run.returncode == 0, run.stderr
    episodes = list(Recording(path).episodes())
    assert [episode.actions.tolist() for episode in episodes] == [[7, 7, 7]] * 2
    assert episodes[0].observations[:, 2].tolist() == [-1, 7, 7, 7]
    replay = envbridge("replay", path, "--launch", launch, "--ignore", "info.passes")
    assert (replay.returncode, replay.stdout) == (0, "No difference in 9 ticks.\n"), replay.stderr
