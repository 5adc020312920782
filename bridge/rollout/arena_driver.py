"""Plays one arena by agents' names, from one decision to the next. The multi-agent environments are built on it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from bridge.errors import InvalidActionError, SimulatorError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.policies.actor import Policy
from bridge.protocol.actions import action_columns, apply_masks, check_actions
from bridge.protocol.events import Completion
from bridge.protocol.tensors import Array
from bridge.rollout.lineup import Lineup, Place
from bridge.rollout.named_agents import TERMINAL, Life, NamedAgents
from bridge.rollout.rendering import render_metadata
from bridge.rollout.stepping import QuietTicks, delivering
from bridge.server.server import Server

Deaths: TypeAlias = Literal["remove", "keep"]

# An episode that ends before the learner's first decision is reset again, but not without end.
_MAX_FALSE_STARTS = 8


@dataclass(slots=True)
class Report:
    """What one agent has after a reset or a step."""

    place: Place
    observation: Any
    masks: list[Array]
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    alive: bool
    deciding: bool
    has_been_seen: bool

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def is_waiting(self) -> bool:
        """Alive and between decisions: its observation is an old one, and its rewards are being held."""
        return self.alive and not (self.deciding or self.ended)


class ArenaDriver:
    """Claims one simulator and drives its first arena."""

    def __init__(
        self,
        owner: str,
        server: Server | None,
        deaths: Deaths,
        arenas: int | None,
        policies: Mapping[str, Policy] | None,
        render_mode: str | None,
        options: dict[str, Any],
    ) -> None:
        if options.pop("simulators", 1) != 1 or arenas not in (None, 1) or "autoreset_mode" in options:
            raise UsageError(f"{owner} drives one arena and never resets by itself; use bridge.Fleet")
        if deaths not in ("remove", "keep"):
            raise UsageError(f'deaths must be "remove" or "keep", not {deaths!r}')
        self.fleet = fleet = Fleet(server, 1, autoreset_mode="disabled", **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(fleet.close)
            self._lineup = Lineup(fleet, policies or {})
            if arenas is None:
                self._lineup.require_nobody_idle(owner)
            self.metadata = {"name": fleet.spec.name, **render_metadata(fleet.spec, render_mode)}
            on_failure.pop_all()
        self.places = self._lineup.places
        self.keeps_dead = deaths == "keep"
        self.states = None if fleet.spec.arenas is None else fleet.spec.arenas.states
        self.info: dict[str, Any] = {}
        """The arena's own info in the latest reset or step."""
        self._refuses_masked = options.get("on_masked", "error") == "error"
        self._lives: NamedAgents | None = None

    @property
    def lives(self) -> NamedAgents:
        if self._lives is None:
            raise UsageError("call reset() first")
        return self._lives

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> dict[str, Report]:
        for attempt in range(_MAX_FALSE_STARTS):
            update = self.fleet.reset(seed=None if attempt else seed, options=options)
            self._lives = lives = NamedAgents(self.places, self.fleet.members[0].ledger, keep_dead=self.keeps_dead)
            lives.take(update, was_lost=False)
            self._wait_for_a_decision(resetting=True)
            if not lives.ending:
                return {name: one for name, one in self._reports(pay=False).items() if not one.ended}
        self._lives = None
        raise SimulatorError(f"{_MAX_FALSE_STARTS} episodes in a row ended before any of these agents could decide")

    def step(self, actions: Mapping[str, Any], *, is_last: bool = False) -> dict[str, Report]:
        """Answer the agents that decide. Actions of the others are not sent.

        With `is_last` the episode ends, which is for a simulator that has no arena to count its steps.
        """
        self.require_running()
        chosen = self.check(actions)
        for life in self.lives.named.values():
            if life.asking and life.name not in actions:
                raise InvalidActionError(f"there is no action for the agent {life.name!r}; nothing was sent")
        with delivering(self.fleet):
            self._tick(chosen, truncate=is_last)
            self._wait_for_a_decision(resetting=False)
            if is_last:
                self.lives.cut_short()
            return self._reports(pay=True)

    def require_running(self) -> None:
        if self.lives.ending:
            raise UsageError("the episode has ended; call reset() first")

    def check(self, actions: Mapping[str, Any]) -> dict[str, list[Array]]:
        """For each behavior, the slots and action columns to send; or an error that names the agent at fault."""
        named, groups = self.lives.named, dict[tuple[str, bool], list[Life]]()
        if not isinstance(actions, Mapping):
            raise InvalidActionError(f"actions must be a dict by agent name, not {actions!r:.200}; nothing was sent")
        for name in actions:
            if (life := named.get(name)) is None:
                raise InvalidActionError(f"there is no agent {name!r} among {list(named)!r:.500}; nothing was sent")
            if life.asking or (not life.alive and actions[name] is not None):
                groups.setdefault((life.place.behavior.name, life.asking), []).append(life)
        checked = {key: self._checked(group, [actions[one.name] for one in group]) for key, group in groups.items()}
        return {behavior: columns for (behavior, is_asked), columns in checked.items() if is_asked}

    def _checked(self, group: Sequence[Life], actions: Sequence[Any]) -> list[Array]:
        def name(row: int) -> str:
            return f"the agent {group[row].name!r}"

        behavior, columns = group[0].place.behavior, _stacked(group, actions)
        check_actions(behavior.actions, columns, name, any_float=True)
        if behavior.has_masks and self._refuses_masked:
            masks = [np.array(leaf) for leaf in zip(*(life.masks for life in group), strict=True)]
            apply_masks(behavior.actions, columns, masks, "error", name)
        return [np.array([life.place.slot for life in group]), *columns]

    def _tick(self, chosen: Mapping[str, list[Array]], *, truncate: bool = False) -> None:
        update = self._lineup.step(chosen, truncate=truncate)
        self.lives.take(update, was_lost=bool(update.restarted))

    def _wait_for_a_decision(self, *, resetting: bool) -> None:
        lives, quiet_ticks = self.lives, QuietTicks(self.fleet, resetting=resetting)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.fleet.require_reset, "an earlier call stopped between two decisions")
            while not (lives.ending or any(life.asking for life in lives.named.values())):
                quiet_ticks.count("any of this environment's agents")
                self._tick({})
            on_failure.pop_all()

    def _reports(self, *, pay: bool) -> dict[str, Report]:
        """A reset has no place for rewards, so what came with it is paid with the next step."""
        lives, reports = self.lives, {}
        self.info, lives.info = lives.info, {}
        for life in list(lives.named.values()):
            reports[life.name] = report = _report(life, self.info)
            if not report.is_waiting:
                life.info = {}
                if pay:
                    report.reward, life.reward = life.reward, 0.0
            if report.ended:
                del lives.named[life.name]
        return reports

    def state(self) -> Any:
        """The arena's latest global state."""
        assert self.states is not None
        if self.lives.state is None:
            raise SimulatorError(f"{self.fleet.members[0].name} has sent no row for its arena, so there is no state")
        return self.states.row(self.lives.state, 0)

    def render(self, mode: str | None) -> Any:
        return next(iter(self.fleet.render(mode)), None) if mode else None


def _report(life: Life, arena_info: Mapping[str, Any]) -> Report:
    terminated = life.ending in TERMINAL
    truncated = life.ending in (Completion.TRUNCATED, Completion.TERMINATED_AT_LIMIT)
    info, is_seen = {**arena_info, **life.info}, life.rows is not None
    return Report(
        life.place, life.observation, life.masks, 0.0, terminated, truncated, info, life.alive, life.asking, is_seen
    )


def _stacked(group: Sequence[Life], actions: Sequence[Any]) -> list[Array]:
    layout = group[0].place.behavior.actions
    try:
        return action_columns(layout, layout.stack(actions, "the action"))
    except UsageError:
        if len(group) == 1:
            raise InvalidActionError(
                f"for the agent {group[0].name!r}, the action {actions[0]!r:.200} is not a value of {layout.space}. "
                "The policy is at fault; nothing was sent"
            ) from None
        for life, action in zip(group, actions, strict=True):
            _stacked([life], [action])
        raise
