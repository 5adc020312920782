"""PettingZoo's Parallel API."""

from collections.abc import Mapping
from typing import Any

from bridge.envs.zoo_base import ZooBase, stops_whole
from bridge.extras import needs_extra
from bridge.protocol.info_keys import make_room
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
        return [name for name in self.agents if self._latest(name).deciding]

    @stops_whole
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], Infos]:
        """Begin an episode, and return the observations and infos by agent."""
        reports = self._announce(self._begin_episode(seed, options))
        return {name: one.observation for name, one in reports.items()}, _infos(reports)

    @stops_whole
    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Take an action for each of `deciding`, and return observations, rewards, both ending flags and infos."""
        reports = self._announce(self._note(self._driver.step(actions)))
        return (
            {name: one.observation for name, one in reports.items()},
            {name: one.reward for name, one in reports.items()},
            {name: one.terminated for name, one in reports.items()},
            {name: one.truncated for name, one in reports.items()},
            _infos(reports),
        )

    def _announce(self, reports: dict[str, Report]) -> dict[str, Report]:
        """An agent joins with its first observation."""
        reports = {name: one for name, one in reports.items() if one.has_been_seen or self._driver.keeps_dead}
        self.agents = [name for name, one in reports.items() if not one.ended]
        return reports


def _infos(reports: Mapping[str, Report]) -> Infos:
    return {name: _inactive(one.info) if one.is_waiting else one.info for name, one in reports.items()}


def _inactive(info: Mapping[str, Any]) -> dict[str, Any]:
    marked = dict(info)
    make_room(marked, "active")
    marked["active"] = False
    return marked
