"""Turns a fleet's updates, and the decisions taken between them, into transitions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Snapshot, Update
from bridge.protocol.actions import action_columns
from bridge.protocol.events import Completion, is_terminated, take_rows
from bridge.protocol.rows import AgentRows
from bridge.protocol.tensors import Array
from bridge.rollout.arena_tracker import ArenaChanges, ArenaTracker
from bridge.rollout.decision_log import AgentOutcomes, ArenaOutcomes, DecisionLog
from bridge.rollout.late_credit import Held, LateCredit
from bridge.rollout.loss import is_made_up
from bridge.rollout.seating import ALONE, seating
from bridge.rollout.tables import grown, take_table
from bridge.rollout.transitions import Decisions, Transitions

_NONE = -1
"""In place of a decision's number."""


class _Slots:
    """The episode in each slot."""

    def __init__(self) -> None:
        self.lives = np.zeros(0, np.int64)
        # The decision that waits for its outcome: its number or _NONE, its step in the agent's episode, the
        # simulator's count of steps when it was taken, and what has been earned since.
        self.open = np.zeros(0, np.int64)
        self.steps = np.zeros(0, np.int64)
        self.decided_at = np.zeros(0, np.int64)
        self.rewards = np.zeros(0)
        self.team_rewards = np.zeros(0)
        # All that the episode has earned. It is read only at the first decision.
        self.returns = np.zeros(0)

    def grow(self, count: int) -> None:
        for name, column in vars(self).items():
            setattr(self, name, grown(column, count, _NONE if name in ("lives", "open") else 0))


