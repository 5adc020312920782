"""Writes a server's frames to an MCAP file, on a thread of its own. docs/reference/recording.md has the format."""

import contextlib
import itertools
import json
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from bridge.errors import BridgeError, UsageError
from bridge.extras import needs_extra
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.server.redaction import Redactor

FORMAT_VERSION = 1
METADATA_NAME = "envbridge"
COMMANDS = "commands"
TICKS = "ticks"
NOTES = "notes"
INTERRUPTED = "the trainer was interrupted while it talked to it"
"""The reason in a note for a stream that Ctrl-C ended. It is no fault of the simulator's."""
ENVELOPES: dict[str, type[pb.ExchangeRequest] | type[pb.ExchangeResponse]] = {
    COMMANDS: pb.ExchangeResponse,
    TICKS: pb.ExchangeRequest,
}

# MCAP numbers its channels with 16 bits.
_MAX_SIMULATORS = (2**16 - 1) // 3
_FLUSH_SECONDS = 0.5
_MAX_WAITING_BYTES = 16 * 2**20
_NOTE_SCHEMA = {"type": "object", "properties": {"ended": {"type": "string"}, "replaces": {"type": "integer"}}}


class RecordingError(BridgeError):
    """A recording could not be written."""


class Recorder:
    """Any thread may `add`. Only the recorder's own touches the file, so Ctrl-C cannot leave half a record."""

    def __init__(self, path: str | os.PathLike[str], limits: Limits, token: str) -> None:
        self.next_number: Callable[[], int] = itertools.count().__next__
        self.has_begun = False
        """Whether a reset was sent. A run that failed before one leaves no file in the way of the next try."""
        self._redactor = Redactor(token)
        self._file = _McapFile(Path(path).expanduser().absolute(), limits)
        self._waiting: deque[tuple[int, str, int, bytes]] = deque()
        self._waiting_bytes = 0
        # So that a change of the system's clock cannot reorder the messages.
        self._epoch = time.time_ns() - time.perf_counter_ns()
        self._failure: Exception | None = None
        self._has_reported = False
        self._is_closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, name="envbridge-recorder", daemon=True)
        self._thread.start()

    def add(self, simulator: int, kind: str, data: bytes) -> None:
        """Queue a message. It waits only if the disk has fallen behind."""
        if self._failure is not None:
            return
        self._waiting.append((simulator, kind, self._epoch + time.perf_counter_ns(), data))
        self._waiting_bytes += len(data)
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            self._await_room()

    def _await_room(self) -> None:
        # The garbage collector can release a forgotten environment on the recorder's own thread.
        if threading.current_thread() is not self._thread:
            while self._waiting_bytes > _MAX_WAITING_BYTES and self._thread.is_alive():
                self._wake.set()
                time.sleep(0.001)

    def check(self) -> None:
        """Raise an error if the recording has stopped."""
        if self._failure is not None:
            self._has_reported = True
            raise _cannot_write(self._file.path, self._failure, " It can be read up to its last whole chunk.")

    def close(self) -> None:
        """Finish the file, or remove it if nothing began."""
        self._is_closing = True
        self._wake.set()
        self._thread.join()
        if not self.has_begun:
            self._file.path.unlink(missing_ok=True)
        if not self._has_reported:
            self.check()

    def _work(self) -> None:
        try:
            with contextlib.closing(self._file):
                while not self._is_closing:
                    self._wake.wait(_FLUSH_SECONDS)
                    self._wake.clear()
                    self._write_waiting()
                self._write_waiting()
                self._file.finish()
        except Exception as error:
            self._failure = error
            self._waiting.clear()

    def _write_waiting(self) -> None:
        self._waiting_bytes = 0
        for _ in range(len(self._waiting)):
            simulator, kind, stamp, data = self._waiting.popleft()
            self._file.write(simulator, kind, stamp, self._redactor.clean(data, ENVELOPES.get(kind)))
        self._file.flush()


class _McapFile:
    def __init__(self, path: Path, limits: Limits) -> None:
        with needs_extra("record", "Recording"):
            from mcap.writer import Writer
        self.path = path
        self._channels: dict[tuple[int, str], int] = {}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._stream = path.open("xb")
        except OSError as error:
            if os.path.lexists(path):
                raise UsageError(f"{path} exists, and a recording replaces nothing; choose another name") from None
            raise _cannot_write(path, error) from None
        self._writer = Writer(self._stream)
        try:
            self._begin(limits)
        except OSError as error:
            with contextlib.suppress(OSError):
                self.close()
            path.unlink()
            raise _cannot_write(path, error) from None

    def _begin(self, limits: Limits) -> None:
        writer = self._writer
        descriptors = FileDescriptorSet()
        writer.start(library="envbridge")
        facts = {"format": FORMAT_VERSION, "max_frame_bytes": limits.max_frame_bytes, "max_agents": limits.max_agents}
        writer.add_metadata(METADATA_NAME, {name: str(value) for name, value in facts.items()})
        pb.DESCRIPTOR.CopyToProto(descriptors.file.add())
        self._schemas = {
            kind: writer.register_schema(envelope.DESCRIPTOR.full_name, "protobuf", descriptors.SerializeToString())
            for kind, envelope in ENVELOPES.items()
        }
        self._schemas[NOTES] = writer.register_schema("envbridge.Note", "jsonschema", json.dumps(_NOTE_SCHEMA).encode())
        self.flush()

    def write(self, simulator: int, kind: str, stamp: int, data: bytes) -> None:
        channel = self._channels.get((simulator, kind))
        if channel is None:
            if simulator >= _MAX_SIMULATORS:
                raise RecordingError(f"a file holds at most {_MAX_SIMULATORS:,} connections")
            topic = f"/simulator/{simulator}/{kind}"
            encoding = "json" if kind == NOTES else "protobuf"
            channel = self._writer.register_channel(topic, encoding, self._schemas[kind])
            self._channels[simulator, kind] = channel
        self._writer.add_message(channel, stamp, data, stamp)

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._stream.close()


def _cannot_write(path: Path, cause: Exception, advice: str = "") -> RecordingError:
    return RecordingError(f"cannot write the recording {path}: {getattr(cause, 'strerror', None) or cause}.{advice}")
