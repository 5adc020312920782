"""The protocol's version, and the sizes past which input is refused."""

from dataclasses import dataclass

PROTOCOL_VERSION = 1
MAX_NESTING = 16
MAX_DIMENSIONS = 16
MAX_LEAVES = 1024
MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Limits:
    """What one simulator may ask of a server."""

    max_frame_bytes: int = 256 * 2**20
    max_agents: int = 2**20
