"""`envbridge train` with ARS, and all that is the same for every algorithm."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

import bridge
from bridge.cli.main import app
from bridge.cli.stopping import interruptible
from bridge.client import Seat, Simulator
from bridge.demos.corridor import Corridor
from bridge.demos.skirmish import Skirmish
from bridge.errors import UsageError
from bridge.launching.commands import join_command
from bridge.policies.exporting.export import export
from bridge.training import episode_limit
from bridge.training.checkpoint import RunState, read_checkpoint, write_checkpoint
from bridge.training.moments import Moments
from bridge.training.plan import EvaluationPlan, Plan, Simulators
from bridge.training.run import Run
from tests.support.running import ENVBRIDGE, envbridge, sim, wait_until
from tests.support.systems import OWN_CONSOLE, STOPPING_SIGNALS, needs_file_size_limit, send_signal
from tests.support.tasks import Doors, Homing, logged
from tests.training.mappo.tasks import Duel

SAMPLES = Path(__file__).parents[1] / "samples" / "training"
HOMING = "tests.support.tasks:Homing"
ITERATION = 160  # Steps, in 16 slots of Homing.


def train(server, folder, steps, **plan):
    return Run(Plan("ars", folder, steps, **{"tensorboard": False, **plan})).train(server)


def state_of(folder):
    return json.loads(zipfile.ZipFile(folder / "checkpoint.zip").read("run.json"))


def weights_of(folder):
    return bridge.load_policy(folder / "policy.npz").weights


def test_the_command_trains_evaluates_and_logs_and_eval_loads_the_result(tmp_path):
    launch = ["--launch", join_command(sim(HOMING, copies=16))]
    options = ["--target-return", -1, "--eval-every", 800, "--step-size", 0.05, "--no-center"]
    result = envbridge("train", "--algo", "ars", *launch, *options, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Reached the target" in result.stdout
    assert "a second" in result.stderr
    folder = tmp_path / "runs" / "ars"
    returns = list(logged(folder, "rollout/ep_rew_mean").values())
    assert returns[0] < -6 < -2 < returns[-1]
    assert max(logged(folder, "eval/mean_reward").values()) == pytest.approx(state_of(folder)["best_return"])
    scored = envbridge("eval", folder / "best.npz", *launch, "--episodes", 20, "--seed", 2**31)
    assert scored.returncode == 0, scored.stderr
    assert f"{state_of(folder)['best_return']:.2f}"[:-1] in scored.stdout


def test_a_killed_simulator_changes_nothing_that_is_learned(server, serve, tmp_path):
    dying = sim(HOMING, "--arg", "dies_at=25", "--arg", f"grave={tmp_path / 'grave'}", copies=16)
    status = train(server, tmp_path / "killed", 5 * ITERATION, simulators=Simulators(1, dying))
    assert status.restarts == 1
    serve(Homing(16), labels={"kind": "calm"})
    train(
        server,
        tmp_path / "calm",
        status.steps - status.steps % ITERATION,
        simulators=Simulators(labels={"kind": "calm"}),
    )
    assert weights_of(tmp_path / "calm").any()
    assert weights_of(tmp_path / "killed").tobytes() == weights_of(tmp_path / "calm").tobytes()


def test_a_simulator_that_is_lost_for_good_leaves_a_checkpoint(tmp_path):
    dying = sim(HOMING, "--arg", "dies_at=25", copies=16)
    with bridge.Server("127.0.0.1:0", max_restarts=0) as server, pytest.raises(bridge.BridgeError) as caught:
        train(server, tmp_path, 10**6, simulators=Simulators(1, dying))
    assert not isinstance(caught.value, UsageError)
    assert state_of(tmp_path)["steps"] >= 2 * ITERATION
    assert weights_of(tmp_path).any()


@pytest.mark.parametrize("how", STOPPING_SIGNALS)
@pytest.mark.slow
def test_an_interrupt_leaves_a_checkpoint_and_no_process(tmp_path, how):
    launch = join_command(sim(HOMING, copies=16))
    command = [*ENVBRIDGE, "train", "--algo", "ars", "--launch", launch, "--steps", str(10**9), "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--no-tensorboard"], **pipes, **OWN_CONSOLE) as process:
        try:
            assert any(b"return" in line for line in process.stderr)
            children = psutil.Process(process.pid).children(recursive=True)
            assert not (tmp_path / "checkpoint.zip").exists()
            send_signal(process, how)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert b"--resume" in process.stdout.read()
    assert state_of(tmp_path)["steps"] >= ITERATION
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint.zip", "policy.npz"]
    wait_until(lambda: not psutil.wait_procs(children, 0)[1], "the simulator to end")


def test_resuming_keeps_the_weights_the_statistics_the_settings_and_the_task(server, serve, tmp_path):
    serve(Homing(16))
    first = train(server, tmp_path, 3 * ITERATION, settings={"noise": 0.1}, task={"parameters": {"pay": 100.0}})
    before = bridge.load_policy(tmp_path / "policy.npz")
    second = train(server, tmp_path, 4 * ITERATION, settings={"step_size": 1e-9}, resume=True)
    assert (first.steps, second.steps) == (3 * ITERATION, 4 * ITERATION)
    assert second.recent_return > 900
    assert state_of(tmp_path)["settings"] == {"noise": 0.1, "step_size": 1e-9}
    assert 0 < abs(weights_of(tmp_path) - before.weights).max() < 1e-6 < abs(before.weights).max()
    with zipfile.ZipFile(tmp_path / "checkpoint.zip") as archive:
        assert np.load(archive.open("search.npz"))["count"] == 4 * ITERATION


def test_the_frozen_checkpoint_resumes(server, serve, tmp_path):
    serve(Homing(16))
    shutil.copy(SAMPLES / "ars-checkpoint-v1.zip", tmp_path / "checkpoint.zip")
    status = train(server, tmp_path, 31 * ITERATION, resume=True)
    assert status.steps == 31 * ITERATION
    assert status.recent_return > -4  # A new run begins at about -7.5.


@pytest.mark.parametrize(
    ("change", "plan", "message"),
    [
        ({"version": 2}, {}, "version 2, and this envbridge reads up to 1"),
        ({"format": "other"}, {}, "not a checkpoint"),
        ({"algo": "ppo"}, {}, "uses --algo ppo, not ars"),
        ({}, {"settings": {"center": False}}, "--center cannot change"),
        ({}, {"resume": False}, "already holds a run"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(tmp_path, change, plan, message):
    state = json.loads(zipfile.ZipFile(SAMPLES / "ars-checkpoint-v1.zip").read("run.json"))
    with zipfile.ZipFile(tmp_path / "checkpoint.zip", "w") as archive:
        archive.writestr("run.json", json.dumps({**state, **change}))
    with pytest.raises(UsageError, match=message):
        Run(Plan("ars", tmp_path, 1, **{"resume": True, **plan}))
    assert state_of(tmp_path) == {**state, **change}


def test_resuming_on_other_spaces_is_refused(server, serve, tmp_path):
    serve(Doors(2))
    shutil.copy(SAMPLES / "ars-checkpoint-v1.zip", tmp_path / "checkpoint.zip")
    with pytest.raises(UsageError, match="other spaces"):
        train(server, tmp_path, 10**6, resume=True)


def test_every_flipped_bit_in_a_checkpoint_is_harmless_or_refused_by_name(tmp_path):
    write_checkpoint(tmp_path, RunState("ars", steps=7), {"search.npz": b"data"})
    good = (tmp_path / "checkpoint.zip").read_bytes()
    refusals = []
    for place in range(len(good)):
        data = bytearray(good)
        data[place] ^= 1 << (place % 3)
        (tmp_path / "checkpoint.zip").write_bytes(data)
        try:
            assert read_checkpoint(tmp_path) == RunState("ars", steps=7)
        except UsageError as error:
            refusals.append(str(error))
    assert len(refusals) > len(good) / 2
    assert all("checkpoint.zip" in message for message in refusals)


@pytest.mark.parametrize(
    "change",
    [
        {"search.npz": b"PK\3\4"},
        {"search.npz": None},
        {"run.json": b"[" * 100000},
        {"steps": "many"},
        {"settings": {"noise": "loud"}},
    ],
)
def test_a_damaged_file_inside_a_checkpoint_is_refused_by_name(server, serve, tmp_path, change):
    serve(Homing(16))
    with zipfile.ZipFile(SAMPLES / "ars-checkpoint-v1.zip") as sample:
        files = {name: sample.read(name) for name in sample.namelist()}
    if change.keys() <= files.keys():
        files |= change
    else:
        files["run.json"] = json.dumps({**json.loads(files["run.json"]), **change})
    with zipfile.ZipFile(tmp_path / "checkpoint.zip", "w") as archive:
        for name, data in files.items():
            if data is not None:
                archive.writestr(name, data)
    with pytest.raises(UsageError, match=r"cannot resume from .*checkpoint\.zip: it is damaged"):
        train(server, tmp_path, 10**6, resume=True)


@needs_file_size_limit
def test_a_full_disk_is_named_and_the_progress_is_still_shown(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    command = [sys.executable, "-B", "-c", f"{limit}; from bridge.cli.main import main; main()", "train"]
    launch = join_command(sim(HOMING, copies=16, transport="tcp"))
    options = ["--algo", "ars", "--launch", launch, "--steps", "160", "--out", tmp_path, "--tensorboard"]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    assert result.returncode == 3, result.stderr
    assert "error: cannot write in the temporary folder" in result.stderr
    assert "Stopped at 160 steps" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["tensorboard"]


def test_a_failed_write_leaves_the_last_checkpoint_whole(server, serve, tmp_path, monkeypatch):
    serve(Homing(16))
    train(server, tmp_path, ITERATION)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(UsageError, match="No space left"):
        train(server, tmp_path, 2 * ITERATION, resume=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


class Held(Homing):
    """Steps only once it is let go."""

    def __init__(self, copies):
        super().__init__(copies)
        self.let_go = threading.Event()

    def advance(self):
        assert self.let_go.wait(60)
        super().advance()


def test_training_goes_on_during_an_evaluation_and_is_not_changed_by_it(server, serve, tmp_path):
    trainee, scorer = serve(Homing(16), labels={"job": "a"}), serve(Held(4), labels={"job": "b"})
    trainees = Simulators(labels={"job": "a"})
    evaluation = EvaluationPlan(ITERATION, 4, Simulators(labels={"job": "b"}), {"pay": 100.0})
    plan = Plan("ars", tmp_path / "with", 10 * ITERATION, trainees, evaluation=evaluation, tensorboard=True)
    status = Run(plan, lambda status: status.steps == 10 * ITERATION and scorer.let_go.set()).train(server)
    assert (trainee.advances, scorer.advances) == (100, 20)
    assert list(logged(plan.folder, "eval/mean_reward")) == [ITERATION, 10 * ITERATION]
    assert status.recent_return < 0 < 900 < status.evaluated_return
    train(server, tmp_path / "without", 10 * ITERATION, simulators=trainees)
    assert weights_of(tmp_path / "with").tobytes() == weights_of(tmp_path / "without").tobytes()


def test_a_misspelt_evaluation_parameter_is_refused_before_training(server, serve, tmp_path):
    trainee, _ = serve(Homing(16)), serve(Homing())
    with pytest.raises(UsageError, match="pai"):
        train(server, tmp_path, 10**6, evaluation=EvaluationPlan(10**5, parameters={"pai": 1.0}))
    assert trainee.advances == 0


def test_a_policy_that_is_already_in_the_folder_is_not_overwritten(tmp_path):
    (tmp_path / "policy.npz").touch()
    with pytest.raises(UsageError, match="could overwrite"):
        Run(Plan("ars", tmp_path, 1))


class Pair(Simulator):
    def __init__(self):
        self.behaviors = [Homing(16), Homing(2)]
        self.behaviors[0].behavior_name, self.behaviors[1].behavior_name = "pupil", "rival"
        self.max_episode_steps = 10

    def advance(self):
        for behavior in self.behaviors:
            behavior.advance()


def test_another_behavior_acts_by_the_policy_given_for_it(server, serve, tmp_path):
    pairs = serve(Pair()), serve(Pair())
    plan = {"task": {"behavior": "pupil"}, "policies": {"rival": lambda seen: np.full((len(seen), 1), 9.0)}}
    status = train(server, tmp_path, ITERATION, evaluation=EvaluationPlan(ITERATION, 4), **plan)
    assert [pair.behaviors[1].pushes.max() for pair in pairs] == [9, 9]
    assert status.evaluated_return > -20


@pytest.mark.parametrize("name", ["mice", "mouse_0"])
def test_a_team_or_a_seat_acts_by_the_policy_given_for_it(server, serve, tmp_path, name):
    duel = serve(Duel(16))
    policies = {name: lambda seen: np.full(len(seen), 3)}
    bridge.train("ars", server, out=tmp_path, steps=1, behavior="cat", policies=policies, tensorboard=False)
    assert set(duel.behaviors[1].chosen) == {3}


class Seated(Homing):
    """Two teams of one seat. The second earns 1000 more each step."""

    roster = (Seat("first", team="us"), Seat("second", team="them"))

    def __init__(self):
        super().__init__(16)
        self.arena_count = 8

    def reset_arena(self, arena, seed, options):
        pass

    def arena_completion(self, arena):
        return False

    def team_rewards(self, arena):
        return [0.0, 1000.0]


@pytest.mark.parametrize(("task", "name"), [(Seated, "them"), (lambda: Homing(17), "agent_0")])
def test_an_evaluation_does_not_score_the_agents_of_a_fixed_policy(server, serve, tmp_path, task, name):
    serve(task())
    serve(task())
    policies = {name: lambda seen: np.full((len(seen), 1), 1000.0)}
    plan = {"task": {"behavior": "agent"}, "policies": policies, "evaluation": EvaluationPlan(10**6, 4)}
    assert abs(train(server, tmp_path, 1, **plan).evaluated_return) < 50


def test_agents_that_die_are_refused_with_a_pointer_to_mappo(server, serve, tmp_path):
    serve(Skirmish(4, difficulty=10))
    with pytest.raises(UsageError, match=r"(?s)have no row.*--algo mappo"):
        train(server, tmp_path, 10**5, settings={"noise": 1.0})


def test_ars_learns_masked_choices_from_a_dict(server, serve, tmp_path):
    serve(Doors(32))
    train(server, tmp_path, 10**5, settings={"step_size": 0.03}, target_return=6)
    assert bridge.evaluate(tmp_path / "policy.json", server, episodes=32).mean_return > 6


def test_clipped_actions_stay_in_their_box(server, serve, tmp_path):
    homing = serve(Homing(16))
    train(server, tmp_path, ITERATION, settings={"clip_actions": True, "noise": 50.0, "step_size": 50.0})
    assert abs(homing.pushes).max() == 1
    assert abs(bridge.load_policy(tmp_path / "policy.json")(np.array([[1e6], [-1e6]]))).tolist() == [[1], [1]]


def test_episodes_that_never_end_are_cut(server, serve, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(episode_limit, "FALLBACK_STEPS", 30)
    serve(Corridor(16))
    assert train(server, tmp_path, 1).steps <= 16 * 30
    assert "cut at 30 steps" in caplog.text


def test_spaces_that_ars_cannot_act_in_are_refused(server, serve, tmp_path):
    homing = Homing()
    homing.action_space = spaces.Dict(push=homing.action_space)
    serve(homing)
    with pytest.raises(UsageError, match=r"(?s)must be one Box.*--algo mappo"):
        train(server, tmp_path, 1)


def test_an_infinite_observation_is_blamed_and_not_the_action(server, serve, tmp_path):
    homing = Homing()
    homing.observe_batch = lambda agents: np.full((len(agents), 1), np.inf)
    serve(homing)
    with pytest.raises(UsageError, match="the observation holds inf"):
        train(server, tmp_path, 1)


def test_moments_equal_those_of_all_the_rows():
    rows, moments = np.random.default_rng(0).normal(1000, 3, (50, 2)), Moments(2)
    for part in np.split(rows, [1, 1, 20]):
        moments.add(part)
    np.testing.assert_allclose([moments.mean, moments.std], [rows.mean(axis=0), rows.std(axis=0)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--algo dqn", "--algo must be one of"),
        ("--algo ars --gamma 0.9", "--gamma is not a setting of --algo ars"),
        ("--algo ppo --memory", "--memory is not a setting of --algo ppo. Use --algo mappo"),
        ("--algo mappo --noise 1", "--noise is not a setting of --algo mappo"),
        ("--algo mappo --learning-rate nan", "learning_rate: should be a finite number"),
        ("--algo ars --noise 0", "--noise must be above 0"),
        ("--algo ppo --learning-rate nan", "--learning-rate must be finite"),
        ("--algo ppo --hidden 64x64", "--hidden takes sizes"),
        ("--algo ars --eval-episodes 5", "need --eval-every"),
        ("--algo ars --resume", "there is no run to resume"),
    ],
)
def test_bad_options_are_refused_before_anything_listens(tmp_path, arguments, message):
    result = CliRunner().invoke(app, ["train", *arguments.split(), "--listen", "127.0.0.1:0", "--out", str(tmp_path)])
    assert isinstance(result.exception, UsageError)
    assert message in str(result.exception)


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("torch", "--algo ppo", "sb3"),
        ("torch", "--algo mappo", "mappo"),
        ("tensorboard", "--algo ars --tensorboard", "tensorboard"),
    ],
)
def test_a_missing_extra_gives_the_install_line(tmp_path, module, arguments, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from bridge.cli.main import main; main()"
    command = [sys.executable, "-c", script, "train", *arguments.split(), "--listen", "127.0.0.1:0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert f"from the extra '{extra}'. Install it with: pip install" in result.stderr
    assert f'"{"stable-baselines3" if extra == "sb3" else module}>=' in result.stderr


def test_training_does_not_take_the_evaluations_simulator(server, serve, tmp_path):
    scorer, trainee = serve(Homing(4), labels={"job": "scoring"}), serve(Homing(16))
    train(server, tmp_path, 2 * ITERATION, evaluation=EvaluationPlan(10**6, 4, Simulators(labels={"job": "scoring"})))
    assert (trainee.advances, scorer.advances) == (20, 10)


def test_a_best_score_is_a_bar_only_for_the_same_evaluation(server, serve, tmp_path):
    serve(Homing(16))
    serve(Homing(4), labels={"job": "scoring"})
    easy = EvaluationPlan(10**6, 4, Simulators(labels={"job": "scoring"}), {"pay": 100.0})
    best = train(server, tmp_path, ITERATION, evaluation=easy).best_return
    for evaluation in (easy, None):
        assert Run(Plan("ars", tmp_path, 1, evaluation=evaluation, resume=True)).status.best_return == best > 900
    hard = replace(easy, parameters={})
    assert train(server, tmp_path, 2 * ITERATION, evaluation=hard, resume=True).best_return < 0


def test_two_runs_cannot_share_a_folder(server, serve, tmp_path):
    def start_another(status):
        with pytest.raises(UsageError, match="another run is training"):
            train(server, tmp_path, 1)
        refusals.append(status.steps)

    refusals = []
    serve(Homing(16))
    Run(Plan("ars", tmp_path, 1, tensorboard=False), start_another).train(server)
    assert refusals


def test_a_signal_that_comes_twice_does_not_stop_the_saving():
    saved, before = [], signal.getsignal(signal.SIGTERM)
    with interruptible():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGTERM)
            saved.append(True)
    assert saved
    assert signal.getsignal(signal.SIGTERM) == before


class Grid(Homing):
    observation_space = spaces.Box(-np.inf, np.inf, (1, 1), np.float64)

    def observe_batch(self, agents):
        return self.places[agents, None, None]


def test_the_export_of_a_policy_for_a_grid_fits_its_simulator(server, serve, tmp_path):
    serve(Grid(16))
    policy = train(server, tmp_path, ITERATION).policy
    export(policy, model := tmp_path / "model.onnx")
    original, exported = (bridge.evaluate(one, server, episodes=2).mean_return for one in (policy, model))
    assert exported == pytest.approx(original)
