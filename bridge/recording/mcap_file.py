"""Reads a recording's messages in order, with no need of the index that a crash leaves unwritten."""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from bridge.errors import UsageError, printable
from bridge.extras import needs_extra
from bridge.protocol.limits import Limits
from bridge.server.recorder import COMMANDS, FORMAT_VERSION, METADATA_NAME, NOTES, TICKS

_MAGIC = b"\x89MCAP0\r\n"
_TOPIC = re.compile(rf"/simulator/(\d{{1,9}})/({COMMANDS}|{TICKS}|{NOTES})")


@dataclass(slots=True)
class Entry:
    """One message of a recording: a command, a tick or a note."""

    simulator: int
    kind: str
    time: float
    data: bytes


class _CutOffError(Exception):
    pass


class _WholeReads:
    """The mcap package would take a short read for a whole one, and allocate whatever a damaged length asks for."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream = stream
        self._left = size

    def read(self, count: int) -> bytes:
        if not 0 <= count <= self._left:
            raise _CutOffError("a record runs past the end of the file")
        self._left -= count
        return self._stream.read(count)


class McapFile:
    """A file that is still being written is read as far as it went when this was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as stream:
            if stream.read(len(_MAGIC)) != _MAGIC:
                raise UsageError(f"{path} is not a recording: it is not an MCAP file")
            self.size = stream.seek(-len(_MAGIC), os.SEEK_END) + len(_MAGIC)
            self.is_complete = self.size > len(_MAGIC) and stream.read() == _MAGIC
        self.limits = self._read_limits()

    def damaged(self, problem: object) -> UsageError:
        """The error for this file's being damaged."""
        return UsageError(f"the recording {self.path} is damaged: {printable(str(problem))}")

    def entries(self) -> Iterator[Entry]:
        """Topics that are not envbridge's are skipped."""
        from mcap.records import Channel, Message, Statistics

        topics: dict[int, tuple[int, str]] = {}
        count = 0
        for record in self._records():
            if type(record) is Message:
                count += 1
                if record.channel_id in topics:
                    yield Entry(*topics[record.channel_id], record.log_time / 1e9, record.data)
            elif type(record) is Statistics and record.message_count != count:
                # A chunk whose first byte is damaged looks like a record of a future kind, and is skipped.
                raise self.damaged(f"it should have {record.message_count:,} messages, and has {count:,}")
            elif type(record) is Channel:
                found = _TOPIC.fullmatch(record.topic)
                if found:
                    topics[record.id] = int(found[1]), found[2]

    def _read_limits(self) -> Limits:
        with needs_extra("record", "Reading a recording"):
            from mcap.records import Metadata
        found = (one.metadata for one in self._records() if type(one) is Metadata and one.name == METADATA_NAME)
        facts = next(found, None)
        if facts is None:
            raise UsageError(f"{self.path} is an MCAP file, but not a recording by envbridge")
        try:
            version = int(facts["format"])
            if version <= FORMAT_VERSION:
                return Limits(int(facts["max_frame_bytes"]), int(facts["max_agents"]))
        except (KeyError, ValueError) as error:
            raise self.damaged(f"its metadata lacks a number: {error}") from None
        raise UsageError(
            f"{self.path} has format {version}, and this envbridge reads up to {FORMAT_VERSION}; upgrade envbridge"
        )

    def _records(self) -> Iterator[Any]:
        from mcap.exceptions import McapError
        from mcap.stream_reader import StreamReader
        from zstandard import ZstdError

        with self._opened() as stream:
            source: Any = _WholeReads(stream, self.size)
            try:
                yield from StreamReader(source, validate_crcs=True).records
            except _CutOffError as error:
                if self.is_complete:
                    raise self.damaged(error) from None
            except (McapError, ZstdError, ValueError, OverflowError, MemoryError, struct.error) as error:
                raise self.damaged(error) from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as stream:
                yield stream
        except OSError as error:
            raise UsageError(f"cannot read the recording {self.path}: {error.strerror}") from None
