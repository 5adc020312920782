"""Hands a frame to an end that is spinning, without the socket, which costs as much as a small step on some processors.

A frame is posted only when the reader has had all earlier ones and asks for it. If the reader does not take it at once,
a notice on the socket stands in its place. So frames stay in order, and a reader that has gone to sleep is woken.
"""

import platform
import sys
from time import perf_counter

MAILBOX_BYTES = 2**14
# Python has no memory fences, so this relies on x86's keeping stores, and loads, in order.
# Other systems may also lose a socket's last frame if it is closed with a notice unread.
IS_SUPPORTED = sys.platform == "linux" and platform.machine() == "x86_64"

NOTICE = b"\xff" * 8
"""No frame has this header."""

# A reader that takes longer has lost its core, or has stopped spinning.
_TAKING_SECONDS = 10e-6
_HEAD_BYTES = 64
_MOST_BYTES = MAILBOX_BYTES - _HEAD_BYTES
# The u64 of a head. Version 0.1 has the first two, for copies of frames that it also sends on the socket.
_WANTED, _TAKEN, _POSTED, _LENGTH = range(2, 6)


class Mailboxes:
    """One that this end writes, and one that the other end writes. Frames are numbered from 1 in each direction."""

    def __init__(self, own: memoryview, other: memoryview) -> None:
        self._own_head = own[:_HEAD_BYTES].cast("Q")
        self._own_frame = own[_HEAD_BYTES:]
        self._other_head = other[:_HEAD_BYTES].cast("Q")
        self._other_frame = other[_HEAD_BYTES:]

    def hand_over(self, number: int, frame: bytes) -> bytes:
        """Post the frame if it is wanted. Returns what must go on the socket: the frame, a notice, or nothing."""
        other = self._other_head
        length = len(frame)
        if other[_WANTED] != number or length > _MOST_BYTES:
            return frame
        self._own_frame[:length] = frame
        self._own_head[_LENGTH] = length
        self._own_head[_POSTED] = number
        end = perf_counter() + _TAKING_SECONDS
        while other[_TAKEN] != number:
            if perf_counter() > end:
                return NOTICE
        return b""

    def want(self, number: int) -> None:
        """Ask for this frame, having had all before it; or with 0, for none."""
        self._own_head[_WANTED] = number

    def take(self) -> memoryview | None:
        """The frame that was posted, unless it was taken before. It is valid until the next is wanted."""
        posted = self._other_head[_POSTED]
        if posted == self._own_head[_TAKEN]:
            return None
        self._own_head[_TAKEN] = posted
        return self._other_frame[: self._other_head[_LENGTH]]

    @property
    def has_had_posts(self) -> bool:
        """Whether the other end has ever posted, and so may send notices."""
        return self._other_head[_POSTED] != 0
