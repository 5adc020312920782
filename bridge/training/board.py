"""Writes a run's figures for TensorBoard."""

import contextlib
import importlib.util
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.extras import needs_extra

_log = logging.getLogger("bridge.training")


class Board:
    """With `wanted` None, it logs if TensorBoard is installed. It makes no file until there is a figure."""

    def __init__(self, folder: Path, wanted: bool | None) -> None:
        self._folder = folder
        self._writer: Any = None
        self._make_writer: Any = None
        if wanted or (wanted is None and importlib.util.find_spec("tensorboard")):
            with needs_extra("tensorboard", "--tensorboard"):
                from tensorboard.summary import Writer
            self._make_writer = Writer

    def log(self, steps: int, figures: Mapping[str, float]) -> None:
        """Record figures at a number of steps."""
        if self._make_writer is None:
            return
        try:
            self._writer = self._writer or self._make_writer(str(self._folder))
            for name, value in figures.items():
                self._writer.add_scalar(name, value, steps)
            self._writer.flush()
        except OSError as error:
            # A run is worth more than its logs. If the disk stays full, the next checkpoint says so.
            _log.warning("Cannot write in %s: %s. Training goes on without logs.", self._folder, error.strerror)
            self._make_writer = None

    def close(self) -> None:
        """Finish the file."""
        if self._writer is not None:
            with contextlib.suppress(OSError):
                self._writer.close()
