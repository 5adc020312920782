"""Decides which episodes are wins."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import UsageError, printable
from bridge.evaluation.episode import Episode
from bridge.evaluation.plan import Plan

log = logging.getLogger("bridge")


def judge(episode: Episode, plan: Plan) -> None:
    """Set the outcome of a finished episode. One whose info lacks the key is a loss."""
    if episode.is_partial:
        return
    if plan.win_return is not None:
        episode.outcome = "win" if episode.return_ >= plan.win_return else "loss"
    elif plan.win_key is not None:
        episode.outcome = "win" if _says_win(episode.info, plan.win_key) else "loss"


def warn_if_key_is_missing(episodes: Sequence[Episode], win_key: str) -> None:
    key = win_key.partition("=")[0].strip()
    if episodes and all(_look_up(episode.info, key) is None for episode in episodes):
        known = printable(f"{sorted({name for episode in episodes for name in episode.info})!r:.300}")
        log.warning("No episode's final info has %r, so all are losses. The keys are %s.", key, known)


def _says_win(info: Mapping[str, Any], win_key: str) -> bool:
    key, equals, wanted = (part.strip() for part in win_key.partition("="))
    if (value := _look_up(info, key)) is None:
        return False
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    if equals and isinstance(value, str | int | float):
        return _equals(value, wanted)
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    raise UsageError(
        f"the info {key!r} is {value!r:.100}, which is neither true nor false; say which value wins, as {key}=VALUE"
    )


def _equals(value: str | float, wanted: str) -> bool:
    if not isinstance(value, str):
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            # An engine's 0.1 is often a float32.
            return value == float(wanted) or (isinstance(value, float) and value == float(np.float32(wanted)))
    return str(value).lower() == wanted.lower()


def _look_up(info: Mapping[str, Any], key: str) -> Any:
    """A key, or a path of keys with dots between them."""
    head, _, rest = key.partition(".")
    if key not in info and isinstance(info.get(head), Mapping):
        return _look_up(info[head], rest)
    return info.get(key)
