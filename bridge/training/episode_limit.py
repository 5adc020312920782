"""A limit on episodes for work that waits for them to end, since a poor policy may never end one."""

import logging
from collections.abc import Mapping
from typing import Any

from bridge.fleet.fleet import Fleet

FALLBACK_STEPS = 10_000

_log = logging.getLogger("bridge.training")


class FallbackLimit:
    """It applies only if neither the user nor the simulator states a limit, and says so when it first bites."""

    def __init__(self, fleet: Fleet, env_options: Mapping[str, Any]) -> None:
        has_limit = (
            env_options.get("max_episode_steps") or fleet.spec.max_episode_steps or fleet.spec.max_episode_seconds
        )
        self.options: dict[str, Any] = {} if has_limit else {"max_episode_steps": FALLBACK_STEPS}
        self._may_warn = not has_limit

    def note(self, longest_episode: int) -> None:
        """Warn, once, if an episode ran into the limit."""
        if self._may_warn and longest_episode >= FALLBACK_STEPS:
            self._may_warn = False
            _log.warning("An episode did not end, and was cut at %d steps. See --max-episode-steps.", FALLBACK_STEPS)
