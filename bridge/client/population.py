"""Who is in a behavior's slots on the simulator's side, and what they have earned."""

from collections.abc import Iterator, Sequence

import numpy as np

from bridge.errors import UsageError
from bridge.protocol.episodes import EVERY_SLOT, Episodes, Index
from bridge.protocol.events import AgentsAdded, AgentsRemoved, AgentsReset, Event, combine
from bridge.protocol.tensors import Array

Change = AgentsAdded | AgentsRemoved | AgentsReset


class Population:
    """The user may add and remove agents inside any callback, even one that is looping over them.

    So `occupied` changes at once, while the episodes change only in `flush`, between callbacks.
    """

    def __init__(self, name: str, capacity: int, initial: int | None) -> None:
        if not isinstance(capacity, int | np.integer) or capacity < 1:
            raise UsageError(f"the capacity of {name!r} must be a whole number above 0, not {capacity!r}")
        if initial is not None and not 0 <= initial <= capacity:
            raise UsageError(f"initial_agents of {name!r} must be from 0 to the capacity, {capacity}")
        self.name = name
        self.episodes = Episodes(capacity)
        self.occupied = self.episodes.every_id < (capacity if initial is None else initial)
        # Made by the user and not flushed yet. Their `behavior` is a placeholder until then.
        self.changes: list[Change] = []
        # Earned since the last row.
        self.owed = np.zeros(capacity)
        self._nothing = np.zeros(capacity)
        # Nothing is owed to anybody, so the next rewards can be stored instead of added.
        self._is_paid_up = True
        self.last_rewards = np.zeros(capacity)
        self.completions = np.zeros(capacity, np.uint8)
        # A reward and a completion were asked for in this episode.
        self.has_outcome = np.zeros(capacity, np.bool_)
        # Began in this tick, so that it has earned nothing yet.
        self.fresh = np.zeros(capacity, np.bool_)
        # The bridge is about to call reset for it, so adding it need not.
        self.reset_is_coming = np.ones(capacity, np.bool_)

    def checked(self, agents: Array | Sequence[int], *, occupied: bool) -> Array:
        """The user's ids as an array. Each slot must be filled if `occupied`, and otherwise empty."""
        ids = np.asarray(agents) if len(agents) else np.zeros(0, np.intp)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or len(set(ids.tolist())) < len(ids):
            raise UsageError(f"agents must be whole numbers with none twice, not {agents!r:.200}")
        outside = ids[(ids < 0) | (ids >= len(self.occupied))]
        if outside.size:
            raise UsageError(f"{self.name!r} has no slot {outside[0]}; its capacity is {len(self.occupied)}")
        wrong = ids[self.occupied[ids] != occupied]
        if wrong.size:
            raise UsageError(f"agent {wrong[0]} of {self.name!r} is {'not there' if occupied else 'there already'}")
        return ids.astype(np.intp)

    def free_slots(self, count: int) -> Array:
        """The lowest `count` empty slots."""
        free = np.flatnonzero(~self.occupied)
        if not 0 <= count <= len(free):
            raise UsageError(
                f"cannot add {count} to {self.name!r}: {len(free)} of its {len(self.occupied)} slots are free. "
                "Raise capacity, or set initial_agents (every slot starts filled without it)"
            )
        return free[:count]

    def change(self, change: Change) -> None:
        """Fill or empty the slots now, and keep the event for `flush`."""
        if len(change.ids):
            self.occupied[change.ids] = not isinstance(change, AgentsRemoved)
            self.changes.append(change)

    def is_settled(self, agent: int) -> bool:
        """Whether the agent in this slot is still the one that `episodes` describes."""
        return not (self.changes and any(agent in change.ids for change in self.changes))

    def earn(self, index: Index, rewards: Array) -> None:
        """Add the rewards of one advance to what these agents are owed."""
        self.last_rewards[index] = rewards
        self.owed[index] = rewards if self._is_paid_up else self.owed[index] + rewards
        self._is_paid_up = False

    def credit(self, agent: int, reward: float) -> None:
        """Add to what the agent's next row carries, outside the usual round of rewards."""
        self.owed[agent] += reward
        self._is_paid_up = False

    def pay(self, index: Index) -> Array:
        """What these have earned since their last rows, which they are now getting."""
        if index is EVERY_SLOT:
            owed = self.owed
            self.owed = self._nothing.copy()
            self._is_paid_up = True
        else:
            owed = self.owed[index]
            self.owed[index] = 0
        return owed

    def begin(self, index: Index) -> None:
        """Begin new episodes, with nothing earned."""
        self.episodes.begin(index)
        self.forget_outcomes(index)
        self.fresh[index] = True
        self.reset_is_coming[index] = False

    def forget_outcomes(self, index: Index) -> None:
        """Drop what these slots' earlier episodes earned, and how they ended."""
        self.owed[index] = 0
        self.completions[index] = 0
        # This also hides `last_rewards`, until the next reward replaces it.
        self.has_outcome[index] = False

    def flush(self, behavior: int, events: list[Event]) -> None:
        """Apply the changes, and add them to the tick with any reward that would otherwise be lost."""
        for change in self._changes_to_send():
            change.behavior = behavior
            ids = change.ids
            if not isinstance(change, AgentsAdded):
                owed = self.owed[ids] * self.episodes.live[ids]
                change.rewards = owed if change.rewards is None else owed + change.rewards
            if isinstance(change, AgentsRemoved):
                own = self.completions[ids]
                change.completions = own if change.completions is None else combine(own, change.completions)
                self.episodes.remove(ids)
            else:
                # This is not the reset that is coming, so `begin` must not clear the flag.
                is_coming = self.reset_is_coming[ids]
                self.begin(ids)
                self.reset_is_coming[ids] = is_coming
            events.append(change)
        self.changes.clear()

    def _changes_to_send(self) -> Iterator[Change]:
        for change in self.changes:
            if isinstance(change, AgentsReset) and self.completions[change.ids].any():
                # A reset cannot carry the completion that was just given, and a removal can.
                yield AgentsRemoved(0, change.ids)
                yield AgentsAdded(0, change.ids)
            else:
                yield change
