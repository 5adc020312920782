"""What a fleet hands back: the rows that came, and the requests that are open."""

from dataclasses import dataclass, field
from typing import Any

from bridge.protocol.events import take_rows
from bridge.protocol.rows import AgentRows, AnyRows, ArenaRows, Result
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import Array


@dataclass(slots=True)
class Update:
    """All that some simulators reported. Each reward and each ending is in exactly one update."""

    events: list[AnyRows] = field(default_factory=list)
    """Blocks of rows, in each simulator's order. One agent may be in several: a final row, then a first."""
    simulators: list[int] = field(default_factory=list)
    """The simulators that answered, and now wait for a command."""
    restarted: list[int] = field(default_factory=list)
    """Those of them that were lost and replaced, so that all their episodes are new."""
    spec: SimulatorSpec | None = field(default=None, repr=False)
    lost: list[int] = field(default_factory=list)
    """The simulators that were lost. The rows that truncate their episodes are here, before any of a replacement."""

    def agents(self, behavior: str | None = None) -> list[AgentRows]:
        """The blocks of one behavior's rows, or with None, of all."""
        if behavior is not None and self.spec is not None:
            self.spec.behavior_index(behavior)
        found = [rows for rows in self.events if isinstance(rows, AgentRows)]
        return [rows for rows in found if behavior in (None, rows.behavior.name)]

    def arenas(self) -> list[ArenaRows]:
        """The blocks of arenas' own rows."""
        return [rows for rows in self.events if isinstance(rows, ArenaRows)]


@dataclass(slots=True)
class Snapshot:
    """Agents of one behavior as they last reported, in ascending order of id. The arrays are copies."""

    behavior: BehaviorSpec
    ids: Array
    columns: list[Array]
    mask_columns: list[Array]
    steps: Array
    """The actions that each has taken in this episode; 0 at its start."""
    asking: Array
    live: Array
    """True where the slot holds an agent whose episode is under way."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def observations(self) -> Any:
        """A batch of the behavior's observation space."""
        return self.behavior.observations.nest(self.columns)

    @property
    def masks(self) -> Any:
        """int8, 1 where an action is allowed; None if the behavior has no masks."""
        return self.behavior.actions.nest_masks(self.mask_columns) if self.mask_columns else None

    def take(self, rows: Array) -> "Snapshot":
        """The rows at these positions."""
        columns = take_rows(self.columns, rows)
        masks = take_rows(self.mask_columns, rows)
        return Snapshot(
            self.behavior, self.ids[rows], columns, masks, self.steps[rows], self.asking[rows], self.live[rows]
        )


@dataclass(slots=True)
class PlannedUpdate:
    """A tick in which every slot had a row, and each agent that was reset began: who asks next, and who ended."""

    requests: Snapshot
    ended: Array
    """The ids of all the others."""
    results: list[Result]
    """One for each of those. Every slot had a row, so the position of a row is its agent's id."""


@dataclass(slots=True)
class EpisodeStates:
    """Where the episode of each of some slots or arenas stands, in ascending order of id. The arrays are copies."""

    ids: Array
    present: Array
    """True where there is an agent, whether or not its episode has ended."""
    live: Array
    """True where an episode is under way."""
    asking: Array
    """True where an agent waits for an action."""
    steps: Array
    """The actions taken in the episode."""
    seconds: Array
    """The episode's simulated time."""
    returns: Array
    """The episode's rewards so far. For arenas, a column for each team."""
