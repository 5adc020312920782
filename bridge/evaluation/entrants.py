"""Who plays in a tournament."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.policy_sources import LoadedPolicy, data_file, load_source
from bridge.policies import run_folder
from bridge.rollout.router import PolicySource

MAX_POLICIES = 100
DEFAULT_CHECKPOINTS = 10

Policies: TypeAlias = Sequence[PolicySource] | Mapping[str, PolicySource] | str | os.PathLike[str]


@dataclass(frozen=True)
class Entrants:
    """The arguments of `bridge.tournament` that say who plays."""

    policies: Policies
    checkpoints: int | None = None
    others: Mapping[str, PolicySource] = field(default_factory=dict)
    sample: bool = False
    frame_stack: int = 1

    def load(self) -> dict[str, LoadedPolicy]:
        """The policies that are rated, by name."""
        sources = self._sources()
        if not 2 <= len(sources) <= MAX_POLICIES:
            raise UsageError(
                f"a tournament needs from 2 to {MAX_POLICIES} policies, or a run with checkpoints, "
                f"and has {len(sources)}"
            )
        found: dict[str, LoadedPolicy] = {}
        for given_name, source in sources:
            if data_file(source) is None:
                loaded = load_source(source)
            else:
                loaded = load_source(source, sample=self.sample, frame_stack=self.frame_stack)
            found[_unused_name(given_name or loaded.source, found)] = loaded
        return found

    def _sources(self) -> list[tuple[str | None, PolicySource]]:
        if isinstance(self.policies, Mapping):
            if self.checkpoints is not None:
                raise UsageError("checkpoints are named by their files, so give their runs in a list")
            return [(str(name), source) for name, source in self.policies.items()]
        given: list[PolicySource]
        if isinstance(self.policies, str | os.PathLike) or callable(self.policies):
            given = [self.policies]
        else:
            given = list(self.policies)
        count = self.checkpoints
        if count is None and len(given) == 1:
            count = DEFAULT_CHECKPOINTS
        if count is None:
            return [(None, source) for source in given]
        if count < 1:
            raise UsageError(f"checkpoints must be at least 1, not {count}")
        return [(None, one) for source in given for one in _spread_checkpoints(source, count)]


def _spread_checkpoints(source: PolicySource, count: int) -> Sequence[PolicySource]:
    """For a run's folder, that many of its policies, evenly spaced and with the latest. Anything else as it is."""
    if not isinstance(source, str | os.PathLike) or source == "random" or not os.path.isdir(source):
        return [source]
    files = run_folder.checkpoints(source)
    latest = run_folder.policy_file(source)
    if not files or not _is_same(files[-1], latest):
        files.append(latest)
    positions = np.linspace(len(files) - 1, 0, min(count, len(files))).round().astype(int)
    return [files[position] for position in reversed(positions)]


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.read_bytes() == second.read_bytes()
    except OSError:
        # Loading it will say why.
        return False


def _unused_name(name: str, taken: Mapping[str, object]) -> str:
    """A policy may enter twice, which shows how much of a difference is noise."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name}#{number}"
    return candidate
