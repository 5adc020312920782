"""The tcp lane's listener and dialler."""

import contextlib
import os
import socket
import ssl
import sys
import threading
import weakref

from bridge.errors import ListenError, RefusedError
from bridge.transport.address import Address
from bridge.transport.descriptors import descriptor_shortage
from bridge.transport.handshake import Handshake
from bridge.transport.keepalive import keep_alive
from bridge.transport.link import (
    MAX_HANDSHAKES,
    WAIT_SLICE,
    DialSettings,
    Greeter,
    LinkClosedError,
    ListenSettings,
)
from bridge.transport.socket_link import SocketLink

MAX_FRAME_BYTES = 2**31 - 1

_DIAL_TIMEOUT = 10.0

_server_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A forked child must not hold the port, or hide the server's death from its simulators."""
    for sock in list(_server_sockets):
        sock.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)


def listen(address: Address, lane: str) -> socket.socket:
    """A socket that listens on a numeric address, or a ListenError that says why this lane cannot."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family, backlog=1024)
    except OSError as error:
        advice = descriptor_shortage() or (
            "If the port is taken, stop the program that has it or choose another; port 0 picks a free one"
        )
        # `os.strerror` does not know the codes of Windows' sockets. Python adds the address, which is said already.
        cause = str(error.strerror).partition(" (while attempting")[0].rstrip(".")
        raise ListenError(f"cannot listen on {address} for the {lane} lane: {cause}. {advice}") from None


def check_loopback_is_free(address: Address, lane: str) -> None:
    """Raise a ListenError if this is a wildcard, and another program has its port on loopback.

    Only Linux refuses the wildcard then. Elsewhere, launched simulators would dial the other program.
    """
    if sys.platform != "linux" and address.dialable() != address:
        listen(address.dialable(), lane).close()


class TcpListener:
    """Accepts peers, and greets each on a thread of its own so that a silent one delays no other."""

    def __init__(self, address: Address, settings: ListenSettings, greeter: Greeter) -> None:
        self._settings = settings
        self._greeter = greeter
        self._context = None if settings.tls is None else settings.tls.server_context()
        check_loopback_is_free(address, "tcp")
        self._socket = listen(address, "tcp")
        _server_sockets.add(self._socket)
        self._socket.settimeout(WAIT_SLICE)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._waiting: dict[threading.Thread, socket.socket] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="envbridge-accept", daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self._closing.is_set():
            try:
                sock, origin = self._socket.accept()
            except TimeoutError:
                continue
            except OSError:
                # Out of descriptors, for now. Whoever gives up waiting asks `descriptor_shortage`.
                self._closing.wait(WAIT_SLICE)
                continue
            self._start_serving(sock, Address(*origin[:2]))

    def _start_serving(self, sock: socket.socket, peer: Address) -> None:
        # The oldest gives way, so that a crowd of silent peers cannot keep a simulator out.
        waiting = list(self._waiting)
        if len(waiting) >= MAX_HANDSHAKES:
            _hang_up(self._waiting.pop(waiting[0], None))
        thread = threading.Thread(target=self._serve, args=(sock, peer), daemon=True)
        self._waiting[thread] = sock
        try:
            thread.start()
        except RuntimeError as error:
            # The system is out of threads or address space. Later peers must still be accepted.
            del self._waiting[thread]
            sock.close()
            self._greeter.note_refused(str(peer), f"the server {error}")

    def _serve(self, sock: socket.socket, peer: Address) -> None:
        settings = self._settings
        link = None
        try:
            _tune(sock, settings.keepalive)
            if self._context is not None:
                sock = self._context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                self._waiting[threading.current_thread()] = sock
            _server_sockets.add(sock)
            is_local = peer.is_loopback or peer.host == sock.getsockname()[0]
            handshake = Handshake(sock, settings.hello_timeout)
            memory = handshake.answer(settings.token, settings.max_frame_bytes, is_local=is_local)
            link = SocketLink(sock, str(peer), settings.max_frame_bytes, settings.keepalive, memory)
        except TimeoutError:
            self._greeter.note_silent(str(peer))
        except (OSError, LinkClosedError, RefusedError) as error:
            self._greeter.note_refused(str(peer), str(error))
        finally:
            self._waiting.pop(threading.current_thread(), None)
            if link is None:
                sock.close()
        if link is not None:
            self._greeter.greet(link)

    def waiting_peers(self) -> int:
        """How many have connected and not yet finished the handshake."""
        return len(self._waiting)

    def close(self) -> None:
        """Stop listening, and drop the peers that are still in the handshake."""
        self._closing.set()
        _hang_up(self._socket)
        self._thread.join()
        self._socket.close()
        for sock in list(self._waiting.values()):
            _hang_up(sock)


def dial_tcp(address: Address, settings: DialSettings, *, shared_memory: bool) -> SocketLink:
    """A link to a server. Raises LinkClosedError if there is none there, or RefusedError if it is no use to retry."""
    trust = settings.trust
    context = None if trust is None else trust.client_context()
    with contextlib.ExitStack() as on_failure:
        try:
            sock = socket.create_connection((address.host, address.port), _DIAL_TIMEOUT)
            on_failure.callback(sock.close)
            _tune(sock, settings.keepalive)
            if context is not None and trust is not None:
                name = trust.name or address.host
                sock = context.wrap_socket(sock, server_hostname=name, do_handshake_on_connect=False)
                on_failure.callback(sock.close)
            memory = Handshake(sock, _DIAL_TIMEOUT).ask(settings.token, wants_memory=shared_memory)
        except ssl.SSLCertVerificationError as error:
            raise RefusedError(f"the certificate of {address} is not trusted: {error.verify_message}") from None
        except OSError as error:
            raise LinkClosedError(str(error)) from None
        on_failure.pop_all()
    return SocketLink(sock, str(address), MAX_FRAME_BYTES, settings.keepalive, memory)


def _tune(sock: socket.socket, keepalive: float | None) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if keepalive is not None:
        keep_alive(sock, keepalive)


def _hang_up(sock: socket.socket | None) -> None:
    """Wake the thread that waits on this socket, which then closes it."""
    if sock is not None:
        with contextlib.suppress(OSError):
            # The base class's method, since a TLS socket's own would drop its session under that thread.
            socket.socket.shutdown(sock, socket.SHUT_RDWR)
