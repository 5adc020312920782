"""Plays one arena by agents' names, from one decision to the next. The multi-agent environments are built on it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from bridge.errors import InvalidActionError, SimulatorError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection
from bridge.protocol.events import Completion
from bridge.protocol.info_keys import END_REASON, free_key
from bridge.protocol.tensors import Array
from bridge.rollout.false_starts import FalseStarts, ended_unseen
from bridge.rollout.idle import IdleSlots
from bridge.rollout.named_actions import checked_batches
from bridge.rollout.named_agents import ARENA, TERMINAL, Life, NamedAgents
from bridge.rollout.places import Place, first_places
from bridge.rollout.quiet_ticks import QuietTicks
from bridge.rollout.rendering import render_metadata
from bridge.rollout.router import PolicyRouter, PolicySource
from bridge.rollout.seating import ALONE
from bridge.server.server import Server

Deaths: TypeAlias = Literal["remove", "keep"]

_OWN_AGENTS = "any of this environment's agents"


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
    """Whether it has had a row. Until then its observation is zeros."""

    @property
    def ended(self) -> bool:
        """Whether this is its last report."""
        return self.terminated or self.truncated

    @property
    def is_waiting(self) -> bool:
        """Alive and between decisions, so that its observation is an old one."""
        return self.alive and not (self.deciding or self.ended)


class ArenaDriver:
    """Claims one simulator and drives its first arena.

    Args:
        owner: The environment's name, for messages.
        server: Where to claim the simulator.
        deaths: As for `ParallelEnv`, like `arenas`, `policies` and `render_mode`.
        arenas: 1, or None to refuse a simulator that has agents that nobody would act for.
        policies: They play the first arena, and agents on their own.
        render_mode: One that the simulator must offer.
        options: `Fleet`'s arguments.
        pays_waiting: Report an agent's rewards as they come. The default holds them until it decides or ends.
    """

    def __init__(
        self,
        owner: str,
        server: Server | None,
        deaths: Deaths,
        arenas: int | None,
        policies: Mapping[str, PolicySource] | None,
        render_mode: str | None,
        options: dict[str, Any],
        *,
        pays_waiting: bool = False,
    ) -> None:
        simulators = options.pop("simulators", 1)
        if simulators != 1 or arenas not in (None, 1) or "autoreset_mode" in options:
            raise UsageError(f"{owner} drives one arena and never resets by itself; use bridge.Fleet")
        if deaths not in ("remove", "keep"):
            raise UsageError(f'deaths must be "remove" or "keep", not {deaths!r}')
        self.fleet = Fleet(server, 1, autoreset_mode="disabled", **options)
        spec = self.fleet.spec
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.fleet.close)
            self._router = PolicyRouter(self.fleet, policies, wrap_errors=False)
            self.places = self._own_places()
            """The learner's seats."""
            self._own_slots = _slots_by_behavior(self.places)
            driven = {behavior.name: self._driven(behavior.name) for behavior in spec.behaviors}
            if arenas is None:
                self._require_nobody_idle(owner, driven)
            self.metadata = {"name": spec.name, **render_metadata(spec, render_mode)}
            on_failure.pop_all()
        self.keeps_dead = deaths == "keep"
        self.states = None if spec.arenas is None else spec.arenas.states
        self.info: dict[str, Any] = {}
        """The arena's own info in the latest reset or step."""
        self._idle = IdleSlots(self.fleet, driven)
        self._has_policies = bool(policies)
        self._left_ended = {behavior.name: self._never_restarted(behavior.name) for behavior in spec.behaviors}
        self._pays_waiting = pays_waiting
        self._on_masked = options.get("on_masked")
        self._lives: NamedAgents | None = None

    # Who acts for whom

    def _own_places(self) -> list[Place]:
        has_policy = {behavior.name: self._router.has_policy(behavior.name) for behavior in self.fleet.spec.behaviors}
        places = [place for place in first_places(self.fleet.spec) if not has_policy[place.behavior.name][place.slot]]
        if not places:
            raise UsageError("the policies leave no agent for this environment to control")
        return places

    def _driven(self, behavior: str) -> Array:
        """For each of a behavior's slots, whether the learner or a policy acts for it."""
        is_in_play = np.isin(self.fleet.arena_of(behavior), (ARENA, ALONE))
        driven: Array = is_in_play & self._router.has_policy(behavior)
        if behavior in self._own_slots:
            driven[self._own_slots[behavior]] = True
        return driven

    def _never_restarted(self, behavior: str) -> Array:
        """The ids of the slots that only `reset` begins again: all but the policies' agents on their own."""
        plays_on = self._router.has_policy(behavior) & (self.fleet.arena_of(behavior) == ALONE)
        return np.flatnonzero(~plays_on)

    def _require_nobody_idle(self, owner: str, driven: Mapping[str, Array]) -> None:
        name = self.fleet.simulators[0].name
        if self.fleet.arena_count > 1:
            raise UsageError(
                f"{owner} drives one arena, and {name} has {self.fleet.arena_count}. Use bridge.Fleet for all of them, "
                "start the simulator with one (--copies 1), or give arenas=1 to leave the others idle"
            )
        for behavior, flags in driven.items():
            if not flags.all():
                raise UsageError(
                    f"{owner} drives one arena, and {name} has agents of {behavior!r} outside it. Give "
                    f"policies={{{behavior!r}: policy}}, arenas=1 to leave them idle, or use bridge.Fleet"
                )

    # Playing

    @property
    def lives(self) -> NamedAgents:
        """The learner's agents in the latest episode."""
        if self._lives is None:
            raise UsageError("call reset() first")
        return self._lives

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> dict[str, Report]:
        """Reset the simulator, and play until one of the learner's agents decides."""
        self._begin(seed, options)
        false_starts = FalseStarts()
        while self.lives.ending:
            self._lives = None
            false_starts.count("any of these agents")
            # The same seed would give the same false start.
            self._begin(None, options)
        # A reset has no place for rewards, so what came with it is paid with the next step.
        reports = self._reports(pay=False)
        return {name: report for name, report in reports.items() if not report.ended}

    def _begin(self, seed: int | None, options: Mapping[str, Any] | None) -> None:
        update = self.fleet.reset(seed=seed, options=options)
        if seed is not None:
            self._router.seed(seed)
        self._router.note(update)
        self._lives = NamedAgents(self.places, self.fleet, keep_dead=self.keeps_dead)
        self._lives.take(update, was_lost=False)
        self._wait_for_a_decision(resetting=True)

    def step(self, actions: Mapping[str, Any], *, is_last: bool = False) -> dict[str, Report]:
        """Answer the agents that decide, and play until one does again or the episode ends.

        With `is_last` the episode ends, which is for a simulator that has no arena to count its steps.
        """
        self.fleet.require_whole()
        if self.lives.ending:
            raise UsageError("the episode has ended; call reset() first")
        batches = self.check(actions)
        for life in self.lives.named.values():
            if life.asking and life.name not in actions:
                raise InvalidActionError(f"there is no action for the agent {life.name!r}; nothing was sent")
        self._tick(batches, truncate=Selection(self._own_slots) if is_last else None)
        self._wait_for_a_decision(resetting=False)
        if is_last:
            self.lives.cut_short()
        return self._reports(pay=True)

    def check(self, actions: Mapping[str, Any]) -> dict[str, tuple[Array, Any]]:
        """For each behavior, the slots and actions to send; or an error that names the agent at fault."""
        return checked_batches(self.lives.named, actions, on_masked=self._on_masked)

    def _tick(self, batches: Mapping[str, tuple[Array, Any]], truncate: Selection | None = None) -> None:
        self._idle.park()
        actions = self._router.actions(batches)
        # The policies' agents that are on their own play on, one episode after another.
        reset = ended_unseen(self.fleet, self._left_ended) if self._has_policies else None
        update = self.fleet.step(actions, reset=reset, truncate=truncate)
        if self._has_policies:
            self._router.note(update)
        self.lives.take(update, was_lost=bool(update.lost))

    def _wait_for_a_decision(self, *, resetting: bool) -> None:
        quiet_ticks = QuietTicks(self.fleet, resetting=resetting)
        try:
            while not (self.lives.ending or self.lives.is_anyone_asking):
                quiet_ticks.count(_OWN_AGENTS)
                self._tick({})
        except BaseException:
            # Even after a policy's error: the learner's actions are spent, so it cannot simply step again.
            self.fleet.require_reset("an earlier call stopped between two decisions")
            raise

    def _reports(self, *, pay: bool) -> dict[str, Report]:
        lives = self.lives
        arena_info = lives.info
        self.info = _with_reason(arena_info, lives.end_reason)
        lives.info = {}
        reports = {}
        for life in list(lives.named.values()):
            report = _report(life, _with_reason({**arena_info, **life.info}, life.end_reason or lives.end_reason))
            reports[life.name] = report
            if not report.is_waiting:
                life.info = {}
                life.end_reason = None
            if pay and (self._pays_waiting or not report.is_waiting):
                report.reward = life.reward
                life.reward = 0.0
            if report.ended:
                del lives.named[life.name]
        return reports

    # Looking

    def state(self) -> Any:
        """The arena's latest global state."""
        assert self.states is not None
        if self.lives.state is None:
            name = self.fleet.simulators[0].name
            raise SimulatorError(f"{name} has sent no row for its arena, so there is no state")
        return self.states.row(self.lives.state, 0)

    def render(self, mode: str | None) -> Any:
        """The simulator's first picture, or None without a mode."""
        return next(iter(self.fleet.render(mode)), None) if mode else None


def _slots_by_behavior(places: list[Place]) -> dict[str, Array]:
    slots: dict[str, list[int]] = {}
    for place in places:
        slots.setdefault(place.behavior.name, []).append(place.slot)
    return {behavior: np.array(ids) for behavior, ids in slots.items()}


def _with_reason(info: dict[str, Any], reason: str | None) -> dict[str, Any]:
    """Add the bridge's end reason, beside any key of that name that the simulator sent."""
    if reason is None:
        return info
    return {**info, free_key([(key,) for key in info], END_REASON): reason}


def _report(life: Life, info: dict[str, Any]) -> Report:
    return Report(
        place=life.place,
        observation=life.observation,
        masks=life.masks,
        reward=0.0,
        terminated=life.ending in TERMINAL,
        truncated=life.ending in (Completion.TRUNCATED, Completion.TERMINATED_AT_LIMIT),
        info=info,
        alive=life.alive,
        deciding=life.asking,
        has_been_seen=life.rows is not None,
    )
