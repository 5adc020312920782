"""The check of a simulator that runs on its own clock."""

import time

from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, failed, passed, skipped, warned
from bridge.protocol.rows import AgentRows, AnyRows, EndReason

_LONGEST_WAIT = 10.0
_MARGIN = 0.25
_TRIES = 3
_COLUMNS = ("action_age", "missed_ticks")


def real_time(probe: Probe) -> Result:
    """Rows report the action in force, and an old action expires."""
    timeout = probe.spec.action_timeout
    if timeout is None:
        return skipped("Hello does not declare real_time")
    if not timeout:
        return failed("action_timeout is 0", "Set it to the seconds for which an action may safely stay in force.")
    probe.reset()
    problem = _missing_report(probe.play(10))
    if problem is not None:
        fix = "With each row, send Batch.actions and the info columns action_age (float64) and missed_ticks (int64)."
        return failed(problem, fix)
    if timeout > _LONGEST_WAIT:
        return passed(f"rows report the action in force; an action_timeout of {timeout:g} s was not waited for")
    return _check_expiry(probe, timeout)


def _check_expiry(probe: Probe, timeout: float) -> Result:
    fix = "When an action is older than action_timeout, stop safely, and truncate with end_reason 'action_expired'."
    was_truncated = False
    for _ in range(_TRIES):
        found = _after_a_pause(probe, timeout + 2 * probe.spec.step_duration + _MARGIN)
        if any(_says_expired(rows) for rows in found):
            return passed(f"rows report the action in force, and it expires after {timeout:g} s")
        for index, behavior in enumerate(probe.spec.behaviors):
            episodes = probe.tracker.episodes(index)
            # It had an action before the pause, and another after it.
            ids = episodes.ids[episodes.live & (episodes.steps >= 2)]
            if len(ids):
                return failed(f"{behavior.agent_name(ids[0])} went on after a pause of more than {timeout:g} s", fix)
        was_truncated |= any(rows.truncated.any() for rows in found)
    if was_truncated:
        return warned("a pause truncated episodes, but none had the end_reason 'action_expired'", fix)
    return passed("rows report the action in force; episodes ended by themselves before it could expire")


def _missing_report(found: list[AnyRows]) -> str | None:
    for rows in found:
        if isinstance(rows, AgentRows) and (rows.asking & ~rows.first).any():
            missing = [f"info {name!r}" for name in _COLUMNS if (name,) not in rows.info_columns]
            missing += [] if rows.action_columns else ["actions"]
            if missing:
                return f"a batch of {rows.behavior.name!r} has no {' and no '.join(missing)}"
    return None


def _after_a_pause(probe: Probe, seconds: float) -> list[AnyRows]:
    probe.reset()
    probe.play(0)
    probe.play(1)
    time.sleep(seconds)
    return probe.step()


def _says_expired(rows: AnyRows) -> bool:
    return bool((rows.ended_for(EndReason.ACTION_EXPIRED) & rows.truncated).any())
