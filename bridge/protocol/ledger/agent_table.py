"""The ledger's rules for the agents of one behavior."""

import numpy as np

from bridge.errors import ProtocolError, Rule
from bridge.protocol.episodes import Index, constant
from bridge.protocol.events import AgentsRemoved, Batch, Completion, combine
from bridge.protocol.info import InfoColumn
from bridge.protocol.info_keys import free_key
from bridge.protocol.ledger.episode_table import EpisodeTable, Rules
from bridge.protocol.rows import AgentRows, EndReason
from bridge.protocol.spec import ArenaSpec, BehaviorSpec
from bridge.protocol.tensors import Array, all_true, any_ending, any_true, but_not
from bridge.protocol.validity import find_fault, rows_with


class AgentTable(EpisodeTable):
    """Turns one behavior's events into rows, and keeps each agent's last observation and mask."""

    def __init__(self, spec: BehaviorSpec, arenas: ArenaSpec | None, rules: Rules) -> None:
        capacity = spec.capacity
        super().__init__(np.zeros(capacity), spec.observations.zeros(capacity), rules, spec.agent_name)
        self.spec = spec
        maskable = spec.actions.maskable if spec.has_masks else ()
        self.masks = [np.ones((capacity, leaf.mask_size), np.bool_) for leaf in maskable]
        seats = () if arenas is None else arenas.seats(spec.name)
        self.seats = len(seats)
        self.seated = 0 if arenas is None else arenas.count * len(seats)
        """Slots below this are in arenas; the others are on their own."""
        self.teams = np.array([] if arenas is None else [arenas.teams.index(seat.team) for seat in seats], np.intp)
        """For each seat, the column of its team's rewards."""
        self._members = np.arange(self.seated).reshape(-1, self.seats or 1)
        # What each member's team has earned since the member's last row.
        self.pending_team_rewards = np.zeros(capacity)
        self.owes_ending = np.zeros(capacity, np.bool_)
        """Somebody waits for this episode's final row, even if it has had no other."""
        self._none = constant(np.zeros(capacity, np.bool_))
        self._all = constant(np.ones(capacity, np.bool_))

    def members(self, arenas: Array) -> Array:
        """The slots of these arenas, arena by arena."""
        return self._members.take(arenas, 0).ravel() if self.seats else arenas[:0]

    def any_in_each_arena(self, flags: Array) -> Array:
        """For each arena, whether the flag of any of its slots is set."""
        return np.asarray(flags[: self.seated].reshape(-1, self.seats).any(axis=1))

    def begin(self, ids: Array) -> None:
        """Begin a new episode for each of these agents."""
        super().begin(ids)
        self.owes_ending[ids] = False
        if self.seats:
            self.pending_team_rewards[ids] = 0

    def add(self, ids: Array) -> None:
        """Put agents in empty slots, each with a new episode."""
        taken = ids[self.episodes.present[ids]]
        if taken.size:
            raise ProtocolError(f"{self.name(taken[0])} is added, but is there already", rule=Rule.PRESENCE)
        self.begin(ids)

    def remove(self, event: AgentsRemoved) -> AgentRows | None:
        """Empty slots. Returns the final rows of the episodes that were under way."""
        self._require_present(event.ids, "removed")
        rows = self.cut(event.ids, EndReason.REMOVED, event.rewards, event.completions)
        self.episodes.remove(event.ids)
        # An agent that has left can be neither truncated nor reset.
        self.ended_by_server[event.ids] = False
        self.reset_owed[event.ids] = False
        return rows

    def restart(self, ids: Array, rewards: Array | None = None) -> AgentRows | None:
        """Begin new episodes. Returns the final rows of those that were still under way."""
        self._require_present(ids, "reset")
        rows = self.cut(ids, EndReason.RESET_BY_SIMULATOR, rewards)
        self.begin(ids)
        return rows

    def _require_present(self, ids: Array, what: str) -> None:
        present = self.episodes.present[ids]
        if not all_true(present):
            raise ProtocolError(f"{self.name(ids[present.argmin()])} is {what}, but was not added", rule=Rule.PRESENCE)

    def share(self, arenas: Array, team_rewards: Array) -> None:
        """Credit the live members of these arenas with their teams' rewards."""
        if self.seats:
            members = self.members(arenas)
            self.pending_team_rewards[members] += team_rewards.take(self.teams, 1).ravel() * self.episodes.live[members]

    def record(self, batch: Batch) -> AgentRows | None:
        """Apply a batch. The rows that come back share its arrays."""
        episodes = self.episodes
        count = len(batch.rewards)
        index: Index = slice(0, count) if batch.ids is None else batch.ids
        is_whole = batch.ids is None and count == episodes.capacity
        ids = episodes.every_id if is_whole else episodes.every_id[index]
        # The simulator's own completions. `completions` becomes another array only if the server adds endings.
        own = batch.completions
        completions = own
        if episodes.steady:
            first = self._none[:count]
        else:
            kept = self._live_rows(ids, index, own)
            if kept is not None:
                return self.record(batch.take(kept))
            first = episodes.unseen[index].copy()
            if any_ending(episodes.imposed):
                completions = combine(own, episodes.imposed[index])
        if not count:
            return None
        fault = find_fault(batch.rewards, self.spec.observations.leaves, batch.observations, "observation")
        if fault:
            completions = self._blank(fault, ids, batch.observations, batch.rewards, completions)
        if batch.actions:
            key = free_key(batch.info, "applied_action")
            for leaf, applied in zip(self.spec.actions.leaves, batch.actions, strict=True):
                batch.info[(key, *leaf.path)] = InfoColumn(applied)
        rows = self._rows(ids, index, batch, completions, first)
        if fault:
            rows.give_reason(EndReason.INVALID_VALUE, fault.rows)
            rows.show_reasons()
        rows.is_complete = is_whole and batch.deciding is None
        # Kept because an episode that is cut short ends on its last observation and mask.
        for place, column in enumerate(batch.observations):
            self.columns[place][index] = column
        if batch.masks:
            self._keep_masks(index, rows)
        ended = None if rows.totals is None else rows.ended
        if ended is not None and completions is not own:
            self.ended_by_server[index] = but_not(ended, own)
        episodes.record(index, ended, batch.deciding)
        return rows

    def _rows(self, ids: Array, index: Index, batch: Batch, completions: Array, first: Array) -> AgentRows:
        asking = self._all[: len(ids)] if batch.deciding is None else batch.deciding
        earned = batch.rewards
        team_rewards = None
        if self.seats:
            team_rewards = self.pending_team_rewards[index].copy()
            earned = earned + team_rewards
            self.pending_team_rewards[index] = 0
        self.returns[index] += earned
        totals = None
        if any_ending(completions):
            totals = self.totals(index)
            asking = but_not(asking, completions.astype(np.bool_))
        return AgentRows(
            ids,
            batch.observations,
            completions,
            first,
            batch.info,
            totals,
            self.spec,
            batch.rewards,
            team_rewards,
            asking,
            batch.masks,
            batch.actions,
        )

    def _keep_masks(self, index: Index, rows: AgentRows) -> None:
        """Keep these rows' masks, and refuse one that allows no action to an agent that asks."""
        for leaf, kept, mask in zip(self.spec.actions.maskable, self.masks, rows.mask_columns, strict=True):
            kept[index] = mask
            allows_any = np.logical_or.reduceat(mask, leaf.mask_offsets, axis=1)
            if all_true(allows_any):
                continue
            # A row that does not ask, such as a final one, may allow nothing.
            stuck = rows.ids[rows_with(~allows_any) & rows.asking]
            if stuck.size:
                raise ProtocolError(
                    f"{self.name(stuck[0])} asks for a decision, but its {leaf.field('mask')} allows no action",
                    rule=Rule.MASK_ALLOWS_ACTION,
                )

    def cut(
        self, ids: Array, reason: EndReason, rewards: Array | None = None, completions: Array | None = None
    ) -> AgentRows | None:
        """End the live episodes among these on their last observations."""
        episodes = self.episodes
        live = episodes.live[ids]
        if not any_true(live):
            return None
        rewards = np.zeros(len(ids)) if rewards is None else rewards
        own = np.zeros(len(ids), np.uint8) if completions is None else completions
        # An episode that nobody saw, and in which nothing happened, has no ending to deliver.
        happened = ~episodes.unseen[ids] | (rewards != 0) | (own != 0) | self.owes_ending[ids]
        if self.seats:
            happened |= self.pending_team_rewards[ids] != 0
        kept = live & happened
        rows = self._final_rows(ids[kept], reason, rewards[kept], own[kept]) if kept.any() else None
        episodes.end(ids)
        return rows

    def _final_rows(self, ids: Array, reason: EndReason, rewards: Array, own: Array) -> AgentRows:
        completions = combine(own, self.episodes.imposed[ids])
        # Only an ending that neither the simulator nor a limit explains gets the reason.
        is_unexplained = completions == 0
        completions[is_unexplained] = Completion.TRUNCATED
        fault = find_fault(rewards, (), (), "")
        if fault:
            self._tolerate(fault, ids)
            rewards[fault.rows] = 0
            completions[fault.rows] = Completion.TRUNCATED
        masks = [mask[ids] for mask in self.masks]
        batch = Batch(0, ids, self.last_columns(ids), rewards, completions, masks=masks)
        rows = self._rows(ids, ids, batch, completions, self.episodes.unseen[ids])
        rows.give_reason(reason, is_unexplained)
        if fault:
            rows.give_reason(EndReason.INVALID_VALUE, fault.rows)
        rows.show_reasons()
        return rows
