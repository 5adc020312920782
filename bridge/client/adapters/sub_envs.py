"""Reaches the single environments inside a Gymnasium vector environment."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from bridge.client.adapters.env_simulator import GOAL_METHODS, get_exposed
from bridge.client.adapters.wrappers import holder_of
from bridge.client.simulator import shared_value
from bridge.errors import UsageError
from bridge.protocol.commands import Call


@contextlib.contextmanager
def example_of(env: VectorEnv[Any, Any, Any]) -> Iterator[Any]:
    """One of the single environments, to look at. One that is written as arrays has none, and stands for itself."""
    bare = env.unwrapped
    if isinstance(bare, AsyncVectorEnv):
        # Its own are in other processes. Gymnasium learns their spaces in this same way.
        with contextlib.closing(bare.env_fns[0]()) as example:
            yield example
    else:
        yield bare.envs[0] if isinstance(bare, SyncVectorEnv) else env


def get_from_each(env: VectorEnv[Any, Any, Any], call: Call, is_method: bool) -> list[Any]:
    """The call's result for each of its slots."""
    bare = env.unwrapped
    slots = call.ids.tolist()
    if isinstance(bare, SyncVectorEnv):
        return [get_exposed(bare.envs[slot], call, is_method) for slot in slots]
    if not isinstance(bare, AsyncVectorEnv):
        return [get_exposed(env, call, is_method)] * len(slots)
    if is_method and len(slots) < bare.num_envs and call.name not in GOAL_METHODS:
        raise UsageError(f"an AsyncVectorEnv can call {call.name!r} only in all of its environments at once")
    results = bare.call(call.name, *call.arguments, **call.keywords)
    return [results[slot] for slot in slots]


def set_in_each(env: VectorEnv[Any, Any, Any], call: Call) -> None:
    """Set the call's attribute for each of its slots."""
    bare = env.unwrapped
    if not isinstance(bare, SyncVectorEnv | AsyncVectorEnv):
        setattr(holder_of(env, call.name), call.name, shared_value(call))
        return
    values = list(bare.get_attr(call.name)) if len(call.ids) < bare.num_envs else [None] * bare.num_envs
    for slot, value in zip(call.ids.tolist(), call.values, strict=True):
        values[slot] = value
    bare.set_attr(call.name, values)
