"""The demo runs from an installed copy, outside the checkout and with no extras."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed(tmp_path, source):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True, check=True)

    uv = [sys.executable, "-m", "uv", "--quiet"]
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", "wheels", ROOT)
        (requirement,) = tmp_path.glob("wheels/*.whl")
    run(*uv, "venv", "--python", sys.executable, "fresh")
    run(*uv, "pip", "install", "--python", "fresh", requirement)
    assert "Solved in" in run(tmp_path / "fresh" / "bin" / "envbridge", "demo").stdout
