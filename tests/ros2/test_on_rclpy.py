"""Runs the tests that need rclpy in its environment. ROS finds peers by multicast, so the only network is loopback."""

from pathlib import Path

import pytest

from tests.support.namespaces import run_offline
from tests.support.pages import ROOT
from tests.support.running import require

pytestmark = pytest.mark.heavy

PYTHON = ROOT / ".venv-ros" / "bin" / "python"


@pytest.mark.timeout(900)
def test_robots_on_real_rclpy(tmp_path):
    require(PYTHON.exists(), "ROS 2 (`make .venv-ros/has-ros` installs it)")
    cases = sorted(Path(__file__).parent.glob("*_cases.py"))
    command = [PYTHON, "-m", "pytest", "-q", "--durations=4", "-p", "no:cacheprovider", *cases]
    # Its shared memory would reach outside the namespace.
    run = run_offline(command, {"ROS_LOG_DIR": str(tmp_path), "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"})
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert " passed" in run.stdout
