"""Plays the schedule of an evaluation or a tournament, and publishes what finished however the run ends."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from bridge.errors import BridgeError, UsageError, WriteError
from bridge.evaluation.backends import SimulatorSource
from bridge.evaluation.jobs import Report
from bridge.evaluation.journal import Journal
from bridge.evaluation.lineup import Lineup
from bridge.evaluation.outcomes import judge
from bridge.evaluation.outputs import Outputs
from bridge.evaluation.plan import Plan
from bridge.evaluation.progress import Progress, ProgressDisplay
from bridge.evaluation.provenance import Description, describe_run, known_secrets
from bridge.evaluation.redaction import hide_secrets
from bridge.evaluation.schedule import Schedule
from bridge.version import __version__

log = logging.getLogger("bridge")

Result = TypeVar("Result")


class Evaluator:
    """One run. At any moment, its `schedule` has the episodes that have finished.

    Args:
        plan: What each lineup plays.
        lineups: Who plays.
        policies: The description of each policy in them.
        source: Where the simulators come from.
        outputs: Where the results go. With a folder, each episode is journalled there.
    """

    def __init__(
        self,
        plan: Plan,
        lineups: Sequence[Lineup],
        policies: Sequence[Description],
        source: SimulatorSource,
        outputs: Outputs,
    ) -> None:
        self.plan = plan
        self.schedule = Schedule(plan, len(lineups))
        self.sides: tuple[str, ...] = ()
        """The name of the scored side, and in a tournament that of the other. Empty until a simulator is there."""
        self.video: bytes | None = None
        self._lineups = lineups
        self._source = source
        self._outputs = outputs
        self._run = describe_run(plan, policies, source.options)
        self._simulators: list[Description] = []
        self._journal = None if outputs.folder is None else Journal(outputs.folder, self._run, resume=outputs.resume)
        self._started = time.perf_counter()

    @property
    def wall_seconds(self) -> float:
        """The time so far, with that of the runs that this one resumes."""
        return time.perf_counter() - self._started

    @property
    def provenance(self) -> Description:
        """What was played, for a report."""
        commands = [self._run["launch"], *(simulator["launch"] for simulator in self._simulators)]
        return {
            "envbridge_version": __version__,
            "policies": self._run["policies"],
            "launch": next(filter(None, commands), None),
            "options": self._run["options"],
            "simulators": list(self._simulators),
        }

    def run(
        self,
        results: Callable[[], Result],
        publish: Callable[[Result, Outputs, str | None], None],
        display: ProgressDisplay,
    ) -> Result:
        """Play everything. If Ctrl-C or a BridgeError stops that, the exception's `evaluation` has the results.

        Args:
            results: Makes them from the schedule.
            publish: Writes them to the outputs, with the error that stopped the run, if one did.
            display: Is shown the progress after each report.
        """
        with self._journal or contextlib.nullcontext():
            try:
                self._play(display)
            except (KeyboardInterrupt, BridgeError) as error:
                found = results()
                vars(error)["evaluation"] = found
                self._publish_stopped(found, publish, error)
                raise
            found = results()
            try:
                publish(found, self._final_outputs(), None)
            except BridgeError as error:
                vars(error)["evaluation"] = found
                raise
            return found

    def _publish_stopped(
        self, found: Result, publish: Callable[[Result, Outputs, str | None], None], error: BaseException
    ) -> None:
        # Bad usage changes no file. Any other stop replaces an old report, which may say that a gate passed.
        if isinstance(error, UsageError) and not self.schedule.finished:
            return
        reason = hide_secrets(str(error), known_secrets(self._source.options)) or "Interrupted."
        try:
            publish(found, self._final_outputs(), reason)
        except WriteError as write_error:
            # What stopped the run stays the error.
            log.error("%s", write_error)

    def _final_outputs(self) -> Outputs:
        """The folder gets reports only if it is this run's, and its journal was taken in."""
        if self._journal is None or not (self._journal.exists and self.sides):
            return self._outputs.without_folder()
        self._journal.remove_drafts()
        return self._outputs

    def _play(self, display: ProgressDisplay) -> None:
        with self._source.backend(self.plan, self._lineups) as backend, display as on_progress:
            first = backend.start()
            if self._journal is not None:
                self._resume(self._journal, first)
            self.sides = first.sides
            self._note(first)
            for report in backend.play(self.schedule):
                self._note(report)
                if on_progress is not None:
                    on_progress(self._progress())

    def _resume(self, journal: Journal, first: Report) -> None:
        journal.check_simulators(first.simulators)
        played = journal.played
        self.schedule.restore(played.episodes)
        self._simulators = list(played.simulators)
        self.video = played.video
        self._started -= played.wall_seconds
        if journal.exists:
            log.warning("Resuming: the journal has %s episodes.", f"{len(played.episodes):,}")

    def _note(self, report: Report) -> None:
        for simulator in report.simulators:
            if simulator not in self._simulators:
                self._simulators.append(simulator)
                if self._journal is not None:
                    self._journal.add_simulator(simulator)
        if self.plan.has_outcomes:
            for episode in report.episodes.values():
                judge(episode, self.plan)
        self.video = report.video or self.video
        self.schedule.note(report)
        if self._journal is not None and report.episodes:
            self._journal.add(report, round(self.wall_seconds, 3))

    def _progress(self) -> Progress:
        schedule = self.schedule
        fraction = schedule.fraction_done()
        if self.plan.is_tournament:
            return Progress(fraction, schedule.finished, None, schedule.steps_under_way(), schedule.retries, False)
        lineup = schedule.current_lineup()
        tally = schedule.tallies[lineup]
        mean = tally.total_return / tally.finished if tally.finished else None
        return Progress(fraction, tally.finished, mean, schedule.steps_under_way(), tally.retries, lineup > 0)
