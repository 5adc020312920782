"""How the game starts and ends."""

import subprocess

import psutil

import bridge
from bridge.client.adapters.game_process import game_seed
from bridge.demos.catalogue import build_target
from bridge.launching.commands import join_command
from tests.godot_rl_games.playing import free_port, noted, player
from tests.support.running import sim, wait_until


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_game_ends_with_its_killed_adapter_is_launched_again_and_is_told_to_close(tmp_path):
    notes = tmp_path / "notes"
    target = f"godot-rl:{join_command(player(notes=notes, lengths=[[9]]))}"
    with bridge.GymEnv(launch=sim(target, "--arg", "action_repeat=4", "--arg", "speedup=2.5")) as env:
        env.reset()
        (first,) = noted(notes, "pid")
        adapter = next(one for one in psutil.Process(first).parents() if target in one.cmdline())
        adapter.kill()
        wait_until(lambda: has_ended(first), "the game's end")
        assert env.step(env.action_space.sample())[4]["end_reason"] == "simulator_lost"
        assert env.reset()[0]["state"][2] == 0
        assert env.metadata["render_fps"] == 15
    assert noted(notes, "closed") == [True]
    assert has_ended(noted(notes, "pid")[1])
    flags = ["--headless", "--disable-render-loop", "--fixed-fps", "60", "--action_repeat=4", "--speedup=2.5"]
    assert noted(notes, "flags") == [flags] * 2
    assert not any(noted(notes, "token"))
    # With its first seed, it would play the same episodes again.
    assert len(set(noted(notes, "seed"))) == 2


def test_games_that_are_launched_together_have_different_seeds(monkeypatch):
    monkeypatch.setenv("ENVBRIDGE_INDEX", "3")
    assert game_seed(10) == 13


def test_with_no_program_it_waits_for_the_editor(caplog):
    port = free_port()
    with subprocess.Popen(player(port=port)) as editor:
        simulator = build_target("godot-rl:", 1, {"port": port})
        assert [(behavior.behavior_name, behavior.capacity) for behavior in simulator.behaviors] == [
            ("shared_policy", 3)
        ]
        simulator.close()
    assert editor.returncode == 0
    assert f"Waiting on port {port}. Press Play" in caplog.text
