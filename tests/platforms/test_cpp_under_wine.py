"""Windows' `envbridge` with a cross-compiled C++ simulator."""

import json
import shutil

import pytest

from tests.support.cpp import build_for_windows
from tests.support.wine import under_wine

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


def test_it_passes_the_check_on_the_shm_lane(tmp_path):
    (tmp_path / "Pirate's_Łódź").mkdir()
    shutil.copy(build_for_windows(), tmp_path / "Pirate's_Łódź" / "game.exe")
    done = under_wine("envbridge", "check", "--json", "--launch", r"Pirate's_Łódź\game.exe brawl", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["passed"], report["lane"]) == (True, "shm")
