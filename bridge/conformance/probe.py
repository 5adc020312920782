"""Drives one simulator as a server would, while keeping the raw ticks in sight."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.conformance.diagnosis import FlawError
from bridge.conformance.evidence import Evidence
from bridge.conformance.random_actions import random_actions
from bridge.errors import ProtocolError
from bridge.protocol.commands import Actions, Chosen, Command, Reset, Step, Targets
from bridge.protocol.events import AgentsRemoved, AgentsReset, ArenasReset, Tick, take_rows
from bridge.protocol.ledger.episode_table import EpisodeTable, Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.rows import AnyRows
from bridge.protocol.tensors import FLOAT64, Array
from bridge.server.connection import Connection
from bridge.server.timeouts import Timeouts

_LEAST_PATIENCE = 1000


@dataclass(frozen=True)
class Settings:
    steps: int
    seconds: float
    allow_hardware: bool
    launches: bool


class Probe:
    """Every tick goes through the server's own decoder and ledger, and into the evidence."""

    def __init__(self, connection: Connection, timeouts: Timeouts, settings: Settings) -> None:
        self.connection = connection
        self.settings = settings
        self.spec = spec = connection.spec
        self.ledger = Ledger(spec, Rules(spec.max_episode_steps, spec.max_episode_seconds))
        self.evidence = Evidence(spec)
        self.tick = Tick()
        """The latest."""
        self.patience = max(_LEAST_PATIENCE, settings.steps)
        """How many ticks in a row may ask for nothing."""
        self.send: Callable[[Command, float | None], None] = connection.send
        self._timeouts = timeouts
        self._random = np.random.default_rng(0)
        self._idle_ticks = 0

    @property
    def tables(self) -> list[EpisodeTable]:
        return [*([self.ledger.arenas] if self.ledger.arenas else []), *self.ledger.agents]

    def call(self, command: Command) -> Tick:
        """Send a command that moves no agent."""
        if self._exchange(command, self._timeouts.reset).events:
            raise ProtocolError(f"the answer to {type(command).__name__} must have no events")
        return self.tick

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> list[AnyRows]:
        """Reset everything, with the seeds that `Fleet.reset` would give."""
        targets = Targets() if seed is None else self._seeds_from(seed)
        self._idle_ticks = 0
        return self.reset_with(Reset(True, seed, targets, options or {}))

    def _seeds_from(self, seed: int) -> Targets:
        targets = Targets()
        for index, table in enumerate(self.ledger.agents):
            ids = table.episodes.every_id
            if table.seats and targets.arenas is None:
                targets.arenas = Chosen(ids[: table.seated // table.seats], seed + ids[: table.seated : table.seats])
            if len(alone := ids[table.seated :]):
                targets.agents[index] = Chosen(alone, seed + alone)
            seed += len(ids)
        return targets

    def reset_with(self, command: Reset) -> list[AnyRows]:
        self.ledger.reset(command)
        self._exchange(command, self._timeouts.reset)
        return self._apply("reset", None) if command.everything else self._apply("partial_reset", command.targets)

    def seed_actions(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def step(self, step: Step | None = None, *, acts: bool = True, as_float64: bool = False) -> list[AnyRows]:
        """Fill a step in with random actions, and with a reset of whatever has ended."""
        step = step or Step()
        self.ledger.add_ended(reset := step.reset or Targets())
        step.reset = reset or None
        answered = self._add_actions(step, acts, as_float64) if not step.demonstration else 0
        self.ledger.step(step)
        is_slow = self.spec.action_timeout is not None and (step.reset or step.restart)
        started = time.perf_counter()
        self._exchange(step, self._timeouts.reset if is_slow else self._timeouts.step)
        self.evidence.note_step(time.perf_counter() - started, answered, self.tick.elapsed)
        return self._apply("next_step", step.reset)

    def _add_actions(self, step: Step, acts: bool, as_float64: bool) -> int:
        answered = 0
        for index, table in enumerate(self.ledger.agents):
            ids = self.ledger.answerable(index, step.reset)
            if not acts and step.truncate and index in step.truncate.agents:
                ids = np.setdiff1d(ids, step.truncate.agents[index].ids)
            if len(ids):
                columns = random_actions(table.spec.actions, len(ids), take_rows(table.masks, ids), self._random)
                if as_float64:
                    columns = [column.astype(FLOAT64) if column.dtype.kind == "f" else column for column in columns]
                step.actions.append(Actions(index, None if len(ids) == table.spec.capacity else ids, columns))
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
        return any(table.episodes.asking.any() for table in self.ledger.agents)

    def some_episodes(self, turn: int, seed: int | None = None) -> Targets:
        """By turns: all, the even ones and the odd ones of the live arenas and the lone agents that ask."""
        targets = Targets()

        def choose(ids: Array) -> Chosen:
            ids = ids[turn % 3 - 1 :: 2] if turn % 3 and len(ids) > 1 else ids
            return Chosen(ids, None if seed is None else seed + ids)

        for index, table in enumerate(self.ledger.agents):
            asking = table.episodes.requests()
            if len(alone := asking[asking >= table.seated]):
                targets.agents[index] = choose(alone)
        if (arenas := self.ledger.arenas) is not None and arenas.episodes.live.any():
            targets.arenas = choose(arenas.episodes.live.nonzero()[0])
        return targets

    def _exchange(self, command: Command, timeout: float | None) -> Tick:
        self.send(command, timeout)
        self.tick = self.connection.wait(command, timeout)
        return self.tick

    def _apply(self, kind_of_reset: str, targets: Targets | None) -> list[AnyRows]:
        if targets and (name := self._not_reset(targets)) is not None:
            raise FlawError(
                f"the command asked to reset {name}, and tick {self.tick.number} has no reset event for it",
                "Send AgentsReset or ArenasReset for each target, in the same tick and before its first row.",
                kind_of_reset,
            )
        self.evidence.note_tick(self.tick)
        try:
            found = self.ledger.apply(self.tick)
        except ProtocolError as error:
            raise type(error)(f"in tick {self.tick.number}, {error}") from None
        self.evidence.note_rows(found, kind_of_reset)
        self._require_truncations()
        self._require_requests()
        return found

    def _not_reset(self, targets: Targets) -> str | None:
        events = self.tick.events
        done = {id_ for event in events if isinstance(event, ArenasReset) for id_ in event.ids.tolist()}
        if targets.arenas is not None and (left := set(targets.arenas.ids.tolist()) - done):
            return f"arena {min(left)}"
        changes = [event for event in events if isinstance(event, AgentsReset | AgentsRemoved)]
        for index, chosen in targets.agents.items():
            done = {id_ for event in changes if event.behavior == index for id_ in event.ids.tolist()}
            if left := set(chosen.ids.tolist()) - done:
                return self.spec.behaviors[index].agent_name(min(left))
        return None

    def _require_truncations(self) -> None:
        # The ledger ends such an episode by itself, and would hide that the simulator did not.
        for table in self.tables:
            if table.ended_by_server.any():
                raise FlawError(
                    f"{table.name(int(table.ended_by_server.argmax()))} was in Step.truncate, "
                    f"but its row in tick {self.tick.number} says that it is running",
                    "Give the next row of each agent and arena in Step.truncate the completion 2 (truncated).",
                    "truncation",
                )

    def _require_requests(self) -> None:
        self._idle_ticks = 0 if self.is_asking else self._idle_ticks + 1
        if self._idle_ticks >= self.patience:
            raise FlawError(
                f"no agent asked for a decision in {self._idle_ticks:,} ticks, so a trainer would wait for ever",
                "Add an agent, and send a row for it whenever it needs an action. Raise --steps if it takes longer.",
            )
