"""Makes a Simulator of whatever `run` is given."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from bridge.client.gym_envs import GymSimulator
from bridge.client.gym_vector import VectorSimulator
from bridge.client.simulator import Simulator
from bridge.errors import UsageError


def as_simulator(target: Any) -> Simulator:
    if isinstance(target, Simulator):
        return target
    if type(target) is SyncVectorEnv:
        return GymSimulator(target.envs)
    if isinstance(target, VectorEnv):
        return VectorSimulator(target)
    copies = target if isinstance(target, Sequence) and target else [target]
    if all(isinstance(copy, gymnasium.Env) for copy in copies):
        return GymSimulator(copies)
    given = f"the class {target.__name__} itself" if isinstance(target, type) else f"{target!r:.200}"
    raise UsageError(
        f"cannot serve {given}: give a bridge.client.Simulator, a Gymnasium Env or VectorEnv, or a list of Envs"
    )
