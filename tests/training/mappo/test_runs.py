"""What every run of `envbridge train` has, with `--algo mappo`."""

import json
import shlex
import shutil
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from typer.testing import CliRunner

import bridge
from bridge.cli.main import app
from bridge.errors import UsageError
from bridge.policies.formats.weights_file import read_weights
from bridge.policies.run_folder import checkpoint_path, checkpoints
from bridge.training.mappo.config_file import read_config
from bridge.training.mappo.ppo import Ppo
from bridge.training.train import DEFAULT_STEPS, make_plan
from tests.support.brawl import Brawl
from tests.support.running import Threads, envbridge, sim
from tests.support.tasks import Homing
from tests.training.mappo.tasks import Cue, Duel, Fidget, train

pytestmark = pytest.mark.heavy

SAMPLE = Path(__file__).parents[2] / "samples" / "training" / "mappo-checkpoint-v1.zip"


def arrays_of(folder):
    with zipfile.ZipFile(folder / "checkpoint.zip") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npz"}
        return dict(np.load(archive.open("mappo.npz"), allow_pickle=False))


def test_the_command_trains_a_team_against_a_fixed_one_and_evaluates_meanwhile(tmp_path):
    launch = shlex.join(sim("tests.training.mappo.tasks:Duel", copies=128))
    options = [
        "--policy",
        "mice=random",
        "--rollout-steps",
        "4",
        "--steps",
        "30000",
        "--eval-every",
        "1000",
        "--target-return",
        "0.5",
    ]
    result = CliRunner().invoke(app, ["train", "--algo", "mappo", "--launch", launch, *options, "--out", str(tmp_path)])
    assert "Reached the target" in result.stdout, result.exception
    assert list(read_weights(tmp_path / "best.json").networks) == ["cat"]
    resolved = read_config(tmp_path / "config.yaml")
    assert (resolved["rollout_steps"], resolved["behaviors"]["cat"]["hidden"]) == (4, [64, 64])


def test_agents_that_spawn_die_and_skip_turns_are_trained_with_memory_and_played(server, serve, tmp_path):
    serve(Brawl())
    train(server, tmp_path, steps=600, rollout_steps=16, memory=True, hidden=[8], max_episode_steps=6)
    steps = [found for name, found in arrays_of(tmp_path).items() if name.endswith("gru.weight_hh_l0.step")]
    assert len(steps) == len(Brawl().behaviors)
    assert len(bridge.evaluate(tmp_path, server, episodes=2, max_episode_steps=6).episodes) == 2


def test_one_seed_gives_the_same_weights_and_leaves_torchs_generator_alone(server, serve, tmp_path):
    serve(Homing(16))
    before = torch.get_rng_state()
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        train(server, tmp_path / name, steps=1, seed=seed)
    first, again, other = ((tmp_path / name / "policy.json").read_bytes() for name in "abc")
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


def interrupt_at(steps):
    def interrupt(status):
        if status.steps >= steps:
            raise KeyboardInterrupt

    return interrupt


def test_an_interrupted_run_resumes_with_its_weights_optimiser_and_statistics(server, serve, tmp_path):
    serve(Homing(16))
    with pytest.raises(KeyboardInterrupt):
        train(server, tmp_path, on_progress=interrupt_at(192), hidden=[8], max_kl=1e9)
    before = arrays_of(tmp_path)
    train(server, tmp_path, steps=193, learning_rate=1e-9, resume=True)
    after = arrays_of(tmp_path)
    for name in ("0.actor.head.weight", "0.critic.head.weight"):
        assert abs(after[name] - before[name]).max() < 1e-6 < abs(before[name]).max()
        assert after[f"{name}.step"] == before[f"{name}.step"] + 8
    assert after["0.critic.returns.count"][0] == before["0.critic.returns.count"][0] + 64


def test_an_interrupted_run_keeps_its_total_of_steps(server, serve, tmp_path):
    serve(Homing(16))
    with pytest.raises(KeyboardInterrupt):
        train(server, tmp_path, steps=320, on_progress=interrupt_at(128))
    assert train(server, tmp_path, resume=True).steps == 320
    assert make_plan("mappo", out=tmp_path, resume=True).steps == DEFAULT_STEPS


@pytest.mark.parametrize("samples", [False, True])
def test_a_policy_that_relies_on_chance_is_pointed_to_sampling(server, serve, tmp_path, caplog, samples):
    serve(Fidget(64))
    serve(Fidget(64))
    status = train(server, tmp_path, steps=512, eval_every=512, eval_episodes=640, eval_sample=samples)
    assert status.evaluated_return == pytest.approx(0.5 if samples else 0, abs=0.11)
    assert ("Try eval_sample" in caplog.text) != samples
    launch = shlex.join(sim("tests.training.mappo.tasks:Fidget", copies=64))
    flags = ["--sample"] if samples else []
    result = envbridge("eval", tmp_path, "--launch", launch, "--episodes", 640, *flags)
    assert result.returncode == 0, result.stderr
    assert ("Try --sample" in result.stderr) != samples


