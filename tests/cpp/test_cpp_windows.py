"""The C++ SDK, built for Windows and run under Wine against Windows' Python."""

import shutil

import pytest

from tests.cpp.policy_cases import assert_same_actions, case, run
from tests.cpp.test_cpp_policies import PLAYED, SAMPLES, STEPS
from tests.policies.networks import behavior_for
from tests.support import cpp
from tests.support.wine import under_wine

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

TRAINER = """
import socket, subprocess, sys
import bridge

program = "Z:" + sys.argv[1]

# Frames this large make both ends map more than they first did.
for lane in ("shm", "tcp"):
    with bridge.Server("127.0.0.1:0") as server:
        server.launch([program, "echo", "side=800", "no_text=1", f"transport={lane}"])
        with bridge.VectorEnv(server) as envs:
            envs.reset()
            actions = envs.action_space.sample()
            pixels = envs.step(actions)[0]["camera"].reshape(3, -1)
            assert server.pool.connections[0].link.lane == lane
    assert ([1, 11, 21] + actions["a/b"][0] == pixels[:, :-1].T).all()

with socket.socket() as deaf:
    deaf.bind(("127.0.0.1", 0))
    command = [program, "tally", f"address=tcp://127.0.0.1:{deaf.getsockname()[1]}", "connect_timeout=0"]
    refused = subprocess.run(command, capture_output=True, text=True)
assert "[error 10061]" in refused.stdout, refused.stdout
"""


def test_it_sends_large_frames_on_both_lanes_and_hears_a_refusal(tmp_path):
    (tmp_path / "trainer.py").write_text(TRAINER)
    result = under_wine("python", tmp_path / "trainer.py", cpp.build_for_windows())
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_runs_a_policy_whose_path_no_code_page_can_spell(tmp_path):
    shutil.copy(SAMPLES / "export" / "weights-v2.json", tmp_path / "Łódź 蜂.json")
    cases = [case(tmp_path / "Łódź 蜂.json", behavior_for(), STEPS)]
    (outcome,) = run(tmp_path, cases, on_windows=True)
    assert_same_actions(outcome, [one["action"] for one in PLAYED])
