"""The native batched API: many simulators, stepped as one."""

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, get_args

import numpy as np
from gymnasium.vector import AutoresetMode

from bridge.errors import SimulatorTimeoutError, UsageError
from bridge.fleet import views
from bridge.fleet.calls import FleetCall, checked_slots
from bridge.fleet.claims import Claims, count_arenas, count_slots
from bridge.fleet.closing import give_back
from bridge.fleet.general import GeneralSender
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.options import checked_autoreset_mode, checked_rules, require_choice
from bridge.fleet.planned import PlannedSender
from bridge.fleet.reset_guard import ResetGuard, finish_despite_interrupt
from bridge.fleet.seeds import full_reset
from bridge.fleet.selection import Selection, check_resettable, count_through, divide
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.fleet.step_timer import StepTimer
from bridge.fleet.update import EpisodeStates, PlannedUpdate, Snapshot, Update
from bridge.fleet.waiting import Waiter
from bridge.launching.commands import CommandLine
from bridge.protocol.actions import OnMasked
from bridge.protocol.commands import Call, Render, Reset, Targets
from bridge.protocol.ledger.planned import PlannedLedger
from bridge.protocol.parameters import check_parameters
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.protocol.values import check_options
from bridge.server.server import Server
from bridge.server.stats import Stats
from bridge.server.timeouts import Timeouts

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _guarded(
    method: Callable[Concatenate["Fleet", _Arguments], _Result],
) -> Callable[Concatenate["Fleet", _Arguments], _Result]:
    """For a method that talks to simulators. If it stops after setting `has_begun`, only a reset can follow."""

    @functools.wraps(method)
    def call(fleet: "Fleet", /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        guard = fleet._guard
        holder = fleet._claims.holder
        if not holder.is_closed:
            # Before the lock, which a fork may have inherited locked.
            fleet.server.check_usable()
        try:
            with guard.lock:
                guard.has_begun = False
                if holder.is_closed:
                    holder.check_open()
                return method(fleet, *arguments, **named)
        except BaseException as error:
            if guard.has_begun:
                guard.note_stop(error)
            raise

    return call


class Fleet:
    """Claims simulators from a server and steps them together: `reset`, then `send` and `recv` in turn.

    Ids run across the fleet: each behavior's slots, and the arenas, are numbered simulator by simulator.
    Every environment is built on a fleet and takes these arguments too.

    Args:
        server: Where to claim from. Without one, the fleet makes its own and closes it at the end.
        simulators: How many to claim. The default is all that were launched and are free, or else one.
        launch: A command that starts one simulator. The fleet launches as many as it claims.
        listen: Where its own server listens. The default is a free port with `launch`, else 127.0.0.1:9630.
        labels: Claim only simulators that have these labels.
        parameters: Values for the simulators' parameters. The others have their defaults.
        autoreset_mode: When an ended arena, or an ended agent on its own, is reset: by the next step
            ("next_step"), in the tick that ends it ("same_step"), or only when asked ("disabled").
        max_episode_steps: Truncate episodes after this many steps, in place of the simulator's own limit.
        max_episode_seconds: The same, in simulated time.
        on_invalid: For a NaN or an unusable reward from a simulator, "error" or "truncate" the episode.
        on_masked: For a masked action, "error", "pass" it on, or "replace" it with the first allowed one.
            The default is "error", but "pass" where the masks are advisory, as a served Gymnasium environment's are.
        needs_all: If false, the fleet goes on without a simulator that is lost, even for good, for as long as it
            has another. `reset` and `recv` then wait for no replacement.
        server_options: Any of `Server`'s arguments, for a fleet that makes its own.
    """

    def __init__(
        self,
        server: Server | None = None,
        simulators: int | None = None,
        *,
        launch: CommandLine | None = None,
        listen: str | None = None,
        labels: Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        max_episode_seconds: float | None = None,
        on_invalid: Literal["error", "truncate"] = "error",
        on_masked: OnMasked | None = None,
        needs_all: bool = True,
        **server_options: Any,
    ) -> None:
        self.autoreset_mode = checked_autoreset_mode(autoreset_mode)
        if on_masked is not None:
            require_choice("on_masked", on_masked, get_args(OnMasked))
        rules = checked_rules(max_episode_steps, max_episode_seconds, on_invalid, self.autoreset_mode)
        self.masked_actions = 0
        """How many masked actions were passed on or replaced."""
        self._guard = ResetGuard()
        self._claims = Claims(launch, labels or {}, rules)
        self._handles = self._claims.handles
        self._infos: list[SimulatorInfo] = []
        autoresets = self.autoreset_mode is not AutoresetMode.DISABLED
        restarts = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._is_reset_by_hand = not autoresets
        self._planned = PlannedSender(self._handles, self._guard, autoresets=autoresets, restarts=restarts)
        self._general = GeneralSender(self._claims, self._guard, on_masked, autoresets=autoresets, restarts=restarts)
        self._timer = StepTimer(self._handles)
        self._waiter = Waiter(self._handles, self._timer, needs_all=needs_all)
        self._give_back = functools.partial(give_back, self._claims, self._guard, self._timer, self._waiter)
        self._finalizer = weakref.finalize(self, self._give_back)
        try:
            self.server = self._claims.open(server, listen, server_options)
            self.server.totals.open(self._timer)
            self._claims.parameters.update(parameters or {})
            self._claims.add(self._claims.default_count() if simulators is None else simulators, wait=True)
            self.spec: SimulatorSpec = self._handles[0].spec
            """The first simulator's. The others have the same behaviors and roster, but maybe other capacities."""
            for handle in self._handles:
                handle.supervisor.send_wanted()
        except BaseException:
            self.close()
            raise

    # What it holds

    @property
    def simulators(self) -> Sequence[SimulatorInfo]:
        """A read-only view of each simulator, by position."""
        if len(self._infos) < len(self._handles):
            self._infos = [SimulatorInfo(handle) for handle in self._handles]
        return self._infos

    @property
    def members(self) -> list[SimulatorHandle]:
        """Each simulator's `spec`, `parameters`, `restarts` and `connection.labels`. Prefer `simulators`."""
        return self._handles

    def capacity(self, behavior: str | None = None) -> int:
        """The number of a behavior's slots in the whole fleet."""
        return count_slots(self._handles, self.spec.behavior_index(behavior))

    @property
    def arena_count(self) -> int:
        """The number of arenas in the whole fleet."""
        return count_arenas(self._handles)

    @property
    def invalid_values(self) -> int:
        """How many rows `on_invalid="truncate"` has turned into truncations."""
        return sum(handle.truncated_values for handle in self._handles)

    @property
    def timeouts(self) -> Timeouts:
        """The server's deadlines, in seconds."""
        return self.server.pool.timeouts

    @property
    def max_restarts(self) -> int:
        """How many times each simulator may be replaced."""
        return self.server.pool.max_restarts

    def stats(self) -> Stats:
        """As `Server.stats`, for this fleet alone."""
        return self._timer.stats()

    @_guarded
    def add_simulators(self, count: int = 1, *, wait: bool = True) -> list[int]:
        """Claim more, whose ids follow the others', and return their positions.

        Without `wait`, it claims only if that many are connected and free now. In a fleet that is running,
        they are reset at once and a later `recv` has their first rows.
        """
        known = len(self._handles)
        try:
            for handle in self._claims.add(count, wait=wait):
                if self._guard.problem is None:
                    handle.reset(Reset())
                else:
                    handle.supervisor.send_wanted()
        finally:
            # A claim that failed has changed nothing.
            self._guard.has_begun = len(self._handles) > known
        return list(range(known, len(self._handles)))

    # Resetting

    @_guarded
    def reset(self, *, seed: int | Selection | None = None, options: Mapping[str, Any] | None = None) -> Update:
        """Reset everything, dropping whatever is under way, and wait for every simulator.

        Args:
            seed: With a number s, slot i gets s + i, counting through one behavior after another, and an
                arena takes its lowest slot's. A Selection gives the seeds one by one.
            options: Plain data for the simulators' resets.
        """
        self._timer.start()
        options = _checked_options(options, self._handles)
        seeds = divide(seed if isinstance(seed, Selection) else self.seeds_from(seed), self._handles)
        self._guard.has_begun = True
        for handle, own_seeds in zip(self._handles, seeds, strict=True):
            handle.reset(full_reset(own_seeds, handle.spec, options))
        update = self._waiter.wait_for_all(self._handles)
        self._guard.problem = None
        return update

    @_guarded
    def send_reset(self, simulator: int, seed: Selection, options: Mapping[str, Any] | None = None) -> None:
        """Reset everything in one simulator and return at once. A later `recv` has its first rows."""
        self._check_ready()
        options = _checked_options(options, self._handles)
        (handle,) = self._claims.idle([simulator])
        seeds = self._claims.divide_idle(seed, [handle]).get(handle, Targets())
        self._guard.has_begun = True
        handle.reset(full_reset(seeds, handle.spec, options))

    def seeds_from(self, seed: int | None, skip: str | None = None) -> Selection:
        """Count up from `seed` through the slots of each behavior but `skip`."""
        capacities = {one.name: self.capacity(one.name) for one in self.spec.behaviors if one.name != skip}
        return count_through(seed, capacities)

    @_guarded
    def reset_only(self, selection: Selection, *, options: Mapping[str, Any] | None = None) -> Update:
        """Reset some arenas and lone agents with no time passing for the others, and wait for their rows."""
        self._check_ready()
        options = _checked_options(options, self._handles)
        parts = self._claims.divide_idle(selection)
        for handle, targets in parts.items():
            self.require(Capability.PARTIAL_RESET, "resetting only some agents", [handle])
            check_resettable(targets, handle)
        self._guard.has_begun = True
        for handle, targets in parts.items():
            handle.reset(Reset(False, None, targets, options))
        return self._waiter.wait_for_all(list(parts))

    # Stepping

    @_guarded
    def send(
        self,
        actions: Mapping[str, Any] | None = None,
        *,
        reset: Selection | None = None,
        truncate: Selection | None = None,
        simulators: Iterable[int] | None = None,
    ) -> None:
        """Step every simulator that waits for a command, and return at once.

        Args:
            actions: For each behavior that has requests, a batch with a row for each of `requests(behavior)`,
                or with a row for every slot, of which those that don't ask are ignored.
            reset: Arenas and lone agents to reset in this step, as well as those that autoreset does.
            truncate: Agents and arenas for which this step is the last.
            simulators: Step only these.
        """
        self._send(actions, reset, truncate, simulators)
        self._timer.charge_bridge()

    @_guarded
    def recv(self, min_agents: int | None = None, *, timeout: float | None = None) -> Update:
        """Wait for the simulators that are stepping.

        Args:
            min_agents: Return as soon as the simulators that have answered hold this many slots, so that a
                slow one does not hold up the rest. The default waits for all.
            timeout: Return after this many seconds with whatever has come, which may be nothing.
        """
        self._check_ready()
        self._guard.has_begun = True
        if min_agents is None and timeout is None:
            return self._waiter.wait_for_all(self._handles)
        return self._waiter.wait_for_some(self._handles, min_agents, timeout)

    @_guarded
    def step(
        self,
        actions: Mapping[str, Any] | None = None,
        *,
        reset: Selection | None = None,
        truncate: Selection | None = None,
        simulators: Iterable[int] | None = None,
    ) -> Update:
        """`send`, then `recv`."""
        self._send(actions, reset, truncate, simulators)
        return self._waiter.wait_for_all(self._handles)

    def _send(
        self,
        actions: Mapping[str, Any] | None,
        reset: Selection | None,
        truncate: Selection | None,
        simulators: Iterable[int] | None,
    ) -> None:
        self._check_ready()
        is_sent = False
        if truncate is None and simulators is None and type(actions) is dict and len(actions) == 1:
            batch = actions.get(self.spec.behaviors[0].name)
            if reset is None:
                is_sent = self._planned.send(batch, may_be_by_request=True)
            else:
                is_sent = self._planned.send_with_resets(batch, reset)
        if not is_sent:
            self.masked_actions += self._general.send(actions, reset, truncate, simulators)

    @_guarded
    def step_every_slot(self, actions: Any) -> Update:
        """`step`, for a fleet with one behavior and a batch that has a row for every slot."""
        self._check_ready()
        if not self._planned.send(actions):
            self.masked_actions += self._general.send_to_every_slot(actions)
        return self._waiter.wait_for_all(self._handles)

    @_guarded
    def step_as_slot_rows(self, actions: Any) -> list[SlotRows] | Update:
        """For an adapter with no arenas: `step_every_slot`, but if it can, with each simulator's rows as one."""
        self._check_ready()
        if self._planned.send(actions):
            return self._waiter.wait_for_slot_rows(self._planned.ledgers)
        self.masked_actions += self._general.send_to_every_slot(actions)
        return self._waiter.wait_for_all(self._handles)

    @_guarded
    def demonstrate(self) -> Update:
        """A step in which each simulator's player chooses the actions. The rows' `action_columns` report them."""
        self._check_ready()
        self.require(Capability.DEMONSTRATION, "a demonstration")
        self._general.send_demonstration()
        return self._waiter.wait_for_all(self._handles)

    @_guarded
    def park(self, selection: Selection) -> None:
        """Drop these episodes with no ending. They ask for nothing, and autoreset skips them, until reset."""
        self._check_ready()
        parts = self._claims.divide_idle(selection)
        self._guard.has_begun = True
        for handle, targets in parts.items():
            handle.ledger.park(targets)

    def require_endings(self, selection: Selection) -> None:
        """Give these agents' episodes a final row even if they are dropped before their first."""
        for handle, targets in self._claims.divide_idle(selection).items():
            for behavior, chosen in targets.agents.items():
                handle.ledger.agents[behavior].owes_ending[chosen.ids] = True

    # Where the episodes stand

    def requests(self, behavior: str | None = None, simulators: Iterable[int] | None = None) -> Snapshot:
        """The agents that the next `send` must answer, and what they see."""
        index = self.spec.behavior_index(behavior)
        handles = self._claims.idle(simulators)
        if not handles:
            return views.snapshot(index, self._handles[:1], only_requests=True).take(np.zeros(0, np.intp))
        return views.snapshot(index, handles, only_requests=True)

    def snapshot(self, behavior: str | None = None) -> Snapshot:
        """Every slot of a behavior, as it last reported."""
        return views.snapshot(self.spec.behavior_index(behavior), self._handles, only_requests=False)

    def episodes(self, behavior: str | None = None, simulator: int | None = None) -> EpisodeStates:
        """Where the episode in each of a behavior's slots stands, in every simulator or in one."""
        return views.agent_episodes(self.spec.behavior_index(behavior), self._claims.at(simulator))

    def arena_episodes(self, simulator: int | None = None) -> EpisodeStates:
        """Where each arena's episode stands, in every simulator or in one."""
        if self.spec.arenas is None:
            raise UsageError("the simulators have no arenas")
        return views.arena_episodes(self._claims.at(simulator))

    def ended(self, simulators: Iterable[int] | None = None) -> Selection:
        """The arenas and lone agents that wait for a reset, in simulators that wait for a command."""
        return views.ended(self.spec, self._claims.idle(simulators))

    def arena_of(self, behavior: str | None = None) -> Array:
        """For each of a behavior's slots, the id of its arena, or -1 if it is on its own."""
        return views.arena_of(self.spec.behavior_index(behavior), self._handles)

    # Commands that move no agent

    @_guarded
    def set_parameters(self, values: Mapping[str, Any], simulator: int | None = None) -> None:
        """Change parameters in every simulator, or in one. They apply by the next episode at the latest."""
        handles = self._claims.at(simulator)
        checked = [check_parameters(handle.spec.parameters, values) for handle in handles]

        def want_everywhere() -> None:
            if simulator is None:
                self._claims.parameters.update(values)
            for handle, own_values in zip(handles, checked, strict=True):
                handle.supervisor.want(own_values)

        # All want the values before any is sent them, so one that hangs cannot leave the others on old ones.
        finish_despite_interrupt(want_everywhere)
        self._guard.has_begun = True
        for handle in handles:
            handle.supervisor.send_wanted()

    @_guarded
    def render(self, mode: str = "rgb_array", simulator: int = 0) -> list[Any]:
        """A simulator's pictures: one of its world, or one for each arena or agent. Empty if it was lost."""
        (handle,) = self._claims.idle([simulator])
        if mode not in handle.spec.render_modes:
            raise UsageError(f"{handle.name} cannot render {mode!r}; it offers {list(handle.spec.render_modes)}")
        self._guard.has_begun = True
        tick = handle.supervisor.call(Render(mode))
        return [] if tick is None else tick.pictures

    @_guarded
    def call(
        self,
        name: str,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
        *,
        behavior: str | None = None,
        agents: Sequence[int] | Array | None = None,
    ) -> list[Any]:
        """Call a method that the simulators expose, or read such an attribute, and return a result for each slot.

        Args:
            name: One of `spec.exposed`.
            arguments: Plain data for the method, as are `keywords`.
            behavior: Whose slots, if there are several kinds of agent.
            agents: Only these slots.
        """
        index = self.spec.behavior_index(behavior)
        ids = checked_slots(agents, count_slots(self._handles, index))
        divided = FleetCall(self._handles, Call(name, index, ids, arguments, keywords or {}))
        self._send_call(divided)
        return divided.results()

    @_guarded
    def set_attr(
        self,
        name: str,
        values: Sequence[Any],
        *,
        behavior: str | None = None,
        agents: Sequence[int] | Array | None = None,
    ) -> None:
        """Set an attribute that the simulators expose, to a value for each slot. Replacements get it too."""
        index = self.spec.behavior_index(behavior)
        ids = checked_slots(agents, count_slots(self._handles, index))
        if len(values) != len(ids):
            raise UsageError(f"there are {len(values)} values of {name!r} for {len(ids)} slots")
        divided = FleetCall(self._handles, Call(name, index, ids, values=values))
        try:
            self._send_call(divided)
        except (SimulatorTimeoutError, KeyboardInterrupt):
            # Or some simulators would run on with the new value, and the others with the old one.
            for handle, part in divided.parts:
                handle.supervisor.want_assignment(part)
            raise

    def _send_call(self, divided: FleetCall) -> None:
        for handle, part in divided.parts:
            self._guard.has_begun = True
            handle.supervisor.send_wanted()
            tick = handle.supervisor.call(part)
            # A method's own error loses no row, so it demands no reset.
            self._guard.has_begun = False
            divided.take(handle, part, tick)

    # For what is built on a fleet

    def require(
        self,
        capability: Capability,
        purpose: str,
        members: Sequence[SimulatorInfo | SimulatorHandle] | None = None,
    ) -> None:
        """Raise an error unless every simulator, or each of these, has this capability."""
        for simulator in self._handles if members is None else members:
            if capability not in simulator.spec.capabilities:
                raise UsageError(f"{purpose} needs the capability {capability.name}, which {simulator.name} lacks")

    @property
    def has_planned_updates(self) -> bool:
        """For an evaluation: whether it may use the next two methods, which spare it all rows but the final ones."""
        return len(self._handles) == 1 and self._is_reset_by_hand and type(self._handles[0].planned) is PlannedLedger

    @_guarded
    def recv_planned(self) -> PlannedUpdate | Update:
        """`recv` with a short timeout. If the tick is as planned, only who asks and who ended."""
        self._check_planned()
        self._guard.has_begun = True
        return self._waiter.wait_for_planned_update()

    @_guarded
    def step_planned(self, actions: Any, seeds: Array) -> PlannedUpdate | Update:
        """`send` a row for each request, and reset every ended agent with one of these seeds. Then `recv_planned`."""
        self._check_planned()
        if not self._planned.send(actions, may_be_by_request=True, resets=True, seeds=seeds):
            name = self.spec.behaviors[0].name
            reset = Selection({name: self.ended().agents.get(name, ())}, seeds={name: seeds})
            self.masked_actions += self._general.send({name: actions}, reset, None, None)
        self._timer.charge_bridge()
        return self._waiter.wait_for_planned_update()

    def _check_planned(self) -> None:
        if not self.has_planned_updates:
            raise UsageError("this needs one simulator with planned frames, one behavior, no arenas and no autoreset")
        self._check_ready()

    def tolerate_hangs(self, simulator: int, tolerate: bool) -> None:
        """Choose whether a simulator that misses a deadline is lost and replaced, or raises an error."""
        for handle in self._claims.at(simulator):
            handle.supervisor.tolerates_hangs = tolerate

    def delivering(self) -> AbstractContextManager[None]:
        """Wraps the way from this fleet to a learner. If rows are dropped on it, only a reset can follow."""
        return self._guard

    def require_reset(self, because: str) -> None:
        """For an adapter that had to drop rows: refuse to step until everything is reset."""
        self._guard.problem = f"{because}; call reset() to go on"

    def require_whole(self) -> None:
        """For an adapter, before work of its own: raise the error that a step would, if a reset must come first."""
        if self._guard.problem is not None:
            raise UsageError(self._guard.problem)

    def note_failure(self, error: BaseException) -> None:
        """For an adapter whose step raised: unless that was a refusal, rows may have been lost with it."""
        self._guard.note_failure(error)

    def close(self) -> None:
        """Give the simulators back to the server, still running; or close the server if it is the fleet's own.

        Any thread may call this. A call that is waiting on another thread then raises a UsageError.
        """
        finish_despite_interrupt(self._give_back)
        self._finalizer.detach()

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_ready(self) -> None:
        if self._guard.problem is not None:
            raise UsageError(self._guard.problem)
        self._timer.charge_learner()


def _checked_options(options: Mapping[str, Any] | None, handles: Sequence[SimulatorHandle]) -> Mapping[str, Any]:
    """Refuse what cannot travel before any simulator is reset."""
    if options:
        untyped = {one.spec.name for one in handles if Capability.TYPED_VALUES not in one.spec.capabilities}
        check_options(options, [f"the simulator {name!r:.80}" for name in untyped])
    return options or {}
