"""RLlib's multi-agent environment."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ray.rllib.env import multi_agent_env

from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.info_keys import make_room
from bridge.protocol.spec import Seat
from bridge.rllib.translation import Translation
from bridge.rollout.arena_driver import ArenaDriver, Report
from bridge.rollout.delivery import delivers
from bridge.rollout.named_agents import LIFE_MARK

ALL = "__all__"
ByAgent = dict[Any, Any]


class MultiAgentEnv(multi_agent_env.MultiAgentEnv):
    """One arena of one simulator. An agent has an observation only when it must decide, or when it ends.

    Args:
        config: RLlib's `env_config`: any of `bridge.ParallelEnv`'s arguments, and `max_lives`, `preprocess`
            and `masks`. `multi_agent` describes those, and fills this in.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        options = dict(config)
        preprocess = options.pop("preprocess", True)
        masks = options.pop("masks", True)
        self._max_lives = options.pop("max_lives", 1)
        self.render_mode = options.pop("render_mode", None)
        if not (isinstance(self._max_lives, int) and self._max_lives >= 1):
            raise UsageError(f"max_lives must be a whole number of at least 1, not {self._max_lives!r}")
        server = options.pop("server", None)
        arenas = options.pop("arenas", None)
        policies = options.pop("policies", None)
        deaths = options.pop("deaths", "remove")
        self._driver = ArenaDriver("MultiAgentEnv", server, deaths, arenas, policies, self.render_mode, options)
        self.fleet = self._driver.fleet
        self.metadata = self._driver.metadata
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            behaviors = {place.behavior.name: place.behavior for place in self._driver.places}
            by_behavior = {
                name: Translation(one, preprocess=preprocess, masks=masks) for name, one in behaviors.items()
            }
            on_failure.pop_all()
        self.seats = self._name_every_life()
        """For each possible agent, its seat, with its `name`, `behavior` and `team`."""
        self._translations = {name: by_behavior[seat.behavior] for name, seat in self.seats.items()}
        self.possible_agents = list(self.seats)
        self.observation_spaces = {name: one.observation_space for name, one in self._translations.items()}
        self.action_spaces = {name: one.action_space for name, one in self._translations.items()}
        # The agents that RLlib has seen begin and has not seen end.
        self._open: set[str] = set()
        self._held_endings: dict[str, Report] = {}
        # What came with an agent's first observation, to be paid with its second.
        self._unpaid: dict[str, float] = {}

    def _name_every_life(self) -> dict[Any, Seat]:
        seats = [place.seat for place in self._driver.places]
        later = {f"{seat.name}{LIFE_MARK}{life}": seat for life in range(2, self._max_lives + 1) for seat in seats}
        first = {seat.name: seat for seat in seats}
        return first | {name: seat for name, seat in later.items() if name not in first}

    @delivers
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        """Begin an episode, and return the observations and infos of the agents that decide first."""
        reports = self._driver.reset(seed, options)
        super().reset(seed=seed)
        self._open = set()
        self._held_endings = {}
        self._unpaid = {}
        observations, _, infos = self._deliver(self._due(reports))
        return observations, infos

    @delivers
    def step(self, action_dict: ByAgent) -> tuple[ByAgent, Any, Any, Any, ByAgent]:
        """Act for the agents that decide, and return observations, rewards, both ending flags and infos."""
        unknown = [name for name in action_dict if name not in self.seats]
        if unknown:
            raise InvalidActionError(f"there is no agent {unknown[0]!r}; nothing was sent")
        actions = {name: self._translations[name].action(action) for name, action in action_dict.items()}
        reports = self._due(self._driver.step(actions))
        observations, rewards, infos = self._deliver(reports)
        return observations, rewards, *self._endings(reports), infos

    def _due(self, reports: Mapping[str, Report]) -> dict[str, Report]:
        """The agents that RLlib must act for, and the endings of those that it has acted for."""
        acting = {name: one for name, one in reports.items() if not (one.is_waiting or one.ended)}
        endings = {name: one for name, one in reports.items() if one.ended and name in self._open}
        late = self._held_endings
        self._held_endings = {}
        if not self._driver.lives.ending and self._open <= {*endings, *late}:
            # RLlib ends the episode once every agent that it knows has ended, so it meets the newcomers first.
            self._held_endings = endings
            endings = {}
        return late | endings | acting

    def _deliver(self, reports: Mapping[str, Report]) -> tuple[ByAgent, ByAgent, ByAgent]:
        observations = {}
        rewards = {}
        infos = {}
        for name, report in reports.items():
            observations[name] = self._observation(name, report)
            infos[name] = report.info
            if self._driver.keeps_dead:
                make_room(report.info, "alive")
                report.info["alive"] = report.alive
            if name in self._open:
                rewards[name] = report.reward + self._unpaid.pop(name, 0.0)
            else:
                # RLlib drops a reward that comes with a first observation.
                rewards[name] = 0.0
                self._unpaid[name] = report.reward
        self.agents = [name for name in self.seats if name in self._open or name in reports]
        self._open = self._open.union(reports) - {name for name, report in reports.items() if report.ended}
        return observations, rewards, infos

    def _observation(self, name: str, report: Report) -> Any:
        if name not in self.seats:
            self.fleet.require_reset("an agent could not be delivered")
            raise UsageError(
                f"the seat {report.place.seat.name!r} has begun a new life, {name!r}, and RLlib must know every agent "
                f'beforehand. Raise max_lives from {self._max_lives}, or give deaths="keep"'
            )
        translation = self._translations[name]
        mask = report.place.behavior.actions.nest_masks(report.masks) if translation.has_masks else None
        return translation.observation(report.observation, mask)

    def _endings(self, reports: Mapping[str, Report]) -> tuple[ByAgent, ByAgent]:
        terminated = {name: one.terminated for name, one in reports.items()}
        is_over = bool(self._driver.lives.ending)
        are_all_terminal = all(terminated.values())
        # At the end, "__all__" alone says that the survivors were truncated. If each had its own flag, RLlib
        # would take any earlier death to mean that all terminated, and would not bootstrap their values.
        truncated = {name: one.truncated and not is_over for name, one in reports.items()}
        return {**terminated, ALL: is_over and are_all_terminal}, {**truncated, ALL: is_over and not are_all_terminal}

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change the simulator's parameters. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values)

    def render(self) -> Any:
        """A picture in `render_mode`, or None without one."""
        return self._driver.render(self.render_mode)

    def close(self) -> None:
        """Give the simulator back, or end it if this environment launched it."""
        self.fleet.close()
