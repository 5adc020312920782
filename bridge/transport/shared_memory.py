"""Memory that both ends of a tcp link see, so that attachments skip the socket.

The file has room for the largest frame in each direction, because it is offered before Hello says what will be sent.
That room costs nothing: each end maps, and touches, only as much as the frames so far have needed.
"""

import contextlib
import math
import mmap
import secrets
import struct
import threading
from collections.abc import Sequence
from typing import Any

from bridge.transport import mailbox
from bridge.transport.mailbox import MAILBOX_BYTES, Mailboxes
from bridge.transport.memory_files import KINDS, OWN_KIND, MemoryFile

# The file's place, the size of each half, and the first bytes of the memory. The mark of the file's kind follows.
_OFFER = struct.Struct("<III16s")
_PROOF_BYTES = 16
_FIRST_HALF_START = 64
# Up to this, a second copy costs less than a loop over the parts does.
_MOST_JOINED_BYTES = 2**16


def _file_size(half: int) -> int:
    """A multiple of the mailboxes' size, so that they are aligned."""
    return MAILBOX_BYTES * (math.ceil((_FIRST_HALF_START + 2 * half) / MAILBOX_BYTES) + 2)


class _Half:
    """The part of the memory that one end writes, mapped as far as it has been used."""

    def __init__(self, file: MemoryFile, lock: threading.Lock, start: int, capacity: int) -> None:
        self._file = file
        self._lock = lock
        self._start = start
        self._capacity = capacity
        self.mapped = memoryview(b"")

    def grow(self, size: int) -> None:
        """Map at least this much. Views of the earlier mapping stay valid, and show the same bytes."""
        with_room = min(size + size // 2 + mmap.PAGESIZE, self._capacity)
        with self._lock:
            self.mapped = self._file.map(self._start, with_room)


class SharedMemory:
    """A proof, the half that the server writes, the half that the client writes, and a mailbox for each."""

    def __init__(self, file: MemoryFile, half: int, *, is_server: bool) -> None:
        self._file = file
        # If another thread closed the file in mid-call, its descriptor could be another simulator's memory by then.
        self._lock = threading.Lock()
        self.capacity = half
        """The largest attachment that fits."""
        servers = _Half(file, self._lock, _FIRST_HALF_START, half)
        clients = _Half(file, self._lock, _FIRST_HALF_START + half, half)
        self._outgoing = servers if is_server else clients
        self._incoming = clients if is_server else servers
        self.mailboxes: Mailboxes | None = None
        if mailbox.IS_SUPPORTED:
            tail = file.map(_file_size(half) - 2 * MAILBOX_BYTES, 2 * MAILBOX_BYTES)
            first, second = tail[:MAILBOX_BYTES], tail[MAILBOX_BYTES:]
            self.mailboxes = Mailboxes(first, second) if is_server else Mailboxes(second, first)

    @classmethod
    def create(cls, half: int) -> "tuple[SharedMemory, bytes] | None":
        """The memory and the offer to send, or None if this system cannot make it."""
        proof = secrets.token_bytes(_PROOF_BYTES)
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            file = OWN_KIND.create(_file_size(half))
            on_failure.callback(file.close)
            file.map(0, _PROOF_BYTES)[:] = proof
            memory = cls(file, half, is_server=True)
            on_failure.pop_all()
            return memory, _OFFER.pack(*file.place, half, proof) + file.MARK
        return None

    @classmethod
    def attach(cls, offer: bytes) -> "SharedMemory | None":
        """The memory offered, or None if the server is another user's, container's or machine's."""
        kind = KINDS.get(offer[_OFFER.size :])
        if kind is None or len(offer) < _OFFER.size:
            return None
        first, second, half, proof = _OFFER.unpack_from(offer)
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            file = kind.open((first, second), _file_size(half))
            on_failure.callback(file.close)
            if file.map(0, _PROOF_BYTES) != proof:
                return None
            memory = cls(file, half, is_server=False)
            on_failure.pop_all()
            return memory
        return None

    def withdraw_offer(self) -> None:
        """The client has answered, so nobody else needs to find the memory."""
        self._file.remove_name()

    def write(self, parts: Sequence[Any], size: int) -> None:
        """Put these buffers, `size` bytes in all, one after another at the start of this end's half."""
        half = self._outgoing
        if size > len(half.mapped):
            half.grow(size)
        if size <= _MOST_JOINED_BYTES:
            half.mapped[:size] = b"".join(parts)
            return
        offset = 0
        for part in parts:
            view = memoryview(part)
            end = offset + view.nbytes
            # A view with a 0 in its shape cannot be cast.
            if end > offset:
                half.mapped[offset:end] = view.cast("B")
            offset = end

    def read(self, size: int) -> memoryview:
        """The first bytes of the other end's half."""
        half = self._incoming
        if size > len(half.mapped):
            half.grow(size)
        return half.mapped[:size]

    def close(self) -> None:
        """Give up the descriptor. What is mapped stays valid, since another thread may be reading it."""
        with self._lock:
            self._file.close()
