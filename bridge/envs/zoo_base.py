"""What PettingZoo's two APIs have in common."""

import functools
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any, TypeVar, cast

import numpy as np
from gymnasium import spaces

from bridge.envs.copying import CopiedByArguments
from bridge.errors import UsageError
from bridge.protocol.info_keys import make_room
from bridge.protocol.spaces import Space
from bridge.protocol.spec import Seat
from bridge.protocol.tensors import Array
from bridge.rollout.arena_driver import ArenaDriver, Deaths, Report
from bridge.rollout.named_agents import LIFE_MARK
from bridge.rollout.router import PolicySource
from bridge.server.server import Server

_Self = TypeVar("_Self", bound="ZooBase")
_Method = TypeVar("_Method", bound=Callable[..., Any])
_MASK = "action_mask"


class NoStateError(UsageError, NotImplementedError):
    """The simulator has no global state. PettingZoo's wrappers expect a NotImplementedError for that."""


def stops_whole(method: _Method) -> _Method:
    """As `delivers`, and a call that stops halfway leaves `agents` as they were.

    Otherwise a loop over `agents` could end as if the episode had, without its last rewards and without an error.
    """

    @functools.wraps(method)
    def guarded(self: "ZooBase", *arguments: Any, **options: Any) -> Any:
        agents = list(self.agents)
        try:
            return method(self, *arguments, **options)
        except BaseException as error:
            self.fleet.note_failure(error)
            self.agents = agents
            raise

    return cast(_Method, guarded)


class ZooBase(CopiedByArguments):
    """The arguments, spaces, state, masks and rendering of `ParallelEnv` and `AECEnv`."""

    _pays_waiting = False

    def __init__(
        self,
        server: Server | None = None,
        *,
        deaths: Deaths = "remove",
        policies: Mapping[str, PolicySource] | None = None,
        arenas: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._driver = ArenaDriver(
            type(self).__name__, server, deaths, arenas, policies, render_mode, options, pays_waiting=self._pays_waiting
        )
        self.fleet = self._driver.fleet
        self.metadata = self._driver.metadata
        self.render_mode = render_mode
        self._places = {place.seat.name: place for place in self._driver.places}
        self._reports: dict[str, Report] = {}
        self.possible_agents = list(self._places)
        self.agents: list[str] = []
        # Copies, so that seeding one agent's space does not seed another's.
        self.observation_spaces = {name: deepcopy(at.behavior.observation_space) for name, at in self._places.items()}
        self.action_spaces = {name: deepcopy(at.behavior.action_space) for name, at in self._places.items()}
        if self._driver.states is not None:
            self.state_space = deepcopy(self._driver.states.space)

    def seat(self, agent: str) -> Seat:
        """The agent's seat, with its `name`, `behavior` and `team`. "red_0#2" is the second life of "red_0"."""
        if agent in self._places:
            return self._places[agent].seat
        name, _, life = str(agent).rpartition(LIFE_MARK)
        if not (life.isdigit() and name in self._places):
            raise UsageError(f"there is no agent {agent!r} among {list(self._places)!r:.500}")
        return self._places[name].seat

    def observation_space(self, agent: str) -> Space:
        """The same object for every life of a seat."""
        return self.observation_spaces[self.seat(agent).name]

    def action_space(self, agent: str) -> Space:
        """The same object for every life of a seat."""
        return self.action_spaces[self.seat(agent).name]

    def action_mask(self, agent: str) -> Any:
        """The agent's latest mask, in the form that its action space's `sample` takes; None if it has none."""
        report = self._latest(agent)
        behavior = report.place.behavior
        has_mask = behavior.has_masks or (self._driver.keeps_dead and behavior.actions.maskable)
        return _for_sampling(behavior.action_space, iter(report.masks)) if has_mask else None

    def state(self) -> Any:
        """The arena's global state, a value of `state_space`."""
        if self._driver.states is None:
            raise NoStateError(f"{self.fleet.simulators[0].name} declares no global state")
        return self._driver.state()

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change the simulator's parameters. They apply by the next episode at the latest."""
        self.fleet.set_parameters(values)

    def render(self) -> Any:
        """A picture in `render_mode`, or None without one."""
        return self._driver.render(self.render_mode)

    def close(self) -> None:
        """Give the simulator back, or end it if this environment launched it."""
        self.fleet.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _latest(self, agent: str) -> Report:
        if agent not in self._reports:
            raise UsageError(f"the agent {agent!r} has not been in this episode, which has {self.agents!r:.500}")
        return self._reports[agent]

    def _begin_episode(self, seed: int | None, options: Mapping[str, Any] | None) -> dict[str, Report]:
        reports = self._driver.reset(seed, options)
        self._reports.clear()
        self.possible_agents[:] = self._places
        for number, name in enumerate(self._places):
            # Users seed the spaces of `agents`, which leaves out those that join later.
            if seed is not None and not (name in reports and reports[name].has_been_seen):
                self.action_spaces[name].seed(int(seed) + number)
        return self._note(reports)

    def _note(self, reports: dict[str, Report]) -> dict[str, Report]:
        """Keep the reports, list any new lives, and put masks where PettingZoo's users look for them."""
        self.possible_agents += [name for name in reports if name not in self._places and name not in self._reports]
        self._reports.update(reports)
        for name, report in reports.items():
            if self._driver.keeps_dead:
                make_room(report.info, "alive")
                report.info["alive"] = report.alive
            self._place_mask(report, self.action_mask(name))
        return reports

    @staticmethod
    def _place_mask(report: Report, mask: Any) -> None:
        if mask is None:
            return
        is_in_observation = isinstance(report.observation, dict) and _MASK in report.observation
        if not is_in_observation:
            if _MASK in report.info and not _is_same_mask(report.info[_MASK], mask):
                make_room(report.info, _MASK)
            # A served game's own mask keeps its form, since `~mask` means one thing for bools and another for int8.
            if _MASK not in report.info or not report.alive:
                report.info[_MASK] = mask
        elif not report.alive and isinstance(mask, np.ndarray):
            # The dead see zeros, and a mask of zeros would allow nothing.
            report.observation[_MASK][...] = mask


def _is_same_mask(given: Any, mask: Any) -> bool:
    if isinstance(mask, dict):
        return isinstance(given, dict) and all(_is_same_mask(given.get(key), part) for key, part in mask.items())
    if isinstance(mask, tuple):
        return isinstance(given, tuple | list) and len(given) == len(mask) and all(map(_is_same_mask, given, mask))
    # The bridge allows everything to an agent whose own mask allows nothing.
    return mask is None or np.array_equal(given, mask) or np.array_equal(given, np.zeros_like(mask))


def _for_sampling(space: Space, masks: Iterator[Array]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _for_sampling(part, masks) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_for_sampling(part, masks) for part in space.spaces)
    if isinstance(space, spaces.MultiDiscrete):
        return _by_element(space.nvec, next(masks))
    return next(masks).astype(np.int8) if isinstance(space, spaces.Discrete) else None


def _by_element(sizes: Array, mask: Array) -> Any:
    """A flat mask as nested tuples, with an array for each element of a MultiDiscrete."""
    if not sizes.ndim:
        return mask.astype(np.int8)
    ends = np.cumsum([part.sum() for part in sizes])
    return tuple(map(_by_element, sizes, np.split(mask, ends[:-1])))
