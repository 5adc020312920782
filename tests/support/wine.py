"""Runs Windows programs from a test on Linux."""

import subprocess

from tests.support.pages import ROOT
from tests.support.running import require


def under_wine(*command, **options):
    """Like `subprocess.run`, with the output captured as text. Windows' `python` and `envbridge` are found by name."""
    require((ROOT / ".venv-windows" / "has-test").exists(), "Wine: make .venv-windows/has-test")
    arguments = [ROOT / "scripts" / "wine", *map(str, command)]
    return subprocess.run(arguments, capture_output=True, encoding="cp1252", errors="replace", check=False, **options)
