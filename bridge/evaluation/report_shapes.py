"""The fields that every report of a format has, so that a damaged one is refused when it is read.

A shape is what `isinstance` takes, a dict of shapes by key, or a list that holds the shape of every item.
Fields that were added to a format later are not here, since older reports lack them.
"""

from typing import Any

FORMAT = "envbridge-evaluation"
TOURNAMENT_FORMAT = "envbridge-tournament"
VERSION = 1

_FIGURE = int | float | None
_INTERVAL = (list, type(None))

_SUMMARY = {
    "partial": bool,
    **dict.fromkeys(["episode_count", "env_steps", "agent_steps"], int),
    **dict.fromkeys(["mean_return", "std_return", "mean_discounted_return", "mean_length", "win_rate"], _FIGURE),
    **dict.fromkeys(["return_interval", "discounted_return_interval", "win_rate_interval"], _INTERVAL),
}
_EPISODE = {
    **dict.fromkeys(["seed", "length", "agent_steps", "scenario", "round", "retries"], int),
    **dict.fromkeys(["return", "discounted_return", "seconds"], _FIGURE),
    **dict.fromkeys(["ending", "simulator"], str),
    **dict.fromkeys(["end_reason", "outcome"], str | None),
    **dict.fromkeys(["team_returns", "info", "parameters", "labels"], dict),
}
_RUN = {
    "created": str,
    "settings": dict,
    "complete": bool,
    "error": str | None,
    "wall_seconds": _FIGURE,
    "retries": int,
    "episodes": [_EPISODE],
}
_RECORD = dict.fromkeys(["wins", "draws", "losses"], int)

SHAPES = {
    FORMAT: {
        **_RUN,
        **_SUMMARY,
        "policy": str,
        "scored": str,
        "passed": bool | None,
        "checks": [{"name": str, "passed": bool, "reason": str}],
        "scenarios": [{"parameters": dict, **_SUMMARY}],
        "rounds": [_SUMMARY],
        "baseline": dict | None,
    },
    TOURNAMENT_FORMAT: {
        **_RUN,
        "sides": [str],
        "provenance": dict,
        "ratings": [{"policy": str, "rating": int | float, "interval": [int | float], **_RECORD}],
        "results": [{"policy": str, "opponent": str, "score": _FIGURE, **_RECORD}],
        "first_side": _RECORD,
    },
}


def first_fault(value: Any, shape: Any) -> str | None:
    """The path of the first part of a value that does not have its shape, and what is wrong with it."""
    kind = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind):
        return f" is {value!r:.50}"
    if isinstance(shape, list):
        for index, item in enumerate(value):
            fault = first_fault(item, shape[0])
            if fault is not None:
                return f"[{index}]{fault}"
    if isinstance(shape, dict):
        for key, part in shape.items():
            fault = first_fault(value[key], part) if key in value else " is missing"
            if fault is not None:
                return f".{key}{fault}"
    return None
