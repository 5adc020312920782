"""Servers that an environment makes for itself when it is given plain data."""

import contextlib
import secrets
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.errors import UsageError
from bridge.server.connection import Holder
from bridge.server.server import Server, can_serve_grpc
from bridge.transport.address import DEFAULT_ADDRESS


@dataclass
class _OwnServer:
    server: Server
    options: Mapping[str, Any]
    users: set[Holder] = field(default_factory=set)


# By address if the port is fixed, because libraries open a second copy of an environment beside the first.
_servers: dict[str | Holder, _OwnServer] = {}
# Reentrant, because the garbage collector can close a forgotten fleet at any moment.
_lock = threading.RLock()


@contextlib.contextmanager
def own_server(listen: str | None, options: Mapping[str, Any], *, launches: bool) -> Iterator[Server]:
    """A server for the length of a block."""
    user = Holder()
    try:
        yield open_server(user, listen, options, launches=launches)
    finally:
        give_up_server(user)


def open_server(user: Holder, listen: str | None, options: Mapping[str, Any], *, launches: bool) -> Server:
    """A server that stays open until its last user has called `give_up_server`."""
    is_private = listen is None and launches
    if is_private:
        # Only what it launches is meant to connect, so nothing else on the machine may.
        options = {"token": secrets.token_hex(16), **options}
        listen = "127.0.0.1:0"
    address = listen or DEFAULT_ADDRESS
    key = user if address.endswith(":0") else address
    with _lock:
        own = _servers.get(key)
        if own is None or own.server.pool.is_closed:
            # Gymnasium's AsyncVectorEnv makes an environment, and then forks the workers that make the real ones.
            without_grpc = is_private and not can_serve_grpc()
            own = _OwnServer(Server(None if without_grpc else address, **options), options)
            _servers[key] = own
        if own.options != options:
            raise UsageError(f"another environment listens on {address} with other server settings")
        own.users.add(user)
        return own.server


def give_up_server(user: Holder) -> None:
    """Close the server that this user opened, if any, unless others use it too. It is safe to repeat."""
    with _lock:
        for key, own in list(_servers.items()):
            own.users.discard(user)
            if not own.users:
                own.server.close()
                _servers.pop(key, None)
