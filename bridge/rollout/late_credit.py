"""Holds dead agents' last decisions while their arenas go on, and credits them with their teams' rewards."""

from dataclasses import dataclass

import numpy as np

from bridge.protocol.rows import ArenaRows
from bridge.protocol.tensors import Array
from bridge.rollout.loss import is_made_up
from bridge.rollout.tables import join_tables, take_table


@dataclass
class Held:
    """Decisions whose agents have died."""

    numbers: Array
    slots: Array
    arenas: Array
    teams: Array
    died_at: Array
    """The simulator's count of steps, as is `credited_at`."""
    credited_at: Array
    """When the arena's latest row came."""
    rewards: Array

    @classmethod
    def none(cls) -> "Held":
        """A table with no rows."""
        whole = np.zeros(0, np.int64)
        return cls(whole, whole, whole, whole, whole, whole, np.zeros(0))


class LateCredit:
    """The held decisions. A seat that is filled again can have several."""

    def __init__(self, discount: float) -> None:
        self.held = Held.none()
        self._discount = discount

    def hold(self, more: Held) -> None:
        """Add the last decisions of agents that have just died."""
        self.held = join_tables([self.held, more])

    def credit(self, rows: ArenaRows, has_ended: Array, now: int) -> None:
        """Share out a block's team rewards.

        Args:
            rows: Arenas of one simulator.
            has_ended: For each arena, whether the episode in which its held agents died is over.
            now: That simulator's count of steps.
        """
        held = self.held
        if not len(held.numbers):
            return
        row_of_arena = np.full(len(has_ended), -1)
        real = np.flatnonzero(~is_made_up(rows))
        row_of_arena[rows.ids[real]] = real
        own_rows = row_of_arena[held.arenas]
        earning = (own_rows >= 0) & ~has_ended[held.arenas]
        weights = self._discount ** (now - held.died_at[earning])
        held.rewards[earning] += weights * rows.team_rewards[own_rows[earning], held.teams[earning]]
        held.credited_at[earning] = now

    def release(self, flags: Array) -> Held:
        """Let go of the held decisions that have these flags."""
        released = take_table(self.held, flags)
        self.held = take_table(self.held, ~flags)
        return released
