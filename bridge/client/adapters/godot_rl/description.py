"""Reads the `env_info` message, in which a game says who its agents are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.client.adapters.godot_rl.connection import MAX_MESSAGE_BYTES, game_fault
from bridge.errors import LimitError, UsageError
from bridge.protocol.limits import MAX_DIMENSIONS, Limits

_DEFAULT_POLICY = "shared_policy"


@dataclass(frozen=True)
class Policy:
    """The agents that have one policy name."""

    name: str
    places: list[int]
    """Where they are in the game's lists."""
    observation_space: spaces.Dict
    action_space: spaces.Dict


def read_policies(message: Mapping[str, Any], *, channels_last: bool) -> list[Policy]:
    """The game's policies, in the order of their first agents."""
    count = _size(message.get("n_agents"), "n_agents")
    if count > Limits().max_agents:
        raise LimitError(f"the game has {count:,} agents, past the limit of {Limits().max_agents:,}")
    names = _for_each_agent(message.get("agent_policy_names", _DEFAULT_POLICY), str, count, "agent_policy_names")
    observations = _for_each_agent(message.get("observation_space"), dict, count, "observation_space")
    actions = _for_each_agent(message.get("action_space"), dict, count, "action_space")
    groups: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places = groups.setdefault(name, [])
        places.append(place)
        if (observations[place], actions[place]) != (observations[places[0]], actions[places[0]]):
            raise UsageError(
                f"the game's agents {places[0]} and {place} have the policy name {name!r:.80} but different spaces; "
                "give each kind of agent its own policy_name"
            )
    reader = _SpaceReader(channels_last)
    return [reader.policy(name, places, observations[places[0]], actions[places[0]]) for name, places in groups.items()]


def _for_each_agent(given: Any, kind: type, count: int, field: str) -> list[Any]:
    """Older plugins send one value for all agents, and newer ones a list."""
    values = given if isinstance(given, list) else [given] * count
    if len(values) != count:
        raise game_fault(f"{field} has {len(values):,} entries for {count:,} agents")
    for value in values:
        if not (value and isinstance(value, kind)):
            raise game_fault(f"{field} holds {value!r:.80}")
    return values


def _size(given: Any, what: str) -> int:
    # GDScript turns whole numbers into floats easily.
    is_whole = type(given) is int or (type(given) is float and given.is_integer())
    if not (is_whole and 1 <= given < 2**31):
        raise game_fault(f"{what} must be a whole number from 1 to {2**31 - 1:,}, but is {given!r:.80}")
    return int(given)


class _SpaceReader:
    """Counts the bytes of a step as it goes, so that a huge space is refused before it is built."""

    def __init__(self, channels_last: bool) -> None:
        self._channels_last = channels_last
        self._step_bytes = 0

    def policy(self, name: str, places: list[int], observations: dict[str, Any], actions: dict[str, Any]) -> Policy:
        agents = len(places)
        # Pairs, since a Dict would sort the keys of a dict.
        observed = [(key, self._observation(key, entry, agents)) for key, entry in observations.items()]
        acted = [(key, self._action(key, entry, agents)) for key, entry in actions.items()]
        return Policy(name, places, spaces.Dict(observed), spaces.Dict(acted))

    def _observation(self, key: str, entry: Any, agents: int) -> spaces.Space[Any]:
        what = f"the size of the observation {key!r:.80}"
        match entry:
            case {"space": "discrete", "size": size}:
                return spaces.Discrete(_size(size, what))
            case {"space": "box", "size": list(sizes)} if len(sizes) <= MAX_DIMENSIONS:
                shape = [_size(size, what) for size in sizes]
                # The plugin has no other way to say that an observation is a picture.
                if "2d" not in key:
                    return self._box(-np.inf, np.inf, shape, np.float32, agents)
                if self._channels_last:
                    shape = [*shape[1:], *shape[:1]]
                return self._box(0, 255, shape, np.uint8, agents)
        raise game_fault(
            f'the observation {key!r:.80} must be a "box" with a list of sizes or a "discrete" with a size, '
            f"but is {entry!r:.200}"
        )

    def _action(self, key: str, entry: Any, agents: int) -> spaces.Space[Any]:
        what = f"the size of the action {key!r:.80}"
        match entry:
            case {"action_type": "discrete", "size": size}:
                return spaces.Discrete(_size(size, what))
            case {"action_type": "continuous", "size": size}:
                return self._box(-1, 1, [_size(size, what)], np.float32, agents)
        raise game_fault(
            f'the action {key!r:.80} must be "continuous" or "discrete" with a size, but is {entry!r:.200}'
        )

    def _box(self, low: float, high: float, shape: list[int], dtype: Any, agents: int) -> spaces.Box:
        self._step_bytes += agents * math.prod(shape) * np.dtype(dtype).itemsize
        if self._step_bytes > MAX_MESSAGE_BYTES:
            raise LimitError(
                f"with {agents:,} agents of the shape {shape}, a step of the game is past the limit of "
                f"{MAX_MESSAGE_BYTES:,} bytes"
            )
        return spaces.Box(low, high, shape, dtype)
