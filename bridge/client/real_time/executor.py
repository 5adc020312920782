"""The rules of a world that moves between commands, with no I/O."""

import copy
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bridge.client.executor import CommandExecutor
from bridge.client.real_time.action_log import ActionLog, note_expiry
from bridge.client.real_time.backlog import keep_only_final_rows, merge_arena_rows, spare_new_lives
from bridge.client.real_time.tick_clock import Clock, TickClock
from bridge.client.simulator import Simulator
from bridge.protocol.commands import Command, Release, Reset, Step, Targets
from bridge.protocol.events import ArenaBatch, ArenasReset, Batch, Event, Tick
from bridge.protocol.tensors import Array

log = logging.getLogger("bridge.client")

MAX_HELD_EVENTS = 10_000
_NEEDS_A_RESET = "a real-time simulator moves only after a reset of everything"
_OVERFLOWED = (
    f"more than {MAX_HELD_EVENTS:,} arrivals, departures and endings piled up while no step came, "
    "so the simulator stopped safely and dropped them; call reset() to go on"
)


class RealTimeExecutor(CommandExecutor):
    """`coast` runs a tick that no command asked for. What it brings is held, and begins the next step's answer."""

    def __init__(self, simulator: Simulator, clock: Clock) -> None:
        super().__init__(simulator)
        self.clock = TickClock(self.spec.step_duration, clock)
        self._logs = [ActionLog(behavior) for behavior in self.spec.behaviors]
        self._expired_arenas = np.zeros(self.spec.arenas.count if self.spec.arenas else 0, np.bool_)
        # How many of the tick's events the logs have seen.
        self._followed = 0
        self._is_stopped = True
        self._refusal: str | None = _NEEDS_A_RESET
        """Why a step cannot be taken. While there is a reason, nobody is driving and nothing is held."""

    @property
    def expiry(self) -> float:
        """When the oldest action in force expires."""
        return min(one.oldest() for one in self._logs) + (self.spec.action_timeout or math.inf)

    def expire(self) -> None:
        """If an action is too old, stop now. The next tick ends every episode."""
        if self.clock.now() < self.expiry:
            return
        self._stop()
        log.info("an action expired after %g s, so the simulator stopped safely", self.spec.action_timeout)
        for runner, action_log in zip(self._runners, self._logs, strict=True):
            live = runner.episodes.live
            action_log.expired[:] = live
            # A request that gets no action has its final row at once.
            runner.episodes.asking[:] = live
            runner.truncate(live.nonzero()[0])
            runner.episodes.asking.fill(False)
        if self._arenas is not None:
            self._expired_arenas[:] = self._arenas.episodes.live
            self._arenas.episodes.impose(self._expired_arenas.nonzero()[0])

    def expect(self, step: Step) -> None:
        """A step has come, and will be applied at the next tick."""
        self.expire()
        if self._refusal is not None:
            return
        self._follow_player(step)
        for actions in step.actions:
            asking = self._runners[actions.behavior].episodes.asking
            self._logs[actions.behavior].renew(actions, asking, self.clock.now())

    def coast(self) -> None:
        """Run a tick with no command, on the actions that are still in force."""
        if self._refusal is not None:
            self.clock.await_tick()
            self.simulator.advance()
            for runner in self._runners:
                runner.population.changes.clear()
            return
        self._begin_tick()
        self._advance()
        self._report(only_final=True)
        self._follow()
        for action_log in self._logs:
            action_log.missed += 1
        if len(self._tick.events) > MAX_HELD_EVENTS:
            self._let_go(_OVERFLOWED)

    def apply(self, command: Command) -> Tick:
        """The answer shares no array with the simulator, which moves on while another thread sends it."""
        match command:
            case Step() if self._refusal is not None:
                return Tick(error=self._refusal)
            case Step():
                self._step(command)
                return self._hand_over()
            case Reset(everything=False):
                return Tick(error="time passes for every agent of a real-time simulator, so reset everything")
            case Reset():
                self._let_go(None)
                super().apply(command)
                return self._hand_over()
            case Release():
                # So that `safe_stop` runs even if nothing is known to be moving.
                self._is_stopped = False
                self._let_go(_NEEDS_A_RESET)
        held = self._tick
        answer = copy.deepcopy(super().apply(command))
        self._tick = held
        return answer

    def _hand_over(self) -> Tick:
        self._follow()
        answer = self._tick
        self._tick = Tick()
        self._followed = 0
        for event in answer.events:
            if isinstance(event, Batch):
                event.observations = [column.copy() for column in event.observations]
        return answer

    def _let_go(self, refusal: str | None) -> None:
        self._stop()
        self._tick = Tick()
        self._followed = 0
        self._refusal = refusal
        self._expired_arenas.fill(False)
        for action_log in self._logs:
            action_log.forget(slice(None))

    def _stop(self) -> None:
        for action_log in self._logs:
            action_log.driven.fill(False)
        if not self._is_stopped:
            self._is_stopped = True
            self.simulator.safe_stop()

    def _begin_tick(self) -> None:
        for runner in self._runners:
            runner.population.fresh.fill(False)
            runner.flush(self._tick.events)
        self._follow()
        self.expire()

    def _step(self, step: Step) -> None:
        self._begin_tick()
        for targets in filter(None, (step.reset, step.truncate)):
            spare_new_lives(self._tick.events, targets)
        if step.restart:
            step.reset = self._with_held_endings(step.reset or Targets())
        for actions in step.actions:
            asking = self._runners[actions.behavior].episodes.asking
            self._logs[actions.behavior].apply(actions, asking)
        if self.expiry < math.inf:
            self._is_stopped = False
        super()._step(step)
        if self.spec.arenas is not None and step.truncate and step.truncate.arenas is not None:
            self._follow()
            shape = (self.spec.arenas.count, len(self.spec.arenas.teams))
            keep_only_final_rows(self._tick.events, step.truncate.arenas.ids, shape)

    def _with_held_endings(self, targets: Targets) -> Targets:
        """To the server they end in this tick, so a step that restarts must reset them."""
        for event in self._tick.events:
            if isinstance(event, Batch):
                runner = self._runners[event.behavior]
                ids = self._logs[event.behavior].ids_of(event, len(event.rewards))
                targets.add_agents(runner.index, np.intersect1d(ids[ids >= runner.seated], runner.episodes.ended()))
            elif isinstance(event, ArenaBatch):
                targets.add_arenas(event.ids[event.completions != 0])
        return targets

    def _advance(self, acting: Array | None = None) -> None:
        self._follow()
        self.clock.await_tick()
        self.expire()
        held = len(self._tick.events)
        super()._advance()
        if merge_arena_rows(self._tick.events, held):
            self._followed -= 1

    def _reset(self, targets: Targets, options: Mapping[str, Any]) -> None:
        self._follow()
        super()._reset(targets, options)

    def _follow(self) -> None:
        """Bring the logs up to date with the new events, and stop if no episode has an action any more."""
        for event in self._tick.events[self._followed :]:
            self._note(event)
        self._followed = len(self._tick.events)
        for runner, action_log in zip(self._runners, self._logs, strict=True):
            action_log.driven &= runner.episodes.live
        if self.expiry == math.inf:
            self._stop()

    def _note(self, event: Event) -> None:
        match event:
            case Batch(behavior):
                self._logs[behavior].annotate(event, self.clock.now())
            case ArenaBatch(ids):
                note_expiry(event.info, self._expired_arenas[ids])
            case ArenasReset(ids):
                self._expired_arenas[ids] = False
                for runner in self._runners:
                    self._logs[runner.index].forget(runner.members(ids))
            case _:
                self._logs[event.behavior].forget(event.ids)
