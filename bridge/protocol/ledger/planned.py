"""The planned path through the ledger: a whole tick at once, if every slot of the one behavior has a row in it.

This is a short cut through the rules of the other files here, on the same tables. It looks before it changes anything,
and leaves to them every tick that is unusual or at fault. tests/protocol/test_planned_path.py holds the two equal.
"""

import numpy as np

from bridge.protocol.episodes import EVERY_SLOT, Index, constant
from bridge.protocol.events import AgentsReset, ArenaBatch, ArenasReset, Batch, Event, combine
from bridge.protocol.ledger.agent_table import AgentTable
from bridge.protocol.ledger.arena_table import ArenaTable
from bridge.protocol.ledger.episode_table import EpisodeTable
from bridge.protocol.rows import AgentRows, AnyRows, ArenaRows
from bridge.protocol.tensors import BOOL, Array, any_ending, any_true
from bridge.protocol.validity import find_fault


class PlannedAgents:
    """Applies the ticks of a simulator that has one behavior and no arenas."""

    def __init__(self, table: AgentTable) -> None:
        self._table = table
        self._leaves = table.spec.observations.leaves
        self._capacity = table.spec.capacity
        self._all_running = bytes(self._capacity)
        self._nobody = constant(np.zeros(self._capacity, BOOL))
        self._everybody = constant(np.ones(self._capacity, BOOL))

    def apply(self, events: list[Event]) -> list[AnyRows] | None:
        """The tick's rows. None, with nothing changed, if it needs the general rules."""
        match events:
            case [Batch() as batch] if self._table.episodes.steady:
                return [self._record(batch, None, None)] if self._is_full(batch) else None
            case [Batch() as batch]:
                finals = None
                restarted = None
            case [AgentsReset() as reset, Batch() as batch] if reset.rewards is None:
                finals = None
                restarted = reset.ids
            case [Batch() as finals, AgentsReset() as reset, Batch() as batch] if reset.rewards is None:
                restarted = reset.ids
            case _:
                return None
        if not (self._is_full(batch) and self._is_lawful(finals, restarted, batch)):
            return None
        return self._record_with_resets(finals, restarted, batch, None)

    # Looking

    def _is_full(self, batch: Batch) -> bool:
        """Whether every slot has a row, in order, that asks unless it is final, and holds only valid values."""
        if batch.ids is not None or batch.deciding is not None or batch.actions:
            return False
        return len(batch.rewards) == self._capacity and not find_fault(
            batch.rewards, self._leaves, batch.observations, ""
        )

    def _is_lawful(self, finals: Batch | None, restarted: Array | None, batch: Batch) -> bool:
        """Whether exactly the episodes that have ended are reset, and each that must end has a final row."""
        episodes = self._table.episodes
        if finals is None:
            is_lawful = _are_exactly_ended(self._table, restarted)
        else:
            is_lawful = restarted is not None and _are_exactly_ended(self._table, None) and self._end(finals, restarted)
        if not is_lawful or episodes.imposed.tobytes() == self._all_running:
            return is_lawful
        ended = batch.completions.astype(BOOL)
        if finals is not None:
            ended[restarted] = True
        # What a step imposes is a truncation, which changes no other ending.
        return not any_true(episodes.imposed.astype(BOOL) > ended)

    def _end(self, finals: Batch, ids: Array) -> bool:
        """Whether these are valid final rows of exactly these agents."""
        own_ids = self._table.episodes.every_id[: len(finals.rewards)] if finals.ids is None else finals.ids
        if own_ids.tobytes() != ids.tobytes() or finals.deciding is not None or finals.actions or not len(ids):
            return False
        return 0 not in finals.completions.tobytes() and not find_fault(
            finals.rewards, self._leaves, finals.observations, ""
        )

    # Recording

    def _record_with_resets(
        self, finals: Batch | None, restarted: Array | None, batch: Batch, team_rewards: Array | None
    ) -> list[AnyRows]:
        """`team_rewards` has a row for every slot, and belongs to the episodes before the reset."""
        found: list[AnyRows] = []
        first = self._table.episodes.unseen.copy()
        if restarted is not None:
            if finals is not None:
                found.append(self._record_finals(finals, restarted, team_rewards))
            if team_rewards is not None:
                team_rewards[restarted] = 0
            first[restarted] = True
            self._table.restart_ended(restarted)
        found.append(self._record(batch, first, team_rewards))
        return found

    def _record_finals(self, finals: Batch, ids: Array, every_team_reward: Array | None) -> AgentRows:
        table = self._table
        team_rewards = None if every_team_reward is None else every_team_reward[ids]
        table.returns[ids] += finals.rewards if team_rewards is None else finals.rewards + team_rewards
        return AgentRows(
            ids,
            finals.observations,
            finals.completions,
            table.episodes.unseen[ids],
            finals.info,
            table.totals(ids),
            table.spec,
            finals.rewards,
            team_rewards,
            self._nobody[: len(ids)],
            finals.masks,
            [],
            len(ids) == self._capacity,
        )

    def _record(self, batch: Batch, first: Array | None, team_rewards: Array | None) -> AgentRows:
        table = self._table
        episodes = table.episodes
        table.returns += batch.rewards if team_rewards is None else batch.rewards + team_rewards
        for place, column in enumerate(batch.observations):
            table.columns[place][...] = column
        if batch.completions.tobytes() == self._all_running:
            episodes.record_all(None)
            totals = None
            asking = self._everybody
        else:
            episodes.record_all(batch.completions)
            totals = table.totals(EVERY_SLOT)
            asking = episodes.asking.copy()
        rows = AgentRows(
            episodes.every_id,
            batch.observations,
            batch.completions,
            self._nobody if first is None else first,
            batch.info,
            totals,
            table.spec,
            batch.rewards,
            team_rewards,
            asking,
            batch.masks,
            [],
            True,
        )
        if batch.masks:
            table.keep_masks(EVERY_SLOT, rows)
        return rows


