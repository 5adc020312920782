"""An evaluation as plain data: the JSON report, from which the table and the page are made."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError
from bridge.evaluation.episode import Episode
from bridge.evaluation.gate import Gate
from bridge.evaluation.results import Evaluation, Summary
from bridge.policies.atomic import replacing

FORMAT, VERSION = "envbridge-evaluation", 1
MAX_INFO_ELEMENTS = 256

ReportData: TypeAlias = dict[str, Any]

_SETTINGS = ("episodes", "steps", "seed", "discount", "max_episode_steps", "rounds", "win_key", "win_return")


def make_report(
    evaluation: Evaluation, gate: Gate | None = None, *, policy: str = "", baseline: str = "", error: str | None = None
) -> ReportData:
    """Plain data for `write_json` and `write_html`.

    Args:
        evaluation: What `bridge.evaluate` returned.
        gate: Adds its verdict.
        policy: A name to show for the policy.
        baseline: One for the baseline.
        error: What stopped the run, if something did.
    """
    checks = (gate or Gate()).checks(evaluation)
    report = {
        "format": FORMAT,
        "version": VERSION,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "policy": policy,
        "scored": evaluation.scored,
        "settings": {name: getattr(evaluation.plan, name) for name in _SETTINGS},
        "passed": all(check.passed for check in checks) if checks else None,
        "checks": [dataclasses.asdict(check) for check in checks],
        "error": error,
        "wall_seconds": evaluation.wall_seconds,
        **_results(evaluation),
        "baseline": _baseline(evaluation, baseline),
    }
    return dict(_plain(report))


def _results(evaluation: Evaluation) -> ReportData:
    return {
        "complete": evaluation.is_complete,
        **_summary(evaluation),
        "retries": evaluation.retries,
        "scenarios": [{"parameters": one.parameters, **_summary(one)} for one in evaluation.scenarios],
        "rounds": [_summary(one) for one in evaluation.rounds],
        "episodes": [_episode(episode) for episode in evaluation.episodes],
    }


def _baseline(evaluation: Evaluation, name: str) -> ReportData | None:
    if evaluation.baseline is None or evaluation.comparison is None:
        return None
    difference = evaluation.comparison.difference
    return {
        "policy": name,
        "pairs": len(evaluation.comparison.pairs),
        "mean_difference": difference.mean,
        "std_difference": difference.std,
        "difference_interval": difference.interval,
        **_results(evaluation.baseline),
    }


def _summary(summary: Summary) -> ReportData:
    return {
        "partial": summary.is_partial,
        "episode_count": len(summary.episodes),
        "mean_return": summary.mean_return,
        "std_return": summary.returns.std,
        "return_interval": summary.returns.interval,
        "mean_discounted_return": summary.discounted_returns.mean,
        "discounted_return_interval": summary.discounted_returns.interval,
        "mean_length": summary.lengths.mean,
        "win_rate": summary.win_rate,
        "win_rate_interval": summary.wins and summary.wins.interval,
        "env_steps": summary.env_steps,
        "agent_steps": summary.agent_steps,
    }


def _episode(episode: Episode) -> ReportData:
    return {name.rstrip("_"): value for name, value in vars(episode).items() if name != "trajectories"}


def _plain(value: Any) -> Any:
    """As strict JSON has it: no NaN and no infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist() if value.size <= MAX_INFO_ELEMENTS else f"an array of shape {value.shape}"
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(report: ReportData) -> str:
    return json.dumps(report, indent=1, allow_nan=False) + "\n"


def write_json(report: ReportData, path: str | os.PathLike[str]) -> None:
    """Write what `make_report` made, atomically."""
    with replacing(path) as file:
        file.write(as_json(report).encode())


def read_report(path: str | os.PathLike[str]) -> ReportData:
    """Read a JSON report, and refuse one from a newer envbridge."""
    try:
        report = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the report {path}: {error}") from None
    if not (isinstance(report, dict) and report.get("format") == FORMAT and type(report.get("version")) is int):
        raise UsageError(f"{path} is not the report of an evaluation")
    if (version := report["version"]) > VERSION:
        raise UsageError(f"{path} has format version {version}, and this envbridge reads up to {VERSION}; upgrade")
    return report
