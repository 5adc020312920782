"""Ends the programs that this process started when it dies, even if it is killed."""

import contextlib
import os
import subprocess
import sys
import weakref
from typing import Any

from bridge.launching import guard_program
from bridge.launching.job import Job


def own_group(windows_flags: int = 0) -> dict[str, Any]:
    """Popen's arguments for a process that Ctrl-C skips, and that can be signalled with all its children."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | windows_flags}
    return {"start_new_session": True}


class Guard:
    """This process's end of a small one that outlives it. One serves any number of children.

    Raises OSError if it cannot start.
    """

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", guard_program.__file__]
        silent = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=silent, stderr=silent, **own_group()
        )
        _guards.add(self)
        self._job = Job() if sys.platform == "win32" else None
        if self._job is not None:
            # The children then die when the guard exits, which is after they had their moment to clean up.
            self._job.share_with(self._process.pid)

    def watch(self, process_id: int) -> None:
        """End this process and its children if ours dies."""
        if self._job is not None:
            self._job.add(process_id)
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
        if self._job is not None:
            self._job.end()


_guards: weakref.WeakSet[Guard] = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    for guard in list(_guards):
        guard.close_pipe()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)
