"""envbridge: simulators in any language dial in, and Python sees standard environments.

Names load when they are first used, so `import bridge` starts nothing and `import bridge.client` loads no server.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bridge.errors import BridgeError

if TYPE_CHECKING:
    from bridge.envs.gym_env import GymEnv as GymEnv
    from bridge.envs.registration import register as register
    from bridge.envs.vector_env import VectorEnv as VectorEnv
    from bridge.server.fleet import Fleet as Fleet
    from bridge.server.selection import Selection as Selection
    from bridge.server.server import Server as Server
    from bridge.transport.security import Tls as Tls

__version__ = "0.1.0"

_HOMES = {
    "AECEnv": "bridge.envs.aec_env",
    "ParallelEnv": "bridge.envs.parallel_env",
    "SmacEnv": "bridge.envs.smac_env",
    "evaluate": "bridge.evaluation.evaluate",
    "load_policy": "bridge.policies.loading",
    "Fleet": "bridge.server.fleet",
    "GymEnv": "bridge.envs.gym_env",
    "Selection": "bridge.server.selection",
    "Server": "bridge.server.server",
    "Tls": "bridge.transport.security",
    "VectorEnv": "bridge.envs.vector_env",
    "register": "bridge.envs.registration",
}
_SUBMODULES = ("client", "rllib", "sb3")

__all__ = ["BridgeError", *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"bridge.{name}")
    raise AttributeError(f"module 'bridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
