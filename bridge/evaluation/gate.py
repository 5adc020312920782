"""Decides whether an evaluation passes."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bridge.errors import UsageError
from bridge.evaluation.plan import Plan
from bridge.evaluation.results import Evaluation
from bridge.evaluation.statistics import Estimate

_RELATIONS = {("min", True): "at least", ("min", False): "below", ("max", True): "at most", ("max", False): "above"}


@dataclass(frozen=True)
class Check:
    """One condition of a gate, and a sentence that says how it went."""

    name: str
    passed: bool
    reason: str


@dataclass(frozen=True)
class _Bar:
    """A least or a greatest value for one figure."""

    name: str
    figure: str
    kind: Literal["min", "max"]
    limit: float

    def check(self, value: float, subject: str = "The") -> Check:
        is_clear = value >= self.limit if self.kind == "min" else value <= self.limit
        # A sum of rewards such as 0.01 can fall a rounding error short of the figure that it is meant to meet.
        passed = bool(is_clear or math.isclose(value, self.limit, rel_tol=1e-12))
        shown = f"{value:.6g}"
        if not passed and shown == f"{self.limit:.6g}":
            shown = repr(value)
        relation = _RELATIONS[self.kind, passed]
        return Check(self.name, passed, f"{subject} {self.figure}, {shown}, is {relation} {self.limit:.12g}.")

    def check_interval(self, interval: tuple[float, float] | None) -> Check:
        if interval is None:
            return Check(self.name, False, f"There are too few episodes for an interval of the {self.figure}.")
        if self.kind == "min":
            return self.check(interval[0], "The low end of the interval of the")
        return self.check(interval[1], "The high end of the interval of the")


@dataclass(frozen=True)
class Gate:
    """What a policy must reach. An evaluation with a baseline must also be no worse than that.

    Args:
        min_return: The least mean return.
        min_win_rate: The least share of wins, from 0 to 1.
        margin: By how much the mean return may fall short of the baseline's.
        confident: Ask the whole 95% interval to clear each bar. Otherwise the figure itself must clear it, and a
            policy fails against a baseline only when the whole interval says that it is worse.
        min_median: The least median return.
        min_iqm: The least interquartile mean of the returns.
        max_loss_rate: The greatest share of losses, from 0 to 1.
        min_info: For keys of the final info, the least mean. Dots reach into nested dicts.
        max_info: The same for the greatest mean.
    """

    min_return: float | None = None
    min_win_rate: float | None = None
    margin: float = 0.0
    confident: bool = False
    min_median: float | None = None
    min_iqm: float | None = None
    max_loss_rate: float | None = None
    min_info: Mapping[str, float] = field(default_factory=dict, hash=False)
    max_info: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for limit in (self.min_return, self.min_median, self.min_iqm):
            if limit is not None and not math.isfinite(limit):
                raise UsageError(f"the least return must be finite, not {limit}")
        for what, limit in (("least win", self.min_win_rate), ("greatest loss", self.max_loss_rate)):
            if limit is not None and not 0 <= limit <= 1:
                raise UsageError(f"the {what} rate is a share from 0 to 1, not {limit}")
        for key, limit in (*self.min_info.items(), *self.max_info.items()):
            if not (isinstance(limit, numbers.Real) and math.isfinite(limit)):
                raise UsageError(f"the limit for the info {key!r} must be a finite number, not {limit!r}")
        if not 0 <= self.margin < math.inf:
            raise UsageError(f"the margin must be finite and not negative, not {self.margin}")

    @property
    def has_limits(self) -> bool:
        """Whether it asks for anything besides matching a baseline."""
        limits = (self.min_return, self.min_win_rate, self.min_median, self.min_iqm, self.max_loss_rate)
        return any(limit is not None for limit in limits) or bool(self.min_info or self.max_info)

    def check_fits(self, plan: Plan, *, has_baseline: bool) -> None:
        """Refuse, before a command plays anything, a gate that could not be applied or would do nothing."""
        for name, limit in (("--min-win-rate", self.min_win_rate), ("--max-loss-rate", self.max_loss_rate)):
            if limit is not None and not plan.has_outcomes:
                raise UsageError(f"{name} needs --win-key or --win-return, to say what a win is")
        if self.margin and not has_baseline:
            raise UsageError("--margin needs --baseline")
        if self.confident and not (self.has_limits or has_baseline):
            raise UsageError("--confident needs a gate, such as --min-return, --min-win-rate or --baseline")

    def passes(self, evaluation: Evaluation) -> bool:
        """Whether every check passes."""
        return all(check.passed for check in self.checks(evaluation))

    def checks(self, evaluation: Evaluation) -> list[Check]:
        """A check for each condition. A run that is partial or stopped early passes none, so it has one that fails."""
        if not self.has_limits and evaluation.baseline is None:
            return []
        if not evaluation.is_complete or evaluation.is_partial:
            why = "The result is partial" if evaluation.is_complete else "The run stopped early"
            return [Check("complete", False, f"{why}, so it cannot pass.")]
        if evaluation.baseline is not None and evaluation.baseline.is_partial:
            return [Check("complete", False, "The baseline's result is partial, so the policy cannot pass.")]
        checks = self._return_checks(evaluation) + self._outcome_checks(evaluation)
        checks += [self._info_check(evaluation, key, "min", limit) for key, limit in self.min_info.items()]
        checks += [self._info_check(evaluation, key, "max", limit) for key, limit in self.max_info.items()]
        if evaluation.comparison is not None:
            checks.append(self._no_worse(evaluation.comparison.difference))
        return checks

    def _check(self, bar: _Bar, value: float, interval: tuple[float, float] | None) -> Check:
        return bar.check_interval(interval) if self.confident else bar.check(value)

    def _return_checks(self, evaluation: Evaluation) -> list[Check]:
        checks = []
        if self.min_return is not None:
            bar = _Bar("min_return", "mean return", "min", self.min_return)
            checks.append(self._check(bar, evaluation.returns.mean, evaluation.returns.interval))
        if self.min_median is not None:
            bar = _Bar("min_median", "median return", "min", self.min_median)
            checks.append(self._check(bar, evaluation.median.value, evaluation.median.interval))
        if self.min_iqm is not None:
            bar = _Bar("min_iqm", "interquartile mean return", "min", self.min_iqm)
            checks.append(self._check(bar, evaluation.iqm.value, evaluation.iqm.interval))
        return checks

    def _outcome_checks(self, evaluation: Evaluation) -> list[Check]:
        if self.min_win_rate is None and self.max_loss_rate is None:
            return []
        if evaluation.wins is None or evaluation.losses is None:
            raise UsageError("a gate on wins or losses needs an evaluation with a win_key or a win_return")
        checks = []
        if self.min_win_rate is not None:
            bar = _Bar("min_win_rate", "win rate", "min", self.min_win_rate)
            checks.append(self._check(bar, evaluation.wins.mean, evaluation.wins.interval))
        if self.max_loss_rate is not None:
            bar = _Bar("max_loss_rate", "loss rate", "max", self.max_loss_rate)
            checks.append(self._check(bar, evaluation.losses.mean, evaluation.losses.interval))
        return checks

    def _info_check(self, evaluation: Evaluation, key: str, kind: Literal["min", "max"], limit: float) -> Check:
        name = f"{kind}_info:{key}"
        summary = evaluation.info(key)
        if summary is None:
            known = f"{evaluation.info_keys!r:.300}"
            return Check(name, False, f"No final info has a number for {key!r}. The keys with numbers are {known}.")
        total = len(evaluation.episodes)
        if summary.not_finite:
            return Check(name, False, f"The info {key!r} is not finite in {summary.not_finite} of {total} episodes.")
        figure = f"mean of the info {key!r}"
        if summary.count < total:
            figure += f" in the {summary.count} of {total} episodes that have it"
        return self._check(_Bar(name, figure, kind, limit), summary.estimate.mean, summary.estimate.interval)

    def _no_worse(self, difference: Estimate) -> Check:
        if math.isnan(difference.mean):
            return Check("baseline", False, "The policy and the baseline finished no episode with the same seed.")
        # Subtracted from zero, so that no margin reads as 0 and not as -0.
        bar = _Bar("baseline", "gain over the baseline", "min", 0.0 - self.margin)
        if self.confident or difference.interval is None:
            return self._check(bar, difference.mean, difference.interval)
        return bar.check(difference.interval[1], "The high end of the interval of the")
