"""Runs the tests that start Ray, in a namespace whose only network is loopback. They share one start."""

import sys
from pathlib import Path

import pytest

from tests.support.namespaces import run_offline

pytestmark = pytest.mark.heavy

CASES = Path(__file__).with_name("training_cases.py")


@pytest.mark.timeout(1500)
def test_rllib_trains_on_simulators():
    command = [sys.executable, "-m", "pytest", "-q", "--durations=4", "-p", "no:cacheprovider", "--timeout=600", CASES]
    # By default Ray's workers yield to every other process, and would starve beside the other tests.
    run = run_offline(command, {"RAY_worker_niceness": "0"})
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert " passed" in run.stdout
