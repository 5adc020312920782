"""Ends launched programs when their trainer dies, even by SIGKILL.

This file is also the guard's program. It reads "+PID" and "-PID" lines, and when the trainer's end of the
pipe closes, it kills what is left. It imports only the standard library, so it starts at once.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
import weakref
from typing import Any

_GRACE_SECONDS = 0.5


def own_group() -> dict[str, Any]:
    """Popen's arguments for a process that Ctrl-C skips, and that can be ended with all its children."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def end_group(process_id: int, *, force: bool) -> None:
    """Ask a process and its children to end, or with `force`, kill them."""
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/PID", str(process_id), *(["/F"] if force else [])]
        subprocess.run(command, capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process_id, signal.SIGKILL if force else signal.SIGTERM)


class Guard:
    """The trainer's end of the guard process."""

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", __file__]
        silent = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=silent, stderr=silent, **own_group()
        )
        _guards.add(self)

    def watch(self, process_id: int) -> None:
        """End this process's group if the trainer dies."""
        self._tell(f"+{process_id}")

    def forget(self, process_id: int) -> None:
        """The process has gone, and its id may be given to another."""
        self._tell(f"-{process_id}")

    def _tell(self, line: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(f"{line}\n".encode())

    def close_pipe(self) -> None:
        """Let go of the pipe. The guard acts when its last holder has."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def close(self) -> None:
        """Let the guard end what is left, and wait for it."""
        self.close_pipe()
        self._process.wait()


_guards: weakref.WeakSet[Guard] = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    for guard in list(_guards):
        guard.close_pipe()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)


def _stand_guard() -> None:
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    for process_id in watched:
        end_group(process_id, force=False)
    time.sleep(_GRACE_SECONDS if watched else 0)
    for process_id in watched:
        end_group(process_id, force=True)


if __name__ == "__main__":
    _stand_guard()
