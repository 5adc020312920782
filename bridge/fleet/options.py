"""Checks the options that a fleet, and so every environment, is given."""

from collections.abc import Sequence
from typing import Literal

from gymnasium.vector import AutoresetMode

from bridge.errors import UsageError
from bridge.protocol.ledger.episode_table import Rules


def checked_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Gymnasium's mode, from itself or its name."""
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise UsageError(f'autoreset_mode must be "next_step", "same_step" or "disabled", not {mode!r}')


def checked_rules(
    steps: int | None, seconds: float | None, on_invalid: Literal["error", "truncate"], mode: AutoresetMode
) -> Rules:
    """What the ledger is to enforce."""
    require_choice("on_invalid", on_invalid, ("error", "truncate"))
    for name, limit in (("max_episode_steps", steps), ("max_episode_seconds", seconds)):
        if limit is not None and not limit > 0:
            raise UsageError(f"{name} must be above 0, or None, not {limit}")
    return Rules(steps, seconds, on_invalid, restarts=mode is AutoresetMode.SAME_STEP)


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Refuse an argument that is none of its choices."""
    if value not in choices:
        raise UsageError(f"{name} must be one of {list(choices)}, not {value!r}")
