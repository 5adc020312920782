"""What a simulator declares in Hello."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bridge.advice import advice
from bridge.errors import UsageError
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.layout import Layout
from bridge.protocol.parameters import Parameter
from bridge.protocol.spaces import Space


class Capability(enum.IntEnum):
    """An optional feature of the protocol. The schema describes each."""

    RESTART = pb.CAPABILITY_RESTART
    PARTIAL_RESET = pb.CAPABILITY_PARTIAL_RESET
    FLOAT64_ACTIONS = pb.CAPABILITY_FLOAT64_ACTIONS
    ATTACHMENTS = pb.CAPABILITY_ATTACHMENTS
    COMPRESSION = pb.CAPABILITY_COMPRESSION
    DEMONSTRATION = pb.CAPABILITY_DEMONSTRATION
    CALL = pb.CAPABILITY_CALL
    ADVISORY_MASKS = pb.CAPABILITY_ADVISORY_MASKS
    TYPED_VALUES = pb.CAPABILITY_TYPED_VALUES
    LOOSE_ACTIONS = pb.CAPABILITY_LOOSE_ACTIONS
    PLANNED_FRAMES = pb.CAPABILITY_PLANNED_FRAMES


@dataclass(frozen=True)
class BehaviorSpec:
    """A kind of agent: its spaces, the most that can exist at once, and whether it has masks."""

    name: str
    observation_space: Space
    action_space: Space
    capacity: int
    has_masks: bool = False
    advisory_masks: bool = False
    """It has masks, but takes a masked action too, as a Gymnasium environment does. Its infos are left as they are."""
    observations: Layout = field(init=False, repr=False, compare=False)
    actions: Layout = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "observations", Layout(self.observation_space))
        object.__setattr__(self, "actions", Layout(self.action_space))
        if self.capacity < 1:
            raise UsageError(f"the behavior {self.name!r} has capacity {self.capacity}; it needs at least 1")
        if self.has_masks and not self.actions.maskable:
            raise UsageError(f"the behavior {self.name!r} has masks but no Discrete or MultiDiscrete action")

    def agent_name(self, agent: int) -> str:
        """How errors name the agent in a slot."""
        return f"agent {agent} of behavior {self.name!r}"


@dataclass(frozen=True)
class Seat:
    """A place in every arena's roster: its name, the name of its behavior, and its team."""

    name: str
    behavior: str = "agent"
    team: str = ""


@dataclass(frozen=True)
class ArenaSpec:
    """A simulator's arenas: how many, who can be in each, and the space of their global state."""

    count: int
    roster: tuple[Seat, ...]
    state_space: Space | None = None
    states: Layout | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", None if self.state_space is None else Layout(self.state_space))
        if self.count < 1 or not self.roster:
            raise UsageError("arenas need a count of at least 1 and a roster of at least one seat")
        _require_distinct([seat.name for seat in self.roster], "seats")

    @cached_property
    def teams(self) -> tuple[str, ...]:
        """Team names, in the order of the columns of team rewards."""
        return tuple(dict.fromkeys(seat.team for seat in self.roster))

    def seats(self, behavior: str) -> tuple[Seat, ...]:
        """A behavior's seats. With k of them, seat j of arena a is that behavior's slot a * k + j."""
        return tuple(seat for seat in self.roster if seat.behavior == behavior)


@dataclass(frozen=True)
class SimulatorSpec:
    """All that is fixed for the life of a simulator's stream.

    Two specs are equal when one simulator could take the other's place. Labels are compared apart.
    """

    name: str
    behaviors: tuple[BehaviorSpec, ...]
    arenas: ArenaSpec | None = None
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    capabilities: frozenset[Capability] = frozenset()
    step_duration: float = 0.0
    max_episode_steps: int | None = None
    max_episode_seconds: float | None = None
    render_modes: tuple[str, ...] = ()
    hardware: bool = False
    action_timeout: float | None = None
    """Set when the simulator runs in real time: the seconds for which an action stays in force."""
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    instance_id: str = field(default="", compare=False)
    launch_index: int | None = field(default=None, compare=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Entries for an environment's `metadata`, such as "render_fps"."""
    exposed: Mapping[str, bool] = field(default_factory=dict)
    """The names that a call may reach: True for a method, and False for an attribute."""

    def __post_init__(self) -> None:
        if not self.behaviors:
            raise UsageError("a simulator needs at least one behavior")
        _require_distinct([behavior.name for behavior in self.behaviors], "behaviors")
        for name in ("step_duration", "max_episode_steps", "max_episode_seconds", "action_timeout"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise UsageError(f"{name} must be finite and not negative, but is {getattr(self, name)}")
        if self.arenas is not None:
            self._check_roster(self.arenas)

    def _check_roster(self, arenas: ArenaSpec) -> None:
        for name in dict.fromkeys(seat.behavior for seat in arenas.roster):
            capacity = self.behavior(name).capacity
            needed = arenas.count * len(arenas.seats(name))
            if capacity < needed:
                raise UsageError(
                    f"the behavior {name!r} has capacity {capacity}, "
                    f"but its seats in {arenas.count} arenas need {needed}"
                )

    def ordered_like(self, other: "SimulatorSpec") -> "SimulatorSpec":
        """With the other's spaces. They must be equal to these, which allows Dict keys in another order."""
        behaviors = tuple(
            replace(theirs, capacity=own.capacity) for own, theirs in zip(self.behaviors, other.behaviors, strict=True)
        )
        arenas = self.arenas and other.arenas and replace(other.arenas, count=self.arenas.count)
        return replace(self, behaviors=behaviors, arenas=arenas)

    def behavior_index(self, name: str | None) -> int:
        """A behavior's position. None means the only one."""
        if len(self.behaviors) == 1 and name in (None, self.behaviors[0].name):
            return 0
        names = [behavior.name for behavior in self.behaviors]
        if name is None:
            raise UsageError(f"the simulator has the behaviors {names}" + advice("; choose one with `behavior=`"))
        if name not in names:
            raise UsageError(f"there is no behavior {name!r}; the simulator has {names}")
        return names.index(name)

    def behavior(self, name: str | None = None) -> BehaviorSpec:
        """The behavior of this name. None means the only one."""
        return self.behaviors[self.behavior_index(name)]

    def seats(self, behavior: str) -> tuple[Seat, ...]:
        """A behavior's seats in each arena; none if there are no arenas."""
        return () if self.arenas is None else self.arenas.seats(behavior)


def _require_distinct(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        raise UsageError(f"two {what} have the same name, among {names!r:.300}")
