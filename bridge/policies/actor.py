"""Calls a policy for the agents that ask, and keeps its recurrent state."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError, printable
from bridge.fleet.update import Snapshot
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

Policy: TypeAlias = Callable[..., Any]
"""Takes a batch of observations and returns a batch of actions.

It is also given each of these that it names as a parameter:

- `masks`: int8, 1 where an action is allowed; None if the behavior has no masks.
- `episode_starts`: true where the observation is an episode's first.
- `seeds`: a uint64 for each row, to draw random numbers from. In an evaluation it depends only on the
  episode's seed, the agent's seat and its step, so that sampled actions repeat.
- `state`: an array, or a tuple of arrays, with a row for each agent. It is None on the first call, and
  a row is zero at the start of an episode. Such a policy returns `(actions, state)`.

A policy may have a method `bind(behavior)`, which is given the `BehaviorSpec` before the first call. It returns
the policy to call for that behavior, or raises a UsageError if the spaces don't fit.
"""


def misfit(policy: str, behavior: BehaviorSpec, has: str, needs: str) -> UsageError:
    """The error for a policy that was made for other spaces."""
    return UsageError(
        printable(f"{policy} does not fit the behavior {behavior.name!r}: it {has}, but the simulator {needs}")
    )


def _fresh_seeds(requests: Snapshot) -> Array:
    return np.random.default_rng().integers(2**64, size=len(requests), dtype=np.uint64)


class Actor:
    """One policy, acting for slots of one behavior: the one given, or else that of the first requests."""

    def __init__(self, policy: Policy, behavior: BehaviorSpec | None = None) -> None:
        if not callable(policy):
            raise UsageError(f"a policy must be callable, and {policy!r:.200} is not")
        self._policy = policy
        self._wanted: set[str] | None = None
        self._state: list[Array] = []
        self._state_is_tuple = False
        if behavior is not None:
            self._bind(behavior)

    def _bind(self, behavior: BehaviorSpec) -> set[str]:
        if hasattr(self._policy, "bind"):
            self._policy = self._policy.bind(behavior)
        try:
            self._wanted = set(inspect.signature(self._policy).parameters)
        except ValueError:
            self._wanted = set()  # A built-in function, which takes only the observations.
        return self._wanted

    def act(self, requests: Snapshot, seeds: Callable[[Snapshot], Array] = _fresh_seeds) -> Any:
        wanted = self._bind(requests.behavior) if self._wanted is None else self._wanted
        starts, extras = requests.steps == 0, dict[str, Any]()
        if "masks" in wanted:
            extras["masks"] = requests.masks
        if "episode_starts" in wanted:
            extras["episode_starts"] = starts
        if "seeds" in wanted:
            extras["seeds"] = seeds(requests)
        if "state" not in wanted:
            return self._policy(requests.observations, **extras)
        result = self._policy(requests.observations, state=self._recall(requests.ids, starts), **extras)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("a policy that takes `state` must return (actions, state)")
        self._remember(requests.ids, result[1])
        return result[0]

    def _recall(self, ids: Array, starts: Array) -> Any:
        if not self._state:
            return None
        self._grow(ids)
        for table in self._state:
            table[ids[starts]] = 0
        rows = [table[ids] for table in self._state]
        return tuple(rows) if self._state_is_tuple else rows[0]

    def _remember(self, ids: Array, state: Any) -> None:
        if state is None:
            return
        self._state_is_tuple = isinstance(state, tuple)
        parts = [np.asarray(part) for part in (state if self._state_is_tuple else [state])]
        if any(part.shape[:1] != ids.shape for part in parts):
            raise UsageError(f"a policy's state must have a row for each of the {len(ids)} agents")
        self._state = self._state or [part[:0] for part in parts]
        self._grow(ids)
        for table, part in zip(self._state, parts, strict=True):
            table[ids] = part

    def _grow(self, ids: Array) -> None:
        if (missing := int(ids.max()) + 1 - len(self._state[0])) > 0:
            self._state = [
                np.concatenate([table, np.zeros((missing, *table.shape[1:]), table.dtype)]) for table in self._state
            ]
