"""What the ledger makes of a tick: rows in which every rule has been applied."""

import enum
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from bridge.protocol.episodes import Totals
from bridge.protocol.events import is_terminated, is_truncated
from bridge.protocol.info import Info, InfoColumn, info_as_batch, info_of_row, info_of_rows
from bridge.protocol.info_keys import BRIDGE_END_REASON, END_REASON, free_key
from bridge.protocol.spec import ArenaSpec, BehaviorSpec
from bridge.protocol.tensors import Array


class EndReason(str, enum.Enum):
    """Why the bridge, and not the task or a limit, ended an episode."""

    REMOVED = "removed"
    RESET_BY_SIMULATOR = "reset_by_simulator"
    SIMULATOR_LOST = "simulator_lost"
    INVALID_VALUE = "invalid_value"
    ACTION_EXPIRED = "action_expired"


@dataclass(slots=True)
class Rows:
    """Rows of agents or arenas, no id twice. Later steps never change their arrays."""

    ids: Array
    columns: list[Array]
    """One array for each leaf of the observation or state space."""
    completions: Array
    first: Array
    """True where this is an episode's first row."""
    info_columns: Info
    totals: Totals | None
    """The episodes so far, this row included. None when no row is final."""
    simulator: int = field(default=0, kw_only=True)
    """The position in the fleet of the simulator that sent these."""
    end_reasons: Array | None = field(default=None, kw_only=True)
    """For each row, the text of its `EndReason` or None. None when no row has one."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def ended(self) -> Array:
        """True where this is an episode's final row."""
        return self.completions.astype(bool)

    @property
    def terminated(self) -> Array:
        """True where the episode reached an end of the task itself."""
        return is_terminated(self.completions)

    @property
    def truncated(self) -> Array:
        """True where the episode was cut short."""
        return is_truncated(self.completions)

    @property
    def info(self) -> dict[str, Any]:
        """In the form of Gymnasium's vector environments: "_key" says which rows have "key"."""
        return info_as_batch(self.info_columns, len(self.ids))

    @property
    def own_info_columns(self) -> Info:
        """`info_columns` without the bridge's end reasons."""
        if self.end_reasons is None:
            return self.info_columns
        # Where both are there, the plain key is the simulator's.
        shown = (BRIDGE_END_REASON,) if (BRIDGE_END_REASON,) in self.info_columns else (END_REASON,)
        return {path: column for path, column in self.info_columns.items() if path != shown}

    def own_info(self, row: int) -> dict[str, Any]:
        """One row's info, without the bridge's end reason."""
        return info_of_row(self.own_info_columns, row)

    def end_reason(self, row: int) -> str | None:
        """Why the bridge ended this row's episode, if it did."""
        return None if self.end_reasons is None else self.end_reasons[row]

    def ended_for(self, reason: EndReason) -> Array:
        """True where the bridge ended the episode for this reason."""
        if self.end_reasons is None:
            return np.zeros(len(self.ids), np.bool_)
        return np.asarray(self.end_reasons == reason.value)

    def give_reason(self, reason: EndReason, rows: Array) -> None:
        """For the ledger: set the end reason of the rows that are true in `rows`."""
        if rows.any():
            if self.end_reasons is None:
                self.end_reasons = np.full(len(rows), None, object)
            self.end_reasons[rows] = reason.value

    def show_reasons(self) -> None:
        """For the ledger: copy the end reasons into the info, where learners see them. Nothing reads them back."""
        if self.end_reasons is not None:
            key = free_key(self.info_columns, END_REASON)
            self.info_columns[(key,)] = InfoColumn(self.end_reasons.copy(), self.end_reasons.astype(np.bool_))


@dataclass(slots=True)
class AgentRows(Rows):
    """Rows of one behavior's agents. Their totals' returns include team rewards."""

    behavior: BehaviorSpec
    rewards: Array
    """What each agent earned itself since its previous row."""
    team_rewards: Array | None
    """What its team earned in that time. None for a behavior with no seats."""
    asking: Array
    """True where the row asks for a decision. A later event of the same tick may cancel that."""
    mask_columns: list[Array]
    action_columns: list[Array]
    """The actions really in force since the previous row, if the simulator reports them."""
    is_complete: bool = False
    """Every slot of the simulator has a row, in order, and every running one asks."""

    @property
    def observations(self) -> Any:
        """The observations, shaped as Gymnasium's vector environments shape them."""
        return self.behavior.observations.nest(self.columns)

    @property
    def masks(self) -> Any:
        """int8, 1 where an action is allowed; None if the behavior has no masks."""
        return self.behavior.actions.nest_masks(self.mask_columns) if self.mask_columns else None

    @property
    def total_rewards(self) -> Array:
        """The agent's own reward and its team's together."""
        return self.rewards if self.team_rewards is None else self.rewards + self.team_rewards


@dataclass(slots=True)
class ArenaRows(Rows):
    """Rows of arenas. Their totals' returns have a column for each team."""

    arenas: ArenaSpec
    team_rewards: Array
    """What each team earned since the previous row: a column for each of `arenas.teams`."""

    @property
    def states(self) -> Any:
        """None if the simulator declared no state space."""
        return None if self.arenas.states is None else self.arenas.states.nest(self.columns)


AnyRows: TypeAlias = AgentRows | ArenaRows

Result: TypeAlias = tuple[int, int, int, float, float, dict[str, Any]]
"""How an agent's episode ended: the position of its final row, and its completion, steps, seconds, return and info."""


def results_of(final: Array, completions: Array, totals: Totals, info: Info) -> list[Result]:
    """From the rows at the positions `final`."""
    columns = (
        final.tolist(),
        completions[final].tolist(),
        totals.steps[final].tolist(),
        totals.seconds[final].tolist(),
        totals.returns[final].tolist(),
        info_of_rows(info, final),
    )
    return [*zip(*columns)]  # noqa: B905 (a keyword slows the call)
