"""What a training run is asked to do."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.policies.actor import Policy
from bridge.server.launcher import CommandLine
from bridge.training.ars import ArsSettings
from bridge.training.checkpoint import CHECKPOINT_FILE, RunState, read_checkpoint
from bridge.training.ppo_settings import PpoSettings

SETTINGS: dict[str, Any] = {"ars": ArsSettings, "ppo": PpoSettings}

_FIXED_FOR_A_RUN = ("hidden", "normalize", "center", "clip_actions")
_ABOVE_ZERO = ("step_size", "noise", "learning_rate", "clip_range")


@dataclass(frozen=True)
class Simulators:
    """Some simulators to launch, or with no command, to wait for."""

    count: int = 1
    launch: CommandLine | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationPlan:
    """Evaluations beside the training: one of `episodes` episodes after `every` agent steps."""

    every: int
    episodes: int = 20
    simulators: Simulators = Simulators()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """On top of the training's."""

    def outline(self) -> dict[str, Any]:
        """What two evaluations must share for their scores to compare."""
        return {"episodes": self.episodes, "parameters": dict(self.parameters)}


@dataclass(frozen=True)
class Plan:
    """All that `envbridge train` is told, apart from where to listen."""

    algo: str
    folder: Path
    steps: int
    """In all, those before a resume included."""
    simulators: Simulators = Simulators()
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    task: Mapping[str, Any] = field(default_factory=dict)
    """Options for the environment, as plain data."""
    policies: Mapping[str, Policy] = field(default_factory=dict)
    """For the other behaviors."""
    evaluation: EvaluationPlan | None = None
    target_return: float | None = None
    checkpoint_seconds: float = 60.0
    tensorboard: bool | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.algo not in SETTINGS:
            raise UsageError(f"--algo must be one of {list(SETTINGS)}, not {self.algo!r}")
        known = {one.name for one in dataclasses.fields(SETTINGS[self.algo])}
        for name, value in self.settings.items():
            if name not in known:
                raise UsageError(f"{_flag(name)} is not a setting of --algo {self.algo}")
            if isinstance(value, float) and not math.isfinite(value):
                raise UsageError(f"{_flag(name)} must be finite, not {value}")
            if name in _ABOVE_ZERO and value <= 0:
                raise UsageError(f"{_flag(name)} must be above 0, not {value}")

    def first_state(self, unpack_into: Path) -> RunState:
        """A new run's state, or the checkpoint's with whatever this plan changes."""
        scoring = self.evaluation.outline() if self.evaluation else None
        if not self.resume:
            if (self.folder / CHECKPOINT_FILE).exists():
                raise UsageError(f"{self.folder} already holds a run. Go on with --resume, or choose another --out")
            found = [*self.folder.glob("policy.*"), *self.folder.glob("best.*")]
            if found:
                raise UsageError(f"training could overwrite {found[0]}; choose another --out")
            return RunState(self.algo, self.seed or 0, dict(self.settings), dict(self.task), evaluation=scoring)
        state = read_checkpoint(self.folder, unpack_into)
        self._check_same_run(state)
        parameters = {**state.task.get("parameters", {}), **self.task.get("parameters", {})}
        task = {**state.task, **self.task, "parameters": parameters}
        is_alike = task == {"parameters": {}, **state.task} and scoring in (None, state.evaluation)
        return dataclasses.replace(
            state,
            seed=state.seed if self.seed is None else self.seed,
            settings={**state.settings, **self.settings},
            task=task,
            # A score on another task is no bar for this one.
            best_return=state.best_return if is_alike else None,
            evaluation=scoring or state.evaluation,
        )

    def _check_same_run(self, state: RunState) -> None:
        if state.algo != self.algo:
            raise UsageError(f"the run in {self.folder} uses --algo {state.algo}, not {self.algo}")
        before = vars(SETTINGS[self.algo](**state.settings))
        for name in _FIXED_FOR_A_RUN:
            if name in self.settings and _plain(self.settings[name]) != _plain(before[name]):
                raise UsageError(f"{_flag(name)} cannot change when a run is resumed; it is {_plain(before[name])}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
