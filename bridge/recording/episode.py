"""One agent's episode as arrays, and what builds it from rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bridge.protocol.events import Completion, is_terminated, is_truncated
from bridge.protocol.info import info_of_row
from bridge.protocol.layout import Layout
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.protocol.spec import Seat
from bridge.protocol.tensors import Array

UNFINISHED = "unfinished"


@dataclass(frozen=True, eq=False)
class Episode:
    """An agent's T decisions. Values of a Dict or Tuple space are a dict or tuple of arrays."""

    simulator: int
    behavior: str
    agent: int
    seed: int | None
    """The seed that its reset, or its arena's, was given."""
    observations: Any = field(repr=False)
    """T + 1 rows: what it saw at each decision, and at the end."""
    actions: Any = field(repr=False)
    """T rows. They are the ones that the simulator reported, if it did, and otherwise the ones that were sent."""
    rewards: Array = field(repr=False)
    """T rows: all that it and its team earned from one decision to the next."""
    masks: Any = field(repr=False)
    """T + 1 rows of int8, or None if the behavior has no masks."""
    infos: list[dict[str, Any]] = field(repr=False)
    """T + 1 dicts."""
    terminated: bool
    truncated: bool
    end_reason: str | None
    """Why the bridge ended it, if it did; or "unfinished" if the recording holds no ending."""
    arena: int | None = None
    arena_episode: int | None = None
    """Counts that arena's episodes, so those who played together have the same simulator, arena and number."""
    seat: Seat | None = None
    states: Any = field(default=None, repr=False)
    """T + 1 rows of the arena's global state, if it has one."""

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def return_(self) -> float:
        """The sum of its rewards."""
        return float(self.rewards.sum())


class Cell(NamedTuple):
    """One row of some columns."""

    columns: Sequence[Array]
    row: int


class AgentRow(NamedTuple):
    """An agent's row, and its arena's latest."""

    rows: AgentRows
    row: int
    state: tuple[ArenaRows, int] | None


class EpisodeBuilder:
    """A transition runs from one decision to the next, so the rows between them only add to its reward."""

    def __init__(self, first: AgentRow, identity: dict[str, Any]) -> None:
        self._identity = identity
        self._latest = first
        self._seen: list[AgentRow] = []
        self._actions: list[Cell | None] = []
        # What it earns before its first decision goes to the first transition, so that the return stays whole.
        self._rewards = [0.0]
        self._is_answered = True

    def decide(self, action: Cell | None) -> None:
        """None stands for a player's action, which the next row reports."""
        if self._actions:
            self._rewards.append(0.0)
        self._seen.append(self._latest)
        self._actions.append(action)
        self._is_answered = False

    def see(self, agent_row: AgentRow, reward: float) -> None:
        """Take the agent's next row, and what it earned."""
        self._latest = agent_row
        self._rewards[-1] += reward
        if not self._is_answered and agent_row.rows.action_columns:
            self._actions[-1] = Cell(agent_row.rows.action_columns, agent_row.row)
        self._is_answered = True

    def finish(self, *, has_ended: bool) -> Episode | None:
        """The episode as far as its actions and their outcomes are known. None if that is nowhere."""
        known = self._actions if self._is_answered else self._actions[:-1]
        actions = [cell for cell in (known[: known.index(None)] if None in known else known) if cell is not None]
        steps = len(actions)
        if not steps:
            return None
        seen = [*self._seen, self._latest][: steps + 1]
        rows, row, _ = seen[-1]
        is_whole = has_ended and steps == len(self._actions)
        completion = rows.completions[row] if is_whole else np.uint8(Completion.TRUNCATED)
        infos = [info_of_row(agent_row.rows.info_columns, agent_row.row) for agent_row in seen]
        masks = _stack([Cell(agent_row.rows.mask_columns, agent_row.row) for agent_row in seen])
        spec = rows.behavior
        return Episode(
            behavior=spec.name,
            observations=spec.observations.nest(
                _stack([Cell(agent_row.rows.columns, agent_row.row) for agent_row in seen])
            ),
            actions=spec.actions.nest(_stack(actions)),
            rewards=np.array(self._rewards[:steps]),
            masks=spec.actions.nest_masks(masks) if masks else None,
            infos=infos,
            terminated=bool(is_terminated(np.asarray(completion))),
            truncated=bool(is_truncated(np.asarray(completion))),
            end_reason=rows.end_reason(row) if is_whole else UNFINISHED,
            states=_states(seen),
            **self._identity,
        )


def _stack(cells: Sequence[Cell]) -> list[Array]:
    leaves = range(len(cells[0].columns))
    return [np.concatenate([columns[leaf][row : row + 1] for columns, row in cells]) for leaf in leaves]


def _states(seen: Sequence[AgentRow]) -> Any:
    found = [agent_row.state for agent_row in seen if agent_row.state is not None]
    layout: Layout | None = found[0][0].arenas.states if len(found) == len(seen) else None
    return None if layout is None else layout.nest(_stack([Cell(rows.columns, row) for rows, row in found]))
