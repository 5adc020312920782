"""A progress bar in a terminal, and plain lines anywhere else."""

import math
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class Meter:
    """Use it in a `with` block, and call `show` as the work goes on."""

    def __init__(self, title: str, total: float | None, *, plain_every: float = 2.0) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        columns = [
            TextColumn(title),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        ]
        self._bar = Progress(*columns, console=self._console) if self._console.is_terminal else None
        self._task = self._bar.add_task("", total=total) if self._bar else None
        self._title = title
        self._plain_every = plain_every
        self._last_line = -math.inf

    def show(self, done: float, status: str) -> None:
        """Say how far the work has come."""
        if self._bar is not None and self._task is not None:
            self._bar.update(self._task, completed=done, description=status)
        elif time.monotonic() - self._last_line >= self._plain_every:
            self._last_line = time.monotonic()
            self._console.print(f"{self._title}: {status}", soft_wrap=True)

    def __enter__(self) -> "Meter":
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()
