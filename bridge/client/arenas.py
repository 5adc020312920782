"""The callbacks of a simulator that has arenas."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from bridge.protocol.events import Completion
from bridge.protocol.info import copied_info
from bridge.protocol.layout import Layout
from bridge.protocol.spaces import Space
from bridge.protocol.spec import Seat
from bridge.protocol.tensors import Array


class ArenaCallbacks:
    """An arena is a group of agents with one shared episode. It is the number from 0 to `arena_count` - 1.

    If the roster has k seats of a behavior, seat j of arena a is that behavior's agent a * k + j.
    """

    arena_count: int = 0
    roster: Sequence[Seat] = ()
    """Every seat that can be filled, the same in each arena."""
    state_space: Space | None = None
    """The space of an arena's global state, if it has one."""

    def reset_arena(self, arena: int, seed: int | None, options: Mapping[str, Any]) -> None:
        """Begin a new episode in the arena. Every seat has just been filled; remove any that start empty."""
        raise NotImplementedError

    def arena_completion(self, arena: int) -> Completion | bool:
        """Whether the arena's episode has ended, which ends those of all its members."""
        raise NotImplementedError

    def arena_state(self, arena: int) -> Any:
        """The global state, a value of `state_space`."""
        raise NotImplementedError

    def team_rewards(self, arena: int) -> Sequence[float]:
        """What each team earned in the `advance` that just ran, in the order that the roster names teams."""
        raise NotImplementedError

    def arena_info(self, arena: int) -> Mapping[str, Any]:
        """Anything else to report, such as who won."""
        return {}

    def reset_arena_batch(self, arenas: Array, seeds: Sequence[int | None], options: Mapping[str, Any]) -> None:
        """`reset_arena` for an array of arenas, with a seed for each."""
        for arena, seed in zip(arenas.tolist(), seeds, strict=True):
            self.reset_arena(arena, seed, options)

    def arena_completion_batch(self, arenas: Array) -> Any:
        """`arena_completion` for an array of arenas."""
        return [self.arena_completion(arena) for arena in arenas.tolist()]

    def arena_state_batch(self, arenas: Array) -> Any:
        """`arena_state` for an array of arenas, as a batch with a row for each."""
        return self._state_layout.stack(map(self.arena_state, arenas.tolist()), "the state")

    def team_rewards_batch(self, arenas: Array) -> Any:
        """`team_rewards` for an array of arenas: a row for each, and a column for each team."""
        # Copied, because a simulator may fill one list for each arena in turn.
        return [copy.copy(self.team_rewards(arena)) for arena in arenas.tolist()]

    def arena_info_batch(self, arenas: Array) -> Mapping[str, Any] | Sequence[Mapping[str, Any]]:
        """`arena_info` for an array of arenas, in either form that `info_batch` may have."""
        return [copied_info(self.arena_info(arena)) for arena in arenas.tolist()]

    @cached_property
    def _state_layout(self) -> Layout:
        assert self.state_space is not None
        return Layout(self.state_space)
