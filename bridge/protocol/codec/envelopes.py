"""The outermost bytes of a frame, by hand.

With its tensors in the attachment, a steady step's message differs from the last one's only in its number. So each
end keeps the bytes that it wrote, and what it made of those that it read, and protobuf is left out of the step.
"""

import functools
from typing import Generic, TypeVar

from bridge.protocol.codec.frames import MAX_CACHED_MESSAGE_BYTES, remember

Plan = TypeVar("Plan")

# Tags: a field's number times 8, plus 1 for a double or 2 if a length follows.
ATTACHMENT, STEP, ELAPSED = b"\x0a", b"\x1a", b"\x19"
_TICK_OR_COMMAND, _NUMBER, _ANSWERED = b"\x1a", b"\x08", b"\x10"


@functools.lru_cache(maxsize=1024)
def varint(number: int) -> bytes:
    groups = []
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*groups, number))


def command_numbers(number: int) -> bytes:
    return _NUMBER + varint(number)


def tick_numbers(number: int, command: int) -> bytes:
    return _NUMBER + varint(number) + _ANSWERED + varint(command)


def enclose(numbers: bytes, body: bytes) -> bytes:
    """The envelope of a tick or a command, from its numbers and its other fields."""
    return b"".join((_TICK_OR_COMMAND, varint(len(numbers) + len(body)), numbers, body))


class Plans(Generic[Plan]):
    """How to read each message that was accepted before, should it come again with the next number."""

    def __init__(self) -> None:
        self._known: dict[tuple[bytes, bytes, int], Plan] = {}

    def find(self, message: bytes, numbers: bytes) -> Plan | None:
        if len(message) > MAX_CACHED_MESSAGE_BYTES:
            return None
        head, found, body = message.partition(numbers)
        return self._known.get((head, body, len(found)))

    def keep(self, message: bytes, numbers: bytes, plan: Plan) -> None:
        head, found, body = message.partition(numbers)
        if len(message) <= MAX_CACHED_MESSAGE_BYTES and enclose(numbers, body) == message:
            remember(self._known, (head, body, len(found)), plan)
