"""A peer that vanishes without closing is found by both ends. The cable is cut in a private network namespace."""

import sys

import pytest

from tests.support.namespaces import run_offline

pytestmark = pytest.mark.heavy

PROGRAM = """
import subprocess, sys
import bridge
from tests.support.counting import Counter
from tests.support.running import Threads, wait_until

server = bridge.Server("127.0.0.1:0", keepalive=2, step_timeout=600)
simulator = Threads(server).serve(Counter(), sys.argv[1], keepalive=2)
fleet = bridge.Fleet(server)
fleet.reset()
fleet.step({"agent": [0]})
subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
if sys.argv[2] == "stepping":
    fleet.send({"agent": [0]})
    rows, = wait_until(lambda: fleet.recv(timeout=0.1).agents(), "the server to notice")
    print(rows.info["end_reason"][0])
else:
    print(wait_until(lambda: not fleet.members[0].connection.is_open(), "the server to notice") and "closed")
print(wait_until(lambda: simulator.releases, "the simulator to notice"))
"""


@pytest.mark.parametrize(("state", "noticed"), [("idle", "closed"), ("stepping", "simulator_lost")])
@pytest.mark.parametrize("lane", ["grpc", "tcp"])
def test_a_vanished_peer_is_found(lane, state, noticed):
    result = run_offline([sys.executable, "-c", PROGRAM, lane, state])
    assert result.stdout.split() == [noticed, "1"], result.stderr
