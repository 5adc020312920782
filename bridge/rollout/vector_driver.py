"""Steps a fleet so that every chosen slot gets exactly one result a step, as vector environments need."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from bridge.errors import InvalidActionError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection, check_seeds
from bridge.fleet.update import Update
from bridge.policies.actor import Policy
from bridge.protocol.actions import action_columns
from bridge.protocol.rows import AgentRows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array, any_ending, any_true
from bridge.rollout.background import Background
from bridge.rollout.collector import Collector, Result
from bridge.rollout.stepping import QuietTicks
from bridge.rollout.whole_rows import restarted_result, whole_result

# An episode that ends before its first decision is reset again, but not without end.
_MAX_REVIVALS = 8


class VectorDriver:
    """Drives some slots of one behavior. The behavior's other agents are left idle.

    Arrays inside have a row for each of the behavior's slots in the fleet. Those that go in and out have
    one for each chosen slot.
    """

    def __init__(
        self,
        fleet: Fleet,
        behavior: str,
        chosen: Array,
        policies: Mapping[str, Policy] | None,
        *,
        padding: bool,
    ) -> None:
        self.fleet = fleet
        self.behavior = fleet.spec.behavior(behavior)
        self.count = len(chosen)
        self._name, self._ids, self._padding = behavior, chosen, padding
        self._background = Background(fleet, [behavior], policies)
        self._arena_of = fleet.arena_of(behavior)
        self._mine = np.isin(np.arange(len(self._arena_of)), chosen)
        self._has_surplus = self.count < len(self._mine)
        self._starts = np.array([member.offsets[fleet.spec.behavior_index(behavior)] for member in fleet.members])
        self._same_step = fleet.autoreset_mode is AutoresetMode.SAME_STEP
        self._next_step = fleet.autoreset_mode is AutoresetMode.NEXT_STEP
        self._may_hurry = not (padding or self._has_surplus or fleet.spec.arenas)
        self._collector = Collector(self._arena_of)
        # The slots whose ending the last step delivered, with no new episode yet.
        self._closed = chosen[:0]
        # Those of them in which the simulator began a new episode too early to be delivered.
        self._early = chosen[:0]
        self._is_plain = False

    def reset(self, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> Result:
        after = max((int(seed) + 1 for seed in self._checked(seeds) if seed is not None), default=None)
        others = self.fleet.seeds_from(after, skip=self._name)
        every = Selection({self._name: self._ids, **others.agents}, seeds={self._name: seeds, **others.seeds})
        update = self.fleet.reset(seed=every, options=options)
        self._collector = Collector(self._arena_of)
        self._closed = self._early = self._ids[:0]
        return self._gather(update, self._mine, resetting=True)

    def reset_some(self, mask: Array, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> Result:
        wanted = np.zeros_like(self._mine)
        wanted[self._ids[mask]] = True
        if (left_out := self._with_arena_mates(wanted) > wanted).any():
            raise UsageError(
                f"reset_mask covers only part of arena {self._arena_of[left_out.argmax()]}, which resets as a whole"
            )
        seed_of = dict(zip(self._ids.tolist(), self._checked(seeds), strict=True))
        update = self.fleet.reset_only(self._select(wanted.nonzero()[0], seed_of), options=options)
        self._collector.forget(wanted)
        self._early = self._early[~wanted[self._early]]
        return self._gather(update, wanted, resetting=True)

    def _checked(self, seeds: Sequence[int | None]) -> Sequence[int | None]:
        if len(seeds) != self.count:
            raise UsageError(f"there are {len(seeds)} seeds for {self.count} environments")
        check_seeds(seeds)
        return seeds

    def step(self, actions: Any) -> Result:
        if len(self._closed) and not self._next_step:
            self._require_episodes()
        if self._is_plain and not self._background.behaviors:
            update = self.fleet.step_every_slot(actions)
        else:
            update = self._step({self._name: self._for_every_slot(actions)}, None)
        if self._is_plain and not update.restarted and (result := self._as_it_came(update)) is not None:
            return result
        return self._gather(update, self._mine, resetting=False)

    def _require_episodes(self) -> None:
        """With padding, a step needs only one slot that can still have a row."""
        if not self._padding:
            slot = self._ids.searchsorted(self._closed[0])
            raise UsageError(f"the episode in slot {slot} has ended; call reset first")
        if not self._same_step and (self._awaiting_reset() > self._collector.awaited)[self._ids].all():
            raise UsageError("every episode has ended; call reset first")

    def _awaiting_reset(self) -> Array:
        """For each slot, whether its agent on its own, or its arena, has ended."""
        ended = self.fleet.ended()
        is_ended = np.isin(self._arena_of, ended.arenas)
        is_ended[list(ended.agents.get(self._name, ()))] = True
        return is_ended

    def _for_every_slot(self, actions: Any) -> Any:
        layout = self.behavior.actions
        columns = action_columns(layout, actions)
        # The fleet would take a shorter batch as a row for each request, and give actions to the wrong slots.
        if len(columns[0]) != self.count:
            raise InvalidActionError(f"there are {len(columns[0])} actions for {self.count} environments")
        rows = np.maximum(self._mine.cumsum() - 1, 0) if self._has_surplus else slice(None)
        return layout.nest([column[rows] for column in columns])

    def _step(self, actions: dict[str, Any], simulators: list[int] | None) -> Update:
        fleet, reset = self.fleet, None
        if self._has_surplus and (surplus := (fleet.snapshot(self._name).asking > self._mine)).any():
            fleet.park(Selection({self._name: surplus.nonzero()[0]}))
        if len(self._early) and simulators is None:
            if self._next_step:
                reset = self._select(self._early)
            else:
                fleet.park(self._select(self._early))
        if self._background.behaviors:
            actions.update(self._background.actions(simulators))
        if not (self._next_step or self._same_step):
            reset = self._ended_unnoticed(simulators)
        fleet.send(actions, reset=reset, simulators=simulators)
        if simulators is None and len(self._early):
            self._early = self._early[:0]
        return fleet.recv()

    def _ended_unnoticed(self, simulators: list[int] | None) -> Selection | None:
        """Autoreset is off only for episodes that the learner saw begin. Nobody else would reset the others."""
        if not (self._background.behaviors or any_true(self._mine & self._collector.awaited)):
            return None
        ended, noticed = self.fleet.ended(simulators), self._mine > self._collector.awaited
        own = np.setdiff1d(np.array(ended.agents.get(self._name, ()), np.intp), noticed.nonzero()[0])
        arenas = np.setdiff1d(np.array(ended.arenas, np.intp), self._arena_of[noticed])
        return Selection({**ended.agents, self._name: own}, arenas)

    def _select(self, ids: Array, seed_of: Mapping[int, int | None] | None = None) -> Selection:
        """These slots as what can be reset: those on their own, and the arenas of the others."""
        seed_of, homes = seed_of or {}, self._arena_of[ids]
        arenas, lowest = np.unique(homes[homes >= 0], return_index=True)
        lone, leaders = ids[homes < 0], ids[homes >= 0][lowest]
        lone_seeds, arena_seeds = ([seed_of.get(slot) for slot in some.tolist()] for some in (lone, leaders))
        return Selection({self._name: lone}, arenas, {self._name: lone_seeds}, arena_seeds)

    def _with_arena_mates(self, slots: Array) -> Array:
        if self.fleet.spec.arenas is None:
            return slots
        return slots | (self._mine & np.isin(self._arena_of, self._arena_of[slots & (self._arena_of >= 0)]))

    def _as_it_came(self, update: Update) -> Result | None:
        blocks: list[Any] = update.agents(self._name) if self._background.behaviors else update.events
        if self._same_step:
            return restarted_result(blocks, len(self._starts), self.count)
        if (result := whole_result(blocks, len(self._starts), self.count)) is None:
            return None
        if len(closed := self._closed):
            if np.count_nonzero(result.rewards[closed]) or any_ending(result.completions[closed]):
                return None
            self._collector.open[closed], self._closed = True, closed[:0]
        if any_ending(result.completions):
            self._closed = result.completions.astype(bool).nonzero()[0]
            self._collector.open[self._closed] = False
        return result

    def _gather(self, update: Update, wanted: Array, *, resetting: bool) -> Result:
        collector, quiet_ticks = self._collector, QuietTicks(self.fleet, resetting=resetting)
        while True:
            self._collect(update)
            if resetting or self._same_step or self._next_step:
                self._revive(wanted)
            if not (quiet := self._quiet_simulators(wanted)):
                break
            quiet_ticks.count(f"the behavior {self._name!r} in simulator {quiet[0]}")
            update = self._step({}, quiet)
        ended = wanted & (collector.endings != 0)
        starting = (wanted & collector.asked) > collector.open
        if not self._same_step:
            early = self._too_early(starting, ended)
            starting, self._early = starting > early, np.union1d(self._early, early.nonzero()[0])
        return self._result(wanted, ended, starting, resetting)

    def _collect(self, update: Update) -> None:
        for rows in update.events:
            if not isinstance(rows, AgentRows):
                self._collector.add_arenas(rows)
            elif rows.behavior.name == self._name:
                self._collector.add_agents(rows)

    def _revive(self, wanted: Array) -> None:
        """Reset at once what should have begun an episode in this step, but is waiting for a reset."""
        collector = self._collector
        for _ in range(_MAX_REVIVALS):
            due = wanted > (collector.open | collector.asked)
            if not self._same_step:
                due &= collector.endings == 0
            if not due.any() or any(Capability.PARTIAL_RESET not in m.spec.capabilities for m in self.fleet.members):
                return
            if not len(ids := ((due & self._awaiting_reset()) > self._with_arena_mates(self._mine > due)).nonzero()[0]):
                return
            self._collect(self.fleet.reset_only(self._select(ids)))

    def _quiet_simulators(self, wanted: Array) -> list[int]:
        """Those that must step again before there is anything to hand over."""
        has_result = self._collector.asked
        if self._padding or not self._same_step:
            has_result = has_result | (self._collector.endings != 0)
        has_any = np.logical_or.reduceat(has_result & wanted, self._starts)
        if self._padding and (has_any.any() or wanted is not self._mine):
            return []
        # In a reset of some slots, no time may pass for the others.
        has_others = np.logical_or.reduceat(self._mine > wanted, self._starts)
        return (~(has_any | has_others)).nonzero()[0].tolist()

    def _too_early(self, starting: Array, ended: Array) -> Array:
        """New episodes that came with the old one's ending. They are reset again when their turn comes."""
        early = starting & ended
        if (respawned := (early & (self._arena_of >= 0)) > self._collector.arena_ended).any():
            self.fleet.require_reset("an episode could not be delivered")
            raise UsageError(
                f"{self.behavior.agent_name(int(respawned.argmax()))} ended and began again in one tick while its "
                'arena went on, which only autoreset_mode="same_step", ParallelEnv or Fleet can carry'
            )
        return starting & self._with_arena_mates(early)

    def _result(self, wanted: Array, ended: Array, starting: Array, resetting: bool) -> Result:
        collector = self._collector
        stepped = wanted & collector.asked & collector.open
        # Gymnasium has a place for a first observation only in a reset, or straight after an ending.
        is_expected = np.full(len(wanted), resetting)
        is_expected[self._closed] |= self._next_step
        if self._same_step and not self._padding:
            self._require_rows(wanted > (stepped | starting))
        elif not self._padding:
            self._require_rows(wanted > (stepped | starting | ended))
        result = collector.hand_over(self.fleet.snapshot(self._name), wanted, starting, same_step=self._same_step)
        if self._padding:
            result.active, result.deciding = stepped | ended | (starting & is_expected), stepped | starting
        kept = self._closed[~wanted[self._closed]]
        self._closed = np.union1d(kept, (ended > collector.open).nonzero()[0])
        self._is_plain = self._may_hurry and collector.is_empty and not len(self._early)
        return result.take(self._ids) if self._has_surplus else result

    def _require_rows(self, missing: Array) -> None:
        if missing.any():
            self.fleet.require_reset("some slots had no row")
            slots = missing[self._ids].nonzero()[0].tolist()
            raise UsageError(
                f"the slots {slots!r:.200} of the behavior {self._name!r} have no row in this step, and others do: "
                "their agents are absent, dead, or decide at another rate. Use padding=True, which flags the real "
                'rows in info["active"]; agents=N, if only the first N slots are filled; or ParallelEnv or Fleet'
            )
