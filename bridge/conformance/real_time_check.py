"""The check of a simulator that runs on its own clock."""

import time

from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, failed, passed, skipped
from bridge.protocol.ledger import AnyRows
from bridge.protocol.rows import END_REASON, AgentRows

_LONGEST_WAIT = 10.0
_MARGIN = 0.25
_TRIES = 3
_COLUMNS = ("action_age", "missed_ticks")


def real_time(probe: Probe) -> Result:
    if (timeout := probe.spec.action_timeout) is None:
        return skipped("Hello does not declare real_time")
    if not timeout:
        return failed("action_timeout is 0", "Set it to the seconds for which an action may safely stay in force.")
    probe.reset()
    if (problem := _missing_report(probe.play(10))) is not None:
        fix = "With each row, send Batch.actions and the info columns action_age (float64) and missed_ticks (int64)."
        return failed(problem, fix)
    if timeout > _LONGEST_WAIT:
        return passed(f"rows report the action in force; an action_timeout of {timeout:g} s was not waited for")
    # The episode may end by itself before its action expires.
    if not any(_expires(probe, timeout + 2 * probe.spec.step_duration + _MARGIN) for _ in range(_TRIES)):
        return failed(
            f"no episode ended with the end_reason 'action_expired' after a pause of more than {timeout:g} s",
            "When an action is older than action_timeout, stop safely, and truncate the episode with that reason.",
        )
    return passed(f"rows report the action in force, and it expires after {timeout:g} s")


def _missing_report(found: list[AnyRows]) -> str | None:
    for rows in found:
        if isinstance(rows, AgentRows) and (rows.asking & ~rows.first).any():
            missing = [f"info {name!r}" for name in _COLUMNS if (name,) not in rows.info_columns]
            if missing := missing + ([] if rows.action_columns else ["actions"]):
                return f"a batch of {rows.behavior.name!r} has no {' and no '.join(missing)}"
    return None


def _expires(probe: Probe, pause: float) -> bool:
    probe.reset()
    probe.play(0)
    probe.play(1)
    time.sleep(pause)
    for rows in probe.step():
        reasons = rows.info_columns.get(END_REASON)
        if reasons is not None and "action_expired" in reasons.values[rows.truncated].tolist():
            return True
    return False
