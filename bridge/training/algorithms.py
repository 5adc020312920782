"""The rules for each algorithm's settings: which it has, how later ones replace earlier, and which may not change."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.training.ars import ArsSettings
from bridge.training.ppo_settings import PpoSettings

_ABOVE_ZERO = ("step_size", "noise", "learning_rate", "clip_range")
_ONLY_IN_MAPPO = ("memory", "self_play", "demonstrations", "clone_only", "config")


def flag(name: str) -> str:
    """The command line's name for a setting."""
    return "--" + name.replace("_", "-")


class FlatRules:
    """For an algorithm whose settings are the fields of one dataclass."""

    def __init__(self, algo: str, settings_class: Any, fixed: tuple[str, ...]) -> None:
        self._algo = algo
        self._settings_class = settings_class
        self._fixed = fixed

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raise a UsageError for a setting that is unknown or out of range."""
        known = {one.name for one in dataclasses.fields(self._settings_class)}
        for name, value in settings.items():
            if name not in known:
                advice = ". Use --algo mappo" if name in _ONLY_IN_MAPPO else ""
                raise UsageError(f"{flag(name)} is not a setting of --algo {self._algo}{advice}")
            if isinstance(value, float) and not math.isfinite(value):
                raise UsageError(f"{flag(name)} must be finite, not {value}")
            if name in _ABOVE_ZERO and value <= 0:
                raise UsageError(f"{flag(name)} must be above 0, not {value}")

    def resumed(self, saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's settings, replaced by those that are given again."""
        merged = {**saved, **given}
        _require_same(self._settings_class(**saved), self._settings_class(**merged), self._fixed)
        return merged


class MappoRules:
    """The same for settings that may differ by behavior. Their module needs an extra, so it loads late."""

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raise a UsageError for a setting that is unknown or out of range."""
        from bridge.training.mappo.settings import Settings, parse

        parse(Settings, settings, "--algo mappo")

    def resumed(self, saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's settings, replaced by those that are given again."""
        from bridge.training.mappo.settings import FIXED_FOR_A_RUN, Settings, override, parse

        merged = override(saved, given)
        before = parse(Settings, saved, "the checkpoint's settings")
        after = parse(Settings, merged, "--algo mappo")
        # None stands for the behaviors that have no section of their own.
        for behavior in [*after.behaviors, None]:
            _require_same(before.of(behavior), after.of(behavior), FIXED_FOR_A_RUN)
        return merged


def _require_same(before: Any, after: Any, names: tuple[str, ...]) -> None:
    for name in names:
        value = _plain(getattr(before, name))
        if _plain(getattr(after, name)) != value:
            raise UsageError(f"{flag(name)} cannot change when a run is resumed; it is {value}")


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


RULES: dict[str, FlatRules | MappoRules] = {
    "ars": FlatRules("ars", ArsSettings, ("center", "clip_actions")),
    "ppo": FlatRules("ppo", PpoSettings, ("hidden", "normalize")),
    "mappo": MappoRules(),
}
