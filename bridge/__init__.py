"""envbridge: simulators in any language dial in, and Python sees standard environments.

Names load when they are first used, so `import bridge` starts nothing and `import bridge.client` loads no server.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bridge.errors import BridgeError
from bridge.version import __version__ as __version__

if TYPE_CHECKING:
    from bridge import client as client
    from bridge import recording as recording
    from bridge import rllib as rllib
    from bridge import sb3 as sb3
    from bridge.envs.aec_env import AECEnv as AECEnv
    from bridge.envs.gym_env import GymEnv as GymEnv
    from bridge.envs.parallel_env import ParallelEnv as ParallelEnv
    from bridge.envs.registration import register as register
    from bridge.envs.smac_env import SmacEnv as SmacEnv
    from bridge.envs.vector_env import VectorEnv as VectorEnv
    from bridge.evaluation.evaluate import evaluate as evaluate
    from bridge.evaluation.results import Evaluation as Evaluation
    from bridge.evaluation.tournament import tournament as tournament
    from bridge.fleet.fleet import Fleet as Fleet
    from bridge.fleet.selection import Selection as Selection
    from bridge.fleet.simulator_info import SimulatorInfo as SimulatorInfo
    from bridge.fleet.update import EpisodeStates as EpisodeStates
    from bridge.fleet.update import Snapshot as Snapshot
    from bridge.fleet.update import Update as Update
    from bridge.policies.loading import load_policy as load_policy
    from bridge.protocol.entity_list import EntityList as EntityList
    from bridge.protocol.rows import AgentRows as AgentRows
    from bridge.protocol.rows import ArenaRows as ArenaRows
    from bridge.rollout.router import PolicyRouter as PolicyRouter
    from bridge.rollout.transition_builder import TransitionBuilder as TransitionBuilder
    from bridge.rollout.transitions import Decisions as Decisions
    from bridge.rollout.transitions import Transitions as Transitions
    from bridge.server.server import Server as Server
    from bridge.server.stats import Stats as Stats
    from bridge.training.train import train as train
    from bridge.transport.security import Tls as Tls

_HOMES = {
    "AECEnv": "bridge.envs.aec_env",
    "ParallelEnv": "bridge.envs.parallel_env",
    "SmacEnv": "bridge.envs.smac_env",
    "Evaluation": "bridge.evaluation.results",
    "evaluate": "bridge.evaluation.evaluate",
    "tournament": "bridge.evaluation.tournament",
    "load_policy": "bridge.policies.loading",
    "AgentRows": "bridge.protocol.rows",
    "ArenaRows": "bridge.protocol.rows",
    "EntityList": "bridge.protocol.entity_list",
    "EpisodeStates": "bridge.fleet.update",
    "SimulatorInfo": "bridge.fleet.simulator_info",
    "Snapshot": "bridge.fleet.update",
    "Update": "bridge.fleet.update",
    "Fleet": "bridge.fleet.fleet",
    "GymEnv": "bridge.envs.gym_env",
    "PolicyRouter": "bridge.rollout.router",
    "Decisions": "bridge.rollout.transitions",
    "Transitions": "bridge.rollout.transitions",
    "TransitionBuilder": "bridge.rollout.transition_builder",
    "Selection": "bridge.fleet.selection",
    "Server": "bridge.server.server",
    "Stats": "bridge.server.stats",
    "Tls": "bridge.transport.security",
    "VectorEnv": "bridge.envs.vector_env",
    "register": "bridge.envs.registration",
    "train": "bridge.training.train",
}
_SUBMODULES = ("client", "recording", "rllib", "sb3")

# Not those that need an extra, which would make `from bridge import *` need it too.
__all__ = ["BridgeError", *(name for name in _HOMES if name not in ("AECEnv", "ParallelEnv"))]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"bridge.{name}")
    raise AttributeError(f"module 'bridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
