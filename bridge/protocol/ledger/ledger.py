"""The ledger: every lifecycle rule of the protocol, applied to one simulator's commands and ticks."""

import warnings
from collections.abc import Iterator

import numpy as np

from bridge.advice import setting
from bridge.errors import ProtocolError, Rule
from bridge.protocol.commands import Reset, Step, Targets
from bridge.protocol.events import (
    AgentsAdded,
    AgentsRemoved,
    AgentsReset,
    ArenaBatch,
    ArenasReset,
    Batch,
    Event,
    Tick,
)
from bridge.protocol.info_keys import BRIDGE_END_REASON, END_REASON
from bridge.protocol.ledger.agent_table import AgentTable
from bridge.protocol.ledger.arena_table import ArenaTable
from bridge.protocol.ledger.episode_table import EpisodeTable, Rules
from bridge.protocol.rows import AgentRows, AnyRows, EndReason
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array, all_true, any_true, but_not

# Turns may take no time, so a few steps without any mean nothing.
_TIMELESS_STEPS = 20


class Ledger:
    """Follows one simulator. Show it each `reset` and `step` before it is sent, then `apply` the tick.

    After a ProtocolError, only a reset of everything makes it sound again.
    """

    def __init__(self, spec: SimulatorSpec, rules: Rules) -> None:
        self.spec = spec
        self.agents = [AgentTable(behavior, spec.arenas, rules) for behavior in spec.behaviors]
        self.arenas = None if spec.arenas is None else ArenaTable(spec.arenas, rules)
        self._tables: list[EpisodeTable] = [*self.agents] if self.arenas is None else [*self.agents, self.arenas]
        self._seated = [table for table in self.agents if table.seats]
        self._has_limit = rules.max_steps is not None or rules.max_seconds is not None
        self._tolerates_invalid = rules.on_invalid == "truncate"
        self._step_seconds = spec.step_duration
        self._guesses_step_seconds = rules.max_seconds is not None and not spec.step_duration
        self.rules = rules
        self.is_stepping = False
        """Whether the latest command was a step."""
        self._timeless_steps = None if rules.max_seconds is None else 0
        # During a reset of some agents: for each behavior, the others, for whom no time may pass.
        self._frozen: list[Array] | None = None

    @property
    def invalid_values(self) -> int:
        """How many rows held an invalid value and were truncated for it."""
        return sum(table.invalid_values for table in self._tables)

    def may_truncate(self) -> bool:
        """Whether `step` might add truncations to the next command."""
        if self._has_limit or (self._tolerates_invalid and self.arenas is not None):
            return True
        for table in self._tables:  # noqa: SIM110 (a generator would cost more than the loop)
            if not table.episodes.steady and any_true(table.ended_by_server):
                return True
        return False

    # Commands

    def reset(self, command: Reset) -> None:
        """Abandon the episodes that a reset names, or forget them all."""
        self.is_stepping = False
        self._frozen = None
        if not command.everything:
            self._expect_resets(command.targets)
            self._frozen = [table.episodes.live.copy() for table in self.agents]
            return
        for table in self._tables:
            table.clear()
        if self.arenas is not None:
            self.arenas.begin(self.arenas.episodes.every_id)

    def step(self, command: Step) -> None:
        """Close every request, and add to `command.truncate` whatever must end with this step."""
        self.is_stepping = True
        self._frozen = None
        if command.reset:
            self._expect_resets(command.reset)
        if self.arenas is not None:
            self._count_arena_steps(self.arenas)
        for table in self.agents:
            table.episodes.answer()
        if command.truncate or self.may_truncate():
            command.truncate = self._truncate(command.truncate or Targets())

    def park(self, targets: Targets) -> None:
        """Abandon episodes with no ending, and keep autoreset away from them."""
        for table, ids in self._resolve(targets):
            table.abandon(ids)
            table.parked[ids] = True
        self._abandon_members(targets)

    def add_ended(self, targets: Targets) -> None:
        """Add what autoreset resets: each ended arena, and each ended agent on its own."""
        for index, table in enumerate(self.agents):
            if not table.episodes.steady and table.seated < table.episodes.capacity:
                ended = table.awaiting_reset()
                targets.add_agents(index, ended[ended >= table.seated] if table.seated else ended)
        if self.arenas is not None and not self.arenas.episodes.steady:
            targets.add_arenas(self.arenas.awaiting_reset())

    def answerable(self, behavior: int, reset: Targets | None) -> Array:
        """The ids that need an action in a step that also resets `reset`."""
        table = self.agents[behavior]
        if not reset:
            return table.episodes.requests()
        asking = table.episodes.asking.copy()
        if behavior in reset.agents:
            asking[reset.agents[behavior].ids] = False
        if reset.arenas is not None:
            asking[table.members(reset.arenas.ids)] = False
        return asking.nonzero()[0]

    def _resolve(self, targets: Targets) -> Iterator[tuple[EpisodeTable, Array]]:
        for behavior, chosen in targets.agents.items():
            yield self.agents[behavior], chosen.ids
        if targets.arenas is not None and self.arenas is not None:
            yield self.arenas, targets.arenas.ids

    def _expect_resets(self, targets: Targets) -> None:
        for table, ids in self._resolve(targets):
            table.expect_reset(ids)
        self._abandon_members(targets)

    def _abandon_members(self, targets: Targets) -> None:
        if targets.arenas is not None:
            for table in self._seated:
                table.abandon(table.members(targets.arenas.ids))

    def _count_arena_steps(self, arenas: ArenaTable) -> None:
        """An arena takes a step when a member does. Once all have gone, every tick is one, or no limit would come."""
        if all_true(self._seated[0].episodes.asking):
            arenas.episodes.asking.fill(True)
            arenas.episodes.answer()
            arenas.had_member.fill(True)
            return
        has_member = np.zeros_like(arenas.had_member)
        for table in self._seated:
            arenas.episodes.asking |= table.any_in_each_arena(table.episodes.asking)
            has_member |= table.any_in_each_arena(table.episodes.live)
        is_deserted = but_not(arenas.had_member & arenas.episodes.live, has_member)
        arenas.episodes.asking |= is_deserted
        arenas.had_member |= has_member
        arenas.episodes.answer()

    def _warn_if_timeless(self, steps: int) -> None:
        self._timeless_steps = None if self._step_seconds else steps + 1
        if self._timeless_steps == _TIMELESS_STEPS:
            limit = setting("max_episode_seconds")
            warnings.warn(f"{limit} does nothing, because the simulator reports no time", stacklevel=1)

    def _truncate(self, targets: Targets) -> Targets:
        if self._timeless_steps is not None:
            self._warn_if_timeless(self._timeless_steps)
        for index, table in enumerate(self.agents):
            ids = table.at_limit(self._step_seconds) if self._has_limit else None
            if ids is not None:
                # A member's limit is its arena's.
                targets.add_agents(index, ids[ids >= table.seated])
            if not table.episodes.steady and any_true(table.ended_by_server):
                targets.add_agents(index, self._outside_ended_arenas(table, table.needs_truncate()))
        if self.arenas is not None:
            ids = self.arenas.at_limit(self._step_seconds)
            if ids is not None:
                targets.add_arenas(ids)
            targets.add_arenas((self.arenas.spoiled & self.arenas.episodes.live).nonzero()[0])
            targets.add_arenas(self.arenas.needs_truncate())
        for any_table, ids in self._resolve(targets):
            any_table.episodes.impose(ids)
        return targets

    def _outside_ended_arenas(self, table: AgentTable, ids: Array) -> Array:
        """Leave out the members whose arena's own reset or truncation reaches them."""
        if self.arenas is None or not table.seats:
            return ids
        is_covered = ids < table.seated
        is_covered[is_covered] = self.arenas.ended_by_server[ids[is_covered] // table.seats]
        return ids[~is_covered]

    # Ticks

    def apply(self, tick: Tick) -> list[AnyRows]:
        """The tick's rows, in order, with each ending exactly once."""
        # In a reset of everything, time is for settling, and belongs to no episode.
        if tick.elapsed and (self.is_stepping or self._frozen is not None):
            for table in self._tables:
                table.episodes.pass_time(tick.elapsed)
            if self._guesses_step_seconds and self.is_stepping:
                self._guess_step_seconds(tick)
        found: list[AnyRows] = []
        for event in tick.events:
            if type(event) is not Batch:
                found += filter(None, self._apply(event))
                continue
            rows = self._batch(event)
            if rows is not None:
                found.append(rows)
        if self.arenas is not None:
            self._check_arenas(self.arenas, self.arenas.episodes.every_id)
            self._check_truncated(self.arenas)
        for table in self._tables:
            table.check_resets_done()
        if self.spec.action_timeout is not None:
            for timed_rows in found:
                _read_expiries(timed_rows)
        return found

    def _guess_step_seconds(self, tick: Tick) -> None:
        """The next step will take as long as this one, unless settling after a reset made this one longer."""
        may_have_settled = any(isinstance(event, AgentsReset | ArenasReset) for event in tick.events)
        known = self._step_seconds
        self._step_seconds = min(tick.elapsed, known) if may_have_settled and known else tick.elapsed

    def lose(self) -> list[AnyRows]:
        """The simulator is gone: truncate every episode on its last observation."""
        found: list[AnyRows | None] = []
        if self.arenas is not None:
            found.append(self.arenas.cut(self.arenas.episodes.every_id, EndReason.SIMULATOR_LOST))
        for agents in self.agents:
            # No row will come for a limit to end, and the rows must say what really happened.
            agents.episodes.imposed.fill(0)
            found.append(agents.cut(agents.episodes.every_id, EndReason.SIMULATOR_LOST))
        for table in self._tables:
            table.clear()
        return [rows for rows in found if rows]

    def _batch(self, batch: Batch) -> AgentRows | None:
        table = self.agents[batch.behavior]
        rows = table.record(batch)
        if self._frozen is not None and rows:
            moved = rows.ids[self._frozen[batch.behavior][rows.ids] & ~rows.first]
            if moved.size:
                raise ProtocolError(
                    f"{table.name(moved[0])} has a row in answer to a reset of other agents", rule=Rule.PARTIAL_RESET
                )
        if self._tolerates_invalid and table.seats and rows:
            self._spoil_arenas(table, rows)
        return rows

    def _apply(self, event: Event) -> Iterator[AnyRows | None]:
        match event:
            case AgentsReset():
                yield self.agents[event.behavior].restart(event.ids, event.rewards)
                self._hold_latecomers(self.agents[event.behavior], event.ids)
            case AgentsAdded():
                self.agents[event.behavior].add(event.ids)
                self._hold_latecomers(self.agents[event.behavior], event.ids)
            case AgentsRemoved():
                yield self.agents[event.behavior].remove(event)
            case ArenasReset(ids) if self.arenas is not None:
                yield from self._restart_arenas(self.arenas, ids)
            case ArenaBatch() if self.arenas is not None:
                yield from self._arena_batch(self.arenas, event)

    def _hold_latecomers(self, table: AgentTable, ids: Array) -> None:
        """Agents that join an arena that is over wait for its reset."""
        if self.arenas is not None and table.seats:
            seated = ids[ids < table.seated]
            table.abandon(seated[~self.arenas.episodes.live[seated // table.seats]])

    def _restart_arenas(self, arenas: ArenaTable, ids: Array) -> Iterator[AnyRows | None]:
        self._check_arenas(arenas, ids)
        yield arenas.cut(ids, EndReason.RESET_BY_SIMULATOR)
        arenas.begin(ids)
        for table in self._seated:
            members = table.members(ids)
            yield table.restart(members[table.episodes.present[members]])

    def _arena_batch(self, arenas: ArenaTable, batch: ArenaBatch) -> Iterator[AnyRows | None]:
        rows, invalid = arenas.record(batch)
        yield rows
        for table in self._seated:
            table.share(rows.ids, rows.team_rewards)
            if rows.totals is None:
                continue
            # The simulator does not know that an invalid value ended these, so it sends no final rows for them.
            spoiled = table.members(rows.ids[invalid])
            table.ended_by_server[spoiled] |= table.episodes.live[spoiled]
            yield table.cut(spoiled, EndReason.INVALID_VALUE)
            # An arena's ending is that of its members' next rows.
            ended = rows.ended
            table.episodes.impose(table.members(rows.ids[ended]), rows.completions[ended].repeat(table.seats))

    def _spoil_arenas(self, table: AgentTable, rows: AgentRows) -> None:
        """A member's invalid value ends the episode that it shares, with the next step."""
        if self.arenas is not None and rows.end_reasons is not None:
            ids = rows.ids[rows.ended_for(EndReason.INVALID_VALUE)]
            self.arenas.spoiled[ids[ids < table.seated] // table.seats] = True

    def _check_arenas(self, arenas: ArenaTable, ids: Array) -> None:
        """An arena that is over may have no live member."""
        over = ids[~arenas.episodes.live[ids]]
        if not over.size:
            return
        for table in self._seated:
            members = table.members(over)
            left = members[table.episodes.live[members]]
            if left.size:
                raise ProtocolError(
                    f"arena {left[0] // table.seats} ended, but {table.name(left[0])} has no final row "
                    "after the arena's own row",
                    rule=Rule.ARENA_ENDING,
                )
            # The simulator knows that the members of an arena that it ended have ended.
            table.ended_by_server[table.members(over[~arenas.ended_by_server[over]])] = False

    def _check_truncated(self, arenas: ArenaTable) -> None:
        """Unlike an agent, an arena must end in the very tick that answers its truncation."""
        if np.count_nonzero(arenas.episodes.imposed):
            name = arenas.name(int(arenas.episodes.imposed.argmax()))
            raise ProtocolError(
                f"the command asked to truncate {name}, and the tick has no row for it", rule=Rule.TRUNCATION
            )


def _read_expiries(rows: AnyRows) -> None:
    """Only a real-time simulator knows that an action expired, and the protocol has it say so in an info column."""
    for key in (END_REASON, BRIDGE_END_REASON):
        column = rows.info_columns.get((key,))
        if column is not None and column.values.dtype.hasobject:
            expired = [isinstance(value, str) and value == EndReason.ACTION_EXPIRED for value in column.values]
            is_said = True if column.present is None else column.present
            rows.give_reason(EndReason.ACTION_EXPIRED, rows.ended & is_said & expired)
