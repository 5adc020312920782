"""Length-prefixed frames on a socket: the tcp and shm lanes."""

import socket
import struct
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from bridge.advice import advice
from bridge.errors import LimitError, ProtocolError
from bridge.protocol.tensors import Bytes
from bridge.transport.byte_stream import WOULD_BLOCK, ByteStream
from bridge.transport.link import WAIT_SLICE, Doorbell, Link, LinkClosedError
from bridge.transport.mailbox import NOTICE
from bridge.transport.shared_memory import SharedMemory

# The lengths of the message and of the attachment.
_HEADER = struct.Struct("<II")
_HEADER_BYTES = _HEADER.size
# Set in the attachment's length.
_IN_SHARED_MEMORY = 1 << 31
# Below this, joining the parts and sending them costs less than anything cleverer.
_SMALL_ATTACHMENT = 8192
_FIRST_BUFFER_BYTES = 2**16


class SocketLink(Link):
    """The calling thread does the I/O itself, so a step wakes no other.

    Each further function on a step's way costs microseconds, so `send` and `receive` do the usual work themselves.
    """

    def __init__(
        self, sock: socket.socket, peer: str, max_frame_bytes: int, keepalive: float | None, memory: SharedMemory | None
    ) -> None:
        self.lane = "tcp" if memory is None else "shm"
        self.peer = peer
        self._socket = sock
        self._mailboxes = None if memory is None else memory.mailboxes
        self._stream = ByteStream(sock, keepalive, self._mailboxes)
        self._frames_sent = 0
        self._frames_received = 0
        self._memory = memory
        self._max_frame_bytes = max_frame_bytes
        self._most_shared_bytes = 0 if memory is None else min(memory.capacity, max_frame_bytes)
        # The bytes from `_start` to `_end` have come, and are not yet part of a frame that was returned.
        self._buffer = memoryview(bytearray(_FIRST_BUFFER_BYTES))
        self._start = 0
        self._end = 0

    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        """See Link.send."""
        try:
            self._frames_sent += 1
            if size <= _SMALL_ATTACHMENT:
                data = b"".join((_HEADER.pack(len(message), size), message, *parts))
            elif self._memory is not None and size <= self._memory.capacity:
                self._memory.write(parts, size)
                data = _HEADER.pack(len(message), size | _IN_SHARED_MEMORY) + message
            else:
                head = _HEADER.pack(len(message), size) + message
                self._stream.write([head, *parts], len(head) + size, timeout)
                return
            if self._mailboxes is not None:
                data = self._mailboxes.hand_over(self._frames_sent, data)
                if not data:
                    return
            try:
                sent = self._socket.send(data)
            except WOULD_BLOCK:
                sent = 0
            if sent < len(data):
                self._stream.write([data[sent:]], len(data) - sent, timeout)
        except BaseException as error:
            # Part of a frame may be out, so nothing can follow it.
            self._stream.stop_writing()
            if isinstance(error, OSError | ValueError) and not isinstance(error, TimeoutError):
                raise _broken(error) from None
            raise

    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        """See Link.receive."""
        try:
            if self._start == self._end:
                buffer = self._buffer
                # A peer without shared memory is an engine's script or on another host, so it is not worth a spin.
                may_spin = self.may_spin and self._memory is not None
                number = self._frames_received + 1
                count = self._stream.read(buffer, timeout, may_spin, number)
                # Usually exactly one frame has come. If less than a header has, neither test passes.
                message_size, size = _HEADER.unpack_from(buffer)
                end = _HEADER_BYTES + message_size
                if count == end + size <= self._max_frame_bytes:
                    self._frames_received = number
                    return buffer[_HEADER_BYTES:end].tobytes(), buffer[end:count]
                size -= _IN_SHARED_MEMORY
                if count == end and self._memory is not None and 0 <= size <= self._most_shared_bytes - message_size:
                    self._frames_received = number
                    return buffer[_HEADER_BYTES:end].tobytes(), self._memory.read(size)
                self._start = 0
                self._end = count
            return self._next_frame(timeout) if self._end else None
        except (OSError, ValueError) as error:
            raise _broken(error) from None

    def _next_frame(self, timeout: float) -> tuple[bytes, Bytes] | None:
        """The frame that begins in the buffer, if the rest of it comes in time."""
        started = perf_counter()
        if self._end - self._start < _HEADER_BYTES and not self._read_rest(_HEADER_BYTES, started, timeout):
            return None
        while self._replace_notice():
            # The end of the stream may lie behind a spare notice. A flood of them earns no more time.
            if self._end < _HEADER_BYTES and (
                perf_counter() - started >= WAIT_SLICE or not self._read_rest(_HEADER_BYTES, started, timeout)
            ):
                return None
        message_size, size = _HEADER.unpack_from(self._buffer, self._start)
        memory = self._memory if size >= _IN_SHARED_MEMORY else None
        if memory is not None:
            size -= _IN_SHARED_MEMORY
        if message_size + size > self._max_frame_bytes:
            raise self._too_large(message_size + size)
        on_socket = _HEADER_BYTES + message_size + (size if memory is None else 0)
        if self._end - self._start < on_socket and not self._read_rest(on_socket, started, timeout):
            return None
        message_start = self._start + _HEADER_BYTES
        message_end = message_start + message_size
        self._start += on_socket
        self._frames_received += 1
        message = self._buffer[message_start:message_end].tobytes()
        if memory is None:
            return message, self._buffer[message_end : self._start]
        if size > memory.capacity:
            raise ProtocolError("an attachment is larger than the shared memory that holds it")
        return message, memory.read(size)

    def _replace_notice(self) -> bool:
        """If a notice comes next, put the posted frame in its place, or nothing if that was taken. Else false."""
        if self._mailboxes is None or not self._mailboxes.has_had_posts:
            return False
        rest = self._buffer[self._start : self._end]
        if rest[:_HEADER_BYTES] != NOTICE:
            return False
        unread = b"".join((self._mailboxes.take() or b"", rest[_HEADER_BYTES:]))
        if len(unread) > len(self._buffer):
            self._buffer = memoryview(bytearray(len(unread)))
        self._buffer[: len(unread)] = unread
        self._start = 0
        self._end = len(unread)
        return True

    def _read_rest(self, size: int, started: float, timeout: float) -> bool:
        """Whether `size` bytes of a frame came in time. Part of one earns no more time, and is kept for later."""
        waited = perf_counter() - started
        while True:
            self._make_room(size)
            wait = max(min(timeout, WAIT_SLICE) - waited, 0)
            count = self._stream.read(self._buffer[self._end :], wait, False)
            self._end += count
            if self._end - self._start >= size:
                return True
            waited = perf_counter() - started
            if not count or waited >= WAIT_SLICE:
                return False

    def _make_room(self, frame_size: int) -> None:
        """Leave room to read more of a frame. The buffer grows with the bytes that come, not with a header's claim."""
        capacity = len(self._buffer)
        if self._start + frame_size <= capacity:
            return
        unread = self._buffer[self._start : self._end]
        if len(unread) == capacity:
            # Unlike a bytearray, this takes no memory until it is written.
            self._buffer = np.empty(min(4 * capacity, frame_size + frame_size // 4), np.uint8).data
        elif not self._start:
            return
        self._buffer[: len(unread)] = unread
        self._start = 0
        self._end = len(unread)

    def _too_large(self, size: int) -> LimitError:
        return LimitError(
            f"a frame of {size:,} bytes is past the limit of {self._max_frame_bytes:,}; "
            "send less" + advice(", or raise the server's `max_frame_bytes`")
        )

    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        """See Link.watch."""
        return self._socket

    def close(self) -> None:
        """See Link.close."""
        self._stream.stop_writing()
        self._socket.close()
        if self._memory is not None:
            self._memory.close()


def _broken(error: Exception) -> LinkClosedError:
    return LinkClosedError(f"the connection broke ({error})")