def test_the_frozen_checkpoint_resumes_with_its_pool(server, serve, tmp_path):
    serve(Duel(128))
    shutil.copy(SAMPLE, tmp_path / "checkpoint.zip")
    steps = json.loads(zipfile.ZipFile(SAMPLE).read("run.json"))["steps"]
    assert train(server, tmp_path, steps=steps + 1, resume=True).rating > 1150  # A new run begins at 1000.


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("mappo.npz", b"PK\3\4", "it is damaged"),
        ("mappo.json", b'{"version": 1}', "it is damaged"),
        ("mappo.json", b'{"version": 2}', "reads up to 1"),
        ("self-0.json", b"{", "self-0.json"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(server, serve, tmp_path, name, data, message):
    serve(Duel(1))
    with zipfile.ZipFile(SAMPLE) as sample, zipfile.ZipFile(tmp_path / "checkpoint.zip", "w") as archive:
        for one in sample.namelist():
            archive.writestr(one, data if one == name else sample.read(one))
    with pytest.raises(UsageError, match=rf"checkpoint\.zip: .*{message}"):
        train(server, tmp_path, resume=True)


def test_the_steps_that_a_killed_simulator_lost_are_never_learned_from(server, tmp_path, monkeypatch):
    def learn(ppo, batch, *rest):
        rewards.extend(batch.rewards)
        return original(ppo, batch, *rest)

    rewards = []
    original = Ppo.learn
    monkeypatch.setattr(Ppo, "learn", learn)
    dying = sim("tests.support.tasks:Homing", "--arg", "dies_at=6", "--arg", f"grave={tmp_path}/x", copies=16)
    status = train(server, tmp_path, launch=dying, steps=192, parameters={"pay": 100.0})
    assert status.restarts == 1
    assert len(rewards) == status.steps - 16
    assert min(rewards) > 80


def test_it_goes_on_without_a_simulator_that_is_lost_for_good(tmp_path):
    def wait_for_the_loss(status):
        if status.steps > 400 and not is_lost():
            time.sleep(0.05)

    def is_lost():
        return (tmp_path / "grave").exists()

    with bridge.Server("127.0.0.1:0", max_restarts=0) as server:
        Threads(server).serve(Homing(16))
        server.launch(sim("tests.support.tasks:Homing", "--arg", "dies_at=2", "--arg", f"grave={tmp_path}/grave"), 1)
        status = train(server, tmp_path, simulators=2, steps=1500, on_progress=wait_for_the_loss)
    assert is_lost()
    assert status.steps >= 1500


def test_policies_kept_after_the_last_checkpoint_are_cleared_on_resuming(server, serve, tmp_path):
    serve(Homing(16))
    train(server, tmp_path, steps=128, keep_every=64)
    checkpoint_path(tmp_path, 999).touch()
    train(server, tmp_path, steps=256, keep_every=64, resume=True)
    assert [int(path.stem) for path in checkpoints(tmp_path)] == [0, 64, 128, 192]


class Stuck(Homing):
    let_go = threading.Event()

    def advance(self):
        assert self.let_go.wait(60)
        super().advance()


def test_a_slow_simulator_does_not_hold_up_the_rest(server, serve, tmp_path):
    slow = serve(Stuck(4))
    quick = serve(Homing(4))
    seen = []

    def watch(status):
        if status.steps >= 100 and not seen:
            seen.extend([slow.advances, quick.advances])
            slow.let_go.set()

    train(server, tmp_path, simulators=2, steps=200, on_progress=watch)
    assert seen[0] == 0
    assert seen[1] >= 24


class Lidar(Homing):
    def observe_batch(self, agents):
        return np.where(agents[:, None] == 0, np.inf, self.places[agents, None])


def test_an_infinite_observation_is_clipped_or_else_named(server, serve, tmp_path):
    serve(Lidar(16))
    assert train(server, tmp_path / "clipped", steps=128).steps == 128
    with pytest.raises(UsageError, match="observation holds inf"):
        train(server, tmp_path / "raw", steps=128, normalize=False)


def test_a_run_that_diverges_says_so_and_keeps_its_checkpoint(server, serve, tmp_path):
    serve(Homing(16))
    train(server, tmp_path, steps=1)
    before = (tmp_path / "checkpoint.zip").read_bytes()
    with pytest.raises(UsageError, match="not finite"):
        train(server, tmp_path, steps=1000, learning_rate=1e30, resume=True, checkpoint_seconds=0)
    assert (tmp_path / "checkpoint.zip").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "abacus"}, "cannot use the device 'abacus'"),
        ({"device": "cuda:99"}, "cannot use the device 'cuda:99'"),
        ({"self_play": True}, "self-play needs arenas"),
        ({"behaviors": {"agnt": {}}}, "no behavior 'agnt'; the nearest is 'agent'"),
        ({"policies": {"agent": "random"}}, "nothing to train"),
        ({"clone_only": True}, "needs --demonstrations"),
        ({"demonstrations": "missing.mcap"}, "missing.mcap"),
    ],
)
def test_what_cannot_be_done_is_refused(server, serve, tmp_path, options, message):
    serve(Cue(2))
    with pytest.raises(UsageError, match=message):
        train(server, tmp_path, **options)
    bridge.Fleet(server).close()


def test_resuming_on_other_spaces_is_refused(server, serve, tmp_path):
    duel = Duel(1)
    duel.behaviors[0].observation_space = spaces.Discrete(4)
    serve(duel)
    shutil.copy(SAMPLE, tmp_path / "checkpoint.zip")
    with pytest.raises(UsageError, match="does not fit the behavior 'cat'"):
        train(server, tmp_path, resume=True)
