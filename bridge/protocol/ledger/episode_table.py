"""What the server keeps for agents and for arenas alike: episodes, returns, last rows and limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bridge.advice import advice
from bridge.errors import InvalidValueError, ProtocolError, Rule
from bridge.protocol.episodes import Episodes, Index, Totals
from bridge.protocol.events import Completion
from bridge.protocol.tensors import Array, all_true, any_true, but_not
from bridge.protocol.validity import Fault

# Sums of step durations fall a rounding error short of the limit that they are meant to meet.
_TIME_TOLERANCE = 1 - 1e-9


@dataclass(frozen=True)
class Rules:
    """The limits on an episode, and what follows its ending or an invalid value."""

    max_steps: int | None = None
    max_seconds: float | None = None
    on_invalid: Literal["error", "truncate"] = "error"
    restarts: bool = False
    """Whether an episode that ends is wanted to begin again in the same tick."""


class EpisodeTable:
    """Episodes as the server sees them.

    The server can end an episode before the simulator knows (a reset or a limit that it asked for, an
    invalid value). Such a slot is `ended_by_server`: its ending is delivered, and its further rows are dropped
    until the simulator ends or resets it too.
    """

    def __init__(self, returns: Array, columns: list[Array], rules: Rules, name: Callable[[int], str]) -> None:
        self.episodes = Episodes(len(returns))
        self.returns = returns
        self.columns = columns
        self._blank_row = [column[:1].copy() if column.dtype.hasobject else 0 for column in columns]
        self.name = name
        self.invalid_values = 0
        self.ended_by_server = np.zeros(len(returns), np.bool_)
        # Left out of autoreset until it is reset by name.
        self.parked = np.zeros(len(returns), np.bool_)
        # The command under way asked for its reset.
        self.reset_owed = np.zeros(len(returns), np.bool_)
        self._rules = rules

    def clear(self) -> None:
        """Forget every episode, as a reset of everything does."""
        self.episodes.clear()
        self.ended_by_server[:] = False
        self.parked[:] = False
        self.reset_owed[:] = False

    def begin(self, ids: Array) -> None:
        """Begin a new episode in each of these slots."""
        self.episodes.begin(ids)
        self.returns[ids] = 0
        self.ended_by_server[ids] = False
        self.parked[ids] = False
        self.reset_owed[ids] = False

    def abandon(self, ids: Array) -> None:
        """Drop these episodes with no ending, because the server's user asked for that."""
        live = self.episodes.live[ids]
        if any_true(live):
            self.ended_by_server[ids] |= live
            self.episodes.end(ids)

    def expect_reset(self, ids: Array) -> None:
        """Abandon these episodes, and demand a reset event for each in the next tick."""
        self.abandon(ids)
        self.reset_owed[ids] = True

    def check_resets_done(self) -> None:
        """Refuse a tick that left out a reset which its command asked for."""
        if any_true(self.reset_owed):
            raise self._no_reset_event(int(self.reset_owed.argmax()))

    def _no_reset_event(self, id_: int) -> ProtocolError:
        name = self.name(id_)
        return ProtocolError(
            f"the command asked to reset {name}, and the tick has no reset event for it", rule=Rule.RESET_EVENT
        )

    def awaiting_reset(self) -> Array:
        """The ids that autoreset should reset: ended, and not parked."""
        ended = self.episodes.ended()
        return ended[~self.parked[ended]] if any_true(self.parked) else ended

    def needs_truncate(self) -> Array:
        """The ids that the server ended and no reset is on its way to, so that a step must truncate them."""
        return but_not(self.ended_by_server, self.reset_owed).nonzero()[0]

    def at_limit(self, step_seconds: float) -> Array | None:
        """The live ids whose step under way is their last, or None if there are none.

        The last action under a step limit runs until the next decision. Time that is up is named in every step,
        which cuts that short.
        """
        episodes = self.episodes
        rules = self._rules
        reached = None
        if rules.max_steps is not None:
            spent = episodes.steps >= rules.max_steps
            if any_true(spent):
                # Naming an agent a second time would cut its last action short.
                reached = but_not(spent, episodes.imposed)
        if rules.max_seconds is not None:
            late = episodes.seconds >= rules.max_seconds * _TIME_TOLERANCE - step_seconds
            reached = late if reached is None else reached | late
        if reached is None or not any_true(reached):
            return None
        return (reached & episodes.live).nonzero()[0]

    def totals(self, index: Index) -> Totals:
        """These episodes' steps, seconds and returns so far, as copies."""
        episodes = self.episodes
        return Totals(episodes.steps[index].copy(), episodes.seconds[index].copy(), self.returns[index].copy())

    def last_columns(self, ids: Array) -> list[Array]:
        """The last row of each of these episodes; zeros for one that has had none."""
        columns = [column[ids] for column in self.columns]
        for column, blank in zip(columns, self._blank_row, strict=True):
            column[self.episodes.unseen[ids]] = blank
        return columns

    def _live_rows(self, ids: Array, index: Index, completions: Array) -> Array | None:
        """The positions of the rows to keep, or None for all of them."""
        live = self.episodes.live[index]
        if all_true(live):
            return None
        stray = ids[~live & ~self.ended_by_server[index]]
        if stray.size:
            if self.reset_owed[stray[0]]:
                raise self._no_reset_event(int(stray[0]))
            is_there = self.episodes.present[stray[0]]
            why = "its episode has ended and it was not reset" if is_there else "it was not added"
            rule = Rule.NO_ROW_AFTER_ENDING if is_there else Rule.PRESENCE
            raise ProtocolError(f"{self.name(int(stray[0]))} has a row, but {why}", rule=rule)
        # A final row shows that the simulator has caught up with the server's ending.
        self.ended_by_server[ids[~live & (completions != 0)]] = False
        return live.nonzero()[0]

    def _tolerate(self, fault: Fault, ids: Array) -> None:
        if self._rules.on_invalid == "error":
            raise InvalidValueError(
                f"for {self.name(int(ids[fault.row]))}, {fault.problem}"
                + advice(' (`on_invalid="truncate"` would end only that episode)')
            )
        self.invalid_values += int(np.count_nonzero(fault.rows))

    def _blank(self, fault: Fault, ids: Array, columns: list[Array], rewards: Array, ends: Array) -> Array:
        """Make invalid rows repeat the last valid one and earn nothing. Returns the new completions."""
        self._tolerate(fault, ids)
        for column, last in zip(columns, self.last_columns(ids[fault.rows]), strict=True):
            column[fault.rows] = last
        rewards[fault.rows] = 0
        return np.where(fault.rows, np.uint8(Completion.TRUNCATED), ends)
