"""Windows' job objects. A process cannot leave its job, and its children are born into it."""

import ctypes
import threading
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT

from bridge import win32

CREATE_SUSPENDED = 0x4
"""Popen's flag for a process that must be in its job before it can start any other."""

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_JOB_QUERY = 0x4
_SET_QUOTA_AND_TERMINATE = 0x101
_SUSPEND_RESUME = 0x800
_KILLED_EXIT_CODE = 1

_create = win32.Function("kernel32", "CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_configure = win32.Function("kernel32", "SetInformationJobObject", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_assign = win32.Function("kernel32", "AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_terminate = win32.Function("kernel32", "TerminateJobObject", BOOL, HANDLE, UINT)
# The documented ResumeThread needs the handle of the first thread, which Popen closes.
_resume = win32.Function("ntdll", "NtResumeProcess", None, HANDLE)


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("user_time_limits", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling_classes", DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits_and_peaks", ctypes.c_size_t * 4),
    )


class Job:
    """Processes that Windows kills when the last process that holds the job has closed it, or died."""

    def __init__(self) -> None:
        self._handle: int | None = _create(None, None)
        # Windows gives a closed handle's number to the next object, which may be another simulator's job.
        self._lock = threading.Lock()
        limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_CLOSE))
        _configure(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))

    def add(self, process_id: int) -> None:
        """Put a process in. If it is in a job already, this one becomes a part of that one."""
        with self._lock, win32.opened_process(process_id, _SET_QUOTA_AND_TERMINATE) as process:
            _assign(self._handle, process)

    def share_with(self, process_id: int) -> None:
        """Let another process hold the job too, until it exits."""
        with self._lock, win32.opened_process(process_id, win32.PROCESS_DUP_HANDLE) as process:
            win32.copy_handle(self._handle or 0, _JOB_QUERY, target=process)

    def end(self) -> None:
        """Kill every process in it, and close it. Any thread may call this, any number of times."""
        with self._lock:
            if self._handle is not None:
                _terminate(self._handle, _KILLED_EXIT_CODE)
                win32.close_handle(self._handle)
                self._handle = None


def resume(process_id: int) -> None:
    """Let a process run that was made with CREATE_SUSPENDED."""
    with win32.opened_process(process_id, _SUSPEND_RESUME) as process:
        _resume(process)
