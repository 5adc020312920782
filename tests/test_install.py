"""The demo and the tutorials run from an installed copy, outside the checkout."""

import importlib.metadata
import os
import subprocess
import sys

import pytest

from tests.support.godot import godot
from tests.support.pages import ROOT, run_examples

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

GODOT_TUTORIAL = ROOT / "docs" / "tutorial-godot.md"
EVALUATION_TUTORIAL = ROOT / "docs" / "tutorial-evaluation.md"


class Install:
    """A new virtual environment, and the variables of a shell in which it is active."""

    def __init__(self, folder):
        self.folder = folder
        self.venv = folder / ".venv"
        self.environment = {
            **os.environ,
            "VIRTUAL_ENV": str(self.venv),
            "PATH": os.pathsep.join([str(self.venv / "bin"), os.environ["PATH"]]),
        }
        del self.environment["PYTHONPATH"]
        # Without bytecode, every command would compile its libraries again.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.uv("venv", "--python", sys.executable, self.venv)

    def run(self, *command):
        options = {"cwd": self.folder, "env": self.environment, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run(command, check=True, **options).stdout

    def uv(self, *arguments):
        self.run(sys.executable, "-m", "uv", "--quiet", *arguments)

    def add(self, requirement):
        """Install all that it needs but torch, whose default build is gigabytes."""
        overrides = self.folder / "overrides.txt"
        overrides.write_text("torch; sys_platform == 'never'\n", encoding="utf-8")
        # Without --python, `python -m uv` installs into the environment that runs the tests.
        self.uv("pip", "install", "--python", self.venv, "--overrides", overrides, requirement)

    def borrow_torch(self):
        """Put this Python's torch on the path. The links stay out of the venv, where uv would write through them."""
        links = self.folder / "borrowed"
        links.mkdir()
        for name in ("torch", "sympy", "mpmath", "networkx", "fsspec"):
            package = importlib.metadata.distribution(name)
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                (links / top).symlink_to(package.locate_file(top))
        (site_packages,) = self.venv.glob("lib/*/site-packages")
        (site_packages / "borrowed.pth").write_text(str(links), encoding="utf-8")

    def run_demo(self):
        assert "Solved in" in self.run(self.venv / "bin" / "envbridge", "demo")

    def follow(self, tutorial, until=None):
        folder = self.folder / tutorial.stem
        folder.mkdir()
        environment = {**self.environment, "GODOT": godot()[0], "HOME": str(folder)}
        return run_examples(tutorial, folder, environment, until)


def test_a_wheel_runs_the_demo_and_both_tutorials(tmp_path):
    install = Install(tmp_path)
    install.uv("build", "--wheel", "--out-dir", "wheels", ROOT)
    (wheel,) = tmp_path.glob("wheels/*.whl")
    install.add(wheel)
    install.run_demo()
    assert "exit code 1\n" in install.follow(EVALUATION_TUTORIAL)

    install.add(f"{wheel}[mappo]")
    install.borrow_torch()
    printed = install.follow(GODOT_TUTORIAL)
    assert "SCRIPT ERROR" not in printed
    # A chaser with no policy stands still, and a few of the 64 runners run into it.
    assert printed.count("Tagged!") >= 32


def test_the_git_url_runs_the_demo_and_trains_in_godot(tmp_path):
    install = Install(tmp_path)
    install.add(f"envbridge[mappo] @ git+{ROOT.as_uri()}")
    install.borrow_torch()
    install.run_demo()
    install.follow(GODOT_TUTORIAL, until="## 6. Evaluate")
    assert (tmp_path / GODOT_TUTORIAL.stem / "run" / "policy.json").exists()
