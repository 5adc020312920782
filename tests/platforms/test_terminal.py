"""The command's arguments arrive as they were typed, and its output survives any code page."""

import os
import types

from bridge.cli import terminal
from bridge.demos.corridor import Corridor
from bridge.launching.commands import join_command
from tests.support.running import envbridge, sim


class Town(Corridor):
    name = "Łódź"


def test_a_name_that_the_code_page_lacks_does_not_fail_a_check():
    launch = join_command(sim(f"{__name__}:Town"))
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = envbridge("check", "--steps", 20, "--launch", launch, env=environment, encoding="cp1252")
    assert done.returncode == 0, done.stdout + done.stderr
    assert r"\u0141ód\u017a" in done.stdout


def test_on_windows_wildcards_are_expanded_and_variables_are_not(tmp_path, monkeypatch):
    for name in ("b.json", "a.json"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    literal = ["pay=$$5", "100%%", "%PATH%", "[a].json", "who=*"]
    monkeypatch.setattr(terminal, "sys", types.SimpleNamespace(platform="win32", argv=["", "*.json", *literal]))
    assert terminal.arguments() == ["a.json", "b.json", *literal]
