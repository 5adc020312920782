"""The info of each agent's latest row."""

from typing import Any

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Snapshot, Update
from bridge.protocol.info import info_of_row
from bridge.protocol.rows import AgentRows
from bridge.protocol.tensors import Array


class LatestInfos:
    """Remembers where each slot's latest row is. Its info becomes a dict only when a policy asks."""

    def __init__(self, fleet: Fleet, behavior: str) -> None:
        self._fleet = fleet
        self._behavior = behavior
        # For each slot, the info columns of a block, and its row in them. Both are empty until some info comes.
        self._columns: Array = np.zeros(0, object)
        self._rows: Array = np.zeros(0, np.intp)
        # For each simulator, a block with a row for all its slots. It is spread over them only when it must be.
        self._whole: dict[int, AgentRows] = {}

    def note(self, update: Update) -> None:
        """Take in an update's rows."""
        for rows in update.events:
            if not isinstance(rows, AgentRows) or rows.behavior.name != self._behavior:
                continue
            if rows.is_complete:
                self._whole[rows.simulator] = rows
                continue
            if rows.simulator in self._whole:
                self._spread(self._whole.pop(rows.simulator))
            self._spread(rows)

    def _spread(self, rows: AgentRows) -> None:
        if rows.info_columns or len(self._rows):
            self._grow()
            self._columns[rows.ids] = rows.info_columns
            self._rows[rows.ids] = np.arange(len(rows))

    def of(self, requests: Snapshot) -> list[dict[str, Any]]:
        """A dict for each request."""
        while self._whole:
            self._spread(self._whole.popitem()[1])
        self._grow()
        places = zip(self._columns[requests.ids], self._rows[requests.ids].tolist(), strict=True)
        return [info_of_row(columns, row) if columns else {} for columns, row in places]

    def _grow(self) -> None:
        missing = self._fleet.capacity(self._behavior) - len(self._rows)
        if missing:
            self._columns = np.pad(self._columns, (0, missing))
            self._rows = np.pad(self._rows, (0, missing))
