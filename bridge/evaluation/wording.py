"""A report's figures in words, for the terminal and the page alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bridge.evaluation.report import ReportData

NOTHING = "-"


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    # Rounded first, so that the noise in a sum of equal returns reads as 0.
    return f"{value:,.1f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 10) + 0:.4g}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def interval(ends: Sequence[float] | None, show: Callable[[float], str] = number) -> str:
    return NOTHING if ends is None else f"{show(ends[0])} to {show(ends[1])}"


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def summary_table(report: ReportData) -> list[list[str]]:
    """Headings, then a row for each scenario and each round if there are several, the whole, and the baseline."""
    parts = []
    if len(report["scenarios"]) > 1:
        parts += [(assignments(one["parameters"]) or "defaults", one) for one in report["scenarios"]]
    if len(report["rounds"]) > 1:
        parts += [(f"round {index + 1}", one) for index, one in enumerate(report["rounds"])]
    parts += [("overall", report), *([("baseline", report["baseline"])] if report["baseline"] else [])]
    columns: dict[str, Callable[[ReportData], str]] = {
        "Episodes": lambda one: f"{one['episode_count']:,}",
        "Return": lambda one: number(one["mean_return"]),
        "Std": lambda one: number(one["std_return"]),
        "95% interval": lambda one: interval(one["return_interval"]),
        "Discounted": lambda one: number(one["mean_discounted_return"]),
        "Length": lambda one: number(one["mean_length"]),
        "Wins": lambda one: percent(one["win_rate"]),
        "Wins, 95%": lambda one: interval(one["win_rate_interval"], percent),
    }
    unused = ["Discounted"] * (report["settings"]["discount"] == 1) + ["Wins", "Wins, 95%"] * (
        report["win_rate"] is None
    )
    shown = {heading: cell for heading, cell in columns.items() if heading not in unused}
    rows = [[name + " (partial)" * one["partial"], *(cell(one) for cell in shown.values())] for name, one in parts]
    return [["", *shown], *rows]


def remarks(report: ReportData) -> list[str]:
    """What the table leaves out."""
    lines = [f"{report['env_steps']:,} env steps and {report['agent_steps']:,} agent steps were scored."]
    if len(report["episodes"] and report["episodes"][0]["team_returns"]) > 1:
        lines.append(f"The returns are those of {report['scored']}.")
    if retries := report["retries"] + (report["baseline"] or {"retries": 0})["retries"]:
        lines.append(f"Retries of episodes that were lost with a simulator: {retries:,}.")
    if (baseline := report["baseline"]) and baseline["pairs"]:
        lines.append(
            f"The gain over the baseline on {baseline['pairs']:,} paired seeds is {number(baseline['mean_difference'])}"
            f" (95% interval: {interval(baseline['difference_interval'])})."
        )
    return lines


def cautions(report: ReportData) -> list[str]:
    """Reasons not to trust the figures."""
    lines = []
    if not report["complete"]:
        lines.append("The run stopped early. These are the episodes that had finished, which favours short ones.")
    if report["partial"]:
        lines.append("The budget of steps ran out before an episode finished, so the result is partial.")
    return lines
