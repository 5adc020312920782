"""The tcp lane's handshake, listener and dialler. docs/protocol.md gives the bytes."""

import contextlib
import os
import socket
import ssl
import struct
import threading
import time
import weakref

from bridge.errors import ListenError, RefusedError, printable
from bridge.transport.address import Address
from bridge.transport.keepalive import keep_alive
from bridge.transport.link import (
    MAX_HANDSHAKES,
    WAIT_SLICE,
    DialSettings,
    Greeter,
    LinkClosedError,
    ListenSettings,
)
from bridge.transport.security import WRONG_TOKEN, token_matches
from bridge.transport.shared_memory import SharedMemory
from bridge.transport.socket_link import SocketLink

MAGIC = b"ENVBRDG1"
MAX_FRAME_BYTES = 2**31 - 1

# The magic, a code, and the length of the bytes that follow.
_PREAMBLE = struct.Struct("<8sBH")
_WANT_TCP, _WANT_SHM = 0, 1
_USE_TCP, _OFFER_SHM, _REFUSED = 0, 1, 2
_DIAL_TIMEOUT = 10.0

_server_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A forked child must not hold the port, or hide the server's death from its simulators."""
    for sock in list(_server_sockets):
        sock.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)


class TcpListener:
    """Accepts peers, and greets each on a thread of its own so that a silent one delays no other."""

    def __init__(self, address: Address, settings: ListenSettings, greeter: Greeter) -> None:
        self._settings = settings
        self._greeter = greeter
        self._context = None if settings.tls is None else settings.tls.server_context()
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._socket = socket.create_server((address.host, address.port), family=family, backlog=1024)
        except OSError as error:
            raise listen_error(address, "tcp", os.strerror(error.errno or 0)) from None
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
                self._closing.wait(WAIT_SLICE)  # Out of descriptors, for now.
                continue
            # The oldest gives way, so that a crowd of silent peers cannot keep a simulator out.
            if len(waiting := list(self._waiting)) >= MAX_HANDSHAKES:
                _hang_up(self._waiting.pop(waiting[0], None))
            thread = threading.Thread(target=self._serve, args=(sock, Address(*origin[:2])), daemon=True)
            self._waiting[thread] = sock
            thread.start()

    def _serve(self, sock: socket.socket, peer: Address) -> None:
        link = None
        try:
            sock.settimeout(self._settings.hello_timeout)
            _tune(sock, self._settings.keepalive)
            if self._context is not None:
                sock = self._context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                self._waiting[threading.current_thread()] = sock
                sock.do_handshake()
            _server_sockets.add(sock)
            link = self._shake_hands(sock, peer)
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

    def _shake_hands(self, sock: socket.socket, peer: Address) -> SocketLink:
        settings = self._settings
        wanted, token = _read_preamble(sock, settings.hello_timeout)
        if not token_matches(settings.token, token):
            _write_preamble(sock, _REFUSED, WRONG_TOKEN.encode())
            raise RefusedError(WRONG_TOKEN)
        is_local = peer.is_loopback or peer.host == sock.getsockname()[0]
        created = SharedMemory.create(settings.max_frame_bytes) if wanted == _WANT_SHM and is_local else None
        if created is None:
            _write_preamble(sock, _USE_TCP, b"")
            return SocketLink(sock, str(peer), settings.max_frame_bytes, settings.keepalive, None)
        memory, descriptor, offer = created
        try:
            _write_preamble(sock, _OFFER_SHM, offer)
            is_attached = _read(sock, 1, settings.hello_timeout) == b"\x01"
        finally:
            os.close(descriptor)
        return SocketLink(
            sock, str(peer), settings.max_frame_bytes, settings.keepalive, memory if is_attached else None
        )

    def waiting_peers(self) -> int:
        return len(self._waiting)

    def close(self) -> None:
        self._closing.set()
        _hang_up(self._socket)
        self._thread.join()
        self._socket.close()
        for sock in list(self._waiting.values()):
            _hang_up(sock)


def dial_tcp(address: Address, settings: DialSettings, *, shared_memory: bool) -> SocketLink:
    context = None if settings.trust is None else settings.trust.client_context()
    with contextlib.ExitStack() as on_failure:
        try:
            sock = socket.create_connection((address.host, address.port), _DIAL_TIMEOUT)
            on_failure.callback(sock.close)
            _tune(sock, settings.keepalive)
            if context is not None and settings.trust is not None:
                sock = context.wrap_socket(sock, server_hostname=settings.trust.name or address.host)
                on_failure.callback(sock.close)
            memory = _ask_for_lane(sock, settings.token, shared_memory)
        except ssl.SSLCertVerificationError as error:
            raise RefusedError(f"the certificate of {address} is not trusted: {error.verify_message}") from None
        except OSError as error:
            raise LinkClosedError(str(error)) from None
        on_failure.pop_all()
    return SocketLink(sock, str(address), MAX_FRAME_BYTES, settings.keepalive, memory)


def _ask_for_lane(sock: socket.socket, token: str, shared_memory: bool) -> SharedMemory | None:
    _write_preamble(sock, _WANT_SHM if shared_memory else _WANT_TCP, token.encode())
    answer, detail = _read_preamble(sock, _DIAL_TIMEOUT)
    if answer == _REFUSED:
        raise RefusedError(f"the server refused this simulator: {printable(detail.decode(errors='replace'))}")
    if answer != _OFFER_SHM:
        return None
    memory = SharedMemory.attach(detail) if shared_memory else None
    sock.sendall(b"\x00" if memory is None else b"\x01")
    return memory


def listen_error(address: Address, lane: str, cause: str) -> ListenError:
    return ListenError(
        f"cannot listen on {address} for the {lane} lane: {cause}. If the port is taken, "
        "stop the program that has it or choose another; port 0 picks a free one"
    )


def _write_preamble(sock: socket.socket, code: int, detail: bytes) -> None:
    sock.sendall(_PREAMBLE.pack(MAGIC, code, len(detail)) + detail)


def _read_preamble(sock: socket.socket, timeout: float | None) -> tuple[int, bytes]:
    magic, code, length = _PREAMBLE.unpack(_read(sock, _PREAMBLE.size, timeout))
    if magic != MAGIC:
        raise RefusedError(
            "the other end does not speak envbridge's tcp lane; check the port (gRPC has its own), "
            "and that both ends or neither use TLS"
        )
    return code, _read(sock, length, timeout)


def _read(sock: socket.socket, size: int, timeout: float | None) -> bytes:
    data, started = b"", time.monotonic()
    while len(data) < size:
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError("timed out")
        if not (more := sock.recv(size - len(data))):
            raise LinkClosedError("the connection closed in the handshake; both ends or neither must use TLS")
        data += more
    return data


def _tune(sock: socket.socket, keepalive: float | None) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if keepalive is not None:
        keep_alive(sock, keepalive)


def _hang_up(sock: socket.socket | None) -> None:
    if sock is not None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(sock, socket.SHUT_RDWR)
