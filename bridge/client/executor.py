"""Carries out the server's commands on a Simulator, with no I/O."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bridge.client.arena_runner import ArenaRunner
from bridge.client.behavior_runner import BehaviorRunner
from bridge.client.calls import answer_call
from bridge.client.describe import behaviors_of, describe
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.commands import (
    NO_SEED,
    Call,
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
from bridge.protocol.tensors import Array, all_true, any_ending, but_not


class CommandExecutor:
    """Turns each command into the user's callbacks, and what they return into a tick."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        spec = describe(simulator)
        self.spec = spec
        self._runners = [
            BehaviorRunner(behavior, index, spec) for index, behavior in enumerate(behaviors_of(simulator))
        ]
        self._arenas = None if spec.arenas is None else ArenaRunner(simulator, spec.arenas, self._runners)
        self._tick = Tick()
        # For each behavior, the agents that were live before the settling steps that ran since the last restart.
        self._were_live: dict[int, Array] = {}
        self._first_occupants = [runner.population.occupied.copy() for runner in self._runners]
        self._is_demonstrating = False

    def apply(self, command: Command) -> Tick:
        """Carry out one command, and return the tick that answers it."""
        tick = Tick([])
        self._tick = tick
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
            case Call():
                return answer_call(self.simulator, self.spec.exposed, command)
            case Release():
                self.simulator.on_release()
        return tick

    def _follow_player(self, step: Step) -> None:
        """Give a demonstration's step the player's actions. Any other step ends the demonstration."""
        self._is_demonstrating = step.demonstration
        for runner in self._runners:
            if not step.demonstration:
                runner.played = None
                continue
            actions = runner.ask_player(step.reset or Targets())
            if actions is not None:
                step.actions.append(actions)

    def _step(self, step: Step) -> None:
        for runner in self._runners:
            population = runner.population
            population.fresh.fill(False)
            if population.changes:
                population.flush(runner.index, self._tick.events)
        if self._arenas is not None:
            self._arenas.forget_ended()
        if step.reset is not None:
            self._abandon(step.reset)
        if step.truncate is not None:
            self._truncate(step.truncate)
        for actions in step.actions:
            self._runners[actions.behavior].act(actions)
        self._advance()
        # Resets come after the advance, so that no time passes in a new episode before its first row.
        if step.reset:
            self._reset_and_settle(step.reset)
        self._finish(restart=step.restart)

    def _abandon(self, targets: Targets) -> None:
        """Drop the episodes that are about to be reset. They get no action and no final row."""
        for index, chosen in targets.agents.items():
            self._runners[index].episodes.end(chosen.ids)
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.abandon(targets.arenas.ids)

    def _truncate(self, targets: Targets) -> None:
        for index, chosen in targets.agents.items():
            # One that took the slot since the last tick is not the one that the server means.
            runner = self._runners[index]
            runner.truncate(chosen.ids[~runner.population.fresh[chosen.ids]])
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.episodes.impose(targets.arenas.ids)

    def _advance(self, acting: Array | None = None) -> None:
        """Let one step of time pass, and collect the rewards and completions that it brought.

        `acting` is for a simulator with one behavior, if exactly these agents were live when the step began.
        """
        events = self._tick.events
        seconds = self.simulator.advance()
        if seconds is None:
            seconds = self.spec.step_duration
        elif not (isinstance(seconds, float | Real) and 0 <= seconds < math.inf):
            raise UsageError(f"advance must return None or the seconds that passed, not {seconds!r:.200}")
        if seconds:
            self._tick.elapsed += float(seconds)
            for runner in self._runners:
                runner.episodes.pass_time(seconds)
        # Arenas go first, because a team's reward goes to the members that are alive when it arrives.
        if self._arenas is not None:
            self._arenas.collect_outcomes(events)
        for runner in self._runners:
            runner.collect_outcomes(events, acting)

    def _reset_and_settle(self, targets: Targets) -> None:
        self._reset(targets, {})
        self._settle()

    def _settle(self) -> None:
        """Advance with no new actions after a reset. Episodes that were already running may end meanwhile."""
        for _ in range(self.simulator.settling_steps):
            for runner in self._runners:
                self._were_live[runner.index] = runner.episodes.live | self._were_live.get(runner.index, False)
            self._report(only_final=True)
            self._advance()

    def _finish(self, *, restart: bool) -> None:
        """Restart what has ended, if asked to, and add the rows that close the tick."""
        # An episode cannot end in the tick that begins it, so this loop stops.
        while restart:
            ended = self._report_endings()
            if not ended:
                break
            self._reset_and_settle(ended)
        if self._were_live:
            self._were_live.clear()
        if self._arenas is not None:
            self._arenas.report_first(self._tick.events)
        self._report(only_final=False)

    def _report(self, *, only_final: bool) -> None:
        if self._arenas is not None:
            self._arenas.hold_latecomers(self._tick.events)
        for runner in self._runners:
            # An array may be the user's own, which any later callback can change before the tick is sent.
            copy = only_final or runner is not self._runners[-1]
            runner.report(self._tick.events, only_final=only_final, copy=copy)

    def _report_endings(self) -> Targets:
        """Add the final rows, and return the arenas and lone agents that they end."""
        ended = Targets()
        for runner in self._runners:
            if runner.episodes.steady and not any_ending(runner.population.completions):
                continue
            was_live = runner.episodes.live | self._were_live.get(runner.index, False)
            runner.report(self._tick.events, only_final=True, copy=True)
            ids = but_not(was_live & runner.episodes.present, runner.episodes.live).nonzero()[0]
            # A member of an arena waits for the arena's reset.
            ended.add_agents(runner.index, ids[ids >= runner.seated] if runner.seated else ids)
        if self._arenas is not None:
            ended.add_arenas(self._arenas.take_ended())
        return ended

    def _report_first(self) -> None:
        if self._arenas is not None:
            self._arenas.report_first(self._tick.events)
        for runner in self._runners:
            runner.report_first(self._tick.events)

    def _reset(self, targets: Targets, options: Mapping[str, Any]) -> None:
        events = self._tick.events
        if targets.arenas is not None and self._arenas is not None:
            self._arenas.prepare(targets.arenas, options)
            for runner in self._runners:
                runner.flush(events)
            events.append(ArenasReset(targets.arenas.ids))
            for runner in self._arenas.runners:
                self._begin(runner, _member_seeds(runner, targets.arenas), options)
        for index, chosen in targets.agents.items():
            runner = self._runners[index]
            runner.flush(events)
            present = runner.episodes.present
            ids = chosen.ids if all_true(present) else chosen.ids[present[chosen.ids]]
            if len(ids):
                events.append(AgentsReset(index, ids))
                self._begin(runner, chosen, options)

    def _reset_everything(self, reset: Reset) -> None:
        for runner, occupied in zip(self._runners, self._first_occupants, strict=True):
            runner.population.reset_is_coming.fill(True)
            # Who is in a world that runs on its own clock is not for a reset to say.
            if self.spec.action_timeout is None:
                runner.population.occupied[:] = occupied
            runner.played = None
        self.simulator.reset_world(reset.seed, reset.options)
        arenas = None
        if self._arenas is not None:
            arenas = _seeded(self._arenas.episodes.capacity, reset.targets.arenas)
            self._arenas.prepare(arenas, reset.options)
        for runner in self._runners:
            # The server has forgotten every agent, so it needs only to hear who is there now.
            runner.population.changes.clear()
            runner.episodes.clear()
            runner.episodes.present[:] = runner.population.occupied
            ids = runner.behavior.agent_ids
            if len(ids):
                self._tick.events.append(AgentsAdded(runner.index, ids))
        for runner in self._runners:
            slots = _seeded(runner.spec.capacity, reset.targets.agents.get(runner.index))
            if arenas is not None and slots.seeds is not None:
                slots.seeds[: runner.seated] = _member_seeds(runner, arenas).seeds
            self._begin(runner, slots, reset.options)

    def _begin(self, runner: BehaviorRunner, chosen: Chosen, options: Mapping[str, Any]) -> None:
        """Begin the episodes of those that are there."""
        # Another behavior's reset may have added some.
        runner.flush(self._tick.events)
        if not all_true(runner.episodes.present):
            runner.population.reset_is_coming[chosen.ids] = False
            chosen = chosen.where(runner.episodes.present[chosen.ids])
        if len(chosen.ids):
            runner.population.begin(chosen.ids)
            runner.behavior.reset_batch(chosen.ids, chosen.seed_list(), options)


def _seeded(count: int, given: Chosen | None) -> Chosen:
    """Every id, with the seeds of those that were given one."""
    seeds = np.full(count, NO_SEED, np.int64)
    if given is not None and given.seeds is not None:
        seeds[given.ids] = given.seeds
    return Chosen(np.arange(count), seeds)


def _member_seeds(runner: BehaviorRunner, arenas: Chosen) -> Chosen:
    """Seat j of an arena gets the arena's seed + j."""
    members = runner.members(arenas.ids)
    if arenas.seeds is None:
        return Chosen(members)
    arena_seeds = arenas.seeds[:, None]
    seeds: Array = (arena_seeds + np.arange(runner.seats)) & MAX_SEED
    return Chosen(members, np.where(arena_seeds < 0, NO_SEED, seeds).ravel())
