"""`--clone-only`: learns from recordings alone, and steps no simulator."""

from collections.abc import Callable
from pathlib import Path

from bridge.errors import UsageError
from bridge.recording.recording import Recording
from bridge.training.learner import Learner, Start
from bridge.training.mappo.settings import Settings
from bridge.training.mappo.trainees import Trainees

_MINIBATCHES_IN_AN_ADVANCE = 16


class CloningLearner(Learner):
    """Its steps are the recorded decisions that it has learned from, repeats included."""

    def __init__(self, start: Start, settings: Settings) -> None:
        sections = [settings, *settings.behaviors.values()]
        paths = [section.demonstrations for section in sections if section.demonstrations]
        if not paths:
            raise UsageError("--clone-only needs --demonstrations")
        if start.target_return is not None and not start.is_evaluated:
            raise UsageError("--clone-only plays no episodes, so --target-return needs --eval-every")
        simulators = Recording(paths[0]).simulators
        if not simulators:
            raise UsageError(f"{paths[0]} holds no decisions")
        spec = simulators[0].spec
        names = [behavior.name for behavior in spec.behaviors if settings.of(behavior.name).demonstrations]
        self.fleet = None
        self.recent_return = None
        self._start = start
        self._trainees = Trainees(start, settings, spec, names)
        self._trainees.prepare_folder()

    @property
    def steps(self) -> int:
        """Those before a resume included."""
        sources = [ppo.demonstrations for ppo in self._trainees.ppos.values()]
        return self._start.steps + sum(source.rows_dealt for source in sources if source is not None)

    def advance(self, on_step: Callable[[], None]) -> dict[str, float]:
        """Learn from a few minibatches of each behavior."""
        self._trainees.keep_policy_if_due(self.steps)
        figures = {}
        for name, ppo in self._trainees.ppos.items():
            if ppo.demonstrations is None:
                continue
            rate = ppo.learning_rate(self.steps, self._start.total_steps)
            total = 0.0
            for _ in range(_MINIBATCHES_IN_AN_ADVANCE):
                loss = ppo.demonstrations.loss()
                ppo.descend(loss, rate)
                total += loss.item()
                on_step()
            suffix = f"/{name}" if len(self._trainees.ppos) > 1 else ""
            figures[f"train/cloning_loss{suffix}"] = total / _MINIBATCHES_IN_AN_ADVANCE
        return figures

    def save(self, folder: Path) -> Path:
        """Write the policy and all that resuming needs, with PPO or without."""
        return self._trainees.save(folder)

    def close(self) -> None:
        """It claimed no simulators."""
