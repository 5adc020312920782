"""Waits that end on time on Windows, whose own end only at a tick of its 64 Hz timer."""

import contextlib
import sys
import time
from collections.abc import Iterator
from ctypes.wintypes import UINT
from queue import SimpleQueue
from typing import TypeVar

from bridge.win32 import Function

_Item = TypeVar("_Item")

WINDOWS_LATENESS = 0.017
"""How many seconds late a wait on a queue can end there. `time.sleep` has a finer timer, from Python 3.11."""

_LATENESS = WINDOWS_LATENESS if sys.platform == "win32" else 0.0
_NAP_SECONDS = 0.001

_begin_period = Function("winmm", "timeBeginPeriod", None, UINT)
_end_period = Function("winmm", "timeEndPeriod", None, UINT)


def get_in_time(queue: SimpleQueue[_Item], timeout: float) -> _Item:
    """As `queue.get`, but it would rather raise Empty early than late."""
    if timeout >= _LATENESS:
        return queue.get(timeout=timeout - _LATENESS)
    if queue.empty():
        time.sleep(min(timeout, _NAP_SECONDS))
    return queue.get_nowait()


@contextlib.contextmanager
def millisecond_timer() -> Iterator[None]:
    """Ask Windows for a finer timer, which Python 3.10's sleep needs. It may ignore a program that is out of sight."""
    with contextlib.ExitStack() as restore:
        if sys.platform == "win32":
            _begin_period(1)
            restore.callback(_end_period, 1)
        yield
