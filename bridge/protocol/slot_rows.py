"""Exactly one row for every slot of a behavior: the form in which vector environments want a step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.protocol.events import take_rows
from bridge.protocol.info import Info, join_info, take_info
from bridge.protocol.tensors import Array


@dataclass(slots=True)
class Endings:
    """The final rows of the episodes that ended in a step and have begun again. Each array has a row for each."""

    slots: Array
    columns: list[Array]
    info: Info


@dataclass(slots=True)
class SlotRows:
    """What a reset or a step gives. Where an episode began again, the reward and the completion are the old one's."""

    columns: list[Array]
    masks: list[Array]
    rewards: Array
    completions: Array
    """It may be read-only."""
    info: Info
    endings: Endings | None = None
    """Only with SAME_STEP autoreset, when an episode ended."""
    active: Array | None = None
    """With padding: whether the row is real."""
    deciding: Array | None = None
    """With padding: whether the slot's next action will be used."""
    end_reasons: Array | None = None
    """Why the bridge ended each episode, or None. It is None itself if the bridge ended none."""

    def take(self, slots: Array) -> "SlotRows":
        """The rows of these slots, which are in ascending order and include all that ended."""
        endings = self.endings
        return SlotRows(
            take_rows(self.columns, slots),
            take_rows(self.masks, slots),
            self.rewards[slots],
            self.completions[slots],
            take_info(self.info, slots),
            None if endings is None else Endings(slots.searchsorted(endings.slots), endings.columns, endings.info),
            None if self.active is None else self.active[slots],
            None if self.deciding is None else self.deciding[slots],
            None if self.end_reasons is None else self.end_reasons[slots],
        )


def join_slot_rows(parts: Sequence[SlotRows]) -> SlotRows:
    """Several simulators' rows, one after another. None of them may have padding or end reasons."""
    counts = [len(part.rewards) for part in parts]
    return SlotRows(
        join_columns([part.columns for part in parts]),
        join_columns([part.masks for part in parts]),
        np.concatenate([part.rewards for part in parts]),
        np.concatenate([part.completions for part in parts]),
        join_info([part.info for part in parts], counts),
        _join_endings(parts),
    )


def _join_endings(parts: Sequence[SlotRows]) -> Endings | None:
    found = []
    slots = []
    first_slot = 0
    for part in parts:
        if part.endings is not None:
            found.append(part.endings)
            slots.append(part.endings.slots + first_slot)
        first_slot += len(part.rewards)
    if not found:
        return None
    columns = join_columns([endings.columns for endings in found])
    info = join_info([endings.info for endings in found], [len(ids) for ids in slots])
    return Endings(np.concatenate(slots), columns, info)


def join_columns(parts: Sequence[Sequence[Array]]) -> list[Array]:
    """Several simulators' columns as one list of columns. A single part is not copied."""
    return list(parts[0]) if len(parts) == 1 else [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
