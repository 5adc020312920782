"""A command speaks of its own flags, and Python of its arguments."""

import pytest
from typer.testing import CliRunner

from bridge.advice import advice, for_command, setting
from bridge.cli.main import app

TEXT = '; give `on_masked="pass"`, `insecure=True` or `labels=`, or raise `max_episode_steps`'


def test_python_reads_arguments_and_a_command_reads_flags():
    with for_command(["--on-masked", "--insecure", "--label", "--max-episode-steps"]):
        assert advice(TEXT) == "; give --on-masked pass, --insecure or --label, or raise --max-episode-steps"
        assert setting("on_masked") == "--on-masked"
    assert advice(TEXT) == '; give on_masked="pass", insecure=True or labels=, or raise max_episode_steps'


def test_advice_that_a_command_cannot_follow_is_left_out():
    with for_command(["--on-masked"]):
        assert advice(TEXT) == ""
        assert advice("use `bridge.Fleet`", "give up") == "give up"


@pytest.mark.parametrize("command", [[], *([one.name] for one in app.registered_commands)], ids=str)
def test_a_flag_shows_no_type(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).output
    assert "Show this" in shown
    assert "<bool>" not in shown
