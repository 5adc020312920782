"""Keeps each finished episode in a run's folder, so that a killed run can go on where it was."""

import base64
import contextlib
import io
import os
import time
from collections.abc import Sequence
from pathlib import Path

from bridge.errors import UsageError, WriteError, printable
from bridge.evaluation.jobs import Report
from bridge.evaluation.journal_format import FORMAT, VERSION, LineCodec, episode_columns
from bridge.evaluation.journal_reader import Played, read_entries, read_header
from bridge.evaluation.provenance import Description, simulator_change
from bridge.policies.atomic import DRAFTS, replacing
from bridge.policies.folder_lock import locking

JOURNAL_FILE = "journal.jsonl"
JSON_FILE = "report.json"
HTML_FILE = "report.html"

_OTHER_RUNS_FILES = (JSON_FILE, HTML_FILE, "checkpoint.zip")
# A write outlives the process at once. This bounds what a power cut can take.
_SYNC_SECONDS = 5.0


class Journal:
    """The journal of one run. Nothing on the disk changes before an episode finishes, so a refusal leaves no trace.

    Args:
        folder: It is made if it is missing.
        run: What is played, from `describe_run`.
        resume: Go on with the folder's journal, which must be of the same run. Otherwise it must have none.
    """

    def __init__(self, folder: Path, run: Description, *, resume: bool) -> None:
        self.played = Played()
        """What an earlier run left."""
        self._folder = folder
        self._path = folder / JOURNAL_FILE
        self._run = run
        self._resume = resume
        self._cleanup = contextlib.ExitStack()
        self._codec = LineCodec({"format": FORMAT, "version": VERSION, "run": run})
        self._file: io.FileIO | None = None
        # The bytes of its whole lines; 0 while there is no journal.
        self._size = 0
        self._unwritten: list[bytes] = []
        self._next_sync = 0.0

    @property
    def exists(self) -> bool:
        """Whether the folder holds this run's journal."""
        return self._size > 0

    def __enter__(self) -> "Journal":
        if not self._path.exists():
            self._refuse_foreign_folder()
            return self
        if not self._resume:
            raise UsageError(f"{self._folder} holds an earlier run; resume it, or choose another folder")
        self._lock()
        try:
            self._read()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _read(self) -> None:
        try:
            with self._path.open("rb") as file:
                self._codec, change = read_header(file, self._run)
                self._refuse_change(change)
                self.played, self._size = read_entries(file, self._codec)
        except OSError as error:
            raise UsageError(f"cannot read the journal {self._path}: {error.strerror}") from None

    def _lock(self) -> None:
        self._cleanup.enter_context(locking(self._folder, f"another run is using {self._folder}"))

    def _refuse_foreign_folder(self) -> None:
        # A run that is killed before its first episode leaves at most a hidden draft, and resuming it begins anew.
        names = sorted(path.name for path in self._folder.glob("[!.]*"))
        foreign = names if self._resume else [name for name in names if name in _OTHER_RUNS_FILES]
        if foreign:
            problem = "so there is nothing to resume" if self._resume else "so it is another run's"
            raise UsageError(
                printable(f"{self._folder} has {foreign[0]} and no {JOURNAL_FILE}, {problem}; choose another folder")
            )

    def _refuse_change(self, change: str | None) -> None:
        if change is not None:
            raise UsageError(printable(f"cannot resume the run in {self._folder}: {change}"))

    def check_simulators(self, simulators: Sequence[Description]) -> None:
        """Refuse simulators that play another task than the earlier run's did."""
        for simulator in simulators:
            self._refuse_change(simulator_change(self.played.simulators, simulator))

    def add_simulator(self, simulator: Description) -> None:
        """Note a kind of simulator that takes part. It is written with the next episode."""
        self._unwritten.append(self._codec.line({"simulator": simulator}))

    def add(self, report: Report, wall_seconds: float) -> None:
        """Write a report's episodes as one entry, after the video of one of them."""
        lines = self._unwritten
        self._unwritten = []
        if report.video is not None:
            lines.append(self._codec.line({"video": base64.b64encode(report.video).decode()}))
        lines.append(self._codec.line({"wall_seconds": wall_seconds, "episodes": episode_columns(report.episodes)}))
        try:
            self._append(b"".join(lines))
        except OSError as error:
            if self._file is not None:
                with contextlib.suppress(OSError):
                    self._file.truncate(self._size)
            raise WriteError(f"cannot write the journal {self._path}: {error.strerror}") from None

    def _append(self, data: bytes) -> None:
        file = self._file or self._open()
        written = 0
        while written < len(data):
            written += file.write(data[written:])
        self._size += written
        now = time.monotonic()
        if now >= self._next_sync:
            os.fsync(file.fileno())
            self._next_sync = now + _SYNC_SECONDS

    def _open(self) -> io.FileIO:
        if not self.exists:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock()
            if self._path.exists():
                raise UsageError(f"another run has taken {self._folder} since this one began")
            with replacing(self._path) as draft:
                draft.write(self._codec.header_line)
            self._size = len(self._codec.header_line)
        self._file = self._cleanup.enter_context(io.FileIO(self._path, "a"))
        # This drops a torn last entry.
        self._file.truncate(self._size)
        return self._file

    def remove_drafts(self) -> None:
        """Delete what a kill in the middle of writing a file has left. Only for a folder whose journal `exists`."""
        for draft in self._folder.glob(DRAFTS):
            with contextlib.suppress(OSError):
                draft.unlink()
