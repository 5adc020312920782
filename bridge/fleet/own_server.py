"""Servers that an environment makes for itself when it is given plain data."""

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.errors import UsageError
from bridge.server.server import Server
from bridge.transport.address import DEFAULT_ADDRESS


@dataclass
class _Shared:
    server: Server
    options: Mapping[str, Any]
    users: int = 0


_shared: dict[str, _Shared] = {}
_lock = threading.Lock()


def open_server(listen: str | None, options: Mapping[str, Any], *, launches: bool) -> tuple[Server, Callable[[], None]]:
    """A server, and the function that gives it up.

    Libraries open a second copy of an environment beside the first, so those on a fixed port share one.
    """
    if listen is None and launches:
        # Only what it launches is meant to connect, so nothing else on the machine may.
        server = Server("127.0.0.1:0", **{"token": secrets.token_hex(16), **options})
        return server, server.close
    address = listen or DEFAULT_ADDRESS
    if address.endswith(":0"):
        server = Server(address, **options)
        return server, server.close
    with _lock:
        if address not in _shared or _shared[address].server.pool.is_closed:
            _shared[address] = _Shared(Server(address, **options), options)
        shared = _shared[address]
        if shared.options != options:
            raise UsageError(f"another environment listens on {address} with other server settings")
        shared.users += 1

    def give_up() -> None:
        with _lock:
            shared.users -= 1
            if not shared.users:
                shared.server.close()

    return shared.server, give_up
