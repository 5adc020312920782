"""What both ends of the gRPC lane share: frames as operations on one call.

grpcio's streams are blocking iterators with no deadline, so each direction would need a thread of its own, and each
frame would wake several. This starts the call's reads and writes itself, through the layer under those iterators
(`cygrpc`). Sending wakes no thread, and a frame goes from the thread that polls gRPC straight to the one that steps.
"""

import abc
import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from bridge.errors import BridgeError, ProtocolError
from bridge.protocol.codec.envelopes import ATTACHMENT, varint
from bridge.protocol.tensors import Bytes
from bridge.transport.grpc.library import cygrpc
from bridge.transport.link import WAIT_SLICE, Doorbell, Link, LinkClosedError

OnDone: TypeAlias = Callable[[Any], None]
"""Called with an operation's event, on the thread that polls gRPC."""

NO_FLAGS = 0
CLOSED = "the connection was closed"
FLUSH_SECONDS = 0.5
"""How long the last frames of a closed link have to get out."""

# The protocol never has more than a few frames on their way, so more is a peer that floods.
_MAX_WAITING_FRAMES = 4


class CallLink(Link):
    """A read is always under way, and at most one write, which is all that gRPC allows."""

    lane = "grpc"

    def __init__(self, peer: str) -> None:
        self.peer = peer
        # In both queues, None comes after the last frame.
        self._inbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._outbox: deque[bytes | None] = deque()
        # Held from the start of a write until it is done, so one thread may take it and another release it.
        self._writing = threading.Lock()
        # Freed together with gRPC's own copy, a large frame makes glibc return its pages, and fault them in again.
        self._last_sent = b""
        self._doorbell: Doorbell | None = None
        self._failure: BridgeError | None = None

    @abc.abstractmethod
    def _start(self, operation: Any, on_done: OnDone) -> None:
        """Start an operation on the call. If the call is over, nothing happens."""

    @abc.abstractmethod
    def _after_last_read(self, *, is_broken: bool) -> None:
        """No more frames will come."""

    @abc.abstractmethod
    def _after_last_write(self) -> None:
        """The link has ended, and all that was sent is with gRPC."""

    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        """See Link.send. It never waits: a frame that sticks shows as an answer that does not come."""
        if self._failure is not None:
            raise LinkClosedError(str(self._failure))
        self._last_sent = b"".join((ATTACHMENT, varint(size), *parts, message)) if size else message
        self._outbox.append(self._last_sent)
        self._write_next()

    def _write_next(self) -> None:
        while self._outbox and self._writing.acquire(blocking=False):
            if not self._outbox:
                # Another thread wrote that frame between the look and the lock.
                self._writing.release()
                continue
            data = self._outbox.popleft()
            if data is None:
                self._after_last_write()
            else:
                self._start(cygrpc.SendMessageOperation(data, NO_FLAGS), self._on_written)
            return

    def _on_written(self, event: Any) -> None:
        self._writing.release()
        if self._outbox:
            self._write_next()

    def _read_next(self) -> None:
        self._start(cygrpc.ReceiveMessageOperation(NO_FLAGS), self._on_read)

    def _on_read(self, event: Any) -> None:
        data = event.batch_operations[0].message()
        if data is None:
            self._after_last_read(is_broken=not event.success)
        elif self._inbox.qsize() >= _MAX_WAITING_FRAMES:
            self._end(ProtocolError("frames keep coming that nothing asked for"))
        else:
            self._read_next()
            self._deliver(data)

    def _deliver(self, data: bytes | None) -> None:
        self._inbox.put(data)
        doorbell = self._doorbell
        if doorbell is not None:
            doorbell.ring()

    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        """See Link.receive."""
        try:
            data = self._inbox.get(timeout > 0, min(timeout, WAIT_SLICE))
        except Empty:
            return None
        if data is None:
            self._inbox.put(None)
            raise self._failure or LinkClosedError(CLOSED)
        return _split_attachment(data)

    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        """See Link.watch."""
        self._doorbell = doorbell
        if doorbell is not None and not self._inbox.empty():
            doorbell.ring()
        return None

    def close(self) -> None:
        """See Link.close."""
        self._end(LinkClosedError(CLOSED))

    def _end(self, failure: BridgeError) -> None:
        if self._failure is None:
            self._failure = failure
            self._deliver(None)
            self._outbox.append(None)
            self._write_next()


def _split_attachment(data: bytes) -> tuple[bytes, Bytes]:
    """The attachment is the envelope's field 1. Writing and finding it by hand spares protobuf copying it twice."""
    if not data.startswith(ATTACHMENT):
        return data, b""
    size = 0
    for place, byte in enumerate(data[1:6]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            start = place + 2
            end = start + size
            if end <= len(data):
                return data[end:], memoryview(data)[start:end]
            break
    # The length is not valid, which protobuf will report.
    return data, b""
