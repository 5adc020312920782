"""`envbridge train --algo ppo`."""

import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO

import bridge
from bridge.errors import UsageError
from bridge.training.plan import EvaluationPlan, Plan, Simulators
from bridge.training.run import Run
from tests.support.counting import Counter
from tests.support.running import envbridge, sim
from tests.support.tasks import Doors, Homing, logged

pytestmark = pytest.mark.heavy

QUICK = {"rollout_steps": 32, "batch_size": 128, "learning_rate": 3e-3}


def train(server, folder, steps, settings=QUICK, **plan):
    return Run(Plan("ppo", folder, steps, settings=settings, tensorboard=False, **plan)).train(server)


def weights_of(folder):
    return bridge.load_policy(folder / "policy.zip").network.parameters_to_vector()


@pytest.mark.timeout(600)
def test_the_command_solves_cartpole_within_100000_steps(tmp_path):
    launch = sim("gym:CartPole-v1", copies=8)
    options = ["--steps", 98304, "--eval-every", 4096, "--target-return", 475, "--out", tmp_path]
    result = envbridge("train", "--algo", "ppo", "--launch", shlex.join(launch), *options)
    assert result.returncode == 0, result.stderr
    assert "Reached the target" in result.stdout
    assert logged(tmp_path, "train/value_loss").keys() == logged(tmp_path, "time/fps").keys()
    assert bridge.evaluate(tmp_path / "best.zip", launch=launch, episodes=20, seed=2**31).mean_return >= 475


def test_masks_are_used_without_being_asked_for(server, serve, tmp_path):
    serve(Doors(16))
    train(server, tmp_path, 7000)
    assert bridge.evaluate(tmp_path / "policy.zip", server, episodes=32).mean_return > 9.5


def test_it_learns_though_a_simulator_is_killed(server, tmp_path):
    dying = sim("tests.support.tasks:Homing", "--arg", "dies_at=45", "--arg", f"grave={tmp_path}/x", copies=16)
    assert train(server, tmp_path, 6000, simulators=Simulators(1, dying)).restarts == 1
    assert bridge.evaluate(tmp_path / "policy.zip", server, episodes=32).mean_return > -2


def test_evaluating_meanwhile_does_not_change_what_is_learned(server, serve, tmp_path):
    for job in "abc":
        serve(Homing(4), labels={"job": job})
    a, b, c = (Simulators(labels={"job": job}) for job in "abc")
    train(server, tmp_path / "with", 512, simulators=a, evaluation=EvaluationPlan(128, 4, b))
    train(server, tmp_path / "without", 512, simulators=c)
    assert (tmp_path / "with" / "best.vecnormalize.pkl").exists()
    assert weights_of(tmp_path / "with").tobytes() == weights_of(tmp_path / "without").tobytes()


def test_an_interrupted_run_resumes_with_its_weights_optimiser_and_statistics(server, serve, tmp_path):
    serve(Homing(4), labels={"size": "4"})
    serve(Homing(8), labels={"size": "8"})
    small, large = (Simulators(labels={"size": size}) for size in "48")

    def interrupt(status):
        if status.steps > 256:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Run(Plan("ppo", tmp_path, 10**6, small, settings={**QUICK, "hidden": [8]}), interrupt).train(server)
    before, stopped = weights_of(tmp_path), PPO.load(tmp_path / "policy.zip")
    status = train(server, tmp_path, stopped.num_timesteps + 1, {"learning_rate": 1e-9}, simulators=large, resume=True)
    assert status.steps == stopped.num_timesteps + 8 * 32
    assert abs(weights_of(tmp_path) - before).max() < 1e-6
    updates = [
        int(next(iter(model.policy.optimizer.state.values()))["step"])
        for model in (stopped, PPO.load(tmp_path / "policy.zip"))
    ]
    assert updates[1] == updates[0] + 20 > 20
    assert pickle.loads((tmp_path / "policy.vecnormalize.pkl").read_bytes()).obs_rms.count > status.steps


def test_the_frozen_checkpoint_resumes(server, serve, tmp_path):
    serve(Homing(16))
    shutil.copy(Path(__file__).parents[1] / "samples/training/ppo-checkpoint-v1.zip", tmp_path / "checkpoint.zip")
    status = train(server, tmp_path, 6145, {}, resume=True)
    assert status.steps == 6144 + 16 * 32
    assert status.recent_return > -4  # A new run begins below -10.


def test_a_resumed_run_does_not_reach_its_target_on_the_last_tasks_episodes(server, serve, tmp_path):
    serve(Homing(4))
    train(server, tmp_path, 256, task={"parameters": {"pay": 100.0}})
    status = train(server, tmp_path, 384, task={"parameters": {"pay": 0.0}}, target_return=0, resume=True)
    assert status.recent_return < 0
    assert not status.has_reached_target


def test_a_policy_that_has_lost_its_statistics_is_refused(server, serve, tmp_path):
    serve(Homing(4))
    train(server, tmp_path, 1)
    with pytest.raises(UsageError, match="statistics are missing"):
        bridge.load_policy((tmp_path / "policy.zip").rename(tmp_path / "release.zip"))


def test_a_run_that_diverges_says_so_and_keeps_its_checkpoint(server, serve, tmp_path):
    serve(Homing(4))
    train(server, tmp_path, 128)
    before = (tmp_path / "checkpoint.zip").read_bytes()
    with pytest.raises(UsageError, match="not finite"):
        train(server, tmp_path, 10**4, {"learning_rate": 1e30}, resume=True, checkpoint_seconds=0)
    assert (tmp_path / "checkpoint.zip").read_bytes() == before


class Sensors(Counter):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (36, 40, 3), np.uint8),
        ammo=spaces.Box(0, 9, (1,), np.int32),
        speed=spaces.Box(-1, 1, (2,)),
    )

    def observe(self, agent):
        return self.observation_space.sample()


def test_only_floats_are_normalised(server, serve, tmp_path):
    serve(Sensors(2, length=5))
    train(server, tmp_path, 1, {"rollout_steps": 8, "epochs": 1})
    assert list(bridge.load_policy(tmp_path / "policy.zip").normalizer.obs_rms) == ["speed"]
    assert len(bridge.evaluate(tmp_path / "policy.zip", server, episodes=2).episodes) == 2


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"observation_space": spaces.Discrete(3, start=1)}, "choices that count from 0"),
        ({"observation_space": spaces.Box(0, 1, ())}, r"the shape \(1,\)"),
        ({"observation_space": spaces.Tuple([spaces.Discrete(2)])}, "cannot train on this simulator"),
        ({"observation_space": spaces.Dict(name=spaces.Text(4))}, "cannot train on this simulator"),
        ({"action_space": spaces.Box(-np.inf, np.inf, (1,))}, "finite lower and upper bound"),
    ],
)
def test_spaces_that_the_library_lacks_are_refused(server, serve, tmp_path, attributes, message):
    serve(Counter(**attributes))
    with pytest.raises(UsageError, match=message):
        train(server, tmp_path, 1, {})
