"""What a training run is asked to do."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bridge.errors import UsageError
from bridge.launching.commands import CommandLine
from bridge.policies.actor import Policy
from bridge.training.algorithms import RULES
from bridge.training.checkpoint import CHECKPOINT_FILE, RunState, read_checkpoint, resuming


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
    policies: Mapping[str, Policy] = field(default_factory=dict)
    """On top of the training's, such as a fixed opponent to measure self-play against."""
    sample: bool = False
    """Whether to draw actions as training does, instead of taking the likeliest."""

    def __post_init__(self) -> None:
        if self.every < 1:
            raise UsageError(f"eval_every must be at least 1, not {self.every}")

    def outline(self) -> dict[str, Any]:
        """What two evaluations must share for their scores to compare."""
        outline: dict[str, Any] = {"episodes": self.episodes, "parameters": dict(self.parameters)}
        # Left out unless they are set, as in the checkpoints of earlier releases.
        if self.policies:
            outline["policies"] = sorted(self.policies)
        if self.sample:
            outline["sample"] = True
        return outline

    @property
    def differs_only_in_sampling(self) -> bool:
        """Whether it takes the likeliest actions, with the training's parameters and opponents."""
        return not (self.sample or self.parameters or self.policies)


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
    """Fixed policies, by the name of a behavior, a team or a seat."""
    evaluation: EvaluationPlan | None = None
    target_return: float | None = None
    checkpoint_seconds: float = 60.0
    tensorboard: bool | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.algo not in RULES:
            raise UsageError(f"--algo must be one of {list(RULES)}, not {self.algo!r}")
        RULES[self.algo].check(self.settings)
        if self.algo == "ars" and self.evaluation is not None and self.evaluation.sample:
            raise UsageError("--algo ars learns no distribution to draw from, so it takes no --eval-sample")

    def first_state(self) -> RunState:
        """A new run's state, or the checkpoint's with whatever this plan changes."""
        scoring = self.evaluation.outline() if self.evaluation else None
        if not self.resume:
            if (self.folder / CHECKPOINT_FILE).exists():
                raise UsageError(f"{self.folder} already holds a run. Go on with --resume, or choose another --out")
            found = [*self.folder.glob("policy.*"), *self.folder.glob("best.*")]
            if found:
                raise UsageError(f"training could overwrite {found[0]}; choose another --out")
            return RunState(self.algo, self.seed or 0, dict(self.settings), dict(self.task), evaluation=scoring)
        state = read_checkpoint(self.folder)
        if state.algo != self.algo:
            raise UsageError(f"the run in {self.folder} uses --algo {state.algo}, not {self.algo}")
        with resuming(self.folder):
            RULES[self.algo].check(state.settings)
        settings = RULES[self.algo].resumed(state.settings, self.settings)
        parameters = {**state.task.get("parameters", {}), **self.task.get("parameters", {})}
        task = {**state.task, **self.task, "parameters": parameters}
        is_alike = task == {"parameters": {}, **state.task} and scoring in (None, state.evaluation)
        is_alike &= all(settings.get(name) == state.settings.get(name) for name in ("parameters", "curriculum"))
        return dataclasses.replace(
            state,
            seed=state.seed if self.seed is None else self.seed,
            settings=settings,
            task=task,
            # A score on another task is no bar for this one.
            best_return=state.best_return if is_alike else None,
            evaluation=scoring or state.evaluation,
        )
