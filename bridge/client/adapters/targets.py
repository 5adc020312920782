"""Makes a Simulator of whatever `run` is given."""

import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from bridge.client.adapters.env_simulator import Serving
from bridge.client.adapters.game import Game
from bridge.client.adapters.game_simulator import GameSimulator
from bridge.client.adapters.gym_envs import GymSimulator
from bridge.client.adapters.gym_vector import VectorSimulator
from bridge.client.adapters.recipe import Recipe
from bridge.client.adapters.smac_game import SMAC_METHODS, SmacGame
from bridge.client.adapters.zoo_games import AECGame, ParallelGame
from bridge.client.simulator import Simulator
from bridge.errors import UsageError


def as_simulator(target: Any, expose: Sequence[str] = (), masks: bool | None = None) -> Simulator:
    """The target itself if it is a Simulator, and otherwise the adapter for its kind."""
    expose = _checked_names(expose)
    recipe = target if isinstance(target, Recipe) else None
    if recipe is not None:
        target = recipe.make(recipe.arguments)
    if isinstance(target, Simulator):
        if expose:
            target.exposed_names = [*target.exposed_names, *expose]
        return target
    serving = Serving(expose, masks, recipe)
    if type(target) is SyncVectorEnv:
        return GymSimulator(target.envs, serving)
    if isinstance(target, VectorEnv):
        return VectorSimulator(target, serving)
    copies = target if isinstance(target, Sequence) and target else [target]
    if len({id(getattr(copy, "unwrapped", copy)) for copy in copies}) < len(copies):
        raise UsageError("the list holds one environment twice; make each copy separately")
    game = _game_for(copies[0])
    if game is not None and all(_game_for(copy) is game for copy in copies):
        return GameSimulator(copies, game, serving)
    if all(isinstance(copy, gymnasium.Env) for copy in copies):
        return GymSimulator(copies, serving)
    given = f"the class {target.__name__} itself" if isinstance(target, type) else f"{target!r:.200}"
    raise UsageError(
        f"cannot serve {given}: give a bridge.client.Simulator, a Gymnasium Env or VectorEnv, a PettingZoo Parallel "
        f"or AEC env, an object with SMAC's methods ({', '.join(SMAC_METHODS)}), or a list of envs of one kind"
    )


def _checked_names(expose: Sequence[str]) -> list[str]:
    names = [expose] if isinstance(expose, str) else list(expose)
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise UsageError(f"cannot expose {name!r}: give the name of one method or attribute")
        # The bridge follows every episode, and would not know of what these did.
        if name in ("reset", "step", "close", "advance"):
            raise UsageError(f"cannot expose {name!r}, which only the bridge may call")
    return names


def can_be_copied(target: Any) -> bool:
    """Whether a list of these can be served as one simulator."""
    return isinstance(target, gymnasium.Env) or _game_for(target) is not None


def _game_for(env: Any) -> type[Game] | None:
    # Whoever has made a PettingZoo env has imported it, and nobody else should have to.
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo is not None:
        if isinstance(env, pettingzoo.ParallelEnv):
            return ParallelGame
        if isinstance(env, pettingzoo.AECEnv):
            return AECGame
    is_like_smac = not isinstance(env, type) and all(callable(getattr(env, name, None)) for name in SMAC_METHODS)
    return SmacGame if is_like_smac else None
