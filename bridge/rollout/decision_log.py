"""Keeps decisions and their outcomes as they come, and pairs them when they are taken."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.tensors import Array
from bridge.rollout.tables import join_tables, take_table
from bridge.rollout.transitions import Decisions, Transitions


@dataclass
class AgentOutcomes:
    """What followed some decisions for their agents. The fields after `numbers` are those of `Transitions`."""

    numbers: Array
    rewards: Array
    team_rewards: Array
    ticks: Array
    completions: Array
    end_reasons: Array
    lost: Array
    next_columns: list[Array]
    next_mask_columns: list[Array]


@dataclass
class ArenaOutcomes:
    """What followed them in their arenas. For a dead agent this may be known much later."""

    numbers: Array
    next_state_columns: list[Array]
    arena_completions: Array
    late_rewards: Array
    late_ticks: Array


_Outcomes = TypeVar("_Outcomes", AgentOutcomes, ArenaOutcomes)


class DecisionLog:
    """Numbers decisions as they are added. One is finished when it has both outcomes.

    Blocks are only appended, so a step copies nothing. Each list starts with a block of no rows, which gives the
    shapes and dtypes when nothing has come.
    """

    def __init__(self, no_decisions: Decisions, no_agents: AgentOutcomes, no_arenas: ArenaOutcomes) -> None:
        self.finished = 0
        self._decisions = [no_decisions]
        self._numbers = [np.zeros(0, np.int64)]
        self._dropped = [np.zeros(0, np.int64)]
        self._agent_outcomes = [no_agents]
        self._arena_outcomes = [no_arenas]
        self._count = 0
        self._extra_shapes: dict[str, tuple[int, ...]] | None = None

    def add(self, decisions: Decisions) -> Array:
        """Keep decisions, and return their numbers."""
        self._check_extras(decisions)
        numbers = np.arange(self._count, self._count + len(decisions))
        self._count += len(decisions)
        self._decisions.append(decisions)
        self._numbers.append(numbers)
        return numbers

    def _check_extras(self, decisions: Decisions) -> None:
        for name, column in decisions.extras.items():
            if column.shape[:1] != (len(decisions),):
                raise UsageError(f"the extra {name!r} has shape {column.shape}, for {len(decisions)} requests")
        shapes = {name: column.shape[1:] for name, column in decisions.extras.items()}
        if self._extra_shapes is None:
            self._extra_shapes = shapes
        if shapes != self._extra_shapes:
            raise UsageError(f"the extras have rows of the shapes {shapes}, but earlier ones had {self._extra_shapes}")

    def drop(self, numbers: Array) -> None:
        """Forget decisions that will have no outcome."""
        self._dropped.append(numbers)

    def note_agents(self, outcomes: AgentOutcomes) -> None:
        """Keep the first half of some outcomes."""
        self._agent_outcomes.append(outcomes)

    def note_arenas(self, outcomes: ArenaOutcomes) -> None:
        """Keep the second half, which finishes these decisions."""
        self._arena_outcomes.append(outcomes)
        self.finished += len(outcomes.numbers)

    def find(self, wanted: Array) -> Decisions:
        """The decisions with these numbers, oldest first."""
        return Decisions.join(self._decisions).take(np.isin(np.concatenate(self._numbers), wanted))

    def take(self) -> Transitions:
        """The finished decisions, oldest first, which are then forgotten."""
        decisions = Decisions.join(self._decisions)
        numbers = np.concatenate(self._numbers)
        finished = np.concatenate([outcomes.numbers for outcomes in self._arena_outcomes])
        is_finished = np.isin(numbers, finished)
        agents, later_agents = _split(self._agent_outcomes, finished)
        arenas, later_arenas = _split(self._arena_outcomes, finished)
        fields = {**vars(decisions.take(is_finished)), **vars(agents), **vars(arenas)}
        del fields["numbers"]

        is_kept = ~is_finished & ~np.isin(numbers, np.concatenate(self._dropped))
        self._decisions = [decisions.take(is_kept)]
        self._numbers = [numbers[is_kept]]
        self._dropped = [numbers[:0]]
        self._agent_outcomes = [later_agents]
        self._arena_outcomes = [later_arenas]
        self.finished = 0
        return Transitions(**fields)


def _split(blocks: list[_Outcomes], finished: Array) -> tuple[_Outcomes, _Outcomes]:
    """The rows of finished decisions, in the order of their numbers; and the other rows."""
    joined = join_tables(blocks)
    order = np.argsort(joined.numbers)
    is_finished = np.isin(joined.numbers[order], finished)
    return take_table(joined, order[is_finished]), take_table(joined, order[~is_finished])
