"""One launched simulator: its process, its last lines of output, and its restarts."""

import logging
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from bridge.errors import SimulatorExitedError, printable
from bridge.server.guard import Guard, end_group, own_group
from bridge.transport.address import INDEX_VARIABLE

output_log = logging.getLogger("bridge.output")

_KEPT_LINES = 20
_MAX_LINE_BYTES = 1000


@dataclass(frozen=True)
class Recipe:
    """How to start a simulator."""

    command: Sequence[str]
    environment: Mapping[str, str]
    cwd: str | os.PathLike[str] | None
    labels: Mapping[str, str]


class LaunchedProcess:
    """A simulator that the server launched. It outlives its processes: a relaunch keeps the index."""

    def __init__(self, index: int, recipe: Recipe, guard: Guard) -> None:
        self.index = index
        self.labels = recipe.labels
        self.restarts = 0
        self.is_claimed = False
        self.is_retired = False
        """It quit on purpose or failed for good, so nothing waits for it."""
        self._recipe = recipe
        self._guard = guard
        self._start()

    def __str__(self) -> str:
        return f"`{printable(shlex.join(self._recipe.command))}` (launch index {self.index})"

    @property
    def pid(self) -> int:
        """The id of the current process."""
        return self._process.pid

    @property
    def has_exited(self) -> bool:
        return self._exited.is_set()

    def _start(self) -> None:
        recipe = self._recipe
        environment = {**recipe.environment, INDEX_VARIABLE: str(self.index)}
        # A virtual environment's commands are found even when it is not activated.
        path = os.pathsep.join([environment.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        name = recipe.command[0]
        executable = name if os.path.dirname(name) else shutil.which(name, path=path) or name
        try:
            self._process = process = subprocess.Popen(
                [executable, *recipe.command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                cwd=recipe.cwd,
                **own_group(),
            )
        except (OSError, ValueError) as error:
            self.is_retired = True
            raise SimulatorExitedError(
                f"cannot start {self}: {error}. Check the program's path and that it may be run"
            ) from None
        self._guard.watch(process.pid)
        self.has_connected = False
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._exited = threading.Event()
        reader = threading.Thread(target=self._read, args=(process.stdout, self._lines), daemon=True)
        reader.start()
        threading.Thread(target=self._reap, args=(process, reader, self._exited), daemon=True).start()

    def _read(self, output: IO[bytes], lines: deque[str]) -> None:
        with output:
            while line := output.readline(_MAX_LINE_BYTES):
                lines.append(text := printable(line.decode(errors="replace").rstrip(), lines=True))
                output_log.info("[%d] %s", self.index, text)

    def _reap(self, process: subprocess.Popen[bytes], reader: threading.Thread, exited: threading.Event) -> None:
        process.wait()
        # Children of a wrapper script would otherwise live on, and hold its connection open.
        end_group(process.pid, force=True)
        self._guard.forget(process.pid)
        reader.join(0.2)
        exited.set()

    def wait(self, timeout: float) -> bool:
        return self._exited.wait(max(timeout, 0))

    def signal(self, *, force: bool) -> None:
        if self._process.returncode is None:
            end_group(self._process.pid, force=force)

    def kill(self) -> None:
        self.signal(force=True)
        self.wait(1)

    def relaunch(self) -> None:
        self.kill()
        self.restarts += 1
        self._start()

    def report(self) -> str:
        """How the process ended, if it has, and the last lines of its output."""
        code = self._process.returncode
        if code is None:
            state = "is still running"
        elif code < 0:
            state = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        else:
            state = f"exited with code {code}"
        lines = "".join(f"\n    {line}" for line in list(self._lines))
        return f"{self} {state}. " + (f"Its last output:{lines}" if lines else "It printed nothing.")
