"""The files and the table that `envbridge eval` leaves behind."""

import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from bridge.errors import UsageError
from bridge.evaluation.page import write_html
from bridge.evaluation.report import ReportData, as_json, write_json
from bridge.evaluation.results import Evaluation
from bridge.evaluation.table import print_report
from bridge.evaluation.trajectories import write_trajectories
from bridge.policies.atomic import check_writable

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Outputs:
    json: Path | None
    html: Path | None
    trajectories: Path | None
    video: Path | None

    def check(self, inputs: Sequence[str | Path | None]) -> None:
        """Refuse before the run what could not be written after it, or would overwrite an input."""
        if STANDARD_OUTPUT in (self.html, self.trajectories, self.video):
            raise UsageError("only --json can go to standard output")
        taken = {Path(name).resolve() for name in inputs if name is not None}
        for path in astuple(self):
            if path is not None and path != STANDARD_OUTPUT:
                if path.resolve() in taken:
                    raise UsageError(f"cannot write {path}: it is also a policy or another of this command's files")
                taken.add(path.resolve())
                check_writable(path)

    def write(self, report: ReportData, evaluation: Evaluation) -> None:
        if self.json == STANDARD_OUTPUT:
            sys.stdout.write(as_json(report))
        elif self.json is not None:
            write_json(report, self.json)
        if self.trajectories is not None:
            write_trajectories(evaluation.episodes, self.trajectories)
        if self.html is not None:
            write_html(report, self.html, evaluation.video)
        if evaluation.episodes:
            print_report(report, stderr=self.json == STANDARD_OUTPUT)
