"""Memory that both ends of a tcp link see, so that attachments skip the socket.

It is a sealed Linux memfd, which the client opens through /proc. Nothing has a name to leak if a process
is killed, a small /dev/shm does not matter, and neither end can shrink it under the other.
"""

import math
import mmap
import os
import secrets
import struct
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.transport.mailbox import IS_SUPPORTED, MAILBOX_BYTES, Mailbox

# The server's process id and descriptor, the size of each half, and the first bytes of the memory.
_OFFER = struct.Struct("<III16s")
_NAME = "envbridge"
_PROOF_BYTES = 64


def _size(half: int) -> int:
    """A multiple of the mailboxes' size, so that they are aligned."""
    return MAILBOX_BYTES * (math.ceil((_PROOF_BYTES + 2 * half) / MAILBOX_BYTES) + 2)


class SharedMemory:
    """A proof, the half that the server writes, the half that the client writes, and a mailbox for each."""

    def __init__(self, descriptor: int, half: int, *, is_server: bool) -> None:
        self._memory = memoryview(mmap.mmap(descriptor, _size(half)))
        order = 1 if is_server else -1
        self._outgoing, self._incoming = [self._memory[_PROOF_BYTES + start :][:half] for start in (0, half)][::order]
        outbox, inbox = [Mailbox(self._memory[-count * MAILBOX_BYTES :]) for count in (2, 1)][::order]
        self.mailboxes = (outbox, inbox) if IS_SUPPORTED else None
        self.capacity = half

    @classmethod
    def create(cls, half: int) -> "tuple[SharedMemory, int, bytes] | None":
        """The memory, its descriptor (close it once the client has answered) and the offer to send."""
        if sys.platform != "linux" or not hasattr(os, "memfd_create"):
            return None
        import fcntl

        descriptor = -1
        try:
            descriptor = os.memfd_create(_NAME, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            os.ftruncate(descriptor, _size(half))
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            memory = cls(descriptor, half, is_server=True)
        except OSError:
            if descriptor >= 0:
                os.close(descriptor)
            return None
        memory._memory[:16] = proof = secrets.token_bytes(16)
        return memory, descriptor, _OFFER.pack(os.getpid(), descriptor, half, proof)

    @classmethod
    def attach(cls, offer: bytes) -> "SharedMemory | None":
        """The memory offered, or None if the server is another user's, container's or machine's."""
        try:
            process, descriptor, half, proof = _OFFER.unpack(offer)
            path = f"/proc/{process}/fd/{descriptor}"
            if not os.readlink(path).startswith(f"/memfd:{_NAME} "):
                return None
            with open(path, "r+b") as file:
                memory = cls(file.fileno(), half, is_server=False)
        except (OSError, ValueError, struct.error):
            return None
        return memory if memory._memory[:16] == proof else None

    def write(self, parts: Sequence[Any]) -> None:
        offset = 0
        for part in parts:
            np.ndarray(part.shape, part.dtype, self._outgoing, offset)[...] = part
            offset += part.nbytes

    def read(self, size: int) -> memoryview:
        return self._incoming[:size]
