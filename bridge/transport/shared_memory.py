"""Memory that both ends of a tcp link see, so that attachments skip the socket.

It is a sealed Linux memfd, which the client opens through /proc. Nothing has a name to leak if a process
is killed, a small /dev/shm does not matter, and neither end can shrink it under the other.

The file has room for the largest frame in each direction, because it is offered before Hello says what will be sent.
That room costs nothing: each end maps, and touches, only as much as the frames so far have needed.
"""

import contextlib
import io
import math
import mmap
import os
import secrets
import struct
import sys
import threading
from collections.abc import Sequence
from typing import Any

from bridge.transport.mapping import map_bytes

# The server's process id and descriptor, the size of each half, and the first bytes of the memory.
_OFFER = struct.Struct("<III16s")
_NAME = "envbridge"
_PROOF_BYTES = 16
_FIRST_HALF_START = 64
_BLOCK_BYTES = 2**14
# Up to this, a second copy costs less than a loop over the parts does.
_MOST_JOINED_BYTES = 2**16


def _file_size(half: int) -> int:
    """Whole blocks, and two more that this end never touches. Clients of version 0.1 map and write to those."""
    return _BLOCK_BYTES * (math.ceil((_FIRST_HALF_START + 2 * half) / _BLOCK_BYTES) + 2)


class _Half:
    """The part of the memory that one end writes, mapped as far as it has been used."""

    def __init__(self, file: io.FileIO, lock: threading.Lock, start: int, capacity: int) -> None:
        self._file = file
        self._lock = lock
        self._start = start
        self._capacity = capacity
        self.mapped = memoryview(b"")

    def grow(self, size: int) -> None:
        """Map at least this much. Views of the earlier mapping stay valid, and show the same bytes."""
        with_room = min(size + size // 2 + mmap.PAGESIZE, self._capacity)
        with self._lock:
            self.mapped = map_bytes(self._file.fileno(), self._start, with_room)


class SharedMemory:
    """A proof, the half that the server writes, and the half that the client writes."""

    def __init__(self, file: io.FileIO, half: int, *, is_server: bool) -> None:
        self._file = file
        # If another thread closed the file in mid-call, its descriptor could be another simulator's memory by then.
        self._lock = threading.Lock()
        self.capacity = half
        """The largest attachment that fits."""
        servers = _Half(file, self._lock, _FIRST_HALF_START, half)
        clients = _Half(file, self._lock, _FIRST_HALF_START + half, half)
        self._outgoing = servers if is_server else clients
        self._incoming = clients if is_server else servers

    @classmethod
    def create(cls, half: int) -> "tuple[SharedMemory, bytes] | None":
        """The memory and the offer to send, or None if this system cannot make it."""
        if sys.platform != "linux" or not hasattr(os, "memfd_create"):
            return None
        import fcntl

        proof = secrets.token_bytes(_PROOF_BYTES)
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            descriptor = os.memfd_create(_NAME, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            file = on_failure.enter_context(io.FileIO(descriptor, "r+"))
            file.write(proof)
            file.truncate(_file_size(half))
            fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            memory = cls(file, half, is_server=True)
            on_failure.pop_all()
            return memory, _OFFER.pack(os.getpid(), descriptor, half, proof)
        return None

    @classmethod
    def attach(cls, offer: bytes) -> "SharedMemory | None":
        """The memory offered, or None if the server is another user's, container's or machine's."""
        with contextlib.suppress(OSError, struct.error), contextlib.ExitStack() as on_failure:
            process, descriptor, half, proof = _OFFER.unpack(offer)
            path = f"/proc/{process}/fd/{descriptor}"
            if not os.readlink(path).startswith(f"/memfd:{_NAME} "):
                return None
            file = on_failure.enter_context(io.FileIO(path, "r+"))
            # Touching a mapping past the end of its file would kill this process.
            if file.read(_PROOF_BYTES) != proof or os.fstat(file.fileno()).st_size < _file_size(half):
                return None
            memory = cls(file, half, is_server=False)
            on_failure.pop_all()
            return memory
        return None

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
