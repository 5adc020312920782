"""What both ends of the gRPC lane share: the library's settings, and frames on a pair of queues."""

import os
import socket
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from bridge.errors import BridgeError, ProtocolError
from bridge.protocol.codec.envelopes import ATTACHMENT, varint
from bridge.protocol.tensors import Bytes
from bridge.transport.link import WAIT_SLICE, Doorbell, Link, LinkClosedError

# With its fork handlers on, gRPC crashes children that never use it. It reads this when it loads.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc as grpc

SERVICE = "envbridge.v1.BridgeService"
METHOD = f"/{SERVICE}/Exchange"

_NEVER = 2**31 - 1
# The protocol never has more than a few frames on their way, so more is a peer that floods.
_MAX_WAITING_FRAMES = 4


def keepalive_options(keepalive: float | None) -> list[tuple[str, int]]:
    """Find a vanished peer in about `keepalive` seconds, and never drop one for being idle."""
    interval = _NEVER if keepalive is None else int(keepalive * 1000 / 3)
    budget = _NEVER if keepalive is None else 2 * interval
    return [
        ("grpc.keepalive_time_ms", interval),
        ("grpc.keepalive_timeout_ms", budget),
        ("grpc.http2.ping_timeout_ms", budget),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]


class QueueLink(Link):
    """gRPC's threads do the I/O. One of them runs `pump`, and another reads `outgoing`."""

    lane = "grpc"

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self._inbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._doorbell: Doorbell | None = None
        self._failure: BridgeError | None = None

    def outgoing(self) -> Iterator[bytes]:
        return iter(self._outbox.get, None)

    def accept(self, data: bytes) -> bool:
        """The call's deserializer, so that a frame goes to the stepping thread with no other thread between."""
        if self._inbox.qsize() >= _MAX_WAITING_FRAMES:
            self._end(ProtocolError("frames keep coming that nothing asked for"))
            return False
        self._deliver(data)
        return True

    def pump(self, accepted: Iterator[bool]) -> None:
        """Keep a read open until the call ends."""
        try:
            all(accepted)
        except grpc.RpcError as error:
            self._end(self._explain(error))
        else:
            self._end(LinkClosedError("the connection was closed"))

    def _explain(self, error: grpc.RpcError) -> BridgeError:
        return LinkClosedError("the connection broke")

    def _deliver(self, data: bytes | None) -> None:
        self._inbox.put(data)
        if (doorbell := self._doorbell) is not None:
            doorbell.ring()

    def _end(self, failure: BridgeError) -> None:
        if self._failure is None:
            self._failure = failure
            self._outbox.put(None)
            self._deliver(None)

    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        if self._failure is not None:
            raise LinkClosedError(str(self._failure))
        self._outbox.put(b"".join((ATTACHMENT, varint(size), *parts, message)) if size else message)

    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        try:
            data = self._inbox.get(timeout > 0, min(timeout, WAIT_SLICE))
        except Empty:
            return None
        if data is None:
            self._inbox.put(None)
            raise self._failure or LinkClosedError("the connection was closed")
        return _split_attachment(data)

    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        self._doorbell = doorbell
        if doorbell is not None and not self._inbox.empty():
            doorbell.ring()
        return None

    def close(self) -> None:
        self._end(LinkClosedError("the connection was closed"))


# The attachment is the envelope's field 1. Writing and finding it by hand spares protobuf copying it twice.


def _split_attachment(data: bytes) -> tuple[bytes, Bytes]:
    if data.startswith(ATTACHMENT):
        size = 0
        for place, byte in enumerate(data[1:6]):
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                start, end = place + 2, place + 2 + size
                return (data[end:], memoryview(data)[start:end]) if end <= len(data) else (data, b"")
    return data, b""
