"""Keeps two runs from writing in one folder."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bridge.errors import UsageError


@contextlib.contextmanager
def locking(folder: Path, refusal: str) -> Iterator[None]:
    """Lock a folder where the system can, or raise `refusal`. The lock ends with the process, even a killed one."""
    with contextlib.ExitStack() as unlock:
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(folder, os.O_RDONLY)
                unlock.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(refusal) from None
            except OSError:
                pass  # Some network file systems have no locks.
        yield
