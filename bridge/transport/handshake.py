"""The first bytes on the tcp lane, which settle the token and the shared memory. See docs/reference/protocol.md."""

import contextlib
import socket
import ssl
import struct
import time

from bridge.errors import RefusedError, printable
from bridge.transport.link import LinkClosedError
from bridge.transport.security import WRONG_TOKEN, token_matches
from bridge.transport.shared_memory import SharedMemory

MAGIC = b"ENVBRDG1"

# The magic, a code, and the length of the bytes that follow.
_PREAMBLE = struct.Struct("<8sBH")

# The client's codes.
_WANT_TCP = 0
_WANT_SHM = 1

# The server's codes.
_USE_TCP = 0
_OFFER_SHM = 1
_REFUSED = 2

# The client's answers to an offer.
_ATTACHED = b"\x01"
_NOT_ATTACHED = b"\x00"


class Handshake:
    """One end's side. It has one deadline for all its steps, so a peer gains no time by sending slowly.

    Each method raises TimeoutError past that deadline, and OSError or LinkClosedError if the connection ends.
    """

    def __init__(self, sock: socket.socket, timeout: float | None) -> None:
        self._socket = sock
        self._deadline = None if timeout is None else time.monotonic() + timeout

    def ask(self, token: str, *, wants_memory: bool) -> SharedMemory | None:
        """The client's side. Returns the shared memory, if both ends have it."""
        self._secure()
        self._write_preamble(_WANT_SHM if wants_memory else _WANT_TCP, token.encode())
        answer, detail = self._read_preamble()
        if answer == _REFUSED:
            raise RefusedError(f"the server refused this simulator: {printable(detail.decode(errors='replace'))}")
        if answer != _OFFER_SHM:
            return None
        memory = SharedMemory.attach(detail) if wants_memory else None
        if memory is None:
            self._write(_NOT_ATTACHED)
            return None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(memory.close)
            self._write(_ATTACHED)
            on_failure.pop_all()
        return memory

    def answer(self, token: str, max_frame_bytes: int, *, is_local: bool) -> SharedMemory | None:
        """The server's side. Returns the shared memory, if both ends have it."""
        self._secure()
        wanted, given_token = self._read_preamble()
        if not token_matches(token, given_token):
            self._write_preamble(_REFUSED, WRONG_TOKEN.encode())
            raise RefusedError(WRONG_TOKEN)
        created = SharedMemory.create(max_frame_bytes) if wanted == _WANT_SHM and is_local else None
        if created is None:
            self._write_preamble(_USE_TCP, b"")
            return None
        memory, offer = created
        with contextlib.ExitStack() as unless_attached:
            unless_attached.callback(memory.close)
            self._write_preamble(_OFFER_SHM, offer)
            if self._read(1) != _ATTACHED:
                return None
            unless_attached.pop_all()
        memory.withdraw_offer()
        return memory

    def _secure(self) -> None:
        if isinstance(self._socket, ssl.SSLSocket):
            self._limit_next_call()
            self._socket.do_handshake()

    def _write_preamble(self, code: int, detail: bytes) -> None:
        self._write(_PREAMBLE.pack(MAGIC, code, len(detail)) + detail)

    def _read_preamble(self) -> tuple[int, bytes]:
        magic, code, length = _PREAMBLE.unpack(self._read(_PREAMBLE.size))
        if magic != MAGIC:
            raise RefusedError(
                "the other end does not speak envbridge's tcp lane; check the port (gRPC has its own), "
                "and that both ends or neither use TLS"
            )
        return code, self._read(length)

    def _write(self, data: bytes) -> None:
        self._limit_next_call()
        self._socket.sendall(data)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            self._limit_next_call()
            more = self._socket.recv(size - len(data))
            if not more:
                raise LinkClosedError("the connection closed in the handshake; both ends or neither must use TLS")
            data += more
        return data

    def _limit_next_call(self) -> None:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        if left is not None and left <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
