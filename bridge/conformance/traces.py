"""Short runs from a seed, and whether two of them are alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bridge.conformance.comparable import comparable
from bridge.conformance.probe import Probe
from bridge.protocol.rows import AgentRows, AnyRows
from bridge.protocol.tensors import UINT8, Array

# Settling frames in a physics engine can leave this much noise in a start that was seeded correctly.
_TOLERANCE = 1e-3


@dataclass
class Trace:
    """The rows of one short run."""

    start: list[AnyRows]
    """The rows until the first request."""
    rest: list[AnyRows]

    @property
    def rows(self) -> list[AnyRows]:
        """All of them, in order."""
        return self.start + self.rest


def trace(probe: Probe, seed: int, steps: int, *, actions: int = 0, as_float64: bool = False) -> Trace:
    """Reset with `seed`, and play the random actions that the number `actions` stands for."""
    probe.seed_actions(actions)
    start = probe.reset(seed) + probe.play(0)
    return Trace(start, [rows for _ in range(steps) for rows in probe.step(as_float64=as_float64)])


def owner(rows: AnyRows, row: int) -> str:
    """The name of the agent or arena that a row is of."""
    return rows.behavior.agent_name(rows.ids[row]) if isinstance(rows, AgentRows) else f"arena {rows.ids[row]}"


def different_start(one: Sequence[AnyRows], other: Sequence[AnyRows]) -> str | None:
    """An agent or arena that has a first row in both, with clearly different observations."""
    firsts = _first_rows(one)
    others = _first_rows(other)
    return next((name for name in firsts if name in others and not all(map(_close, firsts[name], others[name]))), None)


def _first_rows(found: Sequence[AnyRows]) -> dict[str, list[Array]]:
    firsts: dict[str, list[Array]] = {}
    for rows in found:
        columns = comparable(rows.columns)
        for row in np.flatnonzero(rows.first).tolist():
            firsts.setdefault(owner(rows, row), [column[row, ...] for column in columns])
    return firsts


def _close(one: Array, other: Array) -> bool:
    if one.dtype.kind == "f":
        return np.allclose(one, other, _TOLERANCE, _TOLERANCE)
    if one.dtype == UINT8 and one.ndim >= 2 and one.size:
        return bool(np.mean(one != other) <= _TOLERANCE)
    return np.array_equal(one, other)


def are_alike(one: Trace, other: Trace, *, roughly: bool = False, with_info: bool = False) -> bool:
    """Whether the two have the same rows. Info is left out unless asked for, as it may hold a clock."""
    first = _arrays(one, with_info)
    second = _arrays(other, with_info)
    if [array.shape for array in first] != [array.shape for array in second]:
        return False
    return all(map(_close if roughly else np.array_equal, first, second))


def _arrays(run: Trace, with_info: bool) -> list[Array]:
    arrays = []
    for rows in run.rows:
        arrays += [rows.ids, rows.completions, *comparable(rows.columns)]
        arrays += [rows.total_rewards, *rows.mask_columns] if isinstance(rows, AgentRows) else [rows.team_rewards]
        if with_info:
            arrays += [column.values for column in rows.info_columns.values() if not column.values.dtype.hasobject]
    return arrays
