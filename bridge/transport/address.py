"""Addresses, and the environment variables through which a launcher hands them on."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from bridge.errors import UsageError

DEFAULT_ADDRESS = "127.0.0.1:9630"
DEFAULT_TCP_ADDRESS = "tcp://127.0.0.1:9631"
TCP_SCHEME = "tcp://"

ADDRESS_VARIABLE = "ENVBRIDGE_ADDRESS"
TCP_ADDRESS_VARIABLE = "ENVBRIDGE_TCP_ADDRESS"
TOKEN_VARIABLE = "ENVBRIDGE_TOKEN"
INDEX_VARIABLE = "ENVBRIDGE_INDEX"
KEEPALIVE_VARIABLE = "ENVBRIDGE_KEEPALIVE"
TLS_CA_VARIABLE = "ENVBRIDGE_TLS_CA"
TLS_NAME_VARIABLE = "ENVBRIDGE_TLS_NAME"

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    """A host, by name or by number, and a port."""

    host: str
    port: int

    @staticmethod
    def parse(text: str) -> "Address":
        """HOST:PORT, [IPV6]:PORT, or either after tcp://."""
        bare = str(text).strip().removeprefix(TCP_SCHEME)
        try:
            parts = urlsplit(f"//{bare}")
            # A URL could also have a path or a user.
            has_nothing_else = parts.netloc == bare and "@" not in bare
            if parts.hostname and parts.port is not None and has_nothing_else:
                return Address(parts.hostname, parts.port)
        except ValueError:
            pass
        raise UsageError(f"{text!r} is not an address; write HOST:PORT, such as {DEFAULT_ADDRESS}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def numeric(self) -> "Address":
        """With the host resolved, IPv4 first. gRPC would call a name bound if any one of its addresses is."""
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        hosts = [str(socket_address[0]) for *_, socket_address in found]
        ipv4_hosts = [host for host in hosts if ":" not in host]
        return Address((ipv4_hosts or hosts)[0], self.port)

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can reach it. The host must be numeric."""
        return ipaddress.ip_address(self.host).is_loopback

    def dialable(self) -> "Address":
        """Where a program on this machine reaches a server that is bound to this address."""
        return Address(_LOOPBACK_OF_WILDCARD.get(self.host, self.host), self.port)
