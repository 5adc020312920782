"""A player's actions from the C++ SDK."""

import shlex

import pytest

import bridge
from bridge import errors
from bridge.conformance import check
from tests.cpp.test_cpp import histories
from tests.support import cpp
from tests.support.brawl import Brawl, Fighters
from tests.support.running import envbridge

pytestmark = pytest.mark.heavy


def demonstrate_with_breaks(server):
    """Each update's rows, and the actions that they report. The trainer takes every tenth step."""
    told = []
    with bridge.Fleet(server) as fleet:
        fleet.reset(seed=0)
        for step in range(100):
            update = fleet.demonstrate() if step % 10 else fleet.step({"knight": [0] * 9, "archer": [0] * 3})
            reported = {
                (rows.behavior.name, int(agent)): int(action)
                for rows in update.agents()
                for column in rows.action_columns
                for agent, action in zip(rows.ids, column, strict=True)
            }
            told.append((histories(update), reported))
    return told


def test_a_demonstration_equals_the_python_clients(server, serve, monkeypatch):
    monkeypatch.setattr(Fighters, "player_action", lambda self, agent: 1 - self.states[agent] % 2, raising=False)
    serve(Brawl())
    expected = demonstrate_with_breaks(server)
    other = bridge.Server("127.0.0.1:0")
    with cpp.connected(other, "brawl", "shm", has_player=1):
        found = demonstrate_with_breaks(other)
    for number, (one, reference) in enumerate(zip(found, expected, strict=True)):
        assert one == reference, f"update {number}"
    assert {action for _, reported in found for action in reported.values()} == {0, 1}


def test_the_check_sees_a_player_only_where_there_is_one():
    for has_player in (0, 1):
        report = check(launch=cpp.program("brawl", has_player=has_player), steps=10)
        assert report.passed, str(report)
        assert ("demonstration" in report.names("pass")) == bool(has_player)


def test_the_record_command_records_a_player(tmp_path):
    game = shlex.join(cpp.program("brawl", has_player=1))
    result = envbridge("record", tmp_path / "play.mcap", "--launch", game, "--steps", 20, "--pace", 0)
    assert result.returncode == 0, result.stderr
    assert "20 steps by a player" in result.stdout


MISTAKES = {
    "no_player": "must override player_action",
    "player_nan": "the action of behavior 'agent' was given NaN",
    "player_choice": "was given a choice that it does not have",
    "player_short": "takes 2 values, but player_action of agent 0 wrote 1",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_players_bad_action_is_reported_and_not_recorded(server, mistake):
    with cpp.connected(server, "faulty", exit_code=cpp.FAILED, fault=mistake), bridge.Fleet(server) as fleet:
        fleet.reset()
        with pytest.raises(errors.SimulatorError, match=MISTAKES[mistake]):
            fleet.demonstrate()
