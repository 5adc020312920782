"""One launched simulator: its current process, and its restarts."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bridge.errors import printable
from bridge.launching.child import ChildProcess
from bridge.launching.commands import join_command
from bridge.launching.guard import Guard
from bridge.launching.starter import Starter
from bridge.transport.address import INDEX_VARIABLE

output_log = logging.getLogger("bridge.output")

# The Python client warns of data that it leaves out or converts, and Godot's of script errors. Both must be seen.
_CLIENT_WARNING = re.compile(r"bridge[/\\](client|protocol)[/\\][\w/\\]+\.py:\d+: UserWarning: |^WARNING: envbridge: ")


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
        self._process: ChildProcess | None = None
        # Other threads must not take the last process's end for the new one's.
        self._is_starting = True

    def __str__(self) -> str:
        return f"`{printable(join_command(self.command))}` (launch index {self.index})"

    @property
    def pid(self) -> int:
        """The id of the latest process."""
        assert self._process is not None
        return self._process.pid

    @property
    def has_exited(self) -> bool:
        """Whether the latest process has ended, and its output has been read."""
        return not self._is_starting and (self._process is None or self._process.has_exited)

    def start(self) -> None:
        """Start a process, or note why that failed. Only a job of the starter may call this."""
        self._is_starting = True
        self.has_connected = False
        self.was_interrupted = False
        self.start_problem = None
        recipe = self._recipe
        environment = {**recipe.environment, INDEX_VARIABLE: str(self.index)}
        try:
            self._process = ChildProcess(recipe.command, self._guard, self._log, environment, recipe.cwd)
        except (OSError, ValueError) as error:
            self.start_problem = f"cannot start {self}: {error}"
        finally:
            self._is_starting = False

    def _log(self, line: str) -> None:
        level = logging.WARNING if _CLIENT_WARNING.search(line) else logging.INFO
        output_log.log(level, "[%d] %s", self.index, line)

    def wait(self, timeout: float) -> bool:
        """Whether it has exited within this many seconds."""
        if self._process is not None:
            self._process.wait(timeout)
        return self.has_exited

    def signal(self, *, force: bool) -> None:
        """Ask the process and its children to end, or with `force`, kill them."""
        if self._process is not None:
            self._process.signal(force=force)

    def kill(self) -> None:
        """Kill it, and wait for it to go."""
        if self._process is not None:
            self._process.kill()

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
        return f"{self} {'is starting.' if self._process is None else self._process.report()}"
