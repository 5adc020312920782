"""Keeps two runs from writing in one folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bridge.errors import UsageError

LOCK_FILE = ".lock"


@contextlib.contextmanager
def locking(folder: Path, refusal: str) -> Iterator[None]:
    """Lock a folder, or raise `refusal`. The lock ends with the process, even a killed one."""
    # Loaded late, since most programs lock nothing.
    import filelock

    path = folder / LOCK_FILE
    with contextlib.ExitStack() as unlock:
        try:
            unlock.enter_context(filelock.FileLock(path, blocking=False, thread_local=False))
            unlock.callback(_remove, path)
        except filelock.Timeout:
            raise UsageError(refusal) from None
        except (OSError, NotImplementedError):
            pass  # The folder is read-only, or on a network file system that has no locks.
        yield


def _remove(path: Path) -> None:
    # Windows refuses while the file is open. There, the library removes it.
    with contextlib.suppress(OSError):
        path.unlink()
