"""Shows a report in a terminal, or as plain text anywhere else."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from bridge.errors import printable
from bridge.evaluation import tournament_report, wording
from bridge.evaluation.report import ReportData
from bridge.evaluation.report_shapes import TOURNAMENT_FORMAT

_LOG_WIDTH = 10_000
_MAX_INFO_ROWS = 10
_PADDING = 2
_LESSER_COLUMNS = ("Std", "Length", "Wins, 95%", "Median", "IQM")


def print_report(report: ReportData, *, stderr: bool = False) -> None:
    """Print an evaluation's or a tournament's tables, remarks and verdict."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    if report["format"] == TOURNAMENT_FORMAT:
        tables = [tournament_report.ratings_table(report), tournament_report.results_table(report)]
        _print(console, tables, tournament_report.remarks(report), tournament_report.cautions(report))
        return
    infos = wording.info_table(report)[: 1 + _MAX_INFO_ROWS]
    tables = [wording.summary_table(report), wording.differences_table(report), infos]
    _print(console, tables, wording.remarks(report), wording.cautions(report))
    for check in report["checks"]:
        if check["passed"]:
            console.print(printable(f"PASS: {check['reason']}"), style="green", soft_wrap=True)
        else:
            console.print(printable(f"FAIL: {check['reason']}"), style="bold red", soft_wrap=True)


def _print(console: Console, tables: Sequence[wording.Table], remarks: Sequence[str], cautions: Sequence[str]) -> None:
    for rows in filter(None, tables):
        console.print(_table(rows, console.width))
        console.print()
    for line in remarks:
        console.print(printable(line), soft_wrap=True)
    for line in cautions:
        console.print(printable(line), style="yellow", soft_wrap=True)


def _table(rows: wording.Table, width: int) -> Table:
    """A narrow terminal loses the lesser columns before any figure is folded."""
    columns = [list(map(printable, cells)) for cells in zip(*rows, strict=True)]
    for lesser in _LESSER_COLUMNS:
        if sum(max(map(len, cells)) + _PADDING for cells in columns) - _PADDING > width:
            columns = [cells for cells in columns if cells[0] != lesser]
    table = Table(box=None, pad_edge=False)
    for position, cells in enumerate(columns):
        table.add_column(cells[0], justify="right" if position else "left", overflow="fold")
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*row)
    return table
