"""Keeps the observations, actions and rewards of episodes, and writes them to a file."""

import os
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.episode import Episode, Trajectory
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.fleet.update import Snapshot
from bridge.policies.atomic import replacing
from bridge.protocol.layout import Layout
from bridge.protocol.rows import AgentRows
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

FORMAT, VERSION = "envbridge-trajectories", 1


@dataclass
class _Life:
    name: str
    behavior: BehaviorSpec
    observations: list[list[Array]] = field(default_factory=list)
    actions: list[list[Array]] = field(default_factory=list)
    # What comes before the first action is counted with it.
    rewards: list[float] = field(default_factory=lambda: [0.0])

    def trajectory(self) -> Trajectory:
        return Trajectory(
            _stack(self.behavior.observations, self.observations),
            _stack(self.behavior.actions, self.actions),
            np.array(self.rewards[: len(self.actions)]),
        )


def _stack(layout: Layout, rows: list[list[Array]]) -> dict[str, Array]:
    columns = [np.concatenate(parts) for parts in zip(*rows, strict=True)] or layout.zeros(0)
    return {leaf.key: column for leaf, column in zip(layout.leaves, columns, strict=True)}


class Tracker:
    """Follows each agent of each running lane."""

    def __init__(self, lanes: EpisodeSlots) -> None:
        self._lanes = lanes
        self._lives: dict[int, list[_Life]] = {}
        self._current: dict[int, dict[tuple[str, int], _Life]] = {}

    def _life(self, behavior: BehaviorSpec, slot: int, *, is_new: bool = False) -> _Life:
        lane = int(self._lanes.lane_of[behavior.name][slot])
        current = self._current.setdefault(lane, {})
        if is_new or (behavior.name, slot) not in current:
            current[behavior.name, slot] = life = _Life(self._lanes.agent_name(behavior.name, slot), behavior)
            self._lives.setdefault(lane, []).append(life)
        return current[behavior.name, slot]

    def _asking(self, requests: Snapshot, running: Array) -> list[tuple[int, _Life]]:
        rows = np.flatnonzero(running[self._lanes.lane_of[requests.behavior.name][requests.ids]])
        return [(row, self._life(requests.behavior, int(requests.ids[row]))) for row in rows.tolist()]

    def note_observations(self, requests: Snapshot, running: Array) -> None:
        """Call this before the policy, which may change its input."""
        for row, life in self._asking(requests, running):
            life.observations.append([column[[row]] for column in requests.columns])

    def note_actions(self, requests: Snapshot, actions: list[Array], running: Array) -> None:
        for row, life in self._asking(requests, running):
            life.rewards += [0.0] if life.actions else []
            life.actions.append([column[[row]] for column in actions])

    def note_rows(self, rows: AgentRows, counts: Array) -> None:
        rewards = rows.total_rewards
        for row in np.flatnonzero(counts).tolist():
            life = self._life(rows.behavior, int(rows.ids[row]), is_new=bool(rows.first[row]))
            life.rewards[-1] += rewards[row]
            if rows.completions[row]:
                life.observations.append([column[[row]] for column in rows.columns])

    def take(self, lane: int) -> dict[str, Trajectory]:
        """A lane's trajectories, which are then forgotten."""
        self._current.pop(lane, None)
        found, seen = {}, Counter[str]()
        for life in self._lives.pop(lane, []):
            seen[life.name] += 1
            found[life.name if seen[life.name] == 1 else f"{life.name}#{seen[life.name]}"] = life.trajectory()
        return found


def write_trajectories(episodes: Sequence[Episode], path: str | os.PathLike[str]) -> None:
    """Write a `.npz` with no pickles, whose keys are SEED/AGENT/observations, .../actions and .../rewards."""
    arrays: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    for episode in episodes:
        for agent, one in episode.trajectories.items():
            parts = {"observations": one.observations, "actions": one.actions, "rewards": {"": one.rewards}}
            for kind, columns in parts.items():
                for key, column in columns.items():
                    plain = column.astype(str) if column.dtype.hasobject else column
                    arrays[f"{episode.seed}/{agent}/{kind}{key}"] = plain
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)


def read_trajectories(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The arrays that `write_trajectories` wrote, by key."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if str(arrays.pop("format", "")) != FORMAT:
        raise UsageError(f"{path} does not hold an evaluation's trajectories")
    if (version := int(arrays.pop("version"))) > VERSION:
        raise UsageError(f"{path} has format version {version}, and this envbridge reads up to {VERSION}; upgrade")
    return arrays
