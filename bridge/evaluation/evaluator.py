"""Runs the schedules of an evaluation, and has results to give at any moment."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from bridge.evaluation.outcomes import judge, warn_if_key_is_missing
from bridge.evaluation.plan import Plan
from bridge.evaluation.results import Evaluation
from bridge.evaluation.runner import EpisodeRunner, Lineup
from bridge.evaluation.schedule import Report, Schedule
from bridge.evaluation.wording import number

log = logging.getLogger("bridge")


@dataclass(frozen=True)
class Progress:
    """How far an evaluation has come. The counts are of the policy now playing."""

    fraction: float
    """From 0 to 1, over the policy and the baseline."""
    episodes: int
    mean_return: float | None
    steps_under_way: int
    retries: int
    is_baseline: bool

    def __str__(self) -> str:
        parts = [f"{self.fraction:.0%}", f"{self.episodes:,} episodes" + " of the baseline" * self.is_baseline]
        parts += [] if self.mean_return is None else [f"mean return {number(self.mean_return)}"]
        parts += [f"{self.steps_under_way:,} steps under way"] if self.steps_under_way else []
        return ", ".join(parts + [f"{self.retries} retries"] * bool(self.retries))


class Backend(Protocol):
    """Whatever plays the episodes."""

    scored: str

    def play(self, schedule: Schedule) -> Iterator[Report]:
        """Take orders from the schedule until it is done. The caller shows it each report."""

    def close(self) -> None: ...


class LocalBackend:
    """One player, in this process."""

    def __init__(self, plan: Plan, lineup: Lineup, fleet_options: Mapping[str, Any], *, join: bool) -> None:
        self._player = EpisodeRunner(plan, lineup, fleet_options, join=join)
        self.scored = self._player.scored_name()

    def play(self, schedule: Schedule) -> Iterator[Report]:
        report = Report()
        while not schedule.is_done:
            yield (report := self._player.play(schedule.order(report.room)))

    def close(self) -> None:
        self._player.close()


class Evaluator:
    """Plays the policy's episodes and then the baseline's. If `run` raises, `results` has what finished."""

    def __init__(self, plan: Plan, *, has_baseline: bool) -> None:
        self._plan = plan
        self._schedules = [Schedule(plan), *([Schedule(plan, is_baseline=True)] if has_baseline else [])]
        self._scored = ""
        self._started = time.monotonic()

    def run(self, crew: Backend, on_progress: Callable[[Progress], None] | None = None) -> None:
        with contextlib.closing(crew):
            for schedule in self._schedules:
                for report in crew.play(schedule):
                    self._scored = crew.scored
                    schedule.note(report)
                    for episode in report.episodes:
                        judge(episode, self._plan)
                    if on_progress is not None:
                        on_progress(self._progress(schedule))

    def _progress(self, schedule: Schedule) -> Progress:
        fraction = (schedule.is_baseline + schedule.fraction_done()) / len(self._schedules)
        mean = schedule.total_return / schedule.finished if schedule.finished else None
        under_way = schedule.steps_under_way()
        return Progress(fraction, schedule.finished, mean, under_way, schedule.retries, schedule.is_baseline)

    def results(self) -> Evaluation:
        own, *others = self._schedules
        evaluation = self._evaluation(own, self._evaluation(others[0], None) if others else None)
        if evaluation.is_partial:
            log.warning(
                "No episode%s finished in %d steps, so the result is partial. Raise steps, or set max_episode_steps.",
                " of some scenario" if len(self._plan.scenarios) > 1 else "",
                self._plan.steps,
            )
        if self._plan.win_key is not None:
            warn_if_key_is_missing([one for one in evaluation.episodes if not one.is_partial], self._plan.win_key)
        return evaluation

    def _evaluation(self, schedule: Schedule, baseline: Evaluation | None) -> Evaluation:
        return Evaluation(
            schedule.episodes(),
            self._plan,
            scored=self._scored,
            retries=schedule.retries,
            is_complete=schedule.is_done and (baseline is None or baseline.is_complete),
            wall_seconds=time.monotonic() - self._started,
            video=schedule.video,
            baseline=baseline,
        )
