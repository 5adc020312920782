"""Ticks and their events, decoded. Each mirrors the message of the same name in the schema."""

import enum
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from bridge.protocol.info import Info, take_info
from bridge.protocol.tensors import Array


class Completion(enum.IntEnum):
    """Whether an episode goes on, and if not, why."""

    RUNNING = 0
    TERMINATED = 1
    """It reached an end of the task itself: a goal, a fall, a death."""
    TRUNCATED = 2
    """It was cut short from outside the task, as by a time limit."""
    TERMINATED_AT_LIMIT = 3
    """It terminated in the very step that the simulator's own limit was reached."""


# A row for each of the simulator's own completions, and a column for each imposed one.
_COMBINED = np.array([[0, 1, 2, 1], [1, 1, 1, 1], [2, 1, 2, 1], [3, 3, 3, 3]], np.uint8)
_ONE = np.ones((), np.uint8)


def combine(own: Array, imposed: Array | int) -> Array:
    """Terminated beats truncated beats running."""
    # One index is quicker than two.
    combined: Array = _COMBINED.take(own * len(_COMBINED) + imposed)
    return combined


def is_terminated(completions: Array) -> Array:
    """True for TERMINATED and TERMINATED_AT_LIMIT, which are the odd codes."""
    return (completions & _ONE).astype(np.bool_)


def is_truncated(completions: Array) -> Array:
    """True for TRUNCATED and TERMINATED_AT_LIMIT, for which Gymnasium sets both flags."""
    return completions > _ONE


def take_rows(columns: list[Array], rows: Array) -> list[Array]:
    """The rows at these positions of every column."""
    return [column.take(rows, axis=0) for column in columns]


@dataclass(slots=True)
class AgentsAdded:
    """Agents take empty slots, and each begins an episode."""

    behavior: int
    ids: Array


@dataclass(slots=True)
class AgentsRemoved:
    """Agents leave, with what they earned since their last rows."""

    behavior: int
    ids: Array
    rewards: Array | None = None
    completions: Array | None = None


@dataclass(slots=True)
class AgentsReset:
    """Agents begin new episodes. The rewards belong to the old ones."""

    behavior: int
    ids: Array
    rewards: Array | None = None


@dataclass(slots=True)
class ArenasReset:
    """Arenas begin new episodes, and so do the members that are present."""

    ids: Array


@dataclass(slots=True)
class Batch:
    """Rows of one behavior's agents, as columns."""

    behavior: int
    ids: Array | None
    """None means 0, 1, 2, ..."""
    observations: list[Array]
    rewards: Array
    completions: Array
    deciding: Array | None = None
    masks: list[Array] = field(default_factory=list)
    info: Info = field(default_factory=dict)
    actions: list[Array] = field(default_factory=list)

    def take(self, rows: Array) -> "Batch":
        """The rows at these positions."""
        return replace(
            self,
            ids=rows if self.ids is None else self.ids[rows],
            observations=take_rows(self.observations, rows),
            rewards=self.rewards[rows],
            completions=self.completions[rows],
            deciding=None if self.deciding is None else self.deciding[rows],
            masks=take_rows(self.masks, rows),
            info=take_info(self.info, rows),
            actions=take_rows(self.actions, rows),
        )


@dataclass(slots=True)
class ArenaBatch:
    """Rows of arenas, as columns."""

    ids: Array
    states: list[Array]
    team_rewards: Array
    completions: Array
    info: Info = field(default_factory=dict)

    def take(self, rows: Array) -> "ArenaBatch":
        """The rows at these positions."""
        states = take_rows(self.states, rows)
        info = take_info(self.info, rows)
        return ArenaBatch(self.ids[rows], states, self.team_rewards[rows], self.completions[rows], info)


Event: TypeAlias = AgentsAdded | AgentsRemoved | AgentsReset | ArenasReset | Batch | ArenaBatch


@dataclass(slots=True)
class Tick:
    """A simulator's answer to one command."""

    events: list[Event] = field(default_factory=list)
    elapsed: float = 0.0
    number: int = 0
    command: int = 0
    pictures: list[Any] = field(default_factory=list)
    error: str | None = None
    goodbye: str | None = None
    results: list[Any] = field(default_factory=list)
    call_failure: str | None = None
