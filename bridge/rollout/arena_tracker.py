"""Follows each arena's episode and global state through a fleet's updates."""

from dataclasses import dataclass

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Update
from bridge.protocol.events import Completion, take_rows
from bridge.protocol.rows import ArenaRows
from bridge.protocol.tensors import Array
from bridge.rollout.seating import ALONE
from bridge.rollout.tables import grown


@dataclass
class ArenaChanges:
    """What one update did to the episodes that the arenas were in before it. Indexed like `ArenaTracker`."""

    completions: Array
    states: list[Array]
    """The final state of an episode that ended, and the latest of one that goes on."""
    was_dropped: Array
    """True where the fleet's user reset the episode, so that it has no final row. It counts as truncated."""


class ArenaTracker:
    """Columns with a row for each arena, and a last row that never changes, which the arena id ALONE points to."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.layout = None if fleet.spec.arenas is None else fleet.spec.arenas.states
        self.states = self._zeros(1)
        """Zeros until the episode's first row."""
        self.episodes = np.array([ALONE])
        """A number for each arena's episode, which no other episode has."""
        self._episode_count = 0
        self._has_stepped = np.zeros(1, np.bool_)
        self.grow()

    def grow(self) -> None:
        """Make room for the arenas of simulators that have joined."""
        known = len(self.episodes) - 1
        rows = self._fleet.arena_count + 1
        self.episodes = grown(self.episodes, rows, ALONE)
        self._has_stepped = grown(self._has_stepped, rows)
        pairs = zip(self.states, self._zeros(rows - 1 - known), strict=True)
        self.states = [np.concatenate(pair) for pair in pairs]
        self._begin(np.arange(known, rows - 1))

    def unchanged(self) -> ArenaChanges:
        """As for an update with no rows."""
        count = len(self.episodes)
        return ArenaChanges(np.zeros(count, np.uint8), self.states, np.zeros(count, np.bool_))

    def follow(self, update: Update) -> ArenaChanges:
        """Take in an update."""
        changes = self.unchanged()
        if self._fleet.spec.arenas is None:
            return changes
        changes.states = [column.copy() for column in self.states]
        blocks = update.arenas()
        self._note_dropped(blocks, changes)
        for rows in blocks:
            self._note_rows(rows, changes)
        return changes

    def _note_dropped(self, blocks: list[ArenaRows], changes: ArenaChanges) -> None:
        # An arena need not send a row when it begins, so only its count of steps shows that it was reset.
        has_stepped = np.append(self._fleet.arena_episodes().steps > 0, False)
        dropped = self._has_stepped & ~has_stepped
        self._has_stepped = has_stepped
        for rows in blocks:
            if rows.totals is not None:
                dropped[rows.ids[rows.ended & (rows.totals.steps > 0)]] = False
        if dropped.any():
            changes.was_dropped = dropped
            changes.completions[dropped] = Completion.TRUNCATED
            self._begin(np.flatnonzero(dropped))

    def _note_rows(self, rows: ArenaRows, changes: ArenaChanges) -> None:
        # Rows after an arena's ending are of its next episode.
        is_old = changes.completions[rows.ids] == Completion.RUNNING
        old_ids = rows.ids[is_old]
        changes.completions[old_ids] = rows.completions[is_old]
        for latest, after, column in zip(self.states, changes.states, rows.columns, strict=True):
            latest[rows.ids] = column
            after[old_ids] = column[is_old]
        if rows.totals is not None:
            self._begin(rows.ids[rows.ended])

    def _begin(self, arenas: Array) -> None:
        self.episodes[arenas] = self._episode_count + np.arange(len(arenas))
        self._episode_count += len(arenas)
        for column, zeros in zip(self.states, self._zeros(1), strict=True):
            column[arenas] = zeros

    def states_of(self, arenas: Array) -> list[Array]:
        """The latest state of each of these arenas, as one array for each leaf."""
        return take_rows(self.states, arenas)

    def _zeros(self, rows: int) -> list[Array]:
        return [] if self.layout is None else self.layout.zeros(rows)
