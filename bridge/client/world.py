"""Carries out the server's commands on a Simulator, with no I/O."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bridge.client.arena_set import ArenaSet
from bridge.client.crowd import Crowd
from bridge.client.describe import behaviors_of, describe
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.commands import (
    NO_SEED,
    Chosen,
    Command,
    Release,
    Render,
    Reset,
    SetParameters,
    Step,
    Targets,
)
from bridge.protocol.events import AgentsAdded, AgentsReset, ArenasReset, Tick
from bridge.protocol.limits import MAX_SEED
from bridge.protocol.parameters import check_parameters
from bridge.protocol.tensors import Array, all_true, any_ending


class World:
    """Turns each command into the user's callbacks, and what they return into a tick."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.spec = spec = describe(simulator)
        self._crowds = [Crowd(behavior, index, spec) for index, behavior in enumerate(behaviors_of(simulator))]
        self._arenas = None if spec.arenas is None else ArenaSet(simulator, spec.arenas, self._crowds)
        self._tick = Tick()
        # For each behavior, the agents that were live before the settling steps that ran since the last restart.
        self._were_live: dict[int, Array] = {}
        self._first_occupants = [crowd.population.occupied.copy() for crowd in self._crowds]
        self._is_demonstrating = False

    def apply(self, command: Command) -> Tick:
        self._tick = tick = Tick([])
        match command:
            case Step():
                if command.demonstration or self._is_demonstrating:
                    self._follow_player(command)
                self._step(command)
            case Reset(everything=True):
                self._reset_everything(command)
                self._settle()
                self._finish(restart=False)
            case Reset():
                self._abandon(command.targets)
                self._reset(command.targets, command.options)
                self._report_first()
            case SetParameters(values):
                changed = check_parameters(self.spec.parameters, values)
                self.simulator._parameter_values.update(changed)
                self.simulator.on_parameters(changed)
            case Render(mode):
                pictures = self.simulator.render(mode)
                tick.pictures = list(pictures) if isinstance(pictures, list | tuple) else [pictures]
            case Release():
                self.simulator.on_release()
        return tick

    def _follow_player(self, step: Step) -> None:
        """Give a demonstration's step the player's actions. Any other step ends the demonstration."""
        self._is_demonstrating = step.demonstration
        for crowd in self._crowds:
            if not step.demonstration:
                crowd.played = None
            elif actions := crowd.ask_player(step.reset or Targets()):
                step.actions.append(actions)

    def _step(self, step: Step) -> None:
        for crowd in self._crowds:
            crowd.population.fresh.fill(False)
            crowd.flush(self._tick.events)
        if self._arenas is not None:
            self._arenas.take_ended()
        if step.reset:
            self._abandon(step.reset)
        if step.truncate:
            self._truncate(step.truncate)
        for actions in step.actions:
            self._crowds[actions.behavior].act(actions)
        self._advance()
        if step.reset:
            self._settle_after(step.reset)
        self._finish(restart=step.restart)

    def _abandon(self, targets: Targets) -> None:
        for index, chosen in targets.agents.items():
            self._crowds[index].episodes.end(chosen.ids)
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.abandon(targets.arenas.ids)

    def _truncate(self, targets: Targets) -> None:
        for index, chosen in targets.agents.items():
            # One that took the slot since the last tick is not the one that the server means.
            crowd = self._crowds[index]
            crowd.truncate(chosen.ids[~crowd.population.fresh[chosen.ids]])
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.episodes.impose(targets.arenas.ids)

    def _advance(self) -> None:
        events, seconds = self._tick.events, self.simulator.advance()
        if seconds is None:
            seconds = self.spec.step_duration
        elif not (isinstance(seconds, float | Real) and 0 <= seconds < math.inf):
            raise UsageError(f"advance must return None or the seconds that passed, not {seconds!r:.200}")
        if seconds:
            self._tick.elapsed += float(seconds)
            for crowd in self._crowds:
                crowd.episodes.pass_time(seconds)
        if self._arenas is not None:
            self._arenas.judge(events)
        for crowd in self._crowds:
            crowd.judge(events)

    def _settle_after(self, targets: Targets) -> None:
        self._reset(targets, {})
        self._settle()

    def _settle(self) -> None:
        for _ in range(self.simulator.settling_steps):
            for crowd in self._crowds:
                self._were_live[crowd.index] = crowd.episodes.live | self._were_live.get(crowd.index, False)
            self._report(only_final=True)
            self._advance()

    def _finish(self, *, restart: bool) -> None:
        # New episodes are not judged in the tick that begins them, so this ends.
        while restart and (ended := self._report_endings()):
            self._settle_after(ended)
        self._were_live.clear()
        if self._arenas is not None:
            self._arenas.report_first(self._tick.events)
        self._report(only_final=False)

    def _report(self, *, only_final: bool) -> None:
        if self._arenas is not None:
            self._arenas.hold_latecomers(self._tick.events)
        for crowd in self._crowds:
            # An array may be the user's own, which any later callback can change before the tick is sent.
            copy = only_final or crowd is not self._crowds[-1]
            crowd.report(self._tick.events, only_final=only_final, copy=copy)

    def _report_endings(self) -> Targets:
        """Add the final rows, and return the arenas and lone agents that they end."""
        ended = Targets()
        for crowd in self._crowds:
            if crowd.episodes.steady and not any_ending(crowd.population.completions):
                continue
            was_live = crowd.episodes.live | self._were_live.get(crowd.index, False)
            crowd.report(self._tick.events, only_final=True, copy=True)
            ids = ((was_live & crowd.episodes.present) > crowd.episodes.live).nonzero()[0]
            ended.add_agents(crowd.index, ids[ids >= crowd.seated])
        if self._arenas is not None:
            ended.add_arenas(self._arenas.take_ended())
        return ended

    def _report_first(self) -> None:
        if self._arenas is not None:
            self._arenas.report_first(self._tick.events)
        for crowd in self._crowds:
            crowd.report_first(self._tick.events)

    def _reset(self, targets: Targets, options: Mapping[str, Any]) -> None:
        events = self._tick.events
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.prepare(targets.arenas, options)
            for crowd in self._crowds:
                crowd.flush(events)
            events.append(ArenasReset(targets.arenas.ids))
            for crowd in self._arenas.crowds:
                self._begin(crowd, _member_seeds(crowd, targets.arenas), options)
        for index, chosen in targets.agents.items():
            crowd = self._crowds[index]
            crowd.flush(events)
            if len(ids := chosen.ids[crowd.episodes.present[chosen.ids]]):
                events.append(AgentsReset(index, ids))
                self._begin(crowd, chosen, options)

    def _reset_everything(self, reset: Reset) -> None:
        for crowd, occupied in zip(self._crowds, self._first_occupants, strict=True):
            crowd.population.reset_is_coming.fill(True)
            # Who is in a world that runs on its own clock is not for a reset to say.
            if self.spec.action_timeout is None:
                crowd.population.occupied[:] = occupied
            crowd.played = None
        self.simulator.reset_world(reset.seed, reset.options)
        arenas = None
        if self._arenas is not None:
            arenas = _seeded(self._arenas.episodes.capacity, reset.targets.arenas)
            self._arenas.prepare(arenas, reset.options)
        for crowd in self._crowds:
            crowd.population.changes.clear()
            crowd.episodes.clear()
            crowd.episodes.present[:] = crowd.population.occupied
            if len(ids := crowd.behavior.agent_ids):
                self._tick.events.append(AgentsAdded(crowd.index, ids))
        for crowd in self._crowds:
            slots = _seeded(crowd.spec.capacity, reset.targets.agents.get(crowd.index))
            if arenas is not None and slots.seeds is not None:
                slots.seeds[: crowd.seated] = _member_seeds(crowd, arenas).seeds
            self._begin(crowd, slots, reset.options)

    def _begin(self, crowd: Crowd, chosen: Chosen, options: Mapping[str, Any]) -> None:
        """Begin the episodes of those that are there."""
        # Another behavior's reset may have added some.
        crowd.flush(self._tick.events)
        crowd.population.reset_is_coming[chosen.ids] = False
        if not all_true(present := crowd.episodes.present[chosen.ids]):
            chosen = chosen.where(present)
        if len(chosen.ids):
            crowd.population.begin(chosen.ids)
            crowd.behavior.reset_batch(chosen.ids, chosen.seed_list(), options)


def _seeded(count: int, given: Chosen | None) -> Chosen:
    """Every id, with the seeds of those that were given one."""
    seeds = np.full(count, NO_SEED, np.int64)
    if given is not None and given.seeds is not None:
        seeds[given.ids] = given.seeds
    return Chosen(np.arange(count), seeds)


def _member_seeds(crowd: Crowd, arenas: Chosen) -> Chosen:
    """Seat j of an arena gets the arena's seed + j."""
    if arenas.seeds is None:
        return Chosen(crowd.members(arenas.ids))
    seeds: Array = (arenas.seeds[:, None] + np.arange(crowd.seats)) & MAX_SEED
    return Chosen(crowd.members(arenas.ids), np.where(arenas.seeds[:, None] < 0, NO_SEED, seeds).ravel())
