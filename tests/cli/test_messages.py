"""A command speaks of its own flags, and Python of its arguments."""

import ast
import re

import pytest
from typer.testing import CliRunner

from bridge.advice import advice, for_command, setting
from bridge.cli.main import app
from tests.support.pages import ROOT
from tests.support.running import envbridge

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


# No command reaches these, or only with arguments that it has checked itself.
PYTHON_ONLY = (
    *("cli", "client", "envs", "rllib", "sb3.py", "advice.py", "protocol/generated", "protocol/entity_list.py"),
    *("fleet/calls.py", "fleet/direct.py", "rollout/arena_driver.py"),
)
FOR_PROGRAMMERS = ("or use launch=", "give either a server", "cannot be sent to another process")


def unmarked_arguments(path):
    """Texts that name a Python argument, and that do not go through `advice`."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    skipped = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
    skipped = {node for node in skipped if isinstance(node, ast.Constant)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("advice", "in_python"):
            skipped.update(ast.walk(node))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            names_one = re.search(r"[\w,;:](?<!--arg) \(?[a-z_]{4,}=|raise [a-z]+_[a-z]", node.value)
            if names_one and not any(words in node.value for words in FOR_PROGRAMMERS):
                yield f"{path.name}:{node.lineno}: {node.value}"


def test_no_message_that_a_command_can_reach_names_a_python_argument():
    package = ROOT / "bridge"
    paths = [path for path in package.rglob("*.py") if not path.relative_to(package).as_posix().startswith(PYTHON_ONLY)]
    assert [found for path in paths for found in unmarked_arguments(path)] == []


def test_a_command_gives_its_own_flag():
    done = envbridge("eval", "random", "--episodes", "1", "--listen", "127.0.0.1:0", "--connect-timeout", "0.01")
    assert "or raise --connect-timeout." in done.stderr
