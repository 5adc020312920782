"""Steps a fleet so that every chosen slot gets exactly one result a step, as vector environments need.

A simulator does not work that way. One tick may have no row for a slot, or an ending and then the first row of a
new episode. So a reset or a step here has three parts:

1. Send the command. `_tick` adds the policies' actions, and parks the agents that nobody acts for.
2. `_gather` rows in the `Collector`, resetting false starts and stepping on until there is something to hand over.
3. `_hand_over` one row for each slot. What the autoreset mode has no place for yet stays for the next step.

Arrays of flags have one for each of the behavior's slots in the fleet. Actions, seeds and results have a row for
each chosen slot.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from bridge.advice import advice
from bridge.errors import InvalidActionError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection, check_seeds, count_from
from bridge.fleet.update import Update
from bridge.protocol.actions import action_columns
from bridge.protocol.events import take_rows
from bridge.protocol.rows import AgentRows
from bridge.protocol.slot_rows import SlotRows, join_slot_rows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array, any_true
from bridge.rollout.chosen_slots import ChosenSlots
from bridge.rollout.collector import Collector
from bridge.rollout.false_starts import FalseStarts, ended_unseen
from bridge.rollout.idle import IdleSlots
from bridge.rollout.quiet_ticks import QuietTicks
from bridge.rollout.router import PolicyRouter
from bridge.rollout.seating import ALONE
from bridge.rollout.unsupported import UnsupportedTaskError
from bridge.rollout.whole_update import whole_rows

_ALL_ENDED = "every episode has ended; call reset first"


class VectorDriver:
    """Drives the chosen slots of a fleet, under the fleet's autoreset mode.

    Args:
        fleet: It must get no more simulators.
        router: Acts for its own slots. Those that neither it nor the learner has are left idle.
        slots: The learner's.
        padding: Allow results in which some slots have no real row.
    """

    def __init__(self, fleet: Fleet, router: PolicyRouter, slots: ChosenSlots, *, padding: bool) -> None:
        self.fleet = fleet
        self.behavior = slots.behavior
        self.count = len(slots.ids)
        self._name = slots.behavior.name
        self._router = router
        self._slots = slots
        self._padding = padding
        self._same_step = fleet.autoreset_mode is AutoresetMode.SAME_STEP
        self._next_step = fleet.autoreset_mode is AutoresetMode.NEXT_STEP
        self._disabled = fleet.autoreset_mode is AutoresetMode.DISABLED
        self._simulator_count = len(fleet.simulators)

        has_policy = {behavior.name: router.has_policy(behavior.name) for behavior in fleet.spec.behaviors}
        self._has_policies = any(flags.any() for flags in has_policy.values())
        self._shares_behavior = bool(has_policy[self._name].any())
        self._idle = IdleSlots(fleet, {**has_policy, self._name: has_policy[self._name] | slots.flags})

        self._collector = Collector(slots.arena_of)
        # The ids of the slots whose ending has been handed over, and no first observation since.
        self._between_episodes = slots.ids[:0]
        # The ids of those of them in which the simulator has begun a new episode by itself. See `_began_early`.
        self._early = slots.ids[:0]
        self._may_take_shortcut = slots.are_all and not padding and fleet.spec.arenas is None
        # Whether nothing is held back, so that the next step can take the shortcut.
        self._is_plain = False
        # With NEXT_STEP, only the last of the shortcut's results matters to the collector, and only once it is used.
        self._unnoted_completions: Array | None = None

    # Resets

    def reset(self, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> SlotRows:
        """Reset everything, with a seed or None for each chosen slot."""
        self._check_seeds(seeds)
        given = [int(seed) for seed in seeds if seed is not None]
        update = self.fleet.reset(seed=self._every_seed(seeds, max(given) + 1 if given else None), options=options)
        if given:
            self._router.seed(given[0])
        self._router.note(update)
        self._collector = Collector(self._slots.arena_of)
        self._unnoted_completions = None
        self._between_episodes = self._slots.ids[:0]
        self._early = self._slots.ids[:0]
        return self._finish(update, self._slots.flags, resetting=True)

    def _every_seed(self, seeds: Sequence[int | None], next_seed: int | None) -> Selection:
        """The learner's seeds, and for the policies' agents, seeds that count on from `next_seed`."""
        ids = self._slots.ids
        if self._shares_behavior and next_seed is not None:
            # Not for the seated ones: their arenas must take the seeds that the learner gave.
            alone = np.flatnonzero(self._router.has_policy(self._name) & (self._slots.arena_of == ALONE))
            ids = np.concatenate([ids, alone])
            seeds = [*seeds, *count_from(next_seed, len(alone))]
            next_seed += len(alone)
        others = self.fleet.seeds_from(next_seed, skip=self._name)
        return Selection({self._name: ids, **others.agents}, seeds={self._name: seeds, **others.seeds})

    def reset_some(self, mask: Array, seeds: Sequence[int | None], options: Mapping[str, Any] | None) -> SlotRows:
        """Reset the chosen slots whose flag in `mask` is true, with no time passing for the others."""
        slots = self._slots
        wanted = slots.as_flags(slots.ids[mask])
        left_out = slots.with_arena_mates(wanted) & ~wanted
        if left_out.any():
            raise UsageError(
                f"reset_mask covers only part of arena {slots.arena_of[left_out.argmax()]}, which resets as a whole"
            )
        self._check_seeds(seeds)
        seed_of = dict(zip(slots.ids.tolist(), seeds, strict=True))
        update = self._reset_only(slots.to_reset(slots.ids[mask], seed_of), options)
        self._leave_shortcut()
        self._collector.forget(wanted)
        self._early = self._early[~wanted[self._early]]
        return self._finish(update, wanted, resetting=True)

    def _check_seeds(self, seeds: Sequence[int | None]) -> None:
        if len(seeds) != self.count:
            raise UsageError(f"there are {len(seeds)} seeds for {self.count} environments")
        check_seeds(seeds)

    def _reset_only(self, selection: Selection, options: Mapping[str, Any] | None = None) -> Update:
        update = self.fleet.reset_only(selection, options=options)
        self._router.note(update)
        return update

    # Steps

    def step(self, actions: Any) -> SlotRows:
        """Take a batch with an action for each chosen slot. Those of slots that do not ask are ignored."""
        if not self._next_step and len(self._between_episodes):
            self._require_episodes()
        if self._is_plain and not self._has_policies:
            answer = self.fleet.step_as_slot_rows(actions)
        else:
            answer = self._first_tick(actions)
        if isinstance(answer, Update):
            parts = self._whole_rows(answer)
            if parts is None:
                return self._finish(answer, self._slots.flags, resetting=False)
            answer = parts
        result = answer[0] if len(answer) == 1 else join_slot_rows(answer)
        if self._next_step:
            self._unnoted_completions = result.completions
        elif self._disabled:
            self._note_completions(result.completions)
        return result

    def _require_episodes(self) -> None:
        self.fleet.require_whole()
        if not self._padding:
            slot = self._slots.ids.searchsorted(self._between_episodes[0])
            raise UsageError(f"the episode in slot {slot} has ended; call reset first")
        # With padding, a step needs only one slot that can still have a row.
        if self._all_wait_for_the_learner():
            raise UsageError(_ALL_ENDED)

    def _all_wait_for_the_learner(self) -> bool:
        """Whether no chosen slot can have another row until the learner resets it."""
        if not self._disabled:
            return False
        is_stopped = self._has_stopped()
        is_stopped[self._early] = True
        # What the learner never saw begin is a false start, which `_tick` resets.
        is_seen = self._slots.with_arena_mates(self._seen())
        return bool((is_stopped & is_seen)[self._slots.ids].all())

    def _has_stopped(self) -> Array:
        """Flags the agents on their own whose episodes are over, and all the slots of arenas that are over."""
        episodes = self.fleet.episodes(self._name)
        has_stopped: Array = episodes.present & ~episodes.live
        if self.fleet.spec.arenas is not None:
            is_seated = self._slots.arena_of != ALONE
            has_stopped[is_seated] = ~self.fleet.arena_episodes().live[self._slots.arena_of[is_seated]]
        return has_stopped

    def _seen(self) -> Array:
        """Flags the chosen slots in which the learner has seen an episode begin since it last reset them."""
        return np.asarray(self._slots.flags & ~self._collector.awaits_start)

    def _first_tick(self, actions: Any) -> Update:
        """The tick that carries the learner's actions."""
        self.fleet.require_whole()
        columns = action_columns(self.behavior.actions, actions)
        # The fleet would take a shorter batch as a row for each request, and give actions to the wrong slots.
        if len(columns[0]) != self.count:
            raise InvalidActionError(f"there are {len(columns[0])} actions for {self.count} environments")
        reset = None
        if len(self._early):
            early = self._slots.to_reset(self._early)
            if self._next_step:
                reset = early
            else:
                self.fleet.park(early)
        update = self._tick(columns, reset=reset)
        self._early = self._early[:0]
        return update

    def _tick(
        self, columns: list[Array] | None, *, reset: Selection | None = None, simulators: list[int] | None = None
    ) -> Update:
        """Step the fleet once. `columns` are the learner's actions, or None if none of its agents asks."""
        self._idle.park()
        actions = self._all_actions(columns, simulators)
        # Autoreset is off only for episodes that the learner saw begin. Nobody else would reset the others.
        if self._disabled and (self._has_policies or any_true(self._slots.flags & self._collector.awaits_start)):
            reset = ended_unseen(self.fleet, {self._name: np.flatnonzero(self._seen())}, simulators)
        update = self.fleet.step(actions, reset=reset, simulators=simulators)
        if self._has_policies:
            self._router.note(update)
        return update

    def _all_actions(self, columns: list[Array] | None, simulators: list[int] | None) -> dict[str, Any]:
        slots = self._slots
        nest = self.behavior.actions.nest
        if columns is None:
            return self._router.actions(simulators=simulators)
        if self._shares_behavior:
            asking = np.flatnonzero(self.fleet.episodes(self._name).asking[slots.ids])
            return self._router.actions({self._name: (slots.ids[asking], nest(take_rows(columns, asking)))})
        if not slots.are_all:
            # The fleet takes a row for every slot. Idle slots do not ask, so any row will do for them.
            rows = np.zeros(len(slots.flags), np.intp)
            rows[slots.ids] = np.arange(self.count)
            columns = take_rows(columns, rows)
        others = self._router.actions() if self._has_policies else {}
        return {**others, self._name: nest(columns)}

    # The shortcut: a row for every slot is the result as it is, and nothing is collected.

    def _whole_rows(self, update: Update) -> list[SlotRows] | None:
        if not self._is_plain or update.lost:
            return None
        blocks: list[Any] = update.agents(self._name) if self._has_policies else update.events
        return whole_rows(blocks, self._simulator_count, same_step=self._same_step)

    def _note_completions(self, completions: Array) -> None:
        """After such a result, exactly the slots that it ends are between episodes."""
        np.logical_not(completions, self._collector.is_open)
        self._between_episodes = completions.nonzero()[0]

    def _leave_shortcut(self) -> None:
        if self._unnoted_completions is not None:
            self._note_completions(self._unnoted_completions)
            self._unnoted_completions = None

    # Gathering rows

    def _finish(self, update: Update, wanted: Array, *, resetting: bool) -> SlotRows:
        """From a command's first update to the result for the `wanted` slots."""
        self._leave_shortcut()
        try:
            has_result = self._gather(update, wanted, resetting=resetting)
        except UsageError:
            # Such as a policy's error. The learner's actions are spent, so it cannot simply step again.
            self.fleet.require_reset("an earlier call stopped between two decisions")
            raise
        if not has_result:
            raise UsageError(_ALL_ENDED)
        return self._hand_over(wanted, resetting=resetting)

    def _gather(self, update: Update, wanted: Array, *, resetting: bool) -> bool:
        """Step on until there is something to hand over. Returns false if nothing more can come."""
        quiet_ticks = QuietTicks(self.fleet, resetting=resetting)
        while True:
            self._collect(update)
            if resetting or not self._disabled:
                self._reset_false_starts(wanted)
            quiet = self._quiet_simulators(wanted)
            if not quiet:
                return True
            if self._all_wait_for_the_learner():
                return False
            quiet_ticks.count(f"the behavior {self._name!r} in simulator {quiet[0]}")
            update = self._tick(None, simulators=quiet)

    def _collect(self, update: Update) -> None:
        for rows in update.events:
            if not isinstance(rows, AgentRows):
                self._collector.add_arenas(rows)
            elif rows.behavior.name == self._name:
                self._collector.add_agents(rows)

    def _reset_false_starts(self, wanted: Array) -> None:
        """Reset at once, with no time passing, what owes a first observation and has ended instead."""
        false_starts = FalseStarts()
        # Past the limit these slots are like any that have no row: padding, more ticks, or an error.
        while false_starts.may_retry:
            ids = self._false_starts(wanted)
            if not len(ids):
                return
            false_starts.count("the learner")
            self._collect(self._reset_only(self._slots.to_reset(ids)))

    def _false_starts(self, wanted: Array) -> Array:
        collector = self._collector
        owes_start = wanted & ~collector.is_open & ~collector.has_asked
        if not self._same_step:
            # Its ending is this step's result, and its next episode is a later step's.
            owes_start &= ~collector.has_ended
        if not (owes_start.any() and self._can_reset_some()):
            return self._slots.ids[:0]
        ended = self.fleet.ended()
        has_ended = np.isin(self._slots.arena_of, ended.arenas)
        has_ended[list(ended.agents.get(self._name, ()))] = True
        # An arena resets as a whole, so not while another of the learner's slots in it has something to deliver.
        must_wait = self._slots.with_arena_mates(self._slots.flags & ~owes_start)
        return np.flatnonzero(owes_start & has_ended & ~must_wait)

    def _can_reset_some(self) -> bool:
        return all(Capability.PARTIAL_RESET in simulator.spec.capabilities for simulator in self.fleet.simulators)

    def _quiet_simulators(self, wanted: Array) -> list[int]:
        """Those that must step again before there is anything to hand over."""
        slots = self._slots
        has_result = self._collector.has_asked
        # With SAME_STEP an ending needs the next episode's first observation beside it, unless that can be padded.
        if self._padding or not self._same_step:
            has_result = has_result | self._collector.has_ended
        has_any = slots.any_by_simulator(has_result & wanted)
        # In a reset of some slots, no time may pass for the others.
        is_frozen = slots.any_by_simulator(slots.flags & ~wanted)
        if self._padding and (has_any.any() or wanted is not slots.flags):
            return []
        quiet: list[int] = np.flatnonzero(~has_any & ~is_frozen).tolist()
        return quiet

    # Handing over

    def _hand_over(self, wanted: Array, *, resetting: bool) -> SlotRows:
        collector = self._collector
        ended = wanted & collector.has_ended
        stepped = wanted & collector.has_asked & collector.is_open
        starting = wanted & collector.has_asked & ~collector.is_open
        if not self._same_step:
            early = self._began_early(starting, ended)
            starting &= ~early
            self._early = np.union1d(self._early, np.flatnonzero(early))
        if not self._padding:
            has_row = stepped | starting if self._same_step else stepped | starting | ended
            self._require_rows(wanted & ~has_row)

        result = collector.hand_over(self.fleet.snapshot(self._name), wanted, starting, same_step=self._same_step)
        if self._padding:
            result.active = stepped | ended | (starting & self._expects_start(resetting=resetting))
            result.deciding = stepped | starting

        untouched = self._between_episodes[~wanted[self._between_episodes]]
        self._between_episodes = np.union1d(untouched, np.flatnonzero(ended & ~collector.is_open))
        self._is_plain = self._may_take_shortcut and collector.is_empty and not len(self._early)
        return result if self._slots.are_all else result.take(self._slots.ids)

    def _began_early(self, starting: Array, ended: Array) -> Array:
        """Flags the new episodes that came together with the old one's ending.

        This result has a place only for the ending. The new episode would run for a step with nobody to act in
        it, so it is dropped, and the slot is reset when its turn comes.
        """
        early = starting & ended
        # A seat cannot be reset without its arena.
        respawned = early & (self._slots.arena_of != ALONE) & ~self._collector.arena_ended
        if respawned.any():
            self.fleet.require_reset("an episode could not be delivered")
            raise UnsupportedTaskError(
                f"{self.behavior.agent_name(int(respawned.argmax()))} ended and began again in one tick while its "
                "arena went on" + advice(', which only `autoreset_mode="same_step"`, ParallelEnv or Fleet can carry')
            )
        return np.asarray(starting & self._slots.with_arena_mates(early))

    def _expects_start(self, *, resetting: bool) -> Array:
        """Gymnasium has a place for a first observation only in a reset, or straight after an ending."""
        expects = np.full(len(self._slots.flags), resetting)
        if self._next_step:
            expects[self._between_episodes] = True
        return expects

    def _require_rows(self, missing: Array) -> None:
        if missing.any():
            self.fleet.require_reset("some slots had no row")
            slots = np.flatnonzero(missing[self._slots.ids]).tolist()
            raise UnsupportedTaskError(
                f"the slots {slots!r:.200} of the behavior {self._name!r} have no row in this step, and others do: "
                "their agents are absent, dead, or decide at another rate."
                + advice(' Use `padding=True`, which flags the real rows in info["active"]; or ParallelEnv or Fleet.')
                + advice(" If only the first N slots are filled, give `agents=N`.")
            )
