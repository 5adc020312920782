"""The process of a game that an adapter speaks to."""

import os
import secrets
from collections.abc import Iterator, Sequence

from bridge.errors import SimulatorExitedError, SimulatorTimeoutError, UsageError
from bridge.launching.commands import split_command
from bridge.launching.launcher import Launcher
from bridge.launching.process import LaunchedProcess
from bridge.transport.address import INDEX_VARIABLE, TOKEN_VARIABLE
from bridge.transport.wait_budget import WAIT_SLICE, WaitBudget

START_SECONDS = 30.0
"""How long a launched game may take to connect. It is below the trainer's deadline, so this cause is shown."""

_CLOSE_SECONDS = 5.0
_EXIT_SECONDS = 1.0
# Engines keep a seed in 32 signed bits.
_SEED_COUNT = 2**31


def game_seed(seed: int | None) -> int:
    """The seed for a whole game. Games that one trainer launches differ, or they would play the same episodes."""
    if seed is None:
        return secrets.randbelow(_SEED_COUNT)
    return (seed + int(os.environ.get(INDEX_VARIABLE) or 0)) % _SEED_COUNT


class GameProcess:
    """A launched game, which ends with this process however that ends; or one that the user starts in an editor.

    Args:
        program: A path or a command line. If it is empty, nothing is launched.
        flags: Added to the command.
    """

    def __init__(self, program: str, flags: Sequence[str]) -> None:
        self._launcher = Launcher(_CLOSE_SECONDS)
        self._process: LaunchedProcess | None = None
        if not program:
            return
        # No shell expands a ~ that follows `mlagents:`.
        path = os.path.expanduser(program)
        # A path may hold spaces, and one with no folder would be looked for on PATH.
        words = [os.path.abspath(path)] if os.path.isfile(path) else split_command(program)
        try:
            # The game has no business with the trainer.
            self._process = self._launcher.launch([*words, *flags], {TOKEN_VARIABLE: ""}, None, {})
        except SimulatorExitedError as error:
            self._launcher.close(())
            raise UsageError(str(error)) from None

    def waiting(self, what: str, seconds: float | None = None) -> Iterator[float]:
        """Loop over this to wait for the game, blocking for at most the seconds that it yields each time.

        It never ends, but raises when the game has exited or `seconds` have passed. `what` follows "did not".
        """
        budget = WaitBudget(seconds)
        while True:
            # Looked at first, so that what it sent before its exit is still read.
            had_exited = self._process is not None and self._process.has_exited
            yield WAIT_SLICE
            if had_exited:
                raise self.lost(f"the game did not {what}")
            if budget.has_run_out():
                raise SimulatorTimeoutError(self._with_report(f"the game did not {what} in {seconds:g} s"))

    def lost(self, problem: str) -> SimulatorExitedError:
        """The error for a game that has gone, with its exit code and its last output."""
        if self._process is not None:
            self._process.wait(_EXIT_SECONDS)
        return SimulatorExitedError(self._with_report(problem))

    def _with_report(self, problem: str) -> str:
        return problem if self._process is None else f"{problem}: {self._process.report()}"

    def close(self, *, was_told_to_quit: bool = False) -> None:
        """End the game and its children. One that was told to quit gets a few seconds to do so."""
        quitting = [self._process] if self._process is not None and was_told_to_quit else []
        for process in quitting:
            process.has_connected = True
        self._launcher.close(quitting)
