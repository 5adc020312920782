"""PettingZoo's Parallel API."""

from collections.abc import Mapping
from typing import Any

from bridge.envs.zoo_base import ZooBase
from bridge.extras import needs_extra
from bridge.rollout.arena_driver import Report

with needs_extra("pettingzoo", "bridge.ParallelEnv"):
    import pettingzoo

Infos = dict[str, dict[str, Any]]


class ParallelEnv(ZooBase, pettingzoo.ParallelEnv):  # type: ignore[misc]
    """One arena, whose agents act at the same time. Each `reset` resets the whole simulator.

    An agent's reward is its own plus its team's, and its info includes the arena's. An agent that is between
    decisions repeats its last observation with a reward of 0 and `info["active"]` false; it needs no action, and
    what it earns meanwhile comes with its next decision. `deciding` lists the agents that do need one.

    Args:
        server: Where to claim a simulator. Without one, give `launch=` or `listen=`.
        deaths: With "remove", an agent leaves when its episode ends, and a seat's next life has a new name
            ("red_0#2"). With "keep", every seat stays until the arena ends, and an empty one has a zero
            observation, a mask that allows only the first action, its team's rewards and `info["alive"]` false.
        policies: A policy for the name of each behavior, team or seat that this environment is not to control.
        arenas: 1 drives the first arena of a simulator that has more, and leaves the rest idle.
        render_mode: One of the simulator's render modes.
        options: Any of `Fleet`'s arguments, such as `on_masked`, `max_episode_steps` and `parameters`.
    """

    @property
    def deciding(self) -> list[str]:
        """The agents that the next `step` needs actions for."""
        return [name for name in self.agents if self._reports[name].deciding]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], Infos]:
        reports = self._announce(self._begin_episode(seed, options))
        return {name: one.observation for name, one in reports.items()}, _infos(reports)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        reports = self._announce(self._note(self._match.step(actions)))
        return (
            {name: one.observation for name, one in reports.items()},
            {name: one.reward for name, one in reports.items()},
            {name: one.terminated for name, one in reports.items()},
            {name: one.truncated for name, one in reports.items()},
            _infos(reports),
        )

    def _announce(self, reports: dict[str, Report]) -> dict[str, Report]:
        """An agent joins with its first observation."""
        reports = {name: one for name, one in reports.items() if one.has_been_seen or self._match.keeps_dead}
        self.agents = [name for name, one in reports.items() if not one.ended]
        return reports


def _infos(reports: Mapping[str, Report]) -> Infos:
    return {name: {**one.info, "active": False} if one.is_waiting else one.info for name, one in reports.items()}
