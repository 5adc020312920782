"""Drives one simulator as a fleet would, while keeping the raw ticks in sight."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.conformance.diagnosis import FlawError, diagnose
from bridge.conformance.evidence import Evidence
from bridge.conformance.random_actions import random_actions
from bridge.errors import ProtocolError, Rule
from bridge.fleet.direct import DirectSimulator
from bridge.fleet.seeds import full_reset_from
from bridge.fleet.tracker import EpisodeTracker
from bridge.protocol.commands import Actions, Chosen, Command, Reset, Step, Targets
from bridge.protocol.events import Tick
from bridge.protocol.rows import AnyRows
from bridge.protocol.tensors import FLOAT64, Array

_LEAST_QUIET_TICKS = 1000


@dataclass(frozen=True)
class Settings:
    """What the user asked of the checks. See `check`."""

    steps: int
    seconds: float
    allow_hardware: bool
    launches: bool


class Probe:
    """Every tick goes through the server's own decoder and rules, and into the evidence."""

    def __init__(self, simulator: DirectSimulator, settings: Settings) -> None:
        self.simulator = simulator
        self.settings = settings
        self.spec = simulator.spec
        self.tracker = EpisodeTracker.for_live(self.spec)
        self.evidence = Evidence(self.spec)
        self.tick = Tick()
        """The latest."""
        self.max_quiet_ticks = max(_LEAST_QUIET_TICKS, settings.steps)
        """How many ticks in a row may ask for nothing."""
        self._rewrite: Callable[[bytes], bytes] | None = None
        self._random = np.random.default_rng(0)
        self._quiet_ticks = 0

    @contextlib.contextmanager
    def rewriting(self, rewrite: Callable[[bytes], bytes]) -> Iterator[None]:
        """Change the encoded message of each command in this block."""
        self._rewrite = rewrite
        try:
            yield
        finally:
            self._rewrite = None

    def call(self, command: Command) -> Tick:
        """Send a command that moves no agent."""
        self._exchange(command)
        if self.tick.events:
            raise ProtocolError(f"the answer to {type(command).__name__} must have no events", rule=Rule.NO_EVENTS)
        return self.tick

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> list[AnyRows]:
        """Reset everything, as `Fleet.reset` does."""
        self._quiet_ticks = 0
        return self.reset_with(full_reset_from(seed, self.spec, options or {}))

    def reset_with(self, command: Reset) -> list[AnyRows]:
        """Send this reset, and return its rows."""
        self.tracker.show(command)
        self._exchange(command)
        return self._apply("reset" if command.everything else "partial_reset")

    def seed_actions(self, seed: int) -> None:
        """Make the random actions that follow repeatable."""
        self._random = np.random.default_rng(seed)

    def step(self, step: Step | None = None, *, acts: bool = True, as_float64: bool = False) -> list[AnyRows]:
        """Fill a step in with random actions, and with a reset of whatever has ended."""
        step = step or Step()
        reset = step.reset or Targets()
        self.tracker.add_ended(reset)
        step.reset = reset or None
        answered = 0 if step.demonstration else self._add_actions(step, acts, as_float64)
        self.tracker.show(step)
        started = time.perf_counter()
        self._exchange(step)
        self.evidence.note_step(time.perf_counter() - started, answered, self.tick.elapsed)
        return self._apply("next_step")

    def _add_actions(self, step: Step, acts: bool, as_float64: bool) -> int:
        answered = 0
        for index, behavior in enumerate(self.spec.behaviors):
            ids = self.tracker.requests(index, step.reset)
            if not acts and step.truncate and index in step.truncate.agents:
                ids = np.setdiff1d(ids, step.truncate.agents[index].ids)
            if not len(ids):
                continue
            columns = random_actions(behavior.actions, len(ids), self.tracker.masks(index, ids), self._random)
            if as_float64:
                columns = [column.astype(FLOAT64) if column.dtype.kind == "f" else column for column in columns]
            step.actions.append(Actions(index, None if len(ids) == behavior.capacity else ids, columns))
            answered += len(ids)
        return answered

    def play(self, steps: int) -> list[AnyRows]:
        """Take this many steps, and then as many as it takes until an agent asks."""
        found = [rows for _ in range(steps) for rows in self.step()]
        while not self.is_asking:
            found += self.step()
        return found

    @property
    def is_asking(self) -> bool:
        """Whether any agent waits for an action."""
        return any(len(self.tracker.requests(index)) for index in range(len(self.spec.behaviors)))

    def on_their_own(self, behavior: int, ids: Array) -> Array:
        """Those of a behavior's ids that are in no arena."""
        seats = len(self.spec.seats(self.spec.behaviors[behavior].name))
        return ids[ids >= seats * self.spec.arenas.count] if self.spec.arenas else ids

    def some_episodes(self, turn: int, seed: int | None = None) -> Targets:
        """By turns: all, the even ones and the odd ones of the live arenas and the lone agents that ask."""

        def choose(ids: Array) -> Chosen:
            if turn % 3 and len(ids) > 1:
                ids = ids[turn % 3 - 1 :: 2]
            return Chosen(ids, None if seed is None else seed + ids)

        targets = Targets()
        for index in range(len(self.spec.behaviors)):
            alone = self.on_their_own(index, self.tracker.requests(index))
            if len(alone):
                targets.agents[index] = choose(alone)
        arenas = self.tracker.live_arenas()
        if len(arenas):
            targets.arenas = choose(arenas)
        return targets

    def _exchange(self, command: Command) -> None:
        self.tick = self.simulator.exchange(command, self._rewrite)

    def _apply(self, kind_of_reset: str) -> list[AnyRows]:
        self.evidence.note_tick(self.tick)
        try:
            found = self.tracker.apply(self.tick)
        except ProtocolError as error:
            located = error.restated(f"in tick {self.tick.number}, {error}")
            if error.rule is Rule.RESET_EVENT:
                # Any check may reset, but the fault belongs to the one for this kind of reset.
                _, result = diagnose(located)
                raise FlawError(result.message, result.fix, kind_of_reset) from None
            raise located from None
        self.evidence.note_rows(found, kind_of_reset)
        self._require_truncations()
        self._require_requests()
        return found

    def _require_truncations(self) -> None:
        # The server ends such an episode by itself, and would hide that the simulator did not.
        name = self.tracker.first_ended_by_server()
        if name is not None:
            raise FlawError(
                f"{name} was in Step.truncate, but its row in tick {self.tick.number} says that it is running",
                "Give the next row of each agent and arena in Step.truncate the completion 2 (truncated).",
                "truncation",
            )

    def _require_requests(self) -> None:
        self._quiet_ticks = 0 if self.is_asking else self._quiet_ticks + 1
        if self._quiet_ticks >= self.max_quiet_ticks:
            raise FlawError(
                f"no agent asked for a decision in {self._quiet_ticks:,} ticks, so a trainer would wait for ever",
                "Add an agent, and send a row for it whenever it needs an action. Raise --steps if it takes longer.",
            )
