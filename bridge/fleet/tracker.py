"""Applies a fleet's rules to commands and ticks that no fleet handled, such as those of a recording."""

from collections.abc import Iterator

import numpy as np

from bridge.fleet import views
from bridge.fleet.update import EpisodeStates
from bridge.protocol.commands import Command, Reset, Step, Targets
from bridge.protocol.events import Tick, take_rows
from bridge.protocol.ledger.episode_table import EpisodeTable, Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.rows import AnyRows
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array


class EpisodeTracker:
    """Follows one simulator, in its own ids. Show it each command, and then `apply` that command's tick."""

    def __init__(self, spec: SimulatorSpec, rules: Rules) -> None:
        self._ledger = Ledger(spec, rules)

    @classmethod
    def for_live(cls, spec: SimulatorSpec) -> "EpisodeTracker":
        """It adds the simulator's declared limits to each step, and an invalid value is an error."""
        return cls(spec, Rules(spec.max_episode_steps, spec.max_episode_seconds))

    @classmethod
    def for_recorded(cls, spec: SimulatorSpec) -> "EpisodeTracker":
        """Recorded steps already truncate whatever reached a limit, and an invalid value ends its episode."""
        return cls(spec, Rules(on_invalid="truncate"))

    def show(self, command: Command) -> None:
        """Note a command before it is sent. A step gains the truncations that are due."""
        if isinstance(command, Reset):
            self._ledger.reset(command)
        elif isinstance(command, Step):
            self._ledger.step(command)

    def apply(self, tick: Tick) -> list[AnyRows]:
        """The tick's rows, or a ProtocolError if it breaks a rule."""
        return self._ledger.apply(tick)

    def requests(self, behavior: int, reset: Targets | None = None) -> Array:
        """The ids that need an action in a step that also resets `reset`."""
        return self._ledger.answerable(behavior, reset)

    def masks(self, behavior: int, ids: Array) -> list[Array]:
        """These agents' latest masks, one array for each maskable leaf."""
        return take_rows(self._ledger.agents[behavior].masks, ids)

    def episodes(self, behavior: int) -> EpisodeStates:
        """Where the episode in each of a behavior's slots stands."""
        return views.episode_states([(self._ledger.agents[behavior], 0)])

    def live_arenas(self) -> Array:
        """The ids of the arenas whose episodes are under way."""
        arenas = self._ledger.arenas
        return np.zeros(0, np.intp) if arenas is None else np.flatnonzero(arenas.episodes.live)

    def add_ended(self, targets: Targets) -> None:
        """Add what autoreset resets: each ended arena, and each ended agent on its own."""
        self._ledger.add_ended(targets)

    def first_ended(self) -> str | None:
        """The name of an arena or lone agent that waits for a reset, if any does."""
        ended = Targets()
        self._ledger.add_ended(ended)
        return next((table.name(int(ids[0])) for table, ids in self._tables_of(ended)), None)

    def first_unfinished(self, truncated: Targets) -> str | None:
        """The name of one of these that was truncated and has had no final row yet, if any."""
        for table, ids in self._tables_of(truncated):
            waiting = ids[table.episodes.imposed[ids] != 0]
            if len(waiting):
                return table.name(int(waiting[0]))
        return None

    def first_ended_by_server(self) -> str | None:
        """The name of an arena or agent whose episode only the server has ended, if any."""
        for table in (self._ledger.arenas, *self._ledger.agents):
            if table is not None and table.ended_by_server.any():
                return table.name(int(table.ended_by_server.argmax()))
        return None

    def _tables_of(self, targets: Targets) -> Iterator[tuple[EpisodeTable, Array]]:
        for behavior, chosen in targets.agents.items():
            yield self._ledger.agents[behavior], chosen.ids
        if targets.arenas is not None and self._ledger.arenas is not None:
            yield self._ledger.arenas, targets.arenas.ids
