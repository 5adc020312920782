"""What every lane offers: a two-way link that carries frames."""

import abc
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bridge.errors import BridgeError
from bridge.protocol.tensors import Bytes
from bridge.transport.security import Tls, Trust
from bridge.transport.wait_budget import WAIT_SLICE as WAIT_SLICE


class LinkClosedError(BridgeError):
    """The link has ended, or could not be made."""


class Doorbell:
    """Lets another thread wake one that waits on sockets."""

    def __init__(self) -> None:
        self.reader, self._writer = socket.socketpair()
        self.reader.setblocking(False)
        self._writer.setblocking(False)

    def ring(self) -> None:
        """Make `reader` readable."""
        try:
            self._writer.send(b"!")
        except OSError:
            return  # Full, so it rings already; or closed, so nobody waits.

    def close(self) -> None:
        """Give up both sockets."""
        self.reader.close()
        self._writer.close()


class Link(abc.ABC):
    """Frames in order, each a message and an attachment. One thread uses a link at a time."""

    lane: str
    """One of "grpc", "tcp" or "shm"."""
    peer: str
    """The other end's address, for messages."""
    may_spin = False
    """Whether a core is free for this link to poll on briefly before it sleeps."""

    @abc.abstractmethod
    def send(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        """Send a frame whose attachment is `parts`: C-contiguous buffers of any kind, `size` bytes in all.

        Raises TimeoutError if that takes longer than `timeout`, however slowly the peer reads.
        """

    @abc.abstractmethod
    def receive(self, timeout: float) -> tuple[bytes, Bytes] | None:
        """The next frame, or None if none came in time. The attachment is valid until the next call.

        A timeout of 0 only looks. Any other waits for at most about WAIT_SLICE, however slowly a frame comes.
        """

    @abc.abstractmethod
    def watch(self, doorbell: Doorbell | None) -> socket.socket | None:
        """The socket on which a frame would come, or None if the link will ring the doorbell instead."""

    @abc.abstractmethod
    def close(self) -> None:
        """End the link after what was sent. Any thread may call this, any number of times."""


class Greeter(Protocol):
    """What a listener reports to. Each call comes on a thread of that peer's own."""

    def greet(self, link: Link) -> None:
        """A peer has shown the token. Take its link, or close it."""

    def note_silent(self, peer: str) -> None:
        """A peer connected, and did not finish the handshake in time."""

    def note_refused(self, peer: str, reason: str) -> None:
        """A peer was turned away before it had a link."""


@dataclass(frozen=True)
class ListenSettings:
    """The part of `Server`'s arguments that a listener needs."""

    token: str
    tls: Tls | None
    max_frame_bytes: int
    max_connections: int
    hello_timeout: float | None
    keepalive: float | None


@dataclass(frozen=True)
class DialSettings:
    """The part of `bridge.client.run`'s arguments that dialling needs."""

    token: str = ""
    trust: Trust | None = None
    keepalive: float | None = 30.0
    use_proxy: bool = False


MAX_HANDSHAKES = 256
"""How many peers a lane lets wait to be greeted, beyond the simulators that are connected."""
