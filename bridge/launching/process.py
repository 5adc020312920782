"""One launched simulator: its process, its last lines of output, and its restarts."""

import logging
import os
import re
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

from bridge.errors import printable
from bridge.launching.guard import Guard, end_group, own_group
from bridge.launching.starter import Starter
from bridge.transport.address import INDEX_VARIABLE

output_log = logging.getLogger("bridge.output")

_KEPT_LINES = 20
# The Python client warns of data that it leaves out or converts, and Godot's of script errors. Both must be seen.
_CLIENT_WARNING = re.compile(r"bridge[/\\](client|protocol)[/\\][\w/\\]+\.py:\d+: UserWarning: |^WARNING: envbridge: ")
_MAX_LINE_BYTES = 1000
# Freeing a large game's memory takes a while.
_KILL_SECONDS = 30.0


@dataclass(frozen=True)
class Recipe:
    """How to start a simulator."""

    command: Sequence[str]
    environment: Mapping[str, str]
    cwd: str | os.PathLike[str] | None
    labels: Mapping[str, str]


class LaunchedProcess:
    """A simulator that the server launched. It outlives its processes: a relaunch keeps the index."""

    def __init__(self, index: int, recipe: Recipe, guard: Guard, starter: Starter) -> None:
        self.index = index
        self.command = recipe.command
        self.labels = recipe.labels
        self.restarts = 0
        self.has_connected = False
        """Whether the current process has said Hello."""
        self.has_ever_connected = False
        self.was_interrupted = False
        """Its stream ended because the trainer was interrupted, so the next relaunch is no restart."""
        self.is_retired = False
        """It quit on purpose or failed for good, so nothing waits for it."""
        self.start_problem: str | None = None
        """Why the system could not start it the last time."""
        self._recipe = recipe
        self._guard = guard
        self._starter = starter
        self._process: subprocess.Popen[bytes] | None = None
        self._lines: deque[str] = deque()
        self._exited = threading.Event()

    def __str__(self) -> str:
        return f"`{printable(shlex.join(self.command))}` (launch index {self.index})"

    @property
    def pid(self) -> int:
        """The id of the latest process."""
        assert self._process is not None
        return self._process.pid

    @property
    def has_exited(self) -> bool:
        """Whether the latest process has ended, and its output has been read."""
        return self._exited.is_set()

    def start(self) -> None:
        """Start a process, or note why that failed. Only a job of the starter may call this."""
        self.has_connected = False
        self.was_interrupted = False
        self.start_problem = None
        self._lines = deque(maxlen=_KEPT_LINES)
        self._exited = threading.Event()
        try:
            self._process = self._open_process()
        except (OSError, ValueError) as error:
            self.start_problem = f"cannot start {self}: {error}"
            self._exited.set()
            return
        self._guard.watch(self._process.pid)
        reader = threading.Thread(target=self._read, args=(self._process.stdout, self._lines), daemon=True)
        reader.start()
        threading.Thread(target=self._reap, args=(self._process, reader, self._exited), daemon=True).start()

    def _open_process(self) -> subprocess.Popen[bytes]:
        recipe = self._recipe
        environment = {**recipe.environment, INDEX_VARIABLE: str(self.index)}
        # A virtual environment's commands are found even when it is not activated.
        path = os.pathsep.join([environment.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        name = recipe.command[0]
        executable = name if os.path.dirname(name) else shutil.which(name, path=path) or name
        return subprocess.Popen(
            [executable, *recipe.command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=recipe.cwd,
            **own_group(),
        )

    def _read(self, output: IO[bytes], lines: deque[str]) -> None:
        with output:
            for line in iter(lambda: output.readline(_MAX_LINE_BYTES), b""):
                text = printable(line.decode(errors="replace").rstrip(), lines=True)
                lines.append(text)
                level = logging.WARNING if _CLIENT_WARNING.search(text) else logging.INFO
                output_log.log(level, "[%d] %s", self.index, text)

    def _reap(self, process: subprocess.Popen[bytes], reader: threading.Thread, exited: threading.Event) -> None:
        process.wait()
        # Children of a wrapper script would otherwise live on, and hold its connection open.
        end_group(process.pid, force=True)
        self._guard.forget(process.pid)
        reader.join(0.2)
        exited.set()

    def wait(self, timeout: float) -> bool:
        """Whether it has exited within this many seconds."""
        return self._exited.wait(max(timeout, 0))

    def signal(self, *, force: bool) -> None:
        """Ask the process and its children to end, or with `force`, kill them."""
        if self._process is not None and self._process.returncode is None:
            end_group(self._process.pid, force=force)

    def kill(self) -> None:
        """Kill it, and wait for it to go."""
        self.signal(force=True)
        self.wait(_KILL_SECONDS)

    def relaunch(self) -> None:
        """Kill it if it still runs, and start it again."""
        self.kill()
        self.start_again()

    def start_again(self) -> None:
        """Start a new process if the last has exited. A call that Ctrl-C cut short can simply be made again."""
        self._starter.run(self._start_if_exited)

    def _start_if_exited(self) -> None:
        if self.has_exited and not self.is_retired:
            self.restarts += not self.was_interrupted
            self.start()

    def report(self) -> str:
        """How the process ended, if it has, and the last lines of its output."""
        if self.start_problem is not None:
            return f"{self.start_problem}. Check the program's path and that it may be run."
        code = None if self._process is None else self._process.returncode
        if code is None:
            state = "is still running"
        elif code < 0:
            state = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        else:
            state = f"exited with code {code}"
        lines = "".join(f"\n    {line}" for line in list(self._lines))
        return f"{self} {state}. " + (f"Its last output:{lines}" if lines else "It printed nothing.")
