"""Starts simulators, and ends them all when the server closes."""

import logging
import os
import time
from collections.abc import Collection, Mapping, Sequence

from bridge.advice import advice
from bridge.errors import SimulatorExitedError
from bridge.launching.child import child_environment
from bridge.launching.commands import CommandLine, split_command
from bridge.launching.guard import Guard
from bridge.launching.process import LaunchedProcess, Recipe
from bridge.launching.starter import Starter
from bridge.transport.link import WAIT_SLICE
from bridge.transport.wait_budget import WaitBudget

log = logging.getLogger("bridge")

_GRACE_SECONDS = 0.5


class Launcher:
    """Holds every simulator that a server has launched, in order."""

    def __init__(self, close_timeout: float | None) -> None:
        self.programs: list[LaunchedProcess] = []
        self._close_timeout = close_timeout
        self._starter = Starter()
        self._guard: Guard | None = None

    def launch(
        self,
        command: CommandLine,
        variables: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        labels: Mapping[str, str],
    ) -> LaunchedProcess:
        """Start one simulator, and return without waiting for it to connect."""
        recipe = Recipe(split_command(command), child_environment(variables), cwd, dict(labels))
        return self._starter.run(lambda: self._start(recipe))

    def _start(self, recipe: Recipe) -> LaunchedProcess:
        try:
            self._guard = self._guard or Guard()
        except OSError as error:
            raise SimulatorExitedError(f"cannot start the process that ends launched simulators: {error}") from None
        program = LaunchedProcess(len(self.programs), recipe, self._guard, self._starter)
        self.programs.append(program)
        program.start()
        if program.start_problem is not None:
            program.is_retired = True
            raise SimulatorExitedError(program.report())
        return program

    def labelled(self, labels: Mapping[str, str]) -> list[LaunchedProcess]:
        """Those that were launched with these labels, counting any whose `launch` was interrupted."""
        programs = self._starter.run(self.programs.copy)
        return [program for program in programs if labels.items() <= program.labels.items()]

    def end(self, programs: Sequence[LaunchedProcess], quitting: Collection[LaunchedProcess]) -> None:
        """Let those that are `quitting` do so, ask the rest, and kill what is left after `close_timeout`."""
        try:
            others = [program for program in programs if program not in quitting]
            # One whose stream has ended may be on its way out already.
            _wait([program for program in others if program.has_connected], _GRACE_SECONDS)
            for program in others:
                program.signal(force=False)
            _wait(others, _GRACE_SECONDS)
            # Only one that has run has work to save, such as a video.
            self._await_closing([program for program in programs if program.has_connected])
        finally:
            for program in programs:
                program.signal(force=True)
        _wait(programs, _GRACE_SECONDS)

    def _await_closing(self, programs: Sequence[LaunchedProcess]) -> None:
        budget = WaitBudget(self._close_timeout)
        for program in programs:
            while not (program.wait(WAIT_SLICE) or budget.has_run_out()):
                pass
            if not program.has_exited:
                log.warning(
                    "%s had not ended %g s after it was told to quit, so it is killed.%s",
                    program,
                    self._close_timeout,
                    advice(" If it needs longer to save its work, raise `close_timeout`."),
                )

    def close(self, quitting: Collection[LaunchedProcess]) -> None:
        """End every simulator. See `end`."""
        try:
            self._starter.close()
            self.end(self.programs, quitting)
        finally:
            if self._guard is not None:
                self._guard.close()


def _wait(programs: Sequence[LaunchedProcess], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for program in programs:
        program.wait(deadline - time.monotonic())
