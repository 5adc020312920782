"""The action that is in force for each agent of a real-time behavior, and since when."""

import math

import numpy as np

from bridge.protocol.commands import Actions
from bridge.protocol.events import Batch, take_rows
from bridge.protocol.info import Info, InfoColumn
from bridge.protocol.info_keys import END_REASON, free_key
from bridge.protocol.rows import EndReason
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array


def note_expiry(info: Info, rows: Array) -> None:
    """Say that the rows that are true in `rows` are final because an action expired."""
    if rows.any():
        _add(info, END_REASON, InfoColumn(np.full(len(rows), EndReason.ACTION_EXPIRED.value, object), rows))


def _add(info: Info, key: str, column: InfoColumn) -> None:
    info[(free_key(info, key),)] = column


class ActionLog:
    """One behavior's actions in force, with their ages."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self.driven = np.zeros(spec.capacity, np.bool_)
        """The agent's episode is under way and has had an action, which has not been stopped."""
        self.expired = np.zeros(spec.capacity, np.bool_)
        """Its next row is final because an action expired."""
        self.missed = np.zeros(spec.capacity, np.int64)
        self._every_id = np.arange(spec.capacity)
        self._received = np.full(spec.capacity, np.nan)
        self._actions = spec.actions.zeros(spec.capacity)
        self._blank = spec.actions.zeros(1)

    def oldest(self) -> float:
        """When the oldest action in force was received."""
        return float(self._received.min(where=self.driven, initial=math.inf))

    def ids_of(self, message: Actions | Batch, count: int) -> Array:
        """The slots of a message's `count` rows."""
        return self._every_id[:count] if message.ids is None else message.ids

    def renew(self, actions: Actions, asking: Array, now: float) -> None:
        """New actions have come, and wait for the next tick."""
        ids = self.ids_of(actions, len(actions.columns[0]))
        ids = ids[asking[ids]]
        self._received[ids] = now
        self.driven[ids] = True

    def apply(self, actions: Actions, asking: Array) -> None:
        """The tick has come, and the actions of the agents that still ask are in force."""
        ids = self.ids_of(actions, len(actions.columns[0]))
        is_taken = asking[ids]
        for kept, column in zip(self._actions, actions.columns, strict=True):
            kept[ids[is_taken]] = column[is_taken]

    def forget(self, ids: Array | slice) -> None:
        """These slots are empty, or begin a new episode."""
        self.driven[ids] = False
        self.expired[ids] = False
        self.missed[ids] = 0
        self._received[ids] = np.nan
        for kept, blank in zip(self._actions, self._blank, strict=True):
            kept[ids] = blank

    def annotate(self, batch: Batch, now: float) -> None:
        """Add to a batch the actions in force, their ages, the missed ticks and any expiry."""
        ids = self.ids_of(batch, len(batch.rewards))
        batch.actions = take_rows(self._actions, ids)
        _add(batch.info, "action_age", InfoColumn(np.nan_to_num(now - self._received[ids])))
        _add(batch.info, "missed_ticks", InfoColumn(self.missed[ids]))
        note_expiry(batch.info, self.expired[ids])
        self.missed[ids] = 0
        self.driven[ids[batch.completions != 0]] = False