class PlannedArenas(PlannedAgents):
    """Applies the ticks of a simulator that has one behavior, all of whose slots are in arenas."""

    def __init__(self, table: AgentTable, arenas: ArenaTable) -> None:
        super().__init__(table)
        self._arenas = arenas
        self._state_leaves = () if arenas.spec.states is None else arenas.spec.states.leaves
        self._every_arena = arenas.episodes.every_id.tobytes()
        self._no_team_rewards = table.pending_team_rewards.tobytes()

    def apply(self, events: list[Event]) -> list[AnyRows] | None:
        """The tick's rows. None, with nothing changed, if it needs the general rules."""
        finals = None
        reset = None
        firsts = None
        match events:
            case [ArenaBatch() as moved, Batch() as batch]:
                pass
            case [ArenaBatch() as moved, ArenasReset() as reset, ArenaBatch() as firsts, Batch() as batch]:
                pass
            case [
                ArenaBatch() as moved,
                Batch() as finals,
                ArenasReset() as reset,
                ArenaBatch() as firsts,
                Batch() as batch,
            ]:
                pass
            case _:
                return None
        members = None if reset is None else self._table.members(reset.ids)
        if not (
            self._is_full(batch)
            and self._is_lawful(finals, members, batch)
            and self._are_lawful_arenas(
                moved, None if reset is None else reset.ids, firsts, restarts=finals is not None
            )
            and self._end_members(moved, finals, batch)
        ):
            return None
        found: list[AnyRows] = [self._record_arenas(moved)]
        team_rewards = moved.team_rewards
        if len(moved.ids) < len(self._arenas.returns):
            team_rewards = np.zeros(self._arenas.returns.shape)
            team_rewards[moved.ids] = moved.team_rewards
        shares = team_rewards.take(self._table.teams, 1).ravel()
        *final_rows, rows = self._record_with_resets(finals, members, batch, shares)
        found += final_rows
        if firsts is not None:
            self._arenas.begin(firsts.ids)
            found.append(self._record_arenas(firsts))
        found.append(rows)
        return found

    def _are_lawful_arenas(
        self, moved: ArenaBatch, reset: Array | None, firsts: ArenaBatch | None, *, restarts: bool
    ) -> bool:
        """Whether each live arena has a valid row, and exactly the ended ones begin again, with nothing earned."""
        arenas = self._arenas
        episodes = arenas.episodes
        if any_true(arenas.spoiled) or self._table.pending_team_rewards.tobytes() != self._no_team_rewards:
            return False
        live = self._every_arena if episodes.steady else episodes.live.nonzero()[0].tobytes()
        if moved.ids.tobytes() != live or find_fault(moved.team_rewards, self._state_leaves, moved.states, ""):
            return False
        if not episodes.steady and any_true(episodes.imposed[moved.ids].astype(BOOL) > moved.completions.astype(BOOL)):
            return False
        if reset is None or firsts is None:
            return live == self._every_arena
        if restarts:
            is_ended = live == self._every_arena and moved.completions.nonzero()[0].tobytes() == reset.tobytes()
        else:
            is_ended = _are_exactly_ended(arenas, reset)
        return (
            is_ended
            and firsts.ids.tobytes() == reset.tobytes()
            and not any_ending(firsts.completions)
            and not any(firsts.team_rewards.tobytes())
            and not find_fault(firsts.team_rewards, self._state_leaves, firsts.states, "")
        )

    def _end_members(self, moved: ArenaBatch, finals: Batch | None, batch: Batch) -> bool:
        """Whether every member's row already has the ending that its arena's would give it."""
        if not any_ending(moved.completions):
            return True
        ending = moved.completions.nonzero()[0]
        members = self._table.members(moved.ids[ending])
        own = batch.completions[members] if finals is None else finals.completions
        imposed = moved.completions[ending].repeat(self._table.seats)
        return combine(own, imposed).tobytes() == own.tobytes()

    def _record_arenas(self, batch: ArenaBatch) -> ArenaRows:
        arenas = self._arenas
        episodes = arenas.episodes
        index: Index = EVERY_SLOT if len(batch.ids) == episodes.capacity else batch.ids
        arenas.returns[index] += batch.team_rewards
        for place, column in enumerate(batch.states):
            arenas.columns[place][index] = column
        has_ending = any_ending(batch.completions)
        rows = ArenaRows(
            batch.ids,
            batch.states,
            batch.completions,
            episodes.unseen[batch.ids],
            batch.info,
            arenas.totals(index) if has_ending else None,
            arenas.spec,
            batch.team_rewards,
        )
        if has_ending or not episodes.steady:
            episodes.record(index, batch.completions.astype(BOOL) if has_ending else None, None)
            episodes.asking.fill(False)
        return rows


def plan_for(agents: list[AgentTable], arenas: ArenaTable | None) -> PlannedAgents | None:
    """The planned path through these tables, if they can have one."""
    if len(agents) > 1:
        return None
    if arenas is None:
        return PlannedAgents(agents[0])
    return PlannedArenas(agents[0], arenas) if agents[0].seated == agents[0].spec.capacity else None


def _are_exactly_ended(table: EpisodeTable, ids: Array | None) -> bool:
    """Whether every slot is filled, and all but these are in an episode."""
    episodes = table.episodes
    if ids is None:
        return False not in episodes.live.tobytes()
    if False in episodes.present.tobytes() or True in episodes.live[ids].tobytes():
        return False
    return episodes.live.tobytes().count(False) == len(ids)
