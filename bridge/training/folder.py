"""Keeps two runs from writing over each other's checkpoints."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bridge.errors import UsageError
from bridge.policies.atomic import check_writable
from bridge.training.checkpoint import CHECKPOINT_FILE


@contextlib.contextmanager
def occupying(folder: Path) -> Iterator[None]:
    """Make the folder, and lock it where the system can. The lock ends with the process, even a killed one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    check_writable(folder / CHECKPOINT_FILE)
    with contextlib.ExitStack() as unlock:
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(folder, os.O_RDONLY)
                unlock.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another run is training in {folder}; choose another --out") from None
            except OSError:
                pass  # Some network file systems have no locks.
        yield
