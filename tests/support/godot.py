"""Finds Godot, and writes the commands that run the add-on's examples and test scenes."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.running import require

ROOT = Path(__file__).resolve().parents[2]
PROJECT = ROOT / "clients" / "godot"


@functools.cache
def _find():
    return next(filter(None, map(shutil.which, [os.environ.get("GODOT", ""), "godot4", "godot"])), None)


def godot(*arguments, project=PROJECT, headless=True):
    require(_find(), "Godot 4.6, on PATH or in GODOT (scripts/install-godot installs it)")
    display = ["--headless"] if headless else ["--audio-driver", "Dummy", "--resolution", "160x100"]
    return [_find(), *display, "--path", str(project), *map(str, arguments)]


def stage(*nodes, flags=(), headless=True, **bridge):
    """The command for a scene of these nodes, each a script in clients/godot/tests and its properties."""
    plan = json.dumps({"bridge": bridge, "nodes": nodes})
    return godot(*flags, "tests/stage.tscn", "--", plan, headless=headless)


def counter(**properties):
    return {"script": "counter", **properties}


def run(command, **variables):
    """Run to the end, with errors among the output."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.run(command, env={**os.environ, **variables}, check=False, **output)


def json_lines(command):
    result = run(command)
    assert result.returncode == 0, result.stdout
    assert "ERROR" not in result.stdout
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
