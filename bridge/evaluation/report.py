"""An evaluation as plain data: the JSON report, from which the table and the page are made."""

import dataclasses
import json
import os
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypeAlias

from bridge.errors import UsageError, printable
from bridge.evaluation.episode import Episode
from bridge.evaluation.gate import Gate
from bridge.evaluation.plain_data import plain
from bridge.evaluation.report_shapes import FORMAT, SHAPES, VERSION, first_fault
from bridge.evaluation.results import Comparison, Evaluation, Summary
from bridge.policies.atomic import replacing

MAX_INFO_KEYS = 100

ReportData: TypeAlias = dict[str, Any]

_SETTINGS = (
    *("episodes", "steps", "seed", "discount", "max_episode_steps", "rounds", "win_key", "win_return"),
    *("seeds", "paired", "reset_options", "draw_key", "draw_return"),
)


def make_report(
    evaluation: Evaluation, gate: Gate | None = None, *, policy: str = "", baseline: str = "", error: str | None = None
) -> ReportData:
    """Plain data for `write_json`, `write_html` and `write_junit`.

    Args:
        evaluation: What `bridge.evaluate` returned.
        gate: Adds its verdict.
        policy: A name to show for the policy. The default is the name that it was given by.
        baseline: One for the baseline.
        error: What stopped the run, if something did.
    """
    checks = (gate or Gate()).checks(evaluation)
    report = {
        **heading(FORMAT),
        "policy": policy or _source_of(evaluation, "policy"),
        "scored": evaluation.scored,
        "settings": {name: getattr(evaluation.plan, name) for name in _SETTINGS},
        "provenance": evaluation.provenance,
        "passed": all(check.passed for check in checks) if checks else None,
        "checks": [dataclasses.asdict(check) for check in checks],
        "error": error,
        "wall_seconds": evaluation.wall_seconds,
        **_results(evaluation),
        "baseline": _baseline(evaluation, baseline or _source_of(evaluation, "baseline")),
    }
    return dict(plain(report))


def heading(format: str) -> ReportData:
    """The fields that every report begins with."""
    return {"format": format, "version": VERSION, "created": datetime.now(timezone.utc).isoformat(timespec="seconds")}


def _source_of(evaluation: Evaluation, role: str) -> str:
    policies = evaluation.provenance["policies"] if evaluation.provenance else []
    return ", ".join(policy["source"] for policy in policies if policy["role"] == role)


def _results(evaluation: Evaluation) -> ReportData:
    overall = _summary(evaluation)

    def summaries(parts: Sequence[Summary]) -> list[ReportData]:
        # A lone part is the whole, and a second bootstrap would cost as much as the first.
        return [overall] if len(parts) == 1 else [_summary(part) for part in parts]

    scenarios = zip(evaluation.scenarios, summaries(evaluation.scenarios), strict=True)
    differences = evaluation.paired_differences.items()
    return {
        "complete": evaluation.is_complete,
        **overall,
        "retries": evaluation.retries,
        "scenarios": [{"parameters": scenario.parameters, **summary} for scenario, summary in scenarios],
        "paired_differences": [{"scenario": index, "against": 0, **_comparison(one)} for index, one in differences],
        "rounds": summaries(evaluation.rounds),
        "episodes": [episode_entry(episode) for episode in evaluation.episodes],
    }


def _baseline(evaluation: Evaluation, name: str) -> ReportData | None:
    if evaluation.baseline is None or evaluation.comparison is None:
        return None
    return {"policy": name, **_comparison(evaluation.comparison), **_results(evaluation.baseline)}


def _comparison(comparison: Comparison) -> ReportData:
    return {
        "pairs": len(comparison.pairs),
        "mean_difference": comparison.difference.mean,
        "std_difference": comparison.difference.std,
        "difference_interval": comparison.difference.interval,
    }


def _summary(summary: Summary) -> ReportData:
    outcomes = summary.outcomes
    return {
        "partial": summary.is_partial,
        "episode_count": len(summary.episodes),
        "mean_return": summary.mean_return,
        "std_return": summary.returns.std,
        "return_interval": summary.returns.interval,
        "median_return": summary.median.value,
        "median_return_interval": summary.median.interval,
        "iqm_return": summary.iqm.value,
        "iqm_return_interval": summary.iqm.interval,
        "mean_discounted_return": summary.discounted_returns.mean,
        "discounted_return_interval": summary.discounted_returns.interval,
        "mean_length": summary.lengths.mean,
        "wins": outcomes and outcomes["win"],
        "draws": outcomes and outcomes["draw"],
        "losses": outcomes and outcomes["loss"],
        "win_rate": summary.win_rate,
        "win_rate_interval": summary.wins and summary.wins.interval,
        "draw_rate": summary.draws and summary.draws.mean,
        "draw_rate_interval": summary.draws and summary.draws.interval,
        "loss_rate": summary.losses and summary.losses.mean,
        "loss_rate_interval": summary.losses and summary.losses.interval,
        "env_steps": summary.env_steps,
        "agent_steps": summary.agent_steps,
        "infos": {key: _info(summary, key) for key in summary.info_keys[:MAX_INFO_KEYS]},
    }


def _info(summary: Summary, key: str) -> ReportData:
    info = summary.info(key)
    assert info is not None
    return {
        "count": info.count,
        "not_finite": info.not_finite,
        **dataclasses.asdict(info.estimate),
        "median": info.median,
        "min": info.min,
        "max": info.max,
    }


def episode_entry(episode: Episode) -> ReportData:
    """An episode as a report lists it."""
    return {name.rstrip("_"): value for name, value in vars(episode).items() if name != "trajectories"}


def as_json(report: ReportData) -> str:
    """The text of a report's file."""
    return json.dumps(report, indent=1, allow_nan=False) + "\n"


def write_json(report: ReportData, path: str | os.PathLike[str]) -> None:
    """Write what `make_report` or `make_tournament_report` made, atomically."""
    with replacing(path) as file:
        file.write(as_json(report).encode())


def read_report(path: str | os.PathLike[str]) -> ReportData:
    """Read the JSON report of an evaluation or a tournament, and refuse one that is damaged or too new."""
    try:
        report = json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the report {path}: {error}") from None
    if not (isinstance(report, dict) and report.get("format") in list(SHAPES) and type(report.get("version")) is int):
        raise UsageError(f"{path} is not the report of an evaluation or a tournament")
    if report["version"] > VERSION:
        raise UsageError(
            f"{path} has format version {report['version']}, and this envbridge reads up to {VERSION}; upgrade"
        )
    fault = first_fault(report, SHAPES[report["format"]])
    if fault is not None:
        raise UsageError(printable(f"the report {path} is damaged: {fault.lstrip('.')}"))
    return report
