"""Finds the first place at which a live tick differs from a recorded one."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bridge.errors import printable
from bridge.protocol.events import AgentsRemoved, AgentsReset, ArenaBatch, ArenasReset, Batch, Event, Tick
from bridge.protocol.info import Info, InfoColumn, path_name
from bridge.protocol.layout import Leaf
from bridge.protocol.tensors import Array
from bridge.protocol.values import key_name
from bridge.recording.exchanges import RecordedSimulator
from bridge.recording.seeding import Seeding


@dataclass(frozen=True)
class Difference:
    """The first value that a live simulator did not repeat. Tick 0 is its Hello."""

    simulator: int
    tick: int
    field: str
    recorded: Any
    live: Any
    behavior: str | None = None
    agent: int | None = None
    arena: int | None = None

    def __str__(self) -> str:
        owner = "" if self.agent is None else f", agent {self.agent} of behavior {self.behavior!r}"
        owner += "" if self.arena is None else f", arena {self.arena}"
        place = f"Simulator {self.simulator} differs in tick {self.tick}{owner}, {self.field}"
        return printable(f"{place}: recorded {self.recorded!r:.300}, live {self.live!r:.300}")


def last_line(report: str) -> str:
    """Of a traceback, the line that names the error."""
    return report.strip().rpartition("\n")[2]


class _Absent:
    def __repr__(self) -> str:
        return "nothing"


_ABSENT = _Absent()
Mismatch = tuple[str, Any, Any]
"""A path within a value, and what each side has there."""


def mismatches(recorded: Any, live: Any, tolerance: float = 0.0) -> Iterator[Mismatch]:
    """Where two pieces of plain data differ. NaN equals NaN, and floats may be `tolerance` apart."""
    recorded = _untyped(recorded)
    live = _untyped(live)
    if isinstance(recorded, dict) and isinstance(live, dict):
        for key in {**recorded, **live}:
            found = mismatches(recorded.get(key, _ABSENT), live.get(key, _ABSENT), tolerance)
            yield from ((f"[{key!r}]{path}", one, other) for path, one, other in found)
    elif isinstance(recorded, list) and isinstance(live, list):
        for index, pair in enumerate(itertools.zip_longest(recorded, live, fillvalue=_ABSENT)):
            yield from ((f"[{index}]{path}", one, other) for path, one, other in mismatches(*pair, tolerance))
    elif isinstance(recorded, dict | list) or isinstance(live, dict | list):
        yield "", recorded, live
    elif isinstance(recorded, str | bytes) or isinstance(live, str | bytes):
        # Not as arrays, which would drop the zeros at their ends.
        if type(recorded) is not type(live) or recorded != live:
            yield "", recorded, live
    else:
        yield from _array_mismatches(np.asarray(recorded), np.asarray(live), tolerance)


def _untyped(value: Any) -> Any:
    """Containers as lists and keys as text. Older clients sent them so, and their recordings must still repeat."""
    if isinstance(value, dict):
        named = {key_name(key): item for key, item in value.items()}
        return named if len(named) == len(value) else value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _array_mismatches(one: Array, other: Array, tolerance: float) -> Iterator[tuple[str, Any, Any]]:
    if one.shape != other.shape:
        yield " shape", one.shape, other.shape
        return
    unequal = _unequal(one, other, tolerance)
    if unequal.any():
        place = tuple(np.argwhere(unequal)[0].tolist())
        yield str(list(place)) if place else "", one.item(place), other.item(place)


def _unequal(one: Array, other: Array, tolerance: float) -> Array:
    if one.dtype.kind == other.dtype.kind == "f":
        return np.asarray(~np.isclose(other, one, tolerance, tolerance, equal_nan=True))
    return np.asarray(
        one != other if one.dtype.kind == other.dtype.kind else one.astype(object) != other.astype(object)
    )


class TickComparer:
    """Compares one simulator's ticks, and excuses the rows that no seed has reached yet."""

    def __init__(
        self, simulator: RecordedSimulator, seeding: Seeding, tolerance: float, ignore: Collection[str]
    ) -> None:
        self.seeding = seeding
        self.unseeded_rows = 0
        """Rows that differed, but were not expected to repeat."""
        self._simulator = simulator.number
        self._spec = simulator.spec
        self._tolerance = tolerance
        self._ignore = ignore

    def first_difference(self, recorded: Tick, live: Tick) -> Difference | None:
        """None if the two ticks are the same."""
        return next(self._differences(recorded, live), None)

    def _differences(self, recorded: Tick, live: Tick) -> Iterator[Difference]:
        differ = partial(Difference, self._simulator, recorded.number)
        # The words of a traceback change with any edit, so two failures count as the same.
        if (recorded.error is None) != (live.error is None):
            yield differ("failure", recorded.error and last_line(recorded.error), live.error and last_line(live.error))
        for index in range(max(len(recorded.events), len(live.events))):
            pair = [tick.events[index] if index < len(tick.events) else None for tick in (recorded, live)]
            outlines = [self._outline(event) for event in pair]
            if outlines[0] != outlines[1]:
                yield differ(f"event {index}", outlines[0], outlines[1])
            elif pair[0] is not None and pair[1] is not None:
                yield from self._row_differences(recorded.number, pair[0], pair[1])
        for name in ("elapsed", "pictures", "results", "call_failure"):
            found = mismatches(getattr(recorded, name), getattr(live, name), self._tolerance)
            if name not in self._ignore:
                yield from (differ(name + path, one, other) for path, one, other in found)

    def _outline(self, event: Event | None) -> str:
        if event is None:
            return "no event"
        owner = "" if isinstance(event, ArenaBatch | ArenasReset) else f" of {self._behavior_name(event)!r}"
        return f"{type(event).__name__}{owner} with the ids {ids_of(event).tolist()}"

    def _behavior_name(self, event: Any) -> str:
        return self._spec.behaviors[int(event.behavior)].name

    def _row_differences(self, tick: int, recorded: Event, live: Event) -> Iterator[Difference]:
        ones = self._fields(recorded)
        others = self._fields(live)
        names = [name for name in {**ones, **others} if not _are_identical(ones.get(name), others.get(name))]
        if not names:
            return
        for row, id_ in enumerate(ids_of(recorded).tolist()):
            found = (
                (name + path, one, other)
                for name in names
                for path, one, other in mismatches(_cell(ones, name, row), _cell(others, name, row), self._tolerance)
            )
            first = next(found, None)
            if first is None:
                continue
            if isinstance(recorded, ArenaBatch | ArenasReset):
                is_seeded = self.seeding.arenas[id_]
                difference = Difference(self._simulator, tick, *first, arena=id_)
            else:
                is_seeded = self.seeding.agents[recorded.behavior][id_]
                difference = Difference(self._simulator, tick, *first, self._behavior_name(recorded), id_)
            if is_seeded:
                yield difference
            else:
                self.unseeded_rows += 1

    def _fields(self, event: Event) -> dict[str, InfoColumn]:
        """Each column of an event by its name, with the value that the schema gives one that is unset."""
        count = len(ids_of(event))
        arenas = self._spec.arenas
        columns: dict[str, Array] = {}
        if isinstance(event, Batch):
            spec = self._spec.behaviors[event.behavior]
            columns |= _named("observation", spec.observations.leaves, event.observations)
            if spec.has_masks:
                columns |= _named("mask", spec.actions.maskable, event.masks)
            columns["deciding"] = np.ones(count, np.bool_) if event.deciding is None else event.deciding
        if isinstance(event, ArenaBatch):
            columns |= _named("state", arenas.states.leaves if arenas and arenas.states else (), event.states)
            columns["team rewards"] = event.team_rewards
        if isinstance(event, Batch | AgentsRemoved | AgentsReset):
            columns["reward"] = np.zeros(count) if event.rewards is None else event.rewards
        if isinstance(event, Batch | AgentsRemoved | ArenaBatch):
            columns["completion"] = np.zeros(count, np.uint8) if event.completions is None else event.completions
        info = self._info(event.info) if isinstance(event, Batch | ArenaBatch) else {}
        return {**{name: InfoColumn(column) for name, column in columns.items()}, **info}

    def _info(self, info: Info) -> dict[str, InfoColumn]:
        named: dict[str, InfoColumn] = {}
        for path, column in info.items():
            if any(path_name(("info", *path[:depth])) in self._ignore for depth in range(len(path) + 1)):
                continue
            name = f"info {path_name(path)!r}"
            # Two paths can be spelled alike, as the keys 0 and "0" are.
            named[f"info {path!r}" if name in named else name] = column
        return named


def ids_of(event: Event) -> Array:
    """The ids that an event is about, also where a batch leaves them out."""
    if isinstance(event, Batch):
        return np.arange(len(event.rewards)) if event.ids is None else event.ids
    return event.ids


def _named(what: str, leaves: Collection[Leaf], columns: Collection[Array]) -> dict[str, Array]:
    return {leaf.field(what): column for leaf, column in zip(leaves, columns, strict=False)}


def _are_identical(one: InfoColumn | None, other: InfoColumn | None) -> bool:
    """A quick test of whole columns. What fails it is looked at row by row."""
    if one is None or other is None or one.values.dtype.hasobject or other.values.dtype.hasobject:
        return False
    is_present_alike = one.present is other.present or np.array_equal(
        np.asarray(one.present), np.asarray(other.present)
    )
    return is_present_alike and np.array_equal(one.values, other.values)


def _cell(fields: Mapping[str, InfoColumn], name: str, row: int) -> Any:
    column = fields.get(name)
    is_absent = column is None or (column.present is not None and not column.present[row])
    return _ABSENT if is_absent or column is None else column.values[row]
