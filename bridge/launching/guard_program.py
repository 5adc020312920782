"""The guard's program. It reads "+PID" and "-PID" lines, and when its input closes, it ends what is left.

It imports only the standard library, so it starts at once.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection

_GRACE_SECONDS = 0.5


def ask_groups_to_end(leaders: Collection[int]) -> None:
    """Ask these processes and their children to end, in the way that lets them clean up."""
    for leader in leaders:
        if sys.platform == "win32":
            # Where there is no console, `os.kill` would go on to kill the process.
            ctypes.WinDLL("kernel32").GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, leader)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(leader, signal.SIGTERM)
    if sys.platform == "win32" and leaders:
        # A game has no console to hear that. Without /F, this asks its windows to close.
        command = [os.path.expandvars(r"%SystemRoot%\System32\taskkill.exe"), "/T"]
        for leader in leaders:
            command += ["/PID", str(leader)]
        with contextlib.suppress(OSError):
            subprocess.run(command, capture_output=True, check=False)


def kill_group(leader: int) -> None:
    """Kill a process and its children. On Windows that is for their job to do."""
    if sys.platform != "win32":
        # macOS denies permission for a group that has only zombies left.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _stand_guard() -> None:
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    ask_groups_to_end(watched)
    time.sleep(_GRACE_SECONDS if watched else 0)
    for leader in watched:
        kill_group(leader)


if __name__ == "__main__":
    _stand_guard()
