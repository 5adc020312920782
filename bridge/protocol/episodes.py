"""The life of every slot of one behavior, or of every arena, as columns. Both ends keep one."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bridge.protocol.events import Completion
from bridge.protocol.tensors import Array, all_true, any_ending, any_true, but_not

Index: TypeAlias = Array | slice
"""Some slots. A slice stands for the first so many, because NumPy is quicker with one."""

EVERY_SLOT = slice(None)


def constant(array: Array) -> Array:
    """Make an array safe to hand out again and again."""
    array.flags.writeable = False
    return array


@dataclass(slots=True)
class Totals:
    """Episodes so far: the actions taken, the simulated time, and the sum of the rewards."""

    steps: Array
    seconds: Array
    returns: Array


class Episodes:
    """Which slots are filled, which are in an episode and asking, and how long each episode is."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.every_id = constant(np.arange(capacity))
        self.present = np.zeros(capacity, np.bool_)
        self.live = np.zeros(capacity, np.bool_)
        # The episode has had no row yet.
        self.unseen = np.zeros(capacity, np.bool_)
        self.asking = np.zeros(capacity, np.bool_)
        # The completion that a limit or the arena puts on the next row.
        self.imposed = np.zeros(capacity, np.uint8)
        self._steps = np.zeros(capacity, np.int64)
        self.steps_of_all = 0
        """Steps that every slot took, and that `steps` has not added yet. It spares a pass over the slots."""
        self.seconds = np.zeros(capacity)
        # Every slot is live, seen and free to go on. It is the usual state, and needs no masks.
        self.steady = False

    @property
    def steps(self) -> Array:
        """How many actions each episode has been given. The array is the table's own."""
        if self.steps_of_all:
            # One statement, so that Ctrl-C cannot make them count twice.
            self._steps, self.steps_of_all = self._steps + self.steps_of_all, 0
        return self._steps

    @steps.setter
    def steps(self, steps: Array) -> None:
        self._steps, self.steps_of_all = steps, 0

    def clear(self) -> None:
        """Empty every slot."""
        self.remove(EVERY_SLOT)

    def begin(self, index: Index) -> None:
        """Fill these slots, each with a new episode that has had no row."""
        self.present[index] = True
        self.live[index] = True
        self.unseen[index] = True
        self.asking[index] = False
        self.imposed[index] = 0
        self.zero_lengths(index)
        self.steady = False

    def zero_lengths(self, index: Index) -> None:
        """Count these slots' steps and seconds from 0 again."""
        self._steps[index] = -self.steps_of_all
        self.seconds[index] = 0

    def end(self, index: Index) -> None:
        """End these episodes. Their slots stay filled, and wait for a reset."""
        self.live[index] = False
        self.unseen[index] = False
        self.asking[index] = False
        self.imposed[index] = 0
        self.steady = False

    def remove(self, index: Index) -> None:
        """End these episodes and empty their slots."""
        self.end(index)
        self.present[index] = False

    def impose(self, index: Index, completions: Array | int = Completion.TRUNCATED) -> None:
        """End the live ones among these at their next row."""
        self.imposed[index] = self.live[index] * np.uint8(completions)
        self.steady = False

    def requests(self) -> Array:
        """The ids that ask for a decision, in ascending order."""
        return self.every_id if all_true(self.asking) else self.asking.nonzero()[0]

    def answer(self) -> None:
        """Count a step for every open request, and close it."""
        if False in self.asking.tobytes():
            self._steps += self.asking.astype(np.int64)
        else:
            self.steps_of_all += 1
        self.asking.fill(False)

    def pass_time(self, seconds: float) -> None:
        """Add simulated time to every live episode."""
        self.seconds += seconds if self.steady else seconds * self.live

    def record(self, index: Index, ended: Array | None, deciding: Array | None) -> None:
        """Note rows of live slots, of which `ended` are final and the other `deciding` ones ask."""
        self.asking[index] = True if deciding is None else deciding
        if ended is not None:
            self.unseen[index] = False
            # A slice starts at slot 0, so its rows' positions are their ids.
            self.end(index[ended] if isinstance(index, np.ndarray) else ended.nonzero()[0])
        elif not self.steady:
            self.unseen[index] = False
            self.steady = all_true(self.live) and not (any_true(self.unseen) or any_ending(self.imposed))

    def record_all(self, ended: Array | None) -> None:
        """Note a row of every slot, of which `ended` are final and the others ask. Nothing stays imposed."""
        if ended is None:
            self.asking.fill(True)
        else:
            np.logical_not(ended, self.asking)
        if ended is not None or not self.steady:
            self.live[...] = self.asking
            self.unseen.fill(False)
            self.imposed.fill(0)
            self.steady = ended is None

    def ended(self) -> Array:
        """The ids that are there but wait for a reset."""
        if self.steady:
            return self.every_id[:0]
        return but_not(self.present, self.live).nonzero()[0]
