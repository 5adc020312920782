"""Files that another program has open, names that differ only in case, and the lock on a folder."""

import subprocess
import sys
import types
from pathlib import Path

import pytest

import bridge
from bridge.errors import UsageError, WriteError
from bridge.evaluation.outputs import Outputs
from bridge.policies import atomic
from bridge.policies.folder_lock import locking
from bridge.training.checkpoint import read_checkpoint
from bridge.training.plan import EvaluationPlan, Plan, Simulators
from bridge.training.run import Run
from tests.support.systems import IS_WINDOWS, interpreter_of
from tests.support.tasks import Homing

STEPS = 2000


@pytest.fixture
def hold(monkeypatch):
    """Opens a file. Elsewhere than on Windows, its rule is simulated: an open file cannot be replaced."""
    files = []
    replace = Path.replace

    def replace_unless_open(draft, target):
        if any(not file.closed and Path(file.name) == target for file in files):
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    def hold(path):
        files.append(path.open("ab"))
        return files[-1]

    if not IS_WINDOWS:
        monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(atomic, "_PAUSES", (0, 0))
    yield hold
    for file in files:
        file.close()


def test_a_write_waits_for_a_reader_to_let_go(hold, tmp_path, monkeypatch):
    reader = hold(tmp_path / "policy.npz")
    monkeypatch.setattr(atomic, "time", types.SimpleNamespace(sleep=lambda seconds: reader.close()))
    with atomic.replacing(tmp_path / "policy.npz") as file:
        file.write(b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"policy.npz": b"new"}


def test_only_the_last_save_ends_a_run_and_resuming_makes_up_for_it(hold, server, serve, tmp_path, caplog):
    serve(Homing(16))
    run = Run(Plan("ars", tmp_path, STEPS, checkpoint_seconds=1e-9, tensorboard=False))
    with hold(tmp_path / "policy.npz"), pytest.raises(WriteError, match=r"policy\.npz: .* open in another program"):
        run.train(server)
    assert "A save failed, and training goes on" in caplog.text
    assert read_checkpoint(tmp_path).steps >= STEPS
    Run(Plan("ars", tmp_path, STEPS, tensorboard=False, resume=True)).train(server)
    assert bridge.load_policy(tmp_path).weights.any()


def test_a_best_policy_that_could_not_be_saved_is_saved_later(hold, server, serve, tmp_path, caplog):
    def let_go(status):
        if status.best_return is not None and not reader.closed:
            assert read_checkpoint(tmp_path).best_return is None
            reader.close()
            raise KeyboardInterrupt

    for role in ("trains", "scores"):
        serve(Homing(16), labels={"role": role})
    evaluation = EvaluationPlan(1, 2, Simulators(labels={"role": "scores"}))
    trainees = Simulators(labels={"role": "trains"})
    run = Run(Plan("ars", tmp_path, 10**9, trainees, evaluation=evaluation, tensorboard=False), let_go)
    reader = hold(tmp_path / "best.npz")
    with pytest.raises(KeyboardInterrupt):
        run.train(server)
    assert "best.npz" in caplog.text
    assert read_checkpoint(tmp_path).best_return == run.status.best_return
    assert bridge.load_policy(tmp_path / "best.npz").weights.any()


def test_on_macos_an_output_may_not_be_the_policy_in_other_capitals(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "sys", types.SimpleNamespace(platform="darwin"))
    with pytest.raises(UsageError, match="also a policy"):
        Outputs(json=tmp_path / "Policy.json").check([tmp_path / "policy.json"])


def test_a_lock_holds_against_another_process_until_that_is_killed(tmp_path):
    holder = """
import pathlib, sys
from bridge.policies.folder_lock import locking
with locking(pathlib.Path(sys.argv[1]), ""):
    input("locked\\n")
"""
    command = [sys.executable, "-c", holder, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "locked\n"
        with pytest.raises(UsageError, match="taken"), locking(tmp_path, "taken"):
            pass
        interpreter_of(process.pid).kill()
        process.wait()
    with locking(tmp_path, "taken"):
        pass
    assert not list(tmp_path.iterdir())
