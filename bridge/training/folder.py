"""Keeps two runs from writing over each other's checkpoints."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from bridge.errors import UsageError, WriteError
from bridge.policies.atomic import check_writable
from bridge.policies.folder_lock import locking
from bridge.training.checkpoint import CHECKPOINT_FILE


@contextlib.contextmanager
def occupying(folder: Path) -> Iterator[None]:
    """Make the folder, check that a checkpoint can be written in it, and lock it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        kind = WriteError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError
        raise kind(f"cannot make the folder {folder}: {error.strerror}") from None
    check_writable(folder / CHECKPOINT_FILE)
    with locking(folder, f"another run is training in {folder}; choose another --out"):
        yield
