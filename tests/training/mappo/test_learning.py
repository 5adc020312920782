"""Each capability, on a task that cannot be solved without it."""

import numpy as np
import pytest

import bridge
from bridge.errors import UsageError
from bridge.policies.run_folder import checkpoints
from tests.support.running import Threads
from tests.support.tasks import logged
from tests.training.mappo.tasks import (
    Annuity,
    Cockpit,
    Crowd,
    Cue,
    Duel,
    Lock,
    Picture,
    Sacrifice,
    Windfall,
    train,
)

pytestmark = pytest.mark.heavy


def score(server, folder, episodes=256, **options):
    return bridge.evaluate(folder, server, episodes=episodes, seed=2**31, **options).mean_return


@pytest.mark.parametrize(
    ("task", "steps", "settings", "target"),
    [
        (Cockpit, 30_000, {}, 0.8),
        (Picture, 4000, {"rollout_steps": 1}, 0.9),
        (Crowd, 20_000, {}, 0.9),
        (Cue, 8000, {"memory": True}, 0.9),
        (Sacrifice, 16_000, {}, 0.8),
    ],
)
def test_it_learns(server, serve, tmp_path, task, steps, settings, target):
    serve(task())
    assert train(server, tmp_path, steps=steps, target_return=target, **settings).has_reached_target


@pytest.mark.parametrize(
    ("task", "steps", "settings", "most"),
    [(Cue, 4000, {}, 0.65), (Sacrifice, 5000, {"credit_after_death": False}, 0.01)],
)
def test_it_fails_without_the_capability(server, serve, tmp_path, task, steps, settings, most):
    serve(task())
    assert train(server, tmp_path, steps=steps, **settings).recent_return < most


def test_a_truncation_bootstraps(server, serve, tmp_path):
    serve(Annuity())
    assert train(server, tmp_path, steps=8000).recent_return < 0.55


@pytest.mark.parametrize(("has_state", "is_central"), [(True, True), (False, True), (False, False)])
def test_the_critic_sees_the_state_or_else_the_teammates(server, serve, tmp_path, has_state, is_central):
    serve(Windfall(64, has_state))
    options = {"policies": {"seer": "random"}, "central_critic": is_central, "tensorboard": True}
    train(server, tmp_path, steps=1024, **options)
    unexplained = logged(tmp_path, "train/value_loss")[1024]
    assert unexplained < 0.05 if is_central else unexplained > 0.4


def test_self_play_trains_both_teams_against_past_selves_and_resumes(server, serve, tmp_path):
    duel = serve(Duel(128))
    options = {"self_play": True, "snapshot_every": 1000, "pool_size": 3, "mirror_share": 0.0, "keep_every": 1000}
    first = train(server, tmp_path, steps=7000, tensorboard=True, **options)
    # The learner played one side of every game, and past selves the other.
    assert [players.decisions for players in duel.behaviors] == [first.steps] * 2
    ratings = list(logged(tmp_path, "self_play/rating").values())
    assert abs(ratings[0] - 1000) < 50
    assert ratings[-1] == pytest.approx(first.rating)
    assert first.rating > 1150
    for team, other in [("cats", "mice"), ("mice", "cats")]:
        assert score(server, tmp_path, policies={other: checkpoints(tmp_path)[0]}, score=team) > 0.4
    assert train(server, tmp_path, steps=first.steps + 1, resume=True).rating > 1150


def record(task, path, steps):
    with bridge.Server("127.0.0.1:0", record=path) as server:
        threads = Threads(server)
        threads.serve(task)
        with bridge.Fleet(server, autoreset_mode="same_step") as fleet:
            fleet.reset(seed=0)
            for _ in range(steps):
                fleet.demonstrate()
    threads.join()
    return path


def test_cloning_alone_needs_no_simulator_and_ppo_can_go_on_from_it(server, serve, tmp_path):
    recording = record(Cue(16), tmp_path / "cue.mcap", 16)
    # Runs shorter than an episode, so that the memory must be carried from one to the next.
    options = {"memory": True, "sequence_length": 2, "demonstrations": recording}
    cloned = train(server, tmp_path / "run", steps=12_000, clone_only=True, **options)
    serve(Cue())
    assert score(server, tmp_path / "run") == 1
    resumed = train(server, tmp_path / "run", steps=cloned.steps + 1, clone_only=False, resume=True)
    assert resumed.recent_return > 0.9


def test_a_cloning_term_opens_a_lock_and_fades(server, serve, tmp_path):
    recording = record(Lock(16), tmp_path / "lock.mcap", 4)
    serve(Lock(64))
    options = {"demonstrations": recording, "cloning_steps": 2000, "tensorboard": True}
    assert train(server, tmp_path / "run", steps=2560, **options).recent_return > 0.9
    assert max(logged(tmp_path / "run", "train/cloning_loss")) == 2048


def test_a_recording_of_another_task_is_refused(server, serve, tmp_path):
    serve(Cue())
    with pytest.raises(UsageError, match=r"lock\.mcap has the observation_space Discrete\(2\)"):
        train(server, tmp_path / "run", demonstrations=record(Lock(2), tmp_path / "lock.mcap", 1))


def test_a_curriculum_opens_a_lock_and_resumes_in_its_lesson(server, serve, tmp_path):
    lock = serve(Lock())
    lessons = [{"parameters": {"dials": dials}, "until": {"mean_return": 0.5}} for dials in range(1, 5)]
    config = tmp_path / "lock.yaml"
    config.write_text(
        f"parameters: {{rust: {{uniform: [1, 2]}}}}\ncurriculum: {[*lessons, {'parameters': {'dials': 5}}]}"
    )
    first = train(server, tmp_path / "run", config=config, steps=8000, target_return=0.3)
    assert 1 < first.lesson < 5
    assert not first.has_reached_target
    last = train(server, tmp_path / "run", steps=60_000, target_return=0.3, resume=True)
    assert (last.lesson, last.has_reached_target) == (5, True)
    dials = [seen["dials"] for seen in lock.history]
    assert dials == sorted(dials)
    rusts = {seen["rust"] for seen in lock.history}
    assert len(rusts) > 10
    assert np.all((np.array(list(rusts)) >= 1) & (np.array(list(rusts)) <= 2))
