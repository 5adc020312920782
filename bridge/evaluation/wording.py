"""A report's figures in words, for the terminal and the page alike.

Fields that older reports lack are read with `get`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from bridge.evaluation.report import ReportData

NOTHING = "-"

Table: TypeAlias = list[list[str]]
"""A row of headings, and then the rows. The first cell of each names it."""


def number(value: float | None) -> str:
    """Four significant digits."""
    if value is None:
        return NOTHING
    # Rounded first, so that the noise in a sum of equal returns reads as 0.
    return f"{value:,.1f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 10) + 0:.4g}"


def percent(share: float | None) -> str:
    """A share from 0 to 1."""
    return NOTHING if share is None else f"{share:.1%}"


def interval(ends: Sequence[float] | None, show: Callable[[float], str] = number) -> str:
    """Both ends."""
    return NOTHING if ends is None else f"{show(ends[0])} to {show(ends[1])}"


def assignments(values: Mapping[str, Any]) -> str:
    """As NAME=VALUE."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def settings(report: ReportData) -> str:
    """The settings that are in use."""
    used = {name: value for name, value in report["settings"].items() if value is not None and value is not False}
    return assignments({name: f"{value!s:.200}" for name, value in used.items() if value not in ({}, [{}])})


def has_draws(report: ReportData) -> bool:
    """Whether the evaluation had a rule for draws."""
    return any(report["settings"].get(name) is not None for name in ("draw_key", "draw_return"))


def _scenario_name(scenario: ReportData) -> str:
    return assignments(scenario["parameters"]) or "defaults"


def summary_table(report: ReportData) -> Table:
    """A row for each scenario and each round if there are several, for the whole, and for the baseline."""
    parts = []
    if len(report["scenarios"]) > 1:
        parts += [(_scenario_name(one), one) for one in report["scenarios"]]
    if len(report["rounds"]) > 1:
        parts += [(f"round {index + 1}", one) for index, one in enumerate(report["rounds"])]
    parts.append(("overall", report))
    if report["baseline"]:
        parts.append(("baseline", report["baseline"]))
    columns = _summary_columns(report)
    rows = [["", *columns]]
    for name, one in parts:
        rows.append([f"{name} (partial)" if one["partial"] else name, *(cell(one) for cell in columns.values())])
    return rows


def _summary_columns(report: ReportData) -> dict[str, Callable[[ReportData], str]]:
    columns: dict[str, Callable[[ReportData], str]] = {
        "Episodes": lambda one: f"{one['episode_count']:,}",
        "Return": lambda one: number(one["mean_return"]),
        "Std": lambda one: number(one["std_return"]),
        "95% interval": lambda one: interval(one["return_interval"]),
    }
    if "median_return" in report:
        columns["Median"] = lambda one: number(one["median_return"])
        columns["IQM"] = lambda one: number(one["iqm_return"])
    if report["settings"]["discount"] != 1:
        columns["Discounted"] = lambda one: number(one["mean_discounted_return"])
    columns["Length"] = lambda one: number(one["mean_length"])
    if report["win_rate"] is not None:
        columns["Wins"] = lambda one: percent(one["win_rate"])
        columns["Wins, 95%"] = lambda one: interval(one["win_rate_interval"], percent)
    if has_draws(report):
        columns["Draws"] = lambda one: percent(one["draw_rate"])
        columns["Losses"] = lambda one: percent(one["loss_rate"])
    return columns


def differences_table(report: ReportData) -> Table:
    """Each scenario's return minus the first one's on the same seeds. Empty if the seeds were not the same."""
    if not report.get("paired_differences"):
        return []
    rows = [[f"Against {_scenario_name(report['scenarios'][0])}", "Pairs", "Difference", "95% interval"]]
    for one in report["paired_differences"]:
        name = _scenario_name(report["scenarios"][one["scenario"]])
        rows.append([name, f"{one['pairs']:,}", number(one["mean_difference"]), interval(one["difference_interval"])])
    return rows


def info_table(report: ReportData) -> Table:
    """A row for each numeric key of the final infos. Empty if there is none."""
    if not report.get("infos"):
        return []
    rows = [["Final info", "Episodes", "Mean", "95% interval", "Median", "Min", "Max"]]
    for key, one in report["infos"].items():
        spread = [number(one[name]) for name in ("median", "min", "max")]
        rows.append([key, f"{one['count']:,}", number(one["mean"]), interval(one["interval"]), *spread])
    return rows


def remarks(report: ReportData) -> list[str]:
    """What the tables leave out."""
    lines = [f"{report['env_steps']:,} env steps and {report['agent_steps']:,} agent steps were scored."]
    if report.get("median_return_interval"):
        lines.append(
            f"The 95% intervals are {interval(report['median_return_interval'])} for the median, "
            f"and {interval(report['iqm_return_interval'])} for the interquartile mean (IQM)."
        )
    if report.get("wins") is not None:
        lines.append(f"Wins: {report['wins']:,}. Draws: {report['draws']:,}. Losses: {report['losses']:,}.")
    if report["episodes"] and list(report["episodes"][0]["team_returns"]) not in ([], [report["scored"]]):
        lines.append(f"The returns are those of {report['scored']}.")
    baseline = report["baseline"]
    lines += retry_remarks(report["retries"] + (baseline["retries"] if baseline else 0))
    if baseline and baseline["pairs"]:
        lines.append(
            f"The gain over the baseline on {baseline['pairs']:,} paired seeds is {number(baseline['mean_difference'])}"
            f" (95% interval: {interval(baseline['difference_interval'])})."
        )
    return lines


def retry_remarks(retries: int) -> list[str]:
    """A line about them, if there were any."""
    return [f"Retries of episodes that were lost with a simulator: {retries:,}."] if retries else []


def cautions(report: ReportData) -> list[str]:
    """Reasons not to trust the figures."""
    lines = []
    if not report["complete"]:
        lines.append("The run stopped early. These are the episodes that had finished, which favours short ones.")
    if report["partial"]:
        lines.append("The budget of steps ran out before an episode finished, so the result is partial.")
    return lines + limitations(report)


def limitations(report: ReportData) -> list[str]:
    """What the simulators said that they cannot do, each once."""
    simulators = (report.get("provenance") or {}).get("simulators", [])
    return list(dict.fromkeys(line for simulator in simulators for line in simulator.get("limitations", [])))
