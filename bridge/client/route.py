"""Where and how a simulator dials, from its arguments and what a launcher put in its environment."""

import os
from dataclasses import dataclass

from bridge.errors import UsageError
from bridge.transport import address as addresses
from bridge.transport.address import TCP_SCHEME, Address
from bridge.transport.link import DialSettings, Link
from bridge.transport.security import Trust, check_token
from bridge.transport.tcp import dial_tcp

TRANSPORTS = ("auto", "grpc", "tcp", "shm")


@dataclass(frozen=True)
class Route:
    """All that a simulator needs to reach its server."""

    lanes: tuple[tuple[str, Address], ...]
    """Each lane to try and its address, the fastest first."""
    settings: DialSettings
    launch_index: int | None
    """Set if this process was launched by the server that it dials."""


def dial(lane: str, address: Address, settings: DialSettings) -> Link:
    """Open a link on one lane."""
    if lane != "grpc":
        return dial_tcp(address, settings, shared_memory=lane == "shm")
    # gRPC takes a while to load, and the other lanes do without it.
    from bridge.transport.grpc.dialler import GrpcClientLink

    return GrpcClientLink(address, settings)


def find_route(
    address: str | None,
    transport: str,
    token: str | None,
    tls: bool | str | os.PathLike[str] | None,
    tls_name: str | None,
    keepalive: float | None,
    use_proxy: bool,
) -> Route:
    """The route for `run`'s arguments. Each that is None comes from the environment's variables."""
    if transport not in TRANSPORTS:
        raise UsageError(f"transport must be one of {list(TRANSPORTS)}, not {transport!r}")
    variables = {name: value for name, value in os.environ.items() if value}
    for_grpc = variables.get(addresses.ADDRESS_VARIABLE)
    for_tcp = variables.get(addresses.TCP_ADDRESS_VARIABLE)
    is_launched = addresses.INDEX_VARIABLE in variables and address in (None, for_grpc, for_tcp)
    tls = variables.get(addresses.TLS_CA_VARIABLE) if tls is None else tls
    name = tls_name or variables.get(addresses.TLS_NAME_VARIABLE)
    if keepalive is None:
        keepalive = _number(variables, addresses.KEEPALIVE_VARIABLE, DialSettings.keepalive or 0)
    settings = DialSettings(
        check_token(variables.get(addresses.TOKEN_VARIABLE) if token is None else token),
        Trust(None if tls is True else tls, name) if tls else None,
        keepalive or None,
        use_proxy,
    )
    lanes = _lanes(address, transport, for_grpc, for_tcp)
    launch_index = int(_number(variables, addresses.INDEX_VARIABLE, 0)) if is_launched else None
    return Route(lanes, settings, launch_index)


def _lanes(
    address: str | None, transport: str, for_grpc: str | None, for_tcp: str | None
) -> tuple[tuple[str, Address], ...]:
    if address is None:
        if transport == "auto" and for_tcp:
            fallback = (("grpc", Address.parse(for_grpc)),) if for_grpc else ()
            return (("shm", Address.parse(for_tcp)), *fallback)
        if transport in ("tcp", "shm"):
            return ((transport, Address.parse(for_tcp or addresses.DEFAULT_TCP_ADDRESS)),)
        address = for_grpc or addresses.DEFAULT_ADDRESS
    is_tcp = str(address).strip().startswith(TCP_SCHEME)
    if is_tcp and transport == "grpc":
        raise UsageError(f"{address} is an address of the tcp lane, but the transport is grpc")
    if transport == "auto":
        transport = "shm" if is_tcp else "grpc"
    return ((transport, Address.parse(address)),)


def _number(variables: dict[str, str], name: str, default: float) -> float:
    try:
        number = float(variables.get(name, default))
        # gRPC holds a keepalive's milliseconds in 31 bits.
        if 0 <= number < 2**21:
            return number
    except ValueError:
        pass
    raise UsageError(f"{name} must be a number that is not negative, but is {variables[name]!r}")
