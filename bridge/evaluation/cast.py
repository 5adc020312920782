"""Which policy acts for which agent."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bridge.errors import BridgeError, UsageError
from bridge.evaluation.sides import Side
from bridge.fleet.update import Snapshot, join_columns
from bridge.policies.actor import Actor, Policy
from bridge.protocol.actions import action_columns
from bridge.protocol.events import take_rows
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import Array


class PolicyError(UsageError):
    """A policy raised an exception, which is this one's cause."""


class Cast:
    """Policies for sides, of which a later one overrides an earlier. A side of None is everyone."""

    def __init__(self, parts: Sequence[tuple[Side | None, Policy]], max_batch: int | None) -> None:
        self._parts = parts
        self._max_batch = max_batch
        self._actors: dict[str, dict[int, Actor]] = {}
        self._part_of: dict[str, Array] = {}

    def admit(self, spec: SimulatorSpec) -> None:
        """Give each slot of the fleet's next simulator a policy, and check that it fits."""
        for behavior in spec.behaviors:
            name, part_of = behavior.name, np.full(behavior.capacity, -1)
            for part, (side, _) in enumerate(self._parts):
                part_of[slice(None) if side is None else side.slots(spec, name)] = part
            if part_of.min() < 0:
                raise UsageError(f"no policy is given for {behavior.agent_name(int(part_of.argmin()))}")
            actors = self._actors.setdefault(name, {})
            for part in set(part_of.tolist()) - set(actors):
                actors[part] = Actor(self._parts[part][1], behavior)
            self._part_of[name] = np.concatenate([self._part_of.get(name, part_of[:0]), part_of])

    def act(self, requests: Snapshot, seeds: Callable[[Snapshot], Array]) -> list[Array]:
        """The actions for these requests, as one array for each leaf."""
        actors = self._actors[requests.behavior.name]
        size = self._max_batch or len(requests)
        if len(actors) == 1 and size >= len(requests):
            return _call(next(iter(actors.values())), requests, seeds)
        part_of, batches = self._part_of[requests.behavior.name][requests.ids], []
        for part, actor in actors.items():
            rows = np.flatnonzero(part_of == part)
            batches += [(actor, rows[start : start + size]) for start in range(0, len(rows), size)]
        columns = join_columns([_call(actor, _take(requests, rows), seeds) for actor, rows in batches])
        return take_rows(columns, np.argsort(np.concatenate([rows for _, rows in batches])))


def _take(requests: Snapshot, rows: Array) -> Snapshot:
    columns, masks = take_rows(requests.columns, rows), take_rows(requests.mask_columns, rows)
    ids, steps, asking, live = take_rows([requests.ids, requests.steps, requests.asking, requests.live], rows)
    return Snapshot(requests.behavior, ids, columns, masks, steps, asking, live)


def _call(actor: Actor, requests: Snapshot, seeds: Callable[[Snapshot], Array]) -> list[Array]:
    behavior = requests.behavior
    try:
        actions = actor.act(requests, seeds)
    except BridgeError:
        raise
    except Exception as error:
        raise PolicyError(
            f"the policy raised {type(error).__name__}: {error}\nIt was given {_shapes(requests)} of the behavior "
            f"{behavior.name!r}, whose actions are {behavior.action_space!r:.300}"
        ) from error
    return _checked(behavior, actions, len(requests))


def _checked(behavior: BehaviorSpec, actions: Any, count: int) -> list[Array]:
    columns = action_columns(behavior.actions, actions)
    if len(columns[0]) != count:
        raise UsageError(f"the policy gave {len(columns[0])} actions for {count} observations of {behavior.name!r}")
    # Copies, because a policy may fill the same array in its next call.
    return [column.copy() for column in columns]


def _shapes(requests: Snapshot) -> str:
    pairs = zip(requests.behavior.observations.leaves, requests.columns, strict=True)
    return ", ".join(f"{leaf.field('observations')} of shape {column.shape}" for leaf, column in pairs)
