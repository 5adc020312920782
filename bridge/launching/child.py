"""One run of another program: its processes, its last lines of output, and how it ended."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from bridge.errors import printable
from bridge.launching.commands import find_program
from bridge.launching.guard import Guard, own_group
from bridge.launching.guard_program import ask_groups_to_end, kill_group
from bridge.launching.job import CREATE_SUSPENDED, Job, resume

_KEPT_LINES = 20
_MAX_LINE_BYTES = 1000
# Freeing a large game's memory takes a while.
_KILL_SECONDS = 30.0
# Windows' crashes have codes from here up, and are known by their hexadecimal form.
_FIRST_CRASH_CODE = 0x8000_0000
# Unbuffered, or a Python program's last lines are lost when it is killed. Windows would give its pipe a code page.
_PYTHON_OUTPUT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}


def child_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """This process's environment as it is now, with these variables added."""
    if sys.platform == "win32":
        # Names have no case there, and `os.environ` has them in capitals.
        variables = {name.upper(): value for name, value in variables.items()}
    return {**_PYTHON_OUTPUT, **os.environ, **variables}


class ChildProcess:
    """A running program. Its own children end when it does, and all of them when this process dies.

    Raises OSError or ValueError if it cannot start.

    Args:
        command: The program and its arguments.
        guard: What ends it if this process dies.
        on_line: Gets each line of its output, made printable, on a thread of its own.
        environment: All its variables. The default is `child_environment({})`.
        cwd: The folder to start in.
    """

    def __init__(
        self,
        command: Sequence[str],
        guard: Guard,
        on_line: Callable[[str], object],
        environment: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        if environment is None:
            environment = child_environment({})
        self._guard = guard
        self._on_line = on_line
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._exited = threading.Event()
        self._job: Job | None = None
        self._process = subprocess.Popen(
            [find_program(command[0], environment, cwd), *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=cwd,
            **own_group(CREATE_SUSPENDED),
        )
        self.pid = self._process.pid
        self._put_under_guard()
        reader = threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True)
        reader.start()
        threading.Thread(target=self._reap, args=(reader,), daemon=True).start()

    def _put_under_guard(self) -> None:
        try:
            self._guard.watch(self.pid)
            if sys.platform == "win32":
                self._job = Job()
                self._job.add(self.pid)
                resume(self.pid)
        except OSError:
            # It would stay suspended for ever.
            with self._process:
                self._process.kill()
            self._guard.forget(self.pid)
            raise

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for line in iter(lambda: output.readline(_MAX_LINE_BYTES), b""):
                text = printable(line.decode(errors="replace").rstrip(), lines=True)
                self._lines.append(text)
                self._on_line(text)

    def _reap(self, reader: threading.Thread) -> None:
        self._process.wait()
        # Children of a wrapper script would otherwise live on, and hold its connection open.
        self._kill_all()
        self._guard.forget(self.pid)
        reader.join(0.2)
        self._exited.set()

    def _kill_all(self) -> None:
        if self._job is None:
            kill_group(self.pid)
        else:
            self._job.end()

    @property
    def exit_code(self) -> int | None:
        """As Popen's `returncode`: None while it runs."""
        return self._process.returncode

    @property
    def has_exited(self) -> bool:
        """Whether it has ended, and its output has been read."""
        return self._exited.is_set()

    def wait(self, timeout: float) -> bool:
        """Whether it has exited within this many seconds."""
        return self._exited.wait(max(timeout, 0))

    def signal(self, *, force: bool) -> None:
        """Ask it and its children to end, or with `force`, kill them."""
        if self.exit_code is not None:
            return
        if force:
            self._kill_all()
        else:
            ask_groups_to_end([self.pid])

    def kill(self) -> None:
        """Kill it, and wait for it to go."""
        self.signal(force=True)
        self.wait(_KILL_SECONDS)

    def report(self) -> str:
        """What follows its name in a message: how it ended, if it has, and the last lines of its output."""
        code = self.exit_code
        if code is None:
            state = "is still running"
        elif code < 0:
            state = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        elif code >= _FIRST_CRASH_CODE:
            state = f"exited with code 0x{code:08X}"
        else:
            state = f"exited with code {code}"
        lines = "".join(f"\n    {line}" for line in list(self._lines))
        return f"{state}. " + (f"Its last output:{lines}" if lines else "It printed nothing.")
