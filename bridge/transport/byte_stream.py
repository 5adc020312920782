"""A socket's bytes, with deadlines, and a short spin before sleeping where a core is free."""

import contextlib
import os
import select
import socket
import ssl
import time
from typing import Any

from bridge.transport.keepalive import has_vanished
from bridge.transport.link import WAIT_SLICE, LinkClosedError
from bridge.transport.mailbox import MAILBOX_BYTES, Mailbox
from bridge.transport.wait_budget import WaitBudget

# Waking from sleep costs tens of microseconds, which only matters next to a wait this short.
SPIN_SECONDS = 1e-3
# A yield that takes this long gave the core to a process that has work for it.
_DISPLACED_SECONDS = 50e-6
# Finding that out costs a turn on the core, so each time doubles the waits that go without a spin, up to this many.
_MOST_RESTS = 64

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_HAS_POLL = hasattr(select, "poll") and hasattr(os, "sched_yield")


class ByteStream:
    """Raises LinkClosedError or OSError when the connection has ended."""

    def __init__(self, sock: socket.socket, keepalive: float | None, mailboxes: tuple[Mailbox, Mailbox] | None) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._is_tls = isinstance(sock, ssl.SSLSocket)
        self.can_gather = hasattr(sock, "sendmsg") and not self._is_tls
        self._keepalive = keepalive
        self._outbox: Mailbox | None = None
        self._inbox: Mailbox | None = None
        if mailboxes is not None and not self._is_tls:
            self._outbox, self._inbox = mailboxes
        self._sent = self._received = 0
        # Taken from the mailbox, and still to come on the socket.
        self._repeated = 0
        self._last_wait_was_short = True
        self._rests = self._rests_left = 0
        if _HAS_POLL:
            self._poller = select.poll()
            self._poller.register(sock, select.POLLIN)

    def write(self, pieces: list[Any], size: int, timeout: float | None) -> None:
        """Send `size` bytes in all. Raises TimeoutError if that takes too long."""
        if self._outbox is not None and len(pieces) == 1:
            self._outbox.post(self._sent, pieces[0])
        self._sent += size
        if (sent := self._write_some(pieces)) < size:
            self._write_rest(memoryview(b"".join(pieces))[sent:], timeout)

    def _write_some(self, pieces: list[Any]) -> int:
        try:
            return self.socket.send(pieces[0]) if len(pieces) == 1 else self.socket.sendmsg(pieces)
        except _WOULD_BLOCK:
            return 0

    def _write_rest(self, rest: memoryview, timeout: float | None) -> None:
        # Progress earns no more time, or a peer that reads a little now and then could hold this thread for ever.
        budget = WaitBudget(timeout)
        while rest:
            if self._wait(WAIT_SLICE, to_write=True):
                rest = rest[self._write_some([rest]) :]
            else:
                self._check_peer()
            if rest and budget.has_run_out():
                raise TimeoutError

    def read(self, into: memoryview, timeout: float, may_spin: bool) -> int:
        """Receive some bytes and return how many; 0 if none came in time. See Link.receive."""
        if not timeout or (self._is_tls and self.socket.pending()):  # type: ignore[attr-defined]
            count = self._read_now(into)
        else:
            count, end = 0, time.perf_counter() + SPIN_SECONDS
            if self._rests_left:
                self._rests_left -= 1
            elif may_spin and _HAS_POLL and self._last_wait_was_short:
                count = self._spin(into, end)
            if not count:
                count = self._sleep(into, min(timeout, WAIT_SLICE))
                self._last_wait_was_short = time.perf_counter() < end
        if not count:
            self._check_peer()
        self._received += count
        return count

    def _spin(self, into: memoryview, end: float) -> int:
        inbox = self._inbox if len(into) >= MAILBOX_BYTES else None
        if self._repeated:
            self._drop_repeats(into)
        rests = self._rests
        while (now := time.perf_counter()) < end:
            if inbox is not None and (count := inbox.take(self._received, into)):
                self._repeated += count
                return count
            if self._poller.poll(0) and (count := self._read_now(into)):
                return count
            os.sched_yield()
            if time.perf_counter() - now > _DISPLACED_SECONDS:
                self._rests_left, self._rests = rests, min(2 * rests + 1, _MOST_RESTS)
                break
            self._rests = 0
        return 0

    def _sleep(self, into: memoryview, timeout: float) -> int:
        if not self._wait(timeout):
            return 0
        was_repeated = self._repeated
        count = self._read_now(into)
        # What woke this thread was only a repeat, so it waits once more.
        if not count and was_repeated and self._wait(timeout):
            return self._read_now(into)
        return count

    def _read_now(self, into: memoryview) -> int:
        if self._repeated:
            self._drop_repeats(into)
        return 0 if self._repeated else self._recv(into)

    def _drop_repeats(self, scratch: memoryview) -> None:
        self._repeated -= self._recv(scratch[: self._repeated])

    def _recv(self, into: memoryview) -> int:
        try:
            count = self.socket.recv_into(into)
        except _WOULD_BLOCK:
            return 0
        if not count:
            raise LinkClosedError("the connection was closed")
        return count

    def _wait(self, timeout: float, *, to_write: bool = False) -> bool:
        if not _HAS_POLL:
            watched = ([], [self.socket]) if to_write else ([self.socket], [])
            return any(select.select(*watched, [], timeout))
        poller = self._poller
        if to_write:
            poller = select.poll()
            poller.register(self.socket, select.POLLOUT)
        # A socket that another thread closed must reach the call that reports it.
        return bool(poller.poll(timeout * 1000)) or self.socket.fileno() < 0

    def _check_peer(self) -> None:
        if self._keepalive is not None and has_vanished(self.socket, self._keepalive):
            raise LinkClosedError(f"the other end vanished: it has acknowledged nothing for {self._keepalive:g} s")

    def stop_writing(self) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_WR)
