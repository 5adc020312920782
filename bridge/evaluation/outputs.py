"""The files and the table that a run leaves behind."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bridge.errors import UsageError, WriteError
from bridge.evaluation.episode import Episode
from bridge.evaluation.journal import HTML_FILE, JOURNAL_FILE, JSON_FILE
from bridge.evaluation.junit import write_junit
from bridge.evaluation.page import write_html
from bridge.evaluation.report import ReportData, as_json, write_json
from bridge.evaluation.trajectories import write_trajectories
from bridge.policies.atomic import check_writable, replacing, true_name

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where a run's results go."""

    json: Path | None = None
    html: Path | None = None
    junit: Path | None = None
    trajectories: Path | None = None
    video: Path | None = None
    folder: Path | None = None
    """For the journal, and a JSON and an HTML report."""
    resume: bool = False
    """Whether to go on with the folder's journal."""
    table: bool = False
    """Whether to print the results."""
    other_files: Sequence[Path | None] = ()
    """Those that the run reads or writes in other ways, which none of these may overwrite."""

    def without_folder(self) -> "Outputs":
        """The same, but for the folder's reports."""
        return replace(self, folder=None)

    def _reports(self, given: Path | None, name: str) -> list[Path]:
        """The files for one kind of report: the one given, and the folder's."""
        paths = [given, self.folder and self.folder / name]
        by_name = {true_name(path): path for path in paths if path not in (None, STANDARD_OUTPUT) and path}
        return list(by_name.values())

    def check(self, policy_files: Iterable[Path | None]) -> None:
        """Refuse before the run what could not be written after it, or would overwrite an input."""
        if STANDARD_OUTPUT in (self.html, self.junit, self.trajectories, self.video, self.folder):
            raise UsageError("only --json can go to standard output")
        if self.resume and self.folder is None:
            raise UsageError("to resume a run, give its folder as the output")
        taken = {true_name(path) for path in (*policy_files, *self.other_files, self.folder) if path is not None}
        journal = self.folder and self.folder / JOURNAL_FILE
        reports = self._reports(self.json, JSON_FILE) + self._reports(self.html, HTML_FILE)
        for path in filter(None, [journal, *reports, self.junit, self.trajectories, self.video]):
            if true_name(path) in taken:
                raise UsageError(f"cannot write {path}: it is also a policy or another of this command's files")
            taken.add(true_name(path))
            check_writable(path)

    def write(self, make_report: Callable[[], ReportData], episodes: Sequence[Episode], video: bytes | None) -> None:
        """Write every file that can be written, and print the table, before raising the first error."""
        writers: list[Callable[[], object]] = []
        if self.table or any((self.json, self.html, self.junit, self.folder)):
            report = make_report()
            writers += [partial(write_json, report, path) for path in self._reports(self.json, JSON_FILE)]
            writers += [partial(write_html, report, path, video) for path in self._reports(self.html, HTML_FILE)]
        if self.junit is not None:
            writers.append(partial(write_junit, report, self.junit))
        if self.trajectories is not None:
            writers.append(partial(write_trajectories, episodes, self.trajectories))
        if self.video is not None and video is not None:
            writers.append(partial(_write_bytes, video, self.video))
        if self.json == STANDARD_OUTPUT:
            writers.append(partial(_print_json, report))
        errors = []
        for write in writers:
            try:
                write()
            except UsageError as error:
                errors.append(str(error))
        if self.table and episodes:
            # Loaded late, since rich is slow to import and only a command prints.
            from bridge.evaluation.table import print_report

            print_report(report, stderr=self.json == STANDARD_OUTPUT)
        if errors:
            raise WriteError("\n".join(errors))


def _write_bytes(contents: bytes, path: Path) -> None:
    with replacing(path) as file:
        file.write(contents)


def _print_json(report: ReportData) -> None:
    try:
        sys.stdout.write(as_json(report))
        sys.stdout.flush()
    except OSError as error:
        raise WriteError(f"cannot write to standard output: {error.strerror}") from None
