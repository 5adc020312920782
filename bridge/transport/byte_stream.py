"""A socket's bytes, with deadlines, and a short spin before sleeping where a core is free."""

import contextlib
import os
import select
import socket
import ssl
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from bridge.transport.keepalive import has_vanished
from bridge.transport.link import LinkClosedError
from bridge.transport.mailbox import Mailboxes
from bridge.transport.wait_budget import WAIT_SLICE, WaitBudget

SPIN_SECONDS = 5e-4
"""Waking from sleep costs tens of microseconds, which only matters next to a wait this short."""

WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

# Waking up can be what makes the waits of two sleeping ends long, so one in this many long waits spins all the same.
_LONG_WAITS_A_SPIN = 8
# A yield that takes this long may have given the core to a process that has work for it.
_DISPLACED_SECONDS = 50e-6
# Finding that out can cost milliseconds, so each time doubles the waits that go without a spin, up to this many.
# A spin that succeeds takes off only one, because on a busy machine some succeed by luck.
_MOST_RESTS = 256
# The system refuses more buffers than about this in one call.
_MAX_GATHERED = 512
# Windows takes all of a call's bytes into its own memory, however slowly the peer reads.
_MOST_SENT_BYTES = 2**20

_HAS_POLL = hasattr(select, "poll") and hasattr(os, "sched_yield")
_LOAD_FILE = Path("/proc/loadavg")


class ByteStream:
    """Its socket never blocks. Raises LinkClosedError or OSError when the connection has ended."""

    def __init__(self, sock: socket.socket, keepalive: float | None, mailboxes: Mailboxes | None = None) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._tls_socket = sock if isinstance(sock, ssl.SSLSocket) else None
        self._keepalive = keepalive
        self._mailboxes = mailboxes
        self._long_waits = 0
        self._next_rests = 0
        self._rests_left = 0
        if _HAS_POLL:
            self._poller = select.poll()
            self._poller.register(sock, select.POLLIN)

    def write(self, buffers: Sequence[Any], size: int, timeout: float | None) -> None:
        """Send these, `size` bytes in all. Raises TimeoutError if that takes too long."""
        sent = 0
        if hasattr(self.socket, "sendmsg") and self._tls_socket is None and len(buffers) <= _MAX_GATHERED:
            with contextlib.suppress(*WOULD_BLOCK):
                sent = self.socket.sendmsg(buffers)
        if sent == size:
            return
        rest = memoryview(b"".join(buffers))[sent:]
        # Progress earns no more time, or a peer that reads a little now and then could hold this thread for ever.
        budget = WaitBudget(timeout)
        while rest:
            if self._wait(WAIT_SLICE, to_write=True):
                with contextlib.suppress(*WOULD_BLOCK):
                    rest = rest[self.socket.send(rest[:_MOST_SENT_BYTES]) :]
            else:
                self._check_peer()
            if rest and budget.has_run_out():
                raise TimeoutError

    def read(self, into: memoryview, timeout: float, may_spin: bool, frame_number: int = 0) -> int:
        """Receive some bytes and return how many; 0 if none came in time. See Link.receive.

        With mailboxes, spin only between frames, and give the number of the next.
        """
        # TLS may hold bytes that it has already taken from the socket.
        is_ready = not timeout or (self._tls_socket is not None and self._tls_socket.pending() > 0)
        if not is_ready:
            spin_end = perf_counter() + SPIN_SECONDS
            if self._rests_left:
                self._rests_left -= 1
            elif may_spin and _HAS_POLL and not self._long_waits:
                found = self._spin(spin_end, frame_number)
                if isinstance(found, memoryview):
                    into[: len(found)] = found
                    return len(found)
                is_ready = found
            if not is_ready:
                is_ready = self._wait(timeout if timeout < WAIT_SLICE else WAIT_SLICE)
                self._long_waits = 0 if perf_counter() < spin_end else (self._long_waits + 1) % _LONG_WAITS_A_SPIN
        if is_ready:
            try:
                count = self.socket.recv_into(into)
            except WOULD_BLOCK:
                pass
            else:
                if not count:
                    raise LinkClosedError("the connection was closed")
                return count
        self._check_peer()
        return 0

    def _spin(self, end: float, frame_number: int) -> memoryview | bool:
        """The frame if it is posted before `end`, or else whether something came on the socket.

        It gives up sooner if another process needs the core.
        """
        mailboxes = self._mailboxes
        if mailboxes is not None:
            mailboxes.want(frame_number)
        before = perf_counter()
        while before < end:
            # The socket goes first, or a notice would be left to cut the next wait short.
            found = bool(self._poller.poll(0)) or (mailboxes is not None and mailboxes.take())
            if found:
                if self._next_rests:
                    self._next_rests -= 1
                return found
            os.sched_yield()
            after = perf_counter()
            # With a core to spare, that was an interrupt or the peer. The system parts the two ends only if both spin.
            if after - before > _DISPLACED_SECONDS and _are_cores_short():
                self._rests_left = self._next_rests
                self._next_rests = min(2 * self._next_rests + 1, _MOST_RESTS)
                break
            before = after
        if mailboxes is not None:
            mailboxes.want(0)
        return False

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
        """Let the other end read what was sent, and then the end of the stream."""
        with contextlib.suppress(OSError):
            # The base class's method, since a TLS socket's own would drop its session under a thread that reads.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)


def _are_cores_short() -> bool:
    """Whether more threads can run now than this one has cores. Only Linux says, so elsewhere it is assumed."""
    try:
        # As in b"0.20 0.18 0.12 1/80 11206".
        runnable = int(_LOAD_FILE.read_bytes().split()[3].partition(b"/")[0])
    except OSError:
        return True
    return runnable > len(os.sched_getaffinity(0))
