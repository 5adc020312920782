"""Calls the functions of Windows that Python's own library lacks. It can be imported on every system."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPHANDLE
from typing import Any

CURRENT_PROCESS = -1
"""The handle by which every process knows itself."""
PROCESS_DUP_HANDLE = 0x40
"""The right that `copy_handle` needs of both processes."""


class Function:
    """One function of a system library, loaded at its first call. A result of 0 raises OSError.

    Declare the result as None for a function whose 0 is no failure.
    """

    def __init__(self, library: str, name: str, result: Any, *arguments: Any) -> None:
        self._library = library
        self._name = name
        self._result = result
        self._arguments = arguments

    @functools.cached_property
    def _loaded(self) -> Any:
        if sys.platform != "win32":
            raise OSError(f"{self._name} exists only on Windows")
        function = getattr(ctypes.WinDLL(self._library, use_last_error=True), self._name)
        function.restype = self._result
        function.argtypes = self._arguments
        return function

    def __call__(self, *arguments: Any) -> Any:
        result = self._loaded(*arguments)
        if sys.platform == "win32" and self._result is not None and not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result


close_handle = Function("kernel32", "CloseHandle", BOOL, HANDLE)
_open_process = Function("kernel32", "OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_duplicate_handle = Function("kernel32", "DuplicateHandle", BOOL, HANDLE, HANDLE, HANDLE, LPHANDLE, DWORD, BOOL, DWORD)


@contextlib.contextmanager
def opened_process(process_id: int, rights: int) -> Iterator[int]:
    """A handle of another process, with these rights."""
    handle = _open_process(rights, False, process_id)
    try:
        yield handle
    finally:
        close_handle(handle)


def copy_handle(handle: int, rights: int, *, source: int = CURRENT_PROCESS, target: int = CURRENT_PROCESS) -> int:
    """Give the `target` process a handle of its own to what `handle` means in the `source` process."""
    copy = HANDLE()
    _duplicate_handle(source, handle, target, ctypes.byref(copy), rights, False, 0)
    return copy.value or 0
