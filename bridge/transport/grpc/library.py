"""Loads grpcio with the settings that it needs, and holds what both ends tell it."""

import os

# With its fork handlers on, gRPC crashes children that never use it. It reads this when it loads.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc as grpc
from grpc._cython import cygrpc as cygrpc  # type: ignore[attr-defined]

SERVICE = "envbridge.v1.BridgeService"
METHOD = f"/{SERVICE}/Exchange"

_NEVER = 2**31 - 1


def keepalive_options(keepalive: float | None) -> list[tuple[str, int]]:
    """Find a vanished peer in about `keepalive` seconds, and never drop one for being idle."""
    interval = _NEVER if keepalive is None else int(keepalive * 1000 / 3)
    budget = _NEVER if keepalive is None else 2 * interval
    return [
        ("grpc.keepalive_time_ms", interval),
        ("grpc.keepalive_timeout_ms", budget),
        ("grpc.http2.ping_timeout_ms", budget),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]
