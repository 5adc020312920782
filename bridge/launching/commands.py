"""Turns a command as users write it into a program and its arguments, by this system's rules."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from ctypes.wintypes import LPCWSTR, LPVOID, LPWSTR
from typing import TypeAlias

from bridge.errors import UsageError
from bridge.win32 import Function

CommandLine: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_to_words = Function("shell32", "CommandLineToArgvW", ctypes.POINTER(LPWSTR), LPCWSTR, ctypes.POINTER(ctypes.c_int))
_free = Function("kernel32", "LocalFree", None, LPVOID)


def split_command(command: CommandLine) -> list[str]:
    """A command's words. Text is split as a POSIX shell or Windows would split it, but no shell ever runs it."""
    if isinstance(command, str):
        try:
            words = _split_as_windows(command) if sys.platform == "win32" else shlex.split(command)
        except ValueError as error:
            raise UsageError(f"cannot split the command {command!r}: {error}") from None
    else:
        words = [os.fspath(command)] if isinstance(command, os.PathLike) else [str(word) for word in command]
    if not words:
        raise UsageError("the command to launch is empty")
    return words


def _split_as_windows(command: str) -> list[str]:
    # Windows would take an empty text for this program's own path, and a leading space for an empty word.
    text = command.strip()
    if not text:
        return []
    if text.startswith("'"):
        raise ValueError("on Windows, only double quotes keep words together")
    count = ctypes.c_int()
    words = _to_words(text, ctypes.byref(count))
    try:
        return list(words[: count.value])
    finally:
        _free(words)


def join_command(words: Sequence[str]) -> str:
    """The text that `split_command` turns into these words."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def find_program(name: str, environment: Mapping[str, str], cwd: str | os.PathLike[str] | None) -> str:
    """What to start for a command's first word. A relative path starts at `cwd`."""
    # A virtual environment's commands are found even when it is not activated.
    folders = [environment.get("PATH", os.defpath), sysconfig.get_path("scripts")]
    if sys.platform == "win32":
        # Windows would look in this process's folder, not in the new one's. A bare name is looked for there too.
        beside = os.path.abspath(os.path.join(cwd or "", name))
        if os.path.dirname(name) or os.path.isfile(beside):
            return beside
        folders.insert(0, os.path.dirname(beside))
    if os.path.dirname(name):
        return name
    return shutil.which(name, path=os.pathsep.join(folders)) or name
