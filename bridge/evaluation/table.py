"""Shows a report in a terminal, or as plain text anywhere else."""

from rich.console import Console
from rich.table import Table

from bridge.errors import printable
from bridge.evaluation import wording
from bridge.evaluation.report import ReportData

_LOG_WIDTH = 1000


def print_report(report: ReportData, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(_table(wording.summary_table(report), console.width))
    lines = [(line, "") for line in wording.remarks(report)] + [(line, "yellow") for line in wording.cautions(report)]
    for check in report["checks"]:
        word, style = ("PASS", "green") if check["passed"] else ("FAIL", "bold red")
        lines.append((f"{word}: {check['reason']}", style))
    for line, style in lines:
        console.print(printable(line), style=style, soft_wrap=True)


def _table(rows: list[list[str]], width: int) -> Table:
    """A narrow terminal loses the lesser columns before any figure is folded."""
    columns = {heading: list(map(printable, cells)) for heading, *cells in zip(*rows, strict=True)}
    for lesser in ("Std", "Length", "Wins, 95%"):
        if sum(max(map(len, [heading, *cells])) + 2 for heading, cells in columns.items()) - 2 > width:
            columns.pop(lesser, None)
    table = Table(box=None, pad_edge=False)
    for heading in columns:
        table.add_column(heading, justify="right" if heading else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table
