"""Keeps each finished episode in a run's folder, so that a killed run can go on where it was."""

import base64
import codecs
import contextlib
import io
import json
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from bridge.errors import ProtocolError, UsageError, WriteError, printable
from bridge.evaluation.episode import Episode
from bridge.evaluation.jobs import JobKey, Report
from bridge.evaluation.journal_format import FORMAT, VERSION, LineCodec, episode_columns, episodes_in
from bridge.evaluation.provenance import Description, run_change, simulator_change
from bridge.policies.atomic import replacing
from bridge.policies.folder_lock import locking

JOURNAL_FILE = "journal.jsonl"
JSON_FILE = "report.json"
HTML_FILE = "report.html"

_OTHER_RUNS_FILES = (JSON_FILE, HTML_FILE, "checkpoint.zip")
# A write outlives the process at once. This bounds what a power cut can take.
_SYNC_SECONDS = 5.0


@dataclass
class Played:
    """What a journal holds."""

    episodes: dict[JobKey, Episode] = field(default_factory=dict)
    simulators: list[Description] = field(default_factory=list)
    video: bytes | None = None
    wall_seconds: float = 0.0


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

    # Reading

    def _read(self) -> None:
        try:
            with self._path.open("rb") as file:
                self._read_header(file)
                for number, line in enumerate(file, 2):
                    if not line.endswith(b"\n"):
                        # The run was killed in the middle of this entry, so its episodes are played again.
                        break
                    if not line.isspace():
                        with self._reading(number):
                            self._take(self._codec.entry(line))
                    self._size += len(line)
        except OSError as error:
            raise UsageError(f"cannot read the journal {self._path}: {error.strerror}") from None

    def _read_header(self, file: BinaryIO) -> None:
        line = file.readline()
        with self._reading(1):
            header = json.loads(line)["entry"]
            if header["format"] != FORMAT:
                raise ValueError("it is not a journal's header")
            if header["version"] > VERSION:
                raise UsageError(
                    f"{self._path} has format version {header['version']}, and this envbridge reads up to "
                    f"{VERSION}; upgrade"
                )
            self._codec = LineCodec(header)
            if self._codec.header_line != line.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"):
                raise ValueError("its checksum is wrong")
            change = run_change(header["run"], self._run)
        self._refuse_change(change)
        self._size = len(line)

    @contextlib.contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError, DecodeError, ProtocolError) as error:
            advice = "" if number == 1 else ". Delete that line to play its episodes again"
            cause = error if type(error) is ValueError else "it is not an entry"
            raise UsageError(f"the journal {self._path} is damaged at line {number}: {cause}{advice}") from None

    def _take(self, entry: dict[str, Any]) -> None:
        if "simulator" in entry:
            self.played.simulators.append(entry["simulator"])
        elif "video" in entry:
            self.played.video = base64.b64decode(entry["video"])
        else:
            self.played.episodes.update(episodes_in(entry))
            self.played.wall_seconds = entry["wall_seconds"]

    # Writing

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
        for draft in self._folder.glob(f".{'[0-9a-f]' * 32}.part"):
            with contextlib.suppress(OSError):
                draft.unlink()
