"""Shows a report in a terminal, or as plain text anywhere else."""

from rich import box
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
    (_, *headings), *rows = wording.summary_table(report)
    table = Table(box=box.SIMPLE_HEAD if console.is_terminal else None, show_edge=False, pad_edge=False)
    table.add_column(overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console.print(table)
    lines = [(line, "") for line in wording.remarks(report)] + [(line, "yellow") for line in wording.cautions(report)]
    for check in report["checks"]:
        word, style = ("PASS", "green") if check["passed"] else ("FAIL", "bold red")
        lines.append((f"{word}: {check['reason']}", style))
    for line, style in lines:
        console.print(printable(line), style=style, soft_wrap=True)
