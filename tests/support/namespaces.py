"""Runs commands where the only network is loopback.

Ray asks the cloud metadata addresses about its host at every start, so tests start it only through `run_offline`.
"""

import functools
import os
import shutil
import subprocess

from tests.support.running import require


def offline(command):
    """`command`, wrapped to run in a network namespace of its own.

    It has its own process namespace too, so that nothing it started outlives it.
    """
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # The shell stays as process 1, which ignores signals and must reap orphans.
    return [*unshare, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", *map(str, command)]


@functools.cache
def can_go_offline():
    if not (shutil.which("unshare") and shutil.which("ip")):
        return False
    return subprocess.run(offline(["true"]), capture_output=True, check=False).returncode == 0


def run_offline(command, env=None, **options):
    """Like `subprocess.run`, with the output captured as text. `env` adds to this process's environment."""
    require(can_go_offline(), "unshare, ip and the right to make namespaces")
    environment = {**os.environ, **(env or {}), "RAY_USAGE_STATS_ENABLED": "0"}
    return subprocess.run(offline(command), env=environment, capture_output=True, text=True, check=False, **options)
