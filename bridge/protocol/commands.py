"""The server's commands, decoded. Each mirrors the message of the same name in the schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from bridge.protocol.tensors import Array

NO_SEED = -1


@dataclass(slots=True)
class Chosen:
    """Slots of one behavior, or arenas, with a seed (or NO_SEED) for each if any has one."""

    ids: Array
    seeds: Array | None = None

    def where(self, keep: Array) -> "Chosen":
        """Those that are true in `keep`, with their seeds."""
        return Chosen(self.ids[keep], None if self.seeds is None else self.seeds[keep])

    def including(self, ids: Array) -> "Chosen":
        """These and, unseeded, those of `ids` that are not among them."""
        extra = np.setdiff1d(ids, self.ids)
        seeds = None if self.seeds is None else np.concatenate([self.seeds, np.full(len(extra), NO_SEED)])
        return Chosen(np.concatenate([self.ids, extra]), seeds)

    def seed_list(self) -> list[int | None]:
        """A seed or None for each id."""
        if self.seeds is None:
            return [None] * len(self.ids)
        return [None if seed < 0 else seed for seed in self.seeds.tolist()]


@dataclass(slots=True)
class Targets:
    """The schema's Selection: agents by the position of their behavior, and arenas."""

    agents: dict[int, Chosen] = field(default_factory=dict)
    arenas: Chosen | None = None

    def __bool__(self) -> bool:
        return bool(self.agents) or self.arenas is not None

    def add_agents(self, behavior: int, ids: Array) -> None:
        """Add agents of one behavior. Those that are here already keep their seeds."""
        if len(ids):
            known = self.agents.get(behavior)
            self.agents[behavior] = Chosen(ids) if known is None else known.including(ids)

    def add_arenas(self, ids: Array) -> None:
        """Add arenas. Those that are here already keep their seeds."""
        if len(ids):
            self.arenas = Chosen(ids) if self.arenas is None else self.arenas.including(ids)


@dataclass(slots=True)
class Actions:
    """The actions of one behavior's agents, as a column for each leaf."""

    behavior: int
    ids: Array | None
    """None means 0, 1, 2, ..."""
    columns: list[Array]


@dataclass(slots=True)
class Reset:
    """Begin new episodes, everywhere or only in the targets."""

    everything: bool = True
    seed: int | None = None
    targets: Targets = field(default_factory=Targets)
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Step:
    """Apply the actions and let time pass."""

    actions: list[Actions] = field(default_factory=list)
    reset: Targets | None = None
    truncate: Targets | None = None
    restart: bool = False
    demonstration: bool = False


@dataclass(slots=True)
class SetParameters:
    """Change parameters, by the next episode at the latest."""

    values: Mapping[str, Any]


@dataclass(slots=True)
class Render:
    """Ask for pictures."""

    mode: str


@dataclass(slots=True)
class Call:
    """Call a method, or read or set an attribute, of the object behind each of some slots."""

    name: str
    behavior: int
    ids: Array
    arguments: Sequence[Any] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    values: Sequence[Any] = ()
    """To set an attribute, a value for each of `ids`."""

    def replaces(self, earlier: "Call") -> bool:
        """Whether this sets everything that an earlier call set."""
        is_same = (self.name, self.behavior) == (earlier.name, earlier.behavior)
        return is_same and bool(np.isin(earlier.ids, self.ids).all())


class Release:
    """Nobody is driving: become idle and safe."""


class Quit:
    """End the stream and exit."""


Command: TypeAlias = Reset | Step | SetParameters | Render | Call | Release | Quit
