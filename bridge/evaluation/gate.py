"""Decides whether an evaluation passes."""

import math
from dataclasses import dataclass

from bridge.errors import UsageError
from bridge.evaluation.results import Evaluation
from bridge.evaluation.statistics import Estimate


@dataclass(frozen=True)
class Check:
    """One condition of a gate, and a sentence that says how it went."""

    name: str
    passed: bool
    reason: str


@dataclass(frozen=True)
class Gate:
    """What a policy must reach. An evaluation with a baseline must also be no worse than that.

    Args:
        min_return: The least mean return.
        min_win_rate: The least share of wins, from 0 to 1.
        margin: By how much the mean return may fall short of the baseline's.
        confident: Ask the whole 95% interval to clear each bar. Otherwise the mean must clear a minimum, and a
            policy fails against a baseline only when the whole interval says that it is worse.
    """

    min_return: float | None = None
    min_win_rate: float | None = None
    margin: float = 0.0
    confident: bool = False

    def __post_init__(self) -> None:
        if self.min_return is not None and not math.isfinite(self.min_return):
            raise UsageError(f"the least return must be finite, not {self.min_return}")
        if self.min_win_rate is not None and not 0 <= self.min_win_rate <= 1:
            raise UsageError(f"the least win rate is a share from 0 to 1, not {self.min_win_rate}")
        if not 0 <= self.margin < math.inf:
            raise UsageError(f"the margin must be finite and not negative, not {self.margin}")

    def passes(self, evaluation: Evaluation) -> bool:
        return all(check.passed for check in self.checks(evaluation))

    def checks(self, evaluation: Evaluation) -> list[Check]:
        """A check for each condition. A run that is partial or stopped early passes none, so it has one that fails."""
        if self.min_return is None and self.min_win_rate is None and evaluation.baseline is None:
            return []
        if not evaluation.is_complete or evaluation.is_partial:
            why = "The result is partial" if evaluation.is_complete else "The run stopped early"
            return [Check("complete", False, f"{why}, so it cannot pass.")]
        if evaluation.baseline is not None and evaluation.baseline.is_partial:
            return [Check("complete", False, "The baseline's result is partial, so the policy cannot pass.")]
        checks = []
        if self.min_return is not None:
            checks.append(self._at_least("min_return", "mean return", evaluation.returns, self.min_return))
        if self.min_win_rate is not None:
            if evaluation.wins is None:
                raise UsageError("a least win rate needs an evaluation with a win_key or a win_return")
            checks.append(self._at_least("min_win_rate", "win rate", evaluation.wins, self.min_win_rate))
        if evaluation.comparison is not None:
            checks.append(self._no_worse(evaluation.comparison.difference))
        return checks

    def _at_least(self, name: str, what: str, estimate: Estimate, bar: float) -> Check:
        if not self.confident:
            return _compare(name, f"The {what}", estimate.mean, bar)
        if estimate.interval is None:
            return Check(name, False, f"There are too few episodes for an interval of the {what}.")
        return _compare(name, f"The low end of the interval of the {what}", estimate.interval[0], bar)

    def _no_worse(self, difference: Estimate) -> Check:
        what, bar = "gain over the baseline", 0.0 - self.margin
        if math.isnan(difference.mean):
            return Check("baseline", False, "The policy and the baseline finished no episode with the same seed.")
        if self.confident or difference.interval is None:
            return self._at_least("baseline", what, difference, bar)
        return _compare("baseline", f"The high end of the interval of the {what}", difference.interval[1], bar)


def _compare(name: str, what: str, value: float, bar: float) -> Check:
    # A sum of rewards such as 0.01 can fall a rounding error short of the figure that it is meant to meet.
    passed = value >= bar or math.isclose(value, bar, rel_tol=1e-12)
    shown = f"{value:.6g}" if passed or f"{value:.6g}" != f"{bar:.6g}" else repr(value)
    return Check(name, passed, f"{what}, {shown}, is {'at least' if passed else 'below'} {bar:.12g}.")
