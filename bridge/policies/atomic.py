"""Writes a file so that a reader sees either the old one or all of the new one."""

import contextlib
import functools
import os
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from bridge.errors import UsageError, WriteError

DRAFTS = "." + "[0-9a-f]" * 32 + ".part"
"""Matches the names that files have while they are written."""
_ABANDONED_AFTER = 24 * 3600
"""Seconds. A younger draft may be one that another process is still writing."""
# Windows cannot replace a file that is open. A reader or a virus scanner soon lets go.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.5, 0.5) if sys.platform == "win32" else ()


def true_name(path: Path) -> str:
    """The same text for every way to write one file's path. By default, Windows and macOS ignore case."""
    name = str(path.resolve())
    return name.lower() if sys.platform in ("win32", "darwin") else name


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `replacing` would, so that long work need not be done first."""
    target = Path(path).resolve()
    folder = next(parent for parent in (*target.parents, target) if parent.exists())
    if target.exists() and not target.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"cannot write {path}: {folder} is not a folder that can be written to")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends without an error. Missing folders are made."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        check_writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(target.parent)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    try:
        draft.replace(target)
    except PermissionError as error:
        raise PermissionError(error.errno, f"{error.strerror}. It may be open in another program") from None


@functools.cache
def _remove_abandoned_drafts(folder: Path) -> None:
    """A process that is killed leaves its draft. Each process looks once, since a folder may hold many files."""
    with contextlib.suppress(OSError):
        for draft in folder.glob(DRAFTS):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()
