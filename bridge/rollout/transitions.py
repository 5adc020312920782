"""Decisions, and what each led to, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.layout import Layout
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.tables import join_tables, take_table

_Self = TypeVar("_Self", bound="Decisions")


@dataclass
class Decisions:
    """Decisions of one behavior's agents, a row each. Each `*_columns` has one array for each leaf of a space."""

    behavior: BehaviorSpec
    state_layout: Layout | None
    ids: Array
    """The agent's slot in the fleet."""
    arenas: Array
    """-1 for an agent on its own, as are its team, seat and arena episode."""
    teams: Array
    """Positions in `spec.arenas.teams`."""
    seats: Array
    """Positions in `spec.arenas.roster`."""
    lives: Array
    """A number that only the decisions of this episode of this agent have."""
    arena_episodes: Array
    """A number that only this episode of this arena has. Builders that saw the same updates agree on it."""
    steps: Array
    """How many decisions the agent took before this one in its episode."""
    columns: list[Array]
    mask_columns: list[Array]
    action_columns: list[Array]
    state_columns: list[Array]
    extras: dict[str, Array]
    """The caller's own columns."""
    earlier_rewards: Array
    """For an episode's first decision, what the agent and its team had earned before it. Otherwise 0."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def observations(self) -> Any:
        """A batch of the behavior's observation space."""
        return self.behavior.observations.nest(self.columns)

    @property
    def masks(self) -> Any:
        """int8, 1 where an action was allowed; None if the behavior has no masks."""
        return self._nest_masks(self.mask_columns)

    @property
    def actions(self) -> Any:
        """A batch of the behavior's action space."""
        return self.behavior.actions.nest(self.action_columns)

    @property
    def states(self) -> Any:
        """The arena's global state; zeros for an agent on its own, and None if there is no state space."""
        return self._nest_states(self.state_columns)

    def take(self: _Self, rows: Array) -> _Self:
        """The rows at these positions, or with these flags."""
        return take_table(self, rows)

    @classmethod
    def join(cls: type[_Self], parts: Sequence[_Self]) -> _Self:
        """The rows of one part after another. The parts must come from one builder."""
        if not parts:
            raise UsageError("there is nothing to join")
        # A part that was taken before the first decision does not know the extras.
        return join_tables([part for part in parts if len(part)] or parts[:1])

    def _nest_masks(self, columns: list[Array]) -> Any:
        return self.behavior.actions.nest_masks(columns) if columns else None

    def _nest_states(self, columns: list[Array]) -> Any:
        return None if self.state_layout is None else self.state_layout.nest(columns)


@dataclass
class Transitions(Decisions):
    """Decisions, each with what happened until the agent's next decision or the end of its episode."""

    rewards: Array
    """What the agent earned itself."""
    team_rewards: Array
    """What its team earned."""
    ticks: Array
    """How many steps its simulator took."""
    completions: Array
    """How the agent's episode stood afterwards, as a `Completion`."""
    end_reasons: Array
    """None, or why the bridge ended the episode, as in `info["end_reason"]`."""
    lost: Array
    """True where the outcome is unknown: the simulator was lost, or sent an invalid value. Do not learn from it."""
    next_columns: list[Array]
    next_mask_columns: list[Array]
    next_state_columns: list[Array]
    arena_completions: Array
    """How the arena's episode stood in the next state."""
    late_rewards: Array
    """With `credit_after_death`: the team's rewards after the agent's death, each discounted by its delay."""
    late_ticks: Array
    """With `credit_after_death`: the ticks from the death to the next state."""

    @property
    def total_rewards(self) -> Array:
        """The agent's own reward, its team's, and the late ones."""
        return np.asarray(self.rewards + self.team_rewards + self.late_rewards)

    @property
    def ended(self) -> Array:
        """True for an episode's last decision."""
        return self.completions.astype(np.bool_)

    @property
    def terminated(self) -> Array:
        """True where the task itself ended the episode, so that no value follows."""
        return is_terminated(self.completions)

    @property
    def truncated(self) -> Array:
        """True where the episode was cut short."""
        return is_truncated(self.completions)

    @property
    def arena_terminated(self) -> Array:
        """True where the task itself ended the arena's episode, so that the next state has no value."""
        return is_terminated(self.arena_completions)

    @property
    def next_observations(self) -> Any:
        """What the agent saw at its next decision, or at its ending."""
        return self.behavior.observations.nest(self.next_columns)

    @property
    def next_masks(self) -> Any:
        """The masks that came with the next observations."""
        return self._nest_masks(self.next_mask_columns)

    @property
    def next_states(self) -> Any:
        """The arena's state when the transition was finished."""
        return self._nest_states(self.next_state_columns)

    def following(self) -> Array:
        """For each row, the row of the same agent's next decision, or -1 if that is not among these."""
        order = np.lexsort((self.steps, self.lives))
        earlier = order[:-1]
        later = order[1:]
        is_next = (self.lives[earlier] == self.lives[later]) & (self.steps[earlier] + 1 == self.steps[later])
        following = np.full(len(self), -1)
        following[earlier[is_next]] = later[is_next]
        return following
