"""What a fleet's user may know of one of its simulators."""

from collections.abc import Mapping
from types import MappingProxyType

from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.supervisor import State
from bridge.protocol.parameters import ParameterValue
from bridge.protocol.spec import SimulatorSpec

FLEET_LABEL = "fleet"
"""Marks the simulators that a fleet launched for itself on a server that others use too."""


class SimulatorInfo:
    """A read-only view of one position in a fleet. It follows whichever simulator fills that position."""

    def __init__(self, handle: SimulatorHandle) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def index(self) -> int:
        """Its position in the fleet."""
        return self._handle.index

    @property
    def name(self) -> str:
        """Its position, its own name and its address, for messages."""
        return self._handle.name

    @property
    def peer(self) -> str:
        """Its own name and its address."""
        return self._handle.connection.name

    @property
    def spec(self) -> SimulatorSpec:
        """What it declared. Its capacities and number of arenas may differ from the other simulators'."""
        return self._handle.spec

    @property
    def labels(self) -> dict[str, str]:
        """Those that it declared, and those that it was launched with."""
        labels = self._handle.connection.labels
        return {name: value for name, value in labels.items() if name != FLEET_LABEL}

    @property
    def parameters(self) -> Mapping[str, ParameterValue]:
        """The value of each parameter that it has, or will be sent before its next command."""
        return MappingProxyType(self._handle.parameters)

    @property
    def command(self) -> list[str] | None:
        """The words that it was launched with, or None if it was started by hand."""
        program = self._handle.connection.program
        return None if program is None else list(program.command)

    @property
    def steps(self) -> int:
        """How many steps this position has been sent, over all its episodes and replacements."""
        return self._handle.steps

    @property
    def restarts(self) -> int:
        """How many of `max_restarts` it has used."""
        return self._handle.restarts

    @property
    def is_busy(self) -> bool:
        """Whether it can take no command now, because it works on one or is lost."""
        return self._handle.is_busy

    @property
    def is_lost(self) -> bool:
        """True from a loss until a replacement's first rows."""
        return self._handle.is_lost

    @property
    def has_failed(self) -> bool:
        """Whether it is lost for good."""
        return self._handle.supervisor.state is State.FAILED

    @property
    def has_quit(self) -> bool:
        """Whether it said goodbye, as a game does when its player closes the window."""
        return self._handle.connection.goodbye is not None

    def slots(self, behavior: str | None = None) -> range:
        """The fleet's ids of its slots of a behavior."""
        index = self.spec.behavior_index(behavior)
        first = self._handle.offsets[index]
        return range(first, first + self.spec.behaviors[index].capacity)

    @property
    def arenas(self) -> range:
        """The fleet's ids of its arenas."""
        first = self._handle.arena_offset
        return range(first, first + (self.spec.arenas.count if self.spec.arenas else 0))
