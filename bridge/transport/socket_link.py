"""Length-prefixed frames on a socket: the tcp and shm lanes."""

import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.advice import advice
from bridge.errors import LimitError, ProtocolError
from bridge.protocol.tensors import Bytes
from bridge.transport.byte_stream import ByteStream
from bridge.transport.link import WAIT_SLICE, Doorbell, Link, LinkClosedError
from bridge.transport.shared_memory import SharedMemory

_HEADER = struct.Struct("<II")
_IN_SHARED_MEMORY = 1 << 31
# Below this, joining the parts and sending them costs less than anything cleverer.
_SMALL_ATTACHMENT = 8192
_MAX_PARTS_AT_ONCE = 512


class SocketLink(Link):
    """The calling thread does the I/O itself, so a step wakes no other."""

    def __init__(
        self, sock: socket.socket, peer: str, max_frame_bytes: int, keepalive: float | None, memory: SharedMemory | None
    ) -> None:
        self.lane = "tcp" if memory is None else "shm"
        self.peer = peer
        self._stream = ByteStream(sock, keepalive, None if memory is None else memory.mailboxes)
        self._memory = memory
        self._max_frame_bytes = max_frame_bytes
        self._buffer = memoryview(bytearray(2**16))
        self._start = self._end = 0

    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        try:
            if size <= _SMALL_ATTACHMENT:
                pieces = [b"".join((_HEADER.pack(len(message), size), message, *parts))]
            elif self._memory is not None and size <= self._memory.capacity:
                self._memory.write(parts, size)
                pieces, size = [_HEADER.pack(len(message), size | _IN_SHARED_MEMORY) + message], 0
            elif self._stream.can_gather and len(parts) <= _MAX_PARTS_AT_ONCE:
                pieces = [_HEADER.pack(len(message), size) + message, *parts]
            else:
                pieces = [b"".join((_HEADER.pack(len(message), size), message, *parts))]
            self._stream.write(pieces, _HEADER.size + len(message) + size, timeout)
        except BaseException as error:
            # Part of a frame may be out, so nothing can follow it.
            self._stream.stop_writing()
            if isinstance(error, OSError | ValueError) and not isinstance(error, TimeoutError):
                raise LinkClosedError(f"the connection broke ({error})") from None
            raise

    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        try:
            if self._start == self._end:
                self._start = self._end = 0
            else:
                frame = self._take_frame()
                if frame is not None:
                    return frame
            started = time.monotonic()
            wait = timeout
            while True:
                count = self._stream.read(self._buffer[self._end :], wait, self.may_spin)
                if not count:
                    return None
                self._end += count
                frame = self._take_frame()
                if frame is not None:
                    return frame
                # Part of a frame earns no more time. It is kept for the next call.
                waited = time.monotonic() - started
                if waited >= WAIT_SLICE:
                    return None
                wait = max(min(timeout, WAIT_SLICE) - waited, 0)
        except (OSError, ValueError) as error:
            raise LinkClosedError(f"the connection broke ({error})") from None

    def _take_frame(self) -> tuple[bytes, Bytes] | None:
        start, buffer = self._start, self._buffer
        if self._end - start < _HEADER.size:
            self._make_room(_HEADER.size)
            return None
        message_size, size = _HEADER.unpack_from(buffer, start)
        is_shared = size >= _IN_SHARED_MEMORY and self._memory is not None
        if is_shared:
            size -= _IN_SHARED_MEMORY
        if message_size + size > self._max_frame_bytes:
            raise LimitError(
                f"a frame of {message_size + size:,} bytes is past the limit of {self._max_frame_bytes:,}; "
                "send less" + advice(", or raise the server's `max_frame_bytes`")
            )
        message_end = start + _HEADER.size + message_size
        end = message_end if is_shared else message_end + size
        if end > self._end:
            self._make_room(end - start)
            return None
        self._start = end
        message = bytes(buffer[start + _HEADER.size : message_end])
        if not is_shared or self._memory is None:
            return message, buffer[message_end:end]
        if size > self._memory.capacity:
            raise ProtocolError("an attachment is larger than the shared memory that holds it")
        return message, self._memory.read(size)

    def _make_room(self, frame_size: int) -> None:
        """Leave room to read more of a frame. The buffer grows with the bytes that come, not with a header's claim."""
        capacity = len(self._buffer)
        if self._start + frame_size <= capacity:
            return
        unread = self._buffer[self._start : self._end]
        if len(unread) == capacity:
            self._buffer = np.empty(min(4 * capacity, frame_size + frame_size // 4), np.uint8).data
        elif not self._start:
            return
        self._buffer[: len(unread)] = unread
        self._start = 0
        self._end = len(unread)

    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        return self._stream.socket

    def close(self) -> None:
        self._stream.stop_writing()
        self._stream.socket.close()
        if self._memory is not None:
            self._memory.close()
