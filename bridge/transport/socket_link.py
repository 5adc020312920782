"""Length-prefixed frames on a socket: the tcp and shm lanes."""

import contextlib
import os
import select
import socket
import ssl
import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.errors import LimitError, ProtocolError
from bridge.protocol.tensors import Bytes
from bridge.transport.keepalive import has_vanished
from bridge.transport.link import WAIT_SLICE, Doorbell, Link, LinkClosedError
from bridge.transport.shared_memory import SharedMemory

_HEADER = struct.Struct("<II")
_IN_SHARED_MEMORY = 1 << 31
# Below this, joining the parts and sending them costs less than anything cleverer.
_SMALL_ATTACHMENT = 8192
_MAX_PARTS_AT_ONCE = 512
# Waking from sleep costs tens of microseconds, which only matters next to a wait this short.
_SPIN_SECONDS = 300e-6
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_HAS_POLL = hasattr(select, "poll") and hasattr(os, "sched_yield")


class SocketLink(Link):
    """The calling thread does the I/O itself, so a step wakes no other."""

    def __init__(
        self, sock: socket.socket, peer: str, max_frame_bytes: int, keepalive: float | None, memory: SharedMemory | None
    ) -> None:
        sock.setblocking(False)
        self.lane = "tcp" if memory is None else "shm"
        self.peer = peer
        self._socket = sock
        self._memory = memory
        self._max_frame_bytes = max_frame_bytes
        self._keepalive = keepalive
        self._is_tls = isinstance(sock, ssl.SSLSocket)
        self._can_gather = hasattr(sock, "sendmsg") and not self._is_tls
        self._buffer = memoryview(bytearray(2**16))
        self._start = self._end = 0
        self._last_wait_was_short = True
        if _HAS_POLL:
            self._poller = select.poll()
            self._poller.register(sock, select.POLLIN)

    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        if size <= _SMALL_ATTACHMENT:
            pieces = [b"".join((_HEADER.pack(len(message), size), message, *parts))]
        elif self._memory is not None and size <= self._memory.capacity:
            self._memory.write(parts)
            pieces, size = [_HEADER.pack(len(message), size | _IN_SHARED_MEMORY) + message], 0
        elif self._can_gather and len(parts) <= _MAX_PARTS_AT_ONCE:
            pieces = [_HEADER.pack(len(message), size) + message, *parts]
        else:
            pieces = [b"".join((_HEADER.pack(len(message), size), message, *parts))]
        try:
            if (sent := self._send_some(pieces)) < _HEADER.size + len(message) + size:
                self._send_rest(memoryview(b"".join(pieces))[sent:], timeout)
        except BaseException as error:
            # Part of a frame may be out, so nothing can follow it.
            self._shut_down()
            if isinstance(error, OSError | ValueError) and not isinstance(error, TimeoutError):
                raise LinkClosedError(f"the connection broke ({error})") from None
            raise

    def _send_some(self, pieces: list[Any]) -> int:
        try:
            return self._socket.send(pieces[0]) if len(pieces) == 1 else self._socket.sendmsg(pieces)
        except _WOULD_BLOCK:
            return 0

    def _send_rest(self, rest: memoryview, timeout: float | None) -> None:
        stuck = 0.0
        while rest:
            if self._wait(WAIT_SLICE, to_write=True):
                rest, stuck = rest[self._send_some([rest]) :], 0.0
                continue
            self._check_peer()
            if timeout is not None and (stuck := stuck + WAIT_SLICE) >= timeout:
                raise TimeoutError

    def _check_peer(self) -> None:
        if self._keepalive is not None and has_vanished(self._socket, self._keepalive):
            raise LinkClosedError(f"the other end vanished: it has acknowledged nothing for {self._keepalive:g} s")

    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        if self._start == self._end:
            self._start = self._end = 0
        elif (frame := self._take_frame()) is not None:
            return frame
        try:
            while self._is_readable(timeout) and self._read():
                if (frame := self._take_frame()) is not None:
                    return frame
            self._check_peer()
        except (OSError, ValueError) as error:
            raise LinkClosedError(f"the connection broke ({error})") from None
        return None

    def _is_readable(self, timeout: float) -> bool:
        if not timeout or (self._is_tls and self._socket.pending()):  # type: ignore[attr-defined]
            return True
        if not (self.may_spin and _HAS_POLL):
            return self._wait(min(timeout, WAIT_SLICE))
        end = time.perf_counter() + _SPIN_SECONDS
        while self._last_wait_was_short and time.perf_counter() < end:
            if self._poller.poll(0):
                return True
            os.sched_yield()
        is_readable = self._wait(min(timeout, WAIT_SLICE))
        self._last_wait_was_short = time.perf_counter() < end
        return is_readable

    def _wait(self, timeout: float, *, to_write: bool = False) -> bool:
        if not _HAS_POLL:
            watched = ([], [self._socket]) if to_write else ([self._socket], [])
            return any(select.select(*watched, [], timeout))
        poller = self._poller
        if to_write:
            poller = select.poll()
            poller.register(self._socket, select.POLLOUT)
        # A socket that another thread closed must reach the call that reports it.
        return bool(poller.poll(timeout * 1000)) or self._socket.fileno() < 0

    def _read(self) -> bool:
        try:
            count = self._socket.recv_into(self._buffer[self._end :])
        except _WOULD_BLOCK:
            return False
        if not count:
            raise LinkClosedError("the connection was closed")
        self._end += count
        return True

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
                "send less, or raise the server's max_frame_bytes"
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
        if self._start + frame_size > len(self._buffer):
            # np.empty takes no memory until bytes really arrive.
            buffer = np.empty(max(frame_size + frame_size // 4, len(self._buffer)), np.uint8).data
            buffer[: self._end - self._start] = self._buffer[self._start : self._end]
            self._buffer, self._start, self._end = buffer, 0, self._end - self._start

    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        return self._socket

    def _shut_down(self) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_WR)

    def close(self) -> None:
        self._shut_down()
        self._socket.close()
