import os
import re
import signal
import sysconfig
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import bridge
from tests.support.running import Threads

ROOT = Path(__file__).resolve().parent.parent

# Launched simulators import their factories from the tests, whatever folder they start in.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
# The virtual environment's commands are found even when it is not activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A job in a shell's background ignores Ctrl-C, and so would every program that a test interrupts.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """A heavy module imports libraries that the light environment lacks, so it must not even be loaded there."""
    if not config.option.markexpr.endswith("not heavy") or not collection_path.match("test_*.py"):
        return None
    source = collection_path.read_text(encoding="utf-8")
    return bool(re.search(r"^pytestmark = \[?\s*pytest\.mark\.heavy", source, re.MULTILINE)) or None


@pytest.fixture
def server():
    with bridge.Server("127.0.0.1:0") as server:
        yield server


@pytest.fixture
def serve(server):
    """Runs a target on a thread, over a real socket, so that a test can look inside it."""
    threads = Threads(server)
    yield threads.serve
    server.close()
    threads.join()