class TransitionBuilder:
    """Pairs each decision of one behavior's agents with its outcome.

    Call `add` with every update, before the next `send`, and `decide` with the actions to learn from.

    Args:
        fleet: It may have any autoreset mode, and simulators may join it later.
        behavior: The kind of agent, if there are several.
        credit_after_death: Hold the last decision of an agent that terminates while its arena goes on, and
            give it the team's rewards until the arena ends, as `late_rewards`.
        discount: A late reward that comes d ticks after the death counts `discount ** d` times.
        max_late_ticks: Hold a dead agent's decision for at most this many ticks, as in arenas that never end.
        keep_lost: Give out the decisions whose outcome was lost too, with `lost` true. The default drops them.
    """

    def __init__(
        self,
        fleet: Fleet,
        behavior: str | None = None,
        *,
        credit_after_death: bool = False,
        discount: float = 1.0,
        max_late_ticks: int | None = None,
        keep_lost: bool = False,
    ) -> None:
        if not 0 <= discount <= 1:
            raise UsageError(f"discount must be from 0 to 1, not {discount}")
        if max_late_ticks is not None and max_late_ticks < 0:
            raise UsageError(f"max_late_ticks must not be negative, but is {max_late_ticks}")
        self.behavior = fleet.spec.behavior(behavior)
        self.lost_decisions = 0
        """How many decisions had no outcome, because a simulator was lost or sent an invalid value."""
        self.false_starts = 0
        """How many episodes ended before their first decision, and so gave no transition."""
        self._fleet = fleet
        self._credits_the_dead = credit_after_death
        self._max_late_ticks = np.inf if max_late_ticks is None else max_late_ticks
        self._keeps_lost = keep_lost
        self._seating = seating(fleet, self.behavior.name)
        self._arenas = ArenaTracker(fleet)
        self._late = LateCredit(discount)
        self._life_count = 0
        # Each simulator's count of steps at its latest update.
        self._now = np.zeros(0, np.int64)
        self._slots = _Slots()
        self._grow()
        self._log = self._empty_log()

    def _empty_log(self) -> DecisionLog:
        nobody = self._fleet.requests(self.behavior.name, [])
        return DecisionLog(
            self._decisions(nobody, self.behavior.actions.zeros(0), {}),
            self._running_outcomes(nobody),
            self._arena_outcomes(Held.none(), self._arenas.unchanged()),
        )

    def _grow(self) -> None:
        """Make room for simulators that have joined."""
        if len(self._now) < len(self._fleet.simulators):
            self._now = grown(self._now, len(self._fleet.simulators))
            self._seating = seating(self._fleet, self.behavior.name)
            self._slots.grow(len(self._seating))
            self._arenas.grow()

    def __len__(self) -> int:
        """How many transitions `take` would give now."""
        return self._log.finished

    def states(self, ids: Array) -> list[Array]:
        """The state of each of these agents' arenas, as one array for each leaf; zeros for an agent on its own."""
        return self._arenas.states_of(self._seating.arenas[ids])

    # Decisions

    def decide(self, requests: Snapshot, actions: Any, extras: Mapping[str, Any] | None = None) -> None:
        """Note the actions that are about to be sent. Everything is copied.

        Args:
            requests: The fleet's requests, or some of them. The other agents give no transitions.
            actions: A batch of the action space, with a row for each request.
            extras: Arrays with a row for each request, such as log-probabilities. Give the same names each time.
        """
        if requests.behavior.name != self.behavior.name:
            raise UsageError(f"this builder is for {self.behavior.name!r}, not {requests.behavior.name!r}")
        if not len(requests):
            return
        self._require_every_update(requests)
        chosen = [column.copy() for column in action_columns(self.behavior.actions, actions)]
        if len(chosen[0]) != len(requests):
            raise UsageError(f"there are {len(chosen[0])} actions for {len(requests)} requests")
        own_columns = {name: np.array(column) for name, column in (extras or {}).items()}
        numbers = self._log.add(self._decisions(requests, chosen, own_columns))
        # A second decision for one request, as after an action that was refused, replaces the first.
        self._drop_open(requests.ids)
        slots = self._slots
        slots.open[requests.ids] = numbers
        slots.steps[requests.ids] = requests.steps
        slots.decided_at[requests.ids] = self._clock(requests.ids)
        slots.rewards[requests.ids] = 0
        slots.team_rewards[requests.ids] = 0

    def _require_every_update(self, requests: Snapshot) -> None:
        """An update that was missed would put its rewards nowhere."""
        ids = requests.ids
        if ids.max() < len(self._seating) and self._slots.lives[ids].min() != _NONE:
            simulators = self._fleet.simulators
            owners = np.unique(self._seating.simulators[ids]).tolist()
            if all(simulators[index].steps == self._now[index] for index in owners):
                return
        raise UsageError("the builder has missed an update: give `add` each one, from the reset on, before `decide`")

    def _decisions(self, requests: Snapshot, actions: list[Array], extras: dict[str, Array]) -> Decisions:
        ids = requests.ids.copy()
        arenas = self._seating.arenas[ids]
        return Decisions(
            behavior=self.behavior,
            state_layout=self._arenas.layout,
            ids=ids,
            arenas=arenas,
            teams=self._seating.teams[ids],
            seats=self._seating.seats[ids],
            lives=self._slots.lives[ids],
            arena_episodes=self._arenas.episodes[arenas],
            steps=requests.steps.copy(),
            columns=[column.copy() for column in requests.columns],
            mask_columns=[column.copy() for column in requests.mask_columns],
            action_columns=actions,
            state_columns=self._arenas.states_of(arenas),
            extras=extras,
            earlier_rewards=np.where(requests.steps == 0, self._slots.returns[ids], 0.0),
        )

    def _drop_open(self, ids: Array) -> None:
        numbers = self._slots.open[ids]
        is_open = numbers != _NONE
        if is_open.any():
            self._log.drop(numbers[is_open])
            self._slots.open[ids] = _NONE

    def _clock(self, ids: Array) -> Array:
        """For each of these slots, its simulator's count of steps."""
        return np.asarray(self._now[self._seating.simulators[ids]])

    # Outcomes

    def add(self, update: Update) -> None:
        """Take in what `reset`, `reset_only`, `recv` or `step` has just returned."""
        self._grow()
        for index in (*update.simulators, *update.lost):
            self._now[index] = self._fleet.simulators[index].steps
        changes = self._arenas.follow(update)
        # Before any row, because the rows are of the episodes that took these arenas' places.
        self._release(changes.was_dropped[self._late.held.arenas], changes)
        closed = []
        # Which arenas have had their final row, up to the block at hand. Later rows are of their next episodes.
        has_ended = np.zeros(len(changes.completions), np.bool_)
        for rows in update.events:
            if not isinstance(rows, AgentRows):
                self._late.credit(rows, has_ended, int(self._now[rows.simulator]))
                has_ended[rows.ids] |= rows.ended
            elif rows.behavior.name == self.behavior.name:
                self._add_agents(rows)
                if rows.totals is not None:
                    closed.append(self._close_endings(rows, has_ended))
        closed.append(self._close_askers(update))
        for some in closed:
            self._log.note_arenas(self._arena_outcomes(some, changes))
        held = self._late.held
        is_due = self._clock(held.slots) - held.died_at >= self._max_late_ticks
        self._release(is_due | (changes.completions[held.arenas] != Completion.RUNNING), changes)

    def _add_agents(self, rows: AgentRows) -> None:
        slots = self._slots
        if rows.first.any():
            born = rows.ids[rows.first]
            # An episode that the fleet's user reset or parked has had no final row.
            self._drop_open(born)
            slots.lives[born] = np.arange(self._life_count, self._life_count + len(born))
            self._life_count += len(born)
            slots.returns[born] = 0
        slots.returns[rows.ids] += rows.total_rewards
        slots.rewards[rows.ids] += rows.rewards
        if rows.team_rewards is not None:
            slots.team_rewards[rows.ids] += rows.team_rewards

    def _close_endings(self, rows: AgentRows, has_ended: Array) -> Held:
        """Close the decisions whose episodes these rows end. Returns those that need not be held."""
        assert rows.totals is not None
        self.false_starts += int(np.count_nonzero(rows.ended & (rows.totals.steps == 0)))
        is_closing = rows.ended & (self._slots.open[rows.ids] != _NONE)
        is_lost = is_made_up(rows)
        self.lost_decisions += int(np.count_nonzero(is_closing & is_lost))
        if not self._keeps_lost:
            self._drop_open(rows.ids[is_lost])
            is_closing &= ~is_lost
        chosen = np.flatnonzero(is_closing)
        ids = rows.ids[chosen]
        outcomes = self._agent_outcomes(ids, take_rows(rows.columns, chosen), take_rows(rows.mask_columns, chosen))
        outcomes.completions = rows.completions[chosen]
        outcomes.lost = is_lost[chosen]
        if rows.end_reasons is not None:
            outcomes.end_reasons = rows.end_reasons[chosen]
        closed = self._close(ids, outcomes)
        if not self._credits_the_dead:
            return closed
        # A truncated agent is valued by its last observation, which already counts what its team will earn.
        is_dead = is_terminated(outcomes.completions) & (closed.arenas != ALONE) & ~has_ended[closed.arenas]
        self._late.hold(take_table(closed, is_dead))
        return take_table(closed, ~is_dead)

    def _close_askers(self, update: Update) -> Held:
        """Close the decisions of agents that ask again. Rows cannot say so: a later event may cancel a request."""
        requests = self._fleet.requests(self.behavior.name, update.simulators)
        is_open = self._slots.open[requests.ids] != _NONE
        # After a `reset_only`, the other agents still ask what they asked before.
        is_answered = requests.steps > self._slots.steps[requests.ids]
        is_closing = is_open & is_answered
        if not is_closing.all():
            requests = requests.take(np.flatnonzero(is_closing))
        return self._close(requests.ids, self._running_outcomes(requests))

    def _running_outcomes(self, requests: Snapshot) -> AgentOutcomes:
        return self._agent_outcomes(requests.ids, requests.columns, requests.mask_columns)

    def _agent_outcomes(self, ids: Array, columns: list[Array], masks: list[Array]) -> AgentOutcomes:
        slots = self._slots
        return AgentOutcomes(
            numbers=slots.open[ids],
            rewards=slots.rewards[ids],
            team_rewards=slots.team_rewards[ids],
            ticks=self._clock(ids) - slots.decided_at[ids],
            completions=np.zeros(len(ids), np.uint8),
            end_reasons=np.full(len(ids), None),
            lost=np.zeros(len(ids), np.bool_),
            next_columns=columns,
            next_mask_columns=masks,
        )

    def _close(self, ids: Array, outcomes: AgentOutcomes) -> Held:
        self._log.note_agents(outcomes)
        self._slots.open[ids] = _NONE
        arenas = self._seating.arenas[ids]
        teams = self._seating.teams[ids]
        return Held(outcomes.numbers, ids, arenas, teams, self._clock(ids), self._clock(ids), np.zeros(len(ids)))

    def _release(self, flags: Array, changes: ArenaChanges) -> None:
        if flags.any():
            self._log.note_arenas(self._arena_outcomes(self._late.release(flags), changes))

    def _arena_outcomes(self, held: Held, changes: ArenaChanges) -> ArenaOutcomes:
        return ArenaOutcomes(
            numbers=held.numbers,
            next_state_columns=take_rows(changes.states, held.arenas),
            arena_completions=changes.completions[held.arenas],
            late_rewards=held.rewards,
            late_ticks=held.credited_at - held.died_at,
        )

    # Results

    def take(self, *, release_dead: bool = False) -> Transitions:
        """The finished transitions, in the order decided. Each is given out once; open decisions stay.

        Args:
            release_dead: Finish the decisions that `credit_after_death` holds, with what they have earned so far.
        """
        self._release(np.full(len(self._late.held.numbers), release_dead), self._arenas.unchanged())
        return self._log.take()

    def open_decisions(self) -> Decisions:
        """The decisions whose agents have neither asked again nor ended, in the order decided."""
        self._grow()
        episodes = self._fleet.episodes(self.behavior.name)
        is_same_episode = episodes.live & (episodes.steps >= self._slots.steps)
        return self._log.find(self._slots.open[is_same_episode])
