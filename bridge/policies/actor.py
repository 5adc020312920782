"""Calls a policy for the agents that ask, and keeps its recurrent state."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import BridgeError, UsageError, printable
from bridge.fleet.update import Snapshot
from bridge.protocol.actions import action_columns
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

Policy: TypeAlias = Callable[..., Any]
"""Takes a batch of observations and returns a batch of actions.

It is also given each of these that it names as a parameter:

- `masks`: int8, 1 where an action is allowed; None if the behavior has no masks.
- `episode_starts`: true where the observation is an episode's first.
- `seeds`: a uint64 for each row, to draw random numbers from. In an evaluation it depends only on the
  episode's seed, the agent's seat and its step, so that sampled actions repeat.
- `seats`: each agent's seat name. An agent with no seat is named for its behavior and slot, as in "agent_3".
- `infos`: a list with a dict for each agent, the info of its latest row.
- `state`: an array, or a tuple of arrays, with a row for each agent. It is None on the first call, and
  a row is zero at the start of an episode. Such a policy returns `(actions, state)`.

A policy may have a method `bind(behavior)`, which is given the `BehaviorSpec` before the first call. It returns
the policy to call for that behavior, or raises a UsageError if the spaces don't fit.
"""

RowValues: TypeAlias = Callable[[Snapshot], Any]
"""Gives a value for each row of some requests. It is called only if the policy names that parameter."""


class PolicyError(UsageError):
    """A policy raised an exception, which is this one's cause."""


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
        self.policy = policy
        """As it was given, before any `bind`."""
        self._bound = policy
        self._parameters: set[str] | None = None
        # One array for each part of the policy's state, with a row for each slot up to the highest seen.
        self._state: list[Array] = []
        self._state_is_tuple = False
        if behavior is not None:
            self._bind(behavior)

    def _bind(self, behavior: BehaviorSpec) -> set[str]:
        if hasattr(self.policy, "bind"):
            self._bound = self.policy.bind(behavior)
        try:
            self._parameters = set(inspect.signature(self._bound).parameters)
        except ValueError:
            # A built-in function, which takes only the observations.
            self._parameters = set()
        return self._parameters

    def takes(self, parameter: str) -> bool:
        """Whether the policy names this parameter. Only once it has a behavior."""
        assert self._parameters is not None
        return parameter in self._parameters

    def act(self, requests: Snapshot, seeds: RowValues = _fresh_seeds, **sources: RowValues) -> Any:
        """What the policy returns for these requests. `sources` supply other parameters, such as `seats`."""
        parameters = self._bind(requests.behavior) if self._parameters is None else self._parameters
        starts = requests.steps == 0
        extras = {name: source(requests) for name, source in sources.items() if name in parameters}
        if "masks" in parameters:
            extras["masks"] = requests.masks
        if "episode_starts" in parameters:
            extras["episode_starts"] = starts
        if "seeds" in parameters:
            extras["seeds"] = seeds(requests)
        if "state" not in parameters:
            return self._bound(requests.observations, **extras)
        self.forget(requests.ids[starts])
        result = self._bound(requests.observations, state=self._recall(requests.ids), **extras)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise UsageError("a policy that takes `state` must return (actions, state)")
        actions, state = result
        self._remember(requests.ids, state)
        return actions

    def checked_columns(self, requests: Snapshot, seeds: RowValues, **sources: RowValues) -> list[Array]:
        """`act`, as a new array for each leaf with a row for each request, or an error that says what went wrong."""
        behavior = requests.behavior
        try:
            actions = self.act(requests, seeds, **sources)
        except BridgeError:
            raise
        except Exception as error:
            raise PolicyError(
                f"the policy raised {type(error).__name__}: {error}\nIt was given {_shapes(requests)} of the behavior "
                f"{behavior.name!r}, whose actions are {behavior.action_space!r:.300}"
            ) from error
        columns = action_columns(behavior.actions, actions)
        count = len(columns[0])
        if count != len(requests):
            raise UsageError(f"the policy gave {count} actions for {len(requests)} observations of {behavior.name!r}")
        # Copies, because a policy may fill the same array in its next call.
        return [column.copy() for column in columns]

    def forget(self, ids: Array) -> None:
        """Zero the recurrent state of these slots."""
        for table in self._state:
            table[ids[ids < len(table)]] = 0

    def _recall(self, ids: Array) -> Any:
        if not self._state:
            return None
        self._grow(ids)
        rows = [table[ids] for table in self._state]
        return tuple(rows) if self._state_is_tuple else rows[0]

    def _remember(self, ids: Array, state: Any) -> None:
        if state is None:
            return
        self._state_is_tuple = isinstance(state, tuple)
        parts = [np.asarray(part) for part in (state if self._state_is_tuple else [state])]
        if any(part.shape[:1] != ids.shape for part in parts):
            raise UsageError(f"a policy's state must have a row for each of the {len(ids)} agents")
        if not self._state:
            self._state = [part[:0] for part in parts]
        self._grow(ids)
        for table, part in zip(self._state, parts, strict=True):
            table[ids] = part

    def _grow(self, ids: Array) -> None:
        missing = int(ids.max()) + 1 - len(self._state[0])
        if missing > 0:
            self._state = [
                np.concatenate([table, np.zeros((missing, *table.shape[1:]), table.dtype)]) for table in self._state
            ]


def _shapes(requests: Snapshot) -> str:
    pairs = zip(requests.behavior.observations.leaves, requests.columns, strict=True)
    return ", ".join(f"{leaf.field('observations')} of shape {column.shape}" for leaf, column in pairs)
