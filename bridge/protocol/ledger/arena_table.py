"""The ledger's rules for arenas' own rows."""

import numpy as np

from bridge.protocol.events import ArenaBatch, Completion, combine
from bridge.protocol.ledger.episode_table import EpisodeTable, Rules
from bridge.protocol.rows import ArenaRows, EndReason
from bridge.protocol.spec import ArenaSpec
from bridge.protocol.tensors import Array, but_not
from bridge.protocol.validity import find_fault


class ArenaTable(EpisodeTable):
    """Turns arena events into rows, and keeps each arena's last state and its teams' returns."""

    def __init__(self, spec: ArenaSpec, rules: Rules) -> None:
        states = [] if spec.states is None else spec.states.zeros(spec.count)
        super().__init__(np.zeros((spec.count, len(spec.teams))), states, rules, "arena {}".format)
        self.spec = spec
        # A member sent an invalid value, so the next step is the arena's last.
        self.spoiled = np.zeros(spec.count, np.bool_)
        # A step of this episode began with a live member.
        self.had_member = np.zeros(spec.count, np.bool_)

    def begin(self, ids: Array) -> None:
        """Begin a new episode in each of these arenas."""
        super().begin(ids)
        self.spoiled[ids] = False
        self.had_member[ids] = False

    def record(self, batch: ArenaBatch) -> tuple[ArenaRows, Array]:
        """Apply a batch. Returns its rows, and which of them an invalid value ended."""
        kept = self._live_rows(batch.ids, batch.ids, batch.completions)
        if kept is not None:
            batch = batch.take(kept)
        ids = batch.ids
        episodes = self.episodes
        completions = combine(batch.completions, episodes.imposed[ids])
        leaves = () if self.spec.states is None else self.spec.states.leaves
        invalid = np.zeros(len(ids), np.bool_)
        fault = find_fault(batch.team_rewards, leaves, batch.states, "state")
        if fault:
            invalid = fault.rows
            completions = self._blank(fault, ids, batch.states, batch.team_rewards, completions)
        for kept_column, column in zip(self.columns, batch.states, strict=True):
            kept_column[ids] = column
        self.returns[ids] += batch.team_rewards
        ended = completions.astype(np.bool_)
        totals = self.totals(ids) if np.count_nonzero(ended) else None
        first = episodes.unseen[ids]
        rows = ArenaRows(ids, batch.states, completions, first, batch.info, totals, self.spec, batch.team_rewards)
        if totals is not None:
            rows.give_reason(EndReason.INVALID_VALUE, invalid | (self.spoiled[ids] & ended))
            rows.show_reasons()
        self.ended_by_server[ids] = but_not(ended, batch.completions)
        episodes.record(ids, None if totals is None else ended, None)
        # An arena asks for nothing itself. The ledger sets this flag only to count its steps.
        episodes.asking[ids] = False
        return rows, invalid

    def cut(self, ids: Array, reason: EndReason) -> ArenaRows | None:
        """Truncate the live episodes among these on their last states."""
        episodes = self.episodes
        # An episode that nobody saw, and that took no step, has no ending to deliver.
        happened = ~episodes.unseen[ids] | (episodes.steps[ids] > 0)
        ids = ids[episodes.live[ids] & happened]
        if not len(ids):
            return None
        rows = ArenaRows(
            ids,
            self.last_columns(ids),
            np.full(len(ids), Completion.TRUNCATED, np.uint8),
            episodes.unseen[ids],
            {},
            self.totals(ids),
            self.spec,
            np.zeros_like(self.returns[ids]),
        )
        rows.give_reason(reason, rows.ended)
        rows.show_reasons()
        episodes.end(ids)
        return rows
