"""Starts simulators, and ends them all when the server closes."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from bridge.errors import UsageError
from bridge.server.guard import Guard
from bridge.server.process import LaunchedProcess, Recipe

CommandLine: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_GRACE_SECONDS = 0.5


def split_command(command: CommandLine) -> list[str]:
    """A command's words. Text is split as a shell would split it, but no shell ever runs it."""
    if isinstance(command, str):
        try:
            # On Windows a backslash is part of a path, not an escape.
            words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise UsageError(f"cannot split the command {command!r}: {error}") from None
    else:
        words = [os.fspath(command)] if isinstance(command, os.PathLike) else [str(word) for word in command]
    if not words:
        raise UsageError("the command to launch is empty")
    return words


class Launcher:
    def __init__(self) -> None:
        self.programs: list[LaunchedProcess] = []
        self._guard: Guard | None = None

    def launch(
        self,
        command: CommandLine,
        variables: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        labels: Mapping[str, str],
    ) -> LaunchedProcess:
        # Unbuffered, or a Python simulator's last lines are lost when it is killed.
        environment = {"PYTHONUNBUFFERED": "1", **os.environ, **variables}
        recipe = Recipe(split_command(command), environment, cwd, dict(labels))
        self._guard = self._guard or Guard()
        self.programs.append(program := LaunchedProcess(len(self.programs), recipe, self._guard))
        return program

    def close(self) -> None:
        """Let those that were told to quit do so, then ask the rest, then make them."""
        self._wait([program for program in self.programs if program.has_connected])
        for force in (False, True):
            for program in self.programs:
                program.signal(force=force)
            self._wait(self.programs)
        if self._guard is not None:
            self._guard.close()

    @staticmethod
    def _wait(programs: Sequence[LaunchedProcess]) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        for program in programs:
            program.wait(deadline - time.monotonic())
