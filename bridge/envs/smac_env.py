"""The interface of SMAC's StarCraft2Env."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.envs.copying import CopiedByArguments
from bridge.errors import InvalidActionError, UsageError
from bridge.fleet.selection import check_seeds
from bridge.protocol.events import Completion
from bridge.protocol.info_keys import make_room
from bridge.protocol.tensors import Array
from bridge.rollout.arena_driver import ArenaDriver, Report
from bridge.rollout.delivery import delivers
from bridge.rollout.places import Place
from bridge.rollout.router import PolicySource
from bridge.server.server import Server


class SmacEnv(CopiedByArguments):
    """One team in one arena, for training loops written for SMAC. Agent i is the team's i-th seat.

    The dead stay, with a zero observation and only action 0 available. Observations and states are flattened,
    and where behaviors differ, observations and available actions are padded with zeros to the largest.

    Args:
        server: Where to claim a simulator. Without one, give `launch=` or `listen=`.
        seed: The seed of the first episode. Later ones go on from it.
        policies: A policy for the name of each behavior, team or seat that this environment is not to control.
        arenas: 1 drives the first arena of a simulator that has more, and leaves the rest idle.
        render_mode: One of the simulator's render modes.
        options: Any of `Fleet`'s arguments, such as `on_masked`, `max_episode_steps` and `parameters`.
    """

    def __init__(
        self,
        server: Server | None = None,
        *,
        seed: int | None = None,
        policies: Mapping[str, PolicySource] | None = None,
        arenas: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        check_seeds([seed])
        self._driver = ArenaDriver("SmacEnv", server, "keep", arenas, policies, render_mode, options)
        self.fleet = self._driver.fleet
        self.render_mode = render_mode
        places = self._driver.places
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            teams = list(dict.fromkeys(place.seat.team for place in places))
            if len(teams) > 1:
                raise UsageError(f"SmacEnv controls one team of {teams}; give policies={{{teams[-1]!r}: policy}}")
            limit = options.get("max_episode_steps") or self.fleet.spec.max_episode_steps
            if not limit:
                raise UsageError(
                    "SMAC's loops need an episode_limit; the simulator has none, so give max_episode_steps="
                )
            self._choices = [_choices(place) for place in places]
            on_failure.pop_all()
        self.n_agents = len(places)
        self.episode_limit = int(limit)
        self.n_actions = max(int(space.n) for space in self._choices)
        self.battles_won = 0
        self.battles_game = 0
        self.timeouts = 0
        self._obs_size = max(spaces.flatdim(place.behavior.observation_space) for place in places)
        self._seed = seed
        self._next_seed = seed
        self._reports: list[Report] = []
        self._steps = 0

    @delivers
    def reset(self) -> tuple[list[Array], Array]:
        """Begin an episode, and return the observations and the state."""
        self._reports = list(self._driver.reset(self._next_seed, None).values())
        self._next_seed = None
        self._steps = 0
        return self.get_obs(), self.get_state()

    @delivers
    def step(self, actions: Iterable[Any]) -> tuple[float, bool, dict[str, Any]]:
        """Take an action for every agent, and return the team's reward, whether the episode is over, and info.

        The reward is the team's, once, plus the agents' own. Info is the arena's, and always has `battle_won`,
        and `episode_limit`, which is true when the episode was cut short, so that its last state has a value.
        """
        # Without an arena the limit is each agent's own, and loops size their buffers by it.
        is_last = self.fleet.spec.arenas is None and self._steps + 1 >= self.episode_limit
        self._reports = list(self._driver.step(self._by_name(actions), is_last=is_last).values())
        self._steps += 1
        lives = self._driver.lives
        reward = lives.earned
        lives.earned = 0.0
        info = {"battle_won": False, **self._driver.info}
        is_cut = lives.ending == Completion.TRUNCATED
        # A served SMAC environment sends this same flag.
        if not np.array_equal(info.get("episode_limit", is_cut), is_cut):
            make_room(info, "episode_limit")
        info["episode_limit"] = is_cut
        if lives.ending and lives.end_reason is None:
            self.battles_game += 1
            self.battles_won += bool(info["battle_won"])
            self.timeouts += lives.ending != Completion.TERMINATED and not info["battle_won"]
        return reward, bool(lives.ending), info

    def _by_name(self, actions: Iterable[Any]) -> dict[str, Any]:
        names = [place.seat.name for place in self._driver.places]
        given = list(actions) if isinstance(actions, Iterable) and not isinstance(actions, Mapping) else None
        if given is None or len(given) > len(names):
            raise InvalidActionError(f"give a list of {len(names)} actions, not {actions!r:.200}; nothing was sent")
        if len(given) < len(names):
            raise InvalidActionError(f"there is no action for the agent {names[len(given)]!r}; nothing was sent")
        return dict(zip(names, map(_number, given, self._choices, names), strict=True))

    def get_obs(self) -> list[Array]:
        """Every agent's observation."""
        return [self.get_obs_agent(agent) for agent in range(self.n_agents)]

    def get_obs_agent(self, agent_id: int) -> Array:
        """One agent's observation, of `get_obs_size()` numbers."""
        report = self._report(agent_id)
        flat = np.asarray(spaces.flatten(report.place.behavior.observation_space, report.observation))
        padded = np.zeros(self._obs_size, flat.dtype)
        if report.alive and report.has_been_seen:
            padded[: len(flat)] = flat
        return padded

    def get_obs_size(self) -> int:
        """The length of each observation."""
        return self._obs_size

    def get_state(self) -> Array:
        """The global state; or if the simulator has none, all the observations end to end."""
        layout = self._driver.states
        if layout is None:
            return np.concatenate(self.get_obs())
        return np.asarray(spaces.flatten(layout.space, self._driver.state()))

    def get_state_size(self) -> int:
        """The length of the state."""
        layout = self._driver.states
        return self.n_agents * self._obs_size if layout is None else spaces.flatdim(layout.space)

    def get_avail_actions(self) -> list[list[int]]:
        """Every agent's available actions."""
        return [self.get_avail_agent_actions(agent) for agent in range(self.n_agents)]

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        """1 for each action that the agent may take. One that is dead or between decisions has only action 0."""
        report = self._report(agent_id)
        allowed = [1] if report.is_waiting else report.masks[0].astype(int).tolist()
        return allowed + [0] * (self.n_actions - len(allowed))

    def get_total_actions(self) -> int:
        """The most actions that any agent has."""
        return self.n_actions

    def get_env_info(self) -> dict[str, int]:
        """The sizes that a learner is built from. They are known before any reset."""
        return {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
        }

    def get_stats(self) -> dict[str, float]:
        """Counts of the battles that were played to their end, and of the times the simulator was replaced."""
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(self.battles_game, 1),
            "timeouts": self.timeouts,
            "restarts": self.fleet.simulators[0].restarts,
        }

    def seed(self, seed: int | None = None) -> int | None:
        """Return the seed. Given one, the next `reset` starts from it."""
        if seed is not None:
            check_seeds([seed])
            self._seed = seed
            self._next_seed = seed
        return self._seed

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change the simulator's parameters. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values)

    def render(self) -> Any:
        """A picture in `render_mode`, or None without one."""
        return self._driver.render(self.render_mode)

    def close(self) -> None:
        """Give the simulator back, or end it if this environment launched it."""
        self.fleet.close()

    def __enter__(self) -> "SmacEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _report(self, agent_id: int) -> Report:
        if not self._reports:
            raise UsageError("call reset() first")
        if not (isinstance(agent_id, int | np.integer) and 0 <= agent_id < self.n_agents):
            raise UsageError(f"there is no agent {agent_id!r}; the ids run from 0 to {self.n_agents - 1}")
        return self._reports[agent_id]


def _choices(place: Place) -> Any:
    space = place.behavior.action_space
    if not isinstance(space, spaces.Discrete):
        raise UsageError(f"SmacEnv needs Discrete actions, and {place.seat.name!r} has {space}; use bridge.ParallelEnv")
    return space


def _number(action: Any, space: Any, agent: str) -> Any:
    """Loops give ints, or arrays and tensors of one element, on any device."""
    try:
        return (action.item() if hasattr(action, "item") else action) + int(space.start)
    except (TypeError, ValueError, RuntimeError):
        raise InvalidActionError(
            f"for the agent {agent!r}, the action {action!r:.200} is not one number; nothing was sent"
        ) from None
