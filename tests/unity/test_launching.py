"""The adapter and its game as processes."""

import subprocess
import sys

import psutil
import pytest

import bridge
from bridge.errors import BridgeError
from bridge.launching.commands import join_command
from tests.support.namespaces import run_offline
from tests.support.running import ENVBRIDGE, envbridge, sim, wait_until

pytestmark = pytest.mark.heavy

LAUNCH = sim(f"mlagents:{join_command([sys.executable, '-m', 'tests.unity.player', 'balls'])}", "--arg", "warmup=5")


def game_of(parent):
    """The player's process, once it runs."""

    def find():
        return next((one for one in parent.children(recursive=True) if "--mlagents-port" in one.cmdline()), None)

    return wait_until(find, "the game")


def test_the_adapter_listens_on_loopback_and_its_game_ends_with_it(server):
    with subprocess.Popen([*LAUNCH, "--connect", server.address]) as adapter, bridge.Fleet(server):
        process = psutil.Process(adapter.pid)
        game = game_of(process)
        (listener,) = [one for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
        assert listener.laddr.ip.endswith("127.0.0.1")
        # A game that hangs does not notice that its connection is gone.
        game.suspend()
        adapter.kill()
        wait_until(lambda: not game.is_running() or game.status() == psutil.STATUS_ZOMBIE, "the game's end")


def test_with_no_program_it_waits_for_the_editor():
    editor = join_command([sys.executable, "-m", "tests.unity.player", "balls", "--mlagents-port", "5004"])
    play = join_command([*ENVBRIDGE, "eval", "random", "--episodes", "3", "--launch", join_command(sim("mlagents:"))])
    # In a network of its own, where the editor's port is free. The editor must then stop by itself.
    result = run_offline(["sh", "-ec", f"{editor} & {play}; wait $!"])
    assert result.returncode == 0, result.stderr
    assert "12 env steps" in result.stdout


def test_a_game_that_crashes_is_named():
    with bridge.VectorEnv(launch=LAUNCH, max_restarts=0) as envs:
        envs.reset()
        game_of(psutil.Process()).kill()
        with pytest.raises(BridgeError, match="the game"):
            envs.step(envs.action_space.sample())


def test_a_run_is_exported_for_unity_and_evaluated(tmp_path):
    launch = ["--launch", join_command(LAUNCH)]
    commands = [
        ["train", "--algo", "ars", "--steps", 1, "--out", "run", *launch],
        ["export", "run", "Ball.onnx", "--for", "unity"],
        ["eval", "Ball.onnx", "--episodes", 3, *launch],
    ]
    for command in commands:
        result = envbridge(*command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert "Episodes cannot be seeded" in result.stdout
    assert "One agent cannot be reset alone" in result.stdout
