"""Sorts one simulator's exchanges into episodes. The server's own rules decide where each begins and ends."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from bridge.errors import ProtocolError
from bridge.fleet.tracker import EpisodeTracker
from bridge.protocol.commands import Chosen, Reset, Step, Targets
from bridge.protocol.events import ArenasReset, Tick
from bridge.protocol.rows import AgentRows, ArenaRows
from bridge.recording.episode import AgentRow, Cell, Episode, EpisodeBuilder
from bridge.recording.exchanges import Exchange, RecordedSimulator

Slot = tuple[int, int]
"""The position of a behavior, and an agent's id."""


def assemble(exchanges: Iterable[Exchange]) -> Iterator[Episode]:
    """Episodes in the order that they ended, and then those that were under way at the end."""
    assemblers: dict[int, _Assembler] = {}
    for exchange in exchanges:
        number = exchange.simulator.number
        if number not in assemblers:
            assemblers[number] = _Assembler(exchange.simulator)
        yield from assemblers[number].take(exchange)
    for assembler in assemblers.values():
        yield from filter(None, assembler.abandon_all())


class _Assembler:
    def __init__(self, simulator: RecordedSimulator) -> None:
        self._number = simulator.number
        self._spec = simulator.spec
        self._tracker = EpisodeTracker.for_recorded(self._spec)
        # False until the first reset of everything, and again from a fault until the next.
        self._is_following = False
        self._builders: dict[Slot, EpisodeBuilder] = {}
        self._seeds: dict[Slot, int | None] = {}
        self._arena_seeds: dict[int, int | None] = {}
        self._arena_episodes: Counter[int] = Counter()
        self._states: dict[int, tuple[ArenaRows, int]] = {}

    def take(self, exchange: Exchange) -> list[Episode]:
        found: list[Episode | None] = []
        command = exchange.command
        if isinstance(command, Reset) and command.everything:
            found += self.abandon_all()
            self._is_following = True
        if self._is_following and isinstance(command, Reset | Step):
            found += self._command(command)
            found += self._tick(exchange.tick, command)
        return [episode for episode in found if episode is not None]

    def abandon_all(self) -> list[Episode | None]:
        self._is_following = False
        self._seeds.clear()
        return [self._abandon(slot) for slot in list(self._builders)]

    def _abandon(self, slot: Slot) -> Episode | None:
        builder = self._builders.pop(slot, None)
        return None if builder is None else builder.finish(has_ended=False)

    def _command(self, command: Reset | Step) -> Iterator[Episode | None]:
        if isinstance(command, Reset):
            self._tracker.show(command)
            return
        sent = {
            (actions.behavior, agent): Cell(actions.columns, row)
            for actions in command.actions
            for row, agent in enumerate(range(len(actions.columns[0])) if actions.ids is None else actions.ids.tolist())
        }
        for behavior in range(len(self._spec.behaviors)):
            for agent in self._tracker.requests(behavior, command.reset).tolist():
                slot = (behavior, agent)
                if slot not in sent and not command.demonstration:
                    # The trainer had set this agent aside, and never saw what followed.
                    yield self._abandon(slot)
                elif slot in self._builders:
                    self._builders[slot].decide(sent.get(slot))
        self._tracker.show(command)

    def _tick(self, tick: Tick, command: Reset | Step) -> Iterator[Episode | None]:
        try:
            blocks = None if tick.error is not None else self._tracker.apply(tick)
        except ProtocolError:
            blocks = None
        if blocks is None:
            # The trainer got an error here, and could only go on by resetting everything.
            yield from self.abandon_all()
            return
        self._note_resets(tick, command)
        for rows in blocks:
            if isinstance(rows, AgentRows):
                yield from self._agent_rows(rows)
            else:
                self._states.update((arena, (rows, row)) for row, arena in enumerate(rows.ids.tolist()))

    def _note_resets(self, tick: Tick, command: Reset | Step) -> None:
        targets = (command.targets if isinstance(command, Reset) else command.reset) or Targets()
        for behavior, chosen in targets.agents.items():
            self._seeds.update(((behavior, agent), seed) for agent, seed in _seeds(chosen).items())
        arenas = [arena for event in tick.events if isinstance(event, ArenasReset) for arena in event.ids.tolist()]
        if isinstance(command, Reset) and command.everything and self._spec.arenas is not None:
            arenas = list(range(self._spec.arenas.count))
        seeds = {} if targets.arenas is None else _seeds(targets.arenas)
        self._arena_seeds.update((arena, seeds.get(arena)) for arena in arenas)
        self._arena_episodes.update(arenas)

    def _agent_rows(self, rows: AgentRows) -> Iterator[Episode | None]:
        behavior = self._spec.behavior_index(rows.behavior.name)
        seats = len(self._spec.seats(rows.behavior.name))
        seated = seats * self._spec.arenas.count if self._spec.arenas else 0
        facts = (rows.ids, rows.first, rows.total_rewards, rows.ended)
        for row, (agent, is_first, reward, has_ended) in enumerate(zip(*(one.tolist() for one in facts), strict=True)):
            slot = (behavior, agent)
            arena = agent // seats if agent < seated else None
            agent_row = AgentRow(rows, row, None if arena is None else self._states.get(arena))
            if is_first:
                yield self._abandon(slot)
                self._builders[slot] = EpisodeBuilder(agent_row, self._identity(slot, arena))
            if slot in self._builders:
                self._builders[slot].see(agent_row, reward)
                if has_ended:
                    yield self._builders.pop(slot).finish(has_ended=True)

    def _identity(self, slot: Slot, arena: int | None) -> dict[str, Any]:
        identity = {"simulator": self._number, "agent": slot[1]}
        if arena is None:
            return {**identity, "seed": self._seeds.pop(slot, None)}
        seats = self._spec.seats(self._spec.behaviors[slot[0]].name)
        place = {"arena": arena, "arena_episode": self._arena_episodes[arena] - 1, "seat": seats[slot[1] % len(seats)]}
        return {**identity, **place, "seed": self._arena_seeds.get(arena)}


def _seeds(chosen: Chosen) -> dict[int, int | None]:
    return dict(zip(chosen.ids.tolist(), chosen.seed_list(), strict=True))
