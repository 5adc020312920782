"""A copy in shared memory of the bytes that are about to be sent on a socket.

Sending takes longer than a small step does. An end that is spinning finds the bytes here first, works on them while
the sender is still in the kernel, and drops them when they come again.
"""

import platform

MAILBOX_BYTES = 2**14
# Python has no memory fences, so this relies on x86's keeping stores, and loads, in order.
IS_SUPPORTED = platform.machine() == "x86_64"

_HEAD_BYTES = 64
_END, _LENGTH = 0, 1


class Mailbox:
    """The place in the stream at which the bytes end (0 while they are being written), their length, and the bytes."""

    def __init__(self, memory: memoryview) -> None:
        self._head = memory[:_HEAD_BYTES].cast("Q")
        self._bytes = memory[_HEAD_BYTES:MAILBOX_BYTES]

    def post(self, place: int, data: bytes) -> None:
        """Offer the bytes that begin at this place in the stream."""
        if (length := len(data)) <= len(self._bytes):
            head = self._head
            head[_END] = 0
            head[_LENGTH], self._bytes[:length] = length, data
            head[_END] = place + length

    def take(self, place: int, into: memoryview) -> int:
        """Copy the bytes that begin at this place, and return how many they are; 0 if they are not here."""
        head = self._head
        if (end := head[_END]) <= place or (length := head[_LENGTH]) != end - place or length > len(self._bytes):
            return 0
        into[:length] = self._bytes[:length]
        return length if head[_END] == end else 0
