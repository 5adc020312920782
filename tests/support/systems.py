"""Does the same thing on Linux, macOS and Windows, or skips a test and says what the system lacks."""

import contextlib
import signal
import subprocess
import sys

import psutil
import pytest

IS_WINDOWS = sys.platform == "win32"

only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="tests a rule of Windows")
needs_fork = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no fork")
needs_file_size_limit = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no limit on file size to fake a full disk")
needs_spinning = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no poll to spin on")
needs_sigterm = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no SIGTERM or SIGHUP that a program can catch")

STOPPING_SIGNALS = ["SIGINT", pytest.param("SIGTERM", marks=needs_sigterm)]

OWN_CONSOLE = {"creationflags": subprocess.CREATE_NO_WINDOW} if IS_WINDOWS else {}
"""Popen's arguments for a process that `send_signal` can reach."""

_PRESS_CTRL_C = """
import ctypes, sys
kernel32 = ctypes.windll.kernel32
kernel32.FreeConsole()
assert kernel32.AttachConsole(int(sys.argv[1]))
kernel32.SetConsoleCtrlHandler(None, True)
assert kernel32.GenerateConsoleCtrlEvent(0, 0)
"""


def send_signal(process, name):
    """Windows sends Ctrl-C only to a whole console, and only from inside it."""
    if IS_WINDOWS and name == "SIGINT":
        subprocess.run([sys.executable, "-c", _PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.send_signal(signal.Signals[name])


def interpreter_of(process_id):
    """The Python that was started with this id. On Windows, a virtual environment's python.exe only starts it."""
    process = psutil.Process(process_id)
    if IS_WINDOWS and sys.prefix != sys.base_prefix:
        return next(child for child in process.children() if child.name() == process.name())
    return process


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wrapped(command, before="pass"):
    """`command` as the child of a wrapper, which first runs the Python statement `before`."""
    return [sys.executable, "-c", f"import subprocess, sys, time; {before}; subprocess.run(sys.argv[1:])", *command]


@contextlib.contextmanager
def files_limited_to(size):
    """Writing past this fails as on a full disk. Mark the test with `needs_file_size_limit`."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
