"""Decides which episodes are wins, draws and losses."""

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import UsageError, printable
from bridge.evaluation.episode import Episode, Outcome
from bridge.evaluation.plan import Plan
from bridge.protocol.values import key_name

log = logging.getLogger("bridge")

# Rewards such as 0.1 + 0.2 - 0.3 leave a rounding error, which must not turn a draw into a win or a loss.
_DRAW_TOLERANCE = 1e-9


def judge(episode: Episode, plan: Plan) -> None:
    """Set the outcome of a finished episode, if the plan has a rule for it."""
    if plan.has_outcomes and not episode.is_partial:
        episode.outcome = _outcome(episode, plan)


def _outcome(episode: Episode, plan: Plan) -> Outcome:
    if plan.draw_key is not None and _holds(episode.info, plan.draw_key, "draws"):
        return "draw"
    if plan.win_key is not None:
        is_win = _holds(episode.info, plan.win_key, "wins")
    elif plan.win_return is not None:
        is_win = episode.return_ >= plan.win_return
    elif plan.draw_return is not None:
        return _compare(episode.return_, plan.draw_return)
    else:
        # A tournament with no rule: the side with the higher return wins.
        return _compare(*episode.team_returns.values())
    if is_win:
        return "win"
    is_draw = plan.draw_return is not None and _compare(episode.return_, plan.draw_return) != "loss"
    return "draw" if is_draw else "loss"


def _compare(own: float, other: float) -> Outcome:
    if math.isclose(own, other, rel_tol=_DRAW_TOLERANCE, abs_tol=_DRAW_TOLERANCE):
        return "draw"
    return "win" if own > other else "loss"


def warn_of_missing_keys(episodes: Sequence[Episode], plan: Plan) -> None:
    """A misspelt key is false in every episode, which would otherwise look like a result."""
    if plan.win_key is None and plan.draw_key is None:
        return
    finished = [episode for episode in episodes if not episode.is_partial]
    without_wins = "all are losses" if plan.draw_key is None and plan.draw_return is None else "none is a win"
    for rule, effect in ((plan.win_key, without_wins), (plan.draw_key, "none is a draw")):
        if rule is None or not finished:
            continue
        key = rule.partition("=")[0].strip()
        if all(_look_up(episode.info, key) is None for episode in finished):
            known = sorted({str(name) for episode in finished for name in episode.info})
            shown = printable(f"{known!r:.300}")
            log.warning("No episode's final info has %r, so %s. The keys are %s.", key, effect, shown)


def _holds(info: Mapping[str, Any], rule: str, verb: str) -> bool:
    """Whether an info meets KEY or KEY=VALUE. One that lacks the key does not."""
    key, equals, wanted = (part.strip() for part in rule.partition("="))
    value = _look_up(info, key)
    if value is None:
        return False
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if equals and isinstance(value, str | int | float):
        return _equals(value, wanted)
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    raise UsageError(
        f"the info {key!r} is {value!r:.100}, which is neither true nor false; say which value {verb}, as {key}=VALUE"
    )


def _equals(value: str | float, wanted: str) -> bool:
    if not isinstance(value, str):
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            # An engine's 0.1 is often a float32.
            return value == float(wanted) or (isinstance(value, float) and value == float(np.float32(wanted)))
    return str(value).lower() == wanted.lower()


def _look_up(info: Mapping[str, Any], key: str) -> Any:
    """A key, or a path of keys with dots between them."""
    if key in info:
        return info[key]
    # A rule is text, and an info's keys may be numbers.
    by_name = {key_name(name): value for name, value in info.items()}
    head, _, rest = key.partition(".")
    if key not in by_name and isinstance(by_name.get(head), Mapping):
        return _look_up(by_name[head], rest)
    return by_name.get(key)
