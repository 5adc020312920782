"""Who plays an evaluation: its policy, the opponents and the baseline."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.evaluation.lineup import Lineup
from bridge.evaluation.policy_sources import LoadedPolicy, data_file, load_source
from bridge.rollout.router import PolicySource


@dataclass(frozen=True)
class PolicyChoice:
    """The arguments of `evaluate` that say who plays."""

    policy: PolicySource | Mapping[str, PolicySource]
    policies: Mapping[str, PolicySource] = field(default_factory=dict)
    baseline: PolicySource | None = None
    vec_normalize: str | os.PathLike[str] | None = None
    sample: bool = False
    frame_stack: int = 1

    def files(self) -> list[Path | None]:
        """What no output may overwrite."""
        own = self.policy.values() if isinstance(self.policy, Mapping) else [self.policy]
        sources = [*own, *self.policies.values(), self.baseline, self.vec_normalize]
        return [data_file(one) or Path(one) for one in sources if isinstance(one, str | os.PathLike)]

    def load(self) -> tuple[list[Lineup], list[dict[str, Any]]]:
        """The policy's lineup and the baseline's, and a description of each policy in them."""
        described = []
        default = None
        named: dict[str, LoadedPolicy] = {}
        if isinstance(self.policy, Mapping):
            named = {name: self._load_own(one) for name, one in self.policy.items() if name not in self.policies}
            described += [loaded.describe("policy", name) for name, loaded in named.items()]
        else:
            default = self._load_own(self.policy)
            described.append(default.describe("policy"))
        for name, source in self.policies.items():
            named[name] = load_source(source)
            described.append(named[name].describe("opponent", name))
        by_name = {name: loaded.policy for name, loaded in named.items()}
        lineups = [Lineup(None if default is None else default.policy, by_name)]
        if self.baseline is not None:
            baseline = self._load_baseline(self.baseline, default)
            described.append(baseline.describe("baseline"))
            lineups.append(Lineup(lineups[0].default, by_name, (baseline.policy,)))
        return lineups, described

    def _load_own(self, source: PolicySource) -> LoadedPolicy:
        return load_source(source, vec_normalize=self.vec_normalize, sample=self.sample, frame_stack=self.frame_stack)

    def _load_baseline(self, source: PolicySource, own: LoadedPolicy | None) -> LoadedPolicy:
        """An earlier model of the same kind is played in the same way, or the comparison would be unfair."""
        file = data_file(source)
        if own is not None and own.file is not None and file is not None and file.suffix == own.file.suffix:
            return load_source(source, sample=self.sample, frame_stack=self.frame_stack)
        return load_source(source)
