"""A recording, opened for reading."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from bridge.errors import UsageError
from bridge.recording.assembly import assemble
from bridge.recording.episode import UNFINISHED, Episode
from bridge.recording.exchanges import Exchange, RecordedSimulator, Transcript
from bridge.recording.mcap_file import McapFile


class Recording:
    """A file that `Server(record=...)` wrote. Each method reads it from the start, a chunk at a time.

    One that a crash cut off, or that is still being written, reads up to its last whole chunk.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._file = McapFile(self.path)
        self.is_complete = self._file.is_complete
        """False if the file was cut off."""

    def transcript(self) -> Transcript:
        """A new pass over the file, which learns of simulators as it goes."""
        return Transcript(self._file)

    @cached_property
    def simulators(self) -> list[RecordedSimulator]:
        """Its connections, numbered in the order of their first commands."""
        return sorted(self.transcript().introductions(), key=lambda simulator: simulator.number)

    def simulator(self, number: int) -> RecordedSimulator:
        """One connection. This reads only as far as its start, so `ended_because` is not filled in."""
        for simulator in self.transcript().introductions():
            if simulator.number == number:
                return simulator
        raise UsageError(f"{self.path} has no simulator {number}; it has {[one.number for one in self.simulators]}")

    def exchanges(self, simulator: int | None = None) -> Iterator[Exchange]:
        """Each command with the tick that answered it, of one simulator or of all."""
        if simulator is not None:
            self.simulator(simulator)
        return self.transcript().exchanges(simulator)

    def episodes(
        self, behavior: str | None = None, *, simulator: int | None = None, unfinished: bool = False
    ) -> Iterator[Episode]:
        """Each agent's episodes, in the order that they ended.

        Args:
            behavior: Only this kind of agent.
            simulator: Only this connection's.
            unfinished: Include those with no ending: under way when the recording stopped, when their simulator
                was lost, or when the trainer reset them. They are truncated, with the end reason "unfinished".
        """
        names = (one.name for found in self.transcript().introductions() for one in found.spec.behaviors)
        if behavior is not None and behavior not in names:
            known = sorted({one.name for found in self.simulators for one in found.spec.behaviors})
            raise UsageError(f"{self.path} has no behavior {behavior!r}; it has {known}")
        return (
            episode
            for episode in assemble(self.exchanges(simulator))
            if behavior in (None, episode.behavior) and (unfinished or episode.end_reason != UNFINISHED)
        )


Source = Recording | str | os.PathLike[str]


def opened(source: Source) -> Recording:
    """A recording, from itself or its path."""
    return source if isinstance(source, Recording) else Recording(source)
