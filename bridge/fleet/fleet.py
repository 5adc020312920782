"""The native batched API: many simulators, stepped as one."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
from gymnasium.vector import AutoresetMode

from bridge.errors import UsageError
from bridge.fleet import views
from bridge.fleet.claims import Claims
from bridge.fleet.dispatch import dispatch, dispatch_dense
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.options import checked_autoreset_mode, checked_rules, require_choice
from bridge.fleet.reset_guard import ResetGuard
from bridge.fleet.selection import Selection, check_resettable, count_from, divide, seed_everything
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.fleet.update import EpisodeStates, Snapshot, Update
from bridge.fleet.waiting import Waiter
from bridge.protocol.actions import OnMasked
from bridge.protocol.commands import Reset, Step, Targets
from bridge.protocol.parameters import check_parameters
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.protocol.tensors import Array
from bridge.protocol.values import encode_named
from bridge.server.launcher import CommandLine
from bridge.server.server import Server
from bridge.server.stats import Stats
from bridge.server.timeouts import Timeouts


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
        on_masked: OnMasked = "error",
        needs_all: bool = True,
        **server_options: Any,
    ) -> None:
        self.autoreset_mode = checked_autoreset_mode(autoreset_mode)
        require_choice("on_masked", on_masked, get_args(OnMasked))
        rules = checked_rules(max_episode_steps, max_episode_seconds, on_invalid)
        self.masked_actions = 0
        """How many masked actions were passed on or replaced."""
        self._on_masked = on_masked
        self._autoresets = self.autoreset_mode is not AutoresetMode.DISABLED
        self._restarts = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._guarded = ResetGuard()
        self._is_closed = False
        self._claims = Claims(server, launch, listen, server_options, labels or {}, rules)
        self.server = self._claims.server
        self.members = self._claims.members
        """One for each simulator, with its `spec`, `parameters`, `restarts` and `connection.labels`."""
        self.simulators: list[SimulatorInfo] = []
        self._needs_all = needs_all
        self._timer = self.server.step_timers.open(self.members)
        self._close_timer = weakref.finalize(self, self.server.step_timers.close, self._timer)
        self._waiter = Waiter(self._timer)
        try:
            self._claims.parameters.update(parameters or {})
            self._claims.add(self._claims.default_count() if simulators is None else simulators, wait=True)
            self.simulators += map(SimulatorInfo, self.members)
        except BaseException:
            self.close()
            raise
        self.spec: SimulatorSpec = self.members[0].spec
        """The first simulator's. The others have the same behaviors and roster, but maybe other capacities."""

    def capacity(self, behavior: str | None = None) -> int:
        """The number of a behavior's slots in the whole fleet."""
        return self._claims.capacity(self.spec.behavior_index(behavior))

    @property
    def arena_count(self) -> int:
        return self._claims.arena_count()

    @property
    def invalid_values(self) -> int:
        """How many rows `on_invalid="truncate"` has turned into truncations."""
        return sum(member.ledger.invalid_values for member in self.members)

    def stats(self) -> Stats:
        """As `Server.stats`, for this fleet alone."""
        return self._timer.stats()

    def add_simulators(self, count: int = 1, *, wait: bool = True) -> list[int]:
        """Claim more, whose ids follow the others', and return their positions.

        Without `wait`, it claims only if that many are connected and free now. In a fleet that is running,
        they are reset at once and a later `recv` has their first rows.
        """
        added = self._claims.add(count, wait=wait)
        self.simulators += map(SimulatorInfo, added)
        if self._guarded.problem is None:
            for member in added:
                member.reset(Reset())
        return [member.index for member in added]

    def reset(self, *, seed: int | Selection | None = None, options: Mapping[str, Any] | None = None) -> Update:
        """Reset everything, dropping whatever is under way, and wait for every simulator.

        Args:
            seed: With a number s, slot i gets s + i, counting through one behavior after another, and an
                arena takes its lowest slot's. A Selection gives the seeds one by one.
            options: Plain data for the simulators' resets.
        """
        self._check_open()
        self._timer.start()
        encode_named(options := options or {})
        seeds = divide(seed if isinstance(seed, Selection) else self.seeds_from(seed), self.members)
        with self._guarded:
            for member, slot_seeds in zip(self.members, seeds, strict=True):
                member.reset(Reset(True, *seed_everything(slot_seeds, member), options))
            update = self._waiter.wait_for_all(self.members)
        self._guarded.problem = None
        return update

    def send_reset(self, simulator: int, seed: Selection) -> None:
        """Reset everything in one simulator and return at once. A later `recv` has its first rows."""
        self._check_ready()
        (member,) = self._claims.idle([simulator])
        seeds = self._claims.divide_idle(seed, [member]).get(member, Targets())
        with self._guarded:
            member.reset(Reset(True, *seed_everything(seeds, member)))

    def seeds_from(self, seed: int | None, skip: str | None = None) -> Selection:
        """Count up from `seed` through the slots of each behavior but `skip`."""
        names = [] if seed is None else [one.name for one in self.spec.behaviors if one.name != skip]
        ids, seeds = {name: range(self.capacity(name)) for name in names}, {}
        for name in names:
            assert seed is not None
            seeds[name] = count_from(seed, len(ids[name]))
            seed = int(seed) + len(ids[name])
        return Selection(ids, seeds=seeds)

    def reset_only(self, selection: Selection, *, options: Mapping[str, Any] | None = None) -> Update:
        """Reset some arenas and lone agents with no time passing for the others, and wait for their rows."""
        self._check_ready()
        self._timer.charge_learner()
        encode_named(options := options or {})
        parts = self._claims.divide_idle(selection)
        for member, targets in parts.items():
            self.require(Capability.PARTIAL_RESET, "resetting only some agents", [member])
            check_resettable(targets, member)
        with self._guarded:
            for member, targets in parts.items():
                member.reset(Reset(False, None, targets, options))
            return self._waiter.wait_for_all(list(parts))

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
        self._check_ready()
        self._timer.charge_learner()
        if not (members := self._claims.idle(simulators)):
            raise UsageError("every simulator is still working on a step; call recv() first")
        resets, cuts = self._claims.divide_idle(reset, members), self._claims.divide_idle(truncate, members)
        steps = [(member, self._plan(member, resets.get(member), cuts.get(member))) for member in members]
        if not isinstance(actions := {} if actions is None else actions, Mapping):
            raise UsageError(f"actions must be a dict with a batch for each behavior's name, not {actions!r:.200}")
        for name in actions:
            self.spec.behavior_index(name)
        masked = 0
        for index, behavior in enumerate(self.spec.behaviors):
            given = actions.get(behavior.name)
            masked += dispatch(index, given, self._claims.capacity(index), steps, self._on_masked)
        self.masked_actions += masked
        with self._guarded:
            for member, step in steps:
                member.step(step)
        self._timer.charge_bridge()

    def demonstrate(self) -> Update:
        """A step in which each simulator's player chooses the actions. The rows' `action_columns` report them."""
        self._check_ready()
        self._timer.charge_learner()
        self.require(Capability.DEMONSTRATION, "a demonstration")
        with self._guarded:
            for member in self._claims.idle(None):
                step = self._plan(member, None, None)
                step.demonstration = True
                for behavior in range(len(self.spec.behaviors)):
                    member.agent_steps += len(member.ledger.answerable(behavior, step.reset))
                member.step(step)
            return self._waiter.wait_for_all(self.members)

    def step_every_slot(self, actions: Any) -> Update:
        """The quickest `step`, for a fleet with one behavior and a batch that has a row for every slot."""
        self._check_ready()
        self._timer.charge_learner()
        steps = []
        for member in self.members:
            member.require_idle()
            steps.append((member, self._plan(member, None, None)))
        if len(self.spec.behaviors) > 1:
            raise UsageError("the simulators have several behaviors, so use step()")
        self.masked_actions += dispatch_dense(0, actions, self._claims.capacity(0), steps, self._on_masked)
        with self._guarded:
            for member, step in steps:
                member.step(step)
            return self._waiter.wait_for_all(self.members)

    def _plan(self, member: SimulatorHandle, reset: Targets | None, truncate: Targets | None) -> Step:
        if reset is not None:
            check_resettable(reset, member)
        if self._autoresets and not member.ledger.is_steady():
            member.ledger.add_ended(reset := reset or Targets())
        restart = self._restarts and Capability.RESTART in member.spec.capabilities
        return Step([], reset or None, truncate, restart)

    def recv(self, min_agents: int | None = None, *, timeout: float | None = None) -> Update:
        """Wait for the simulators that are stepping.

        Args:
            min_agents: Return as soon as the simulators that have answered hold this many slots, so that a
                slow one does not hold up the rest. The default waits for all.
            timeout: Return after this many seconds with whatever has come, which may be nothing.
        """
        self._check_ready()
        self._timer.charge_learner()
        for member in self.members:
            member.is_needed = self._needs_all or all(other.is_lost for other in self.members)
        with self._guarded:
            if min_agents is None and timeout is None:
                return self._waiter.wait_for_all(self.members)
            return self._waiter.wait_for_some(self.members, min_agents, timeout)

    def step(self, actions: Mapping[str, Any] | None = None, **arguments: Any) -> Update:
        """`send`, then `recv`."""
        self.send(actions, **arguments)
        return self.recv()

    def park(self, selection: Selection) -> None:
        """Drop these episodes with no ending. They ask for nothing, and autoreset skips them, until reset."""
        self._check_ready()
        for member, targets in self._claims.divide_idle(selection).items():
            member.ledger.park(targets)

    def requests(self, behavior: str | None = None, simulators: Iterable[int] | None = None) -> Snapshot:
        """The agents that the next `send` must answer, and what they see."""
        index = self.spec.behavior_index(behavior)
        asking = [(member, member.ledger.answerable(index, None)) for member in self._claims.idle(simulators)]
        return views.snapshot(index, asking or [(self.members[0], np.zeros(0, np.intp))])

    def snapshot(self, behavior: str | None = None) -> Snapshot:
        """Every slot of a behavior, as it last reported."""
        index = self.spec.behavior_index(behavior)
        return views.snapshot(index, [(one, one.ledger.agents[index].episodes.every_id) for one in self.members])

    def episodes(self, behavior: str | None = None, simulator: int | None = None) -> EpisodeStates:
        """Where the episode in each of a behavior's slots stands, in every simulator or in one."""
        index = self.spec.behavior_index(behavior)
        handles = self.members if simulator is None else [self._claims.member(simulator)]
        return views.episode_states([(one.ledger.agents[index].episodes, one.offsets[index]) for one in handles])

    def arena_episodes(self, simulator: int | None = None) -> EpisodeStates:
        """Where each arena's episode stands, in every simulator or in one."""
        if self.spec.arenas is None:
            raise UsageError("the simulators have no arenas")
        handles = self.members if simulator is None else [self._claims.member(simulator)]
        return views.episode_states(
            [(one.ledger.arenas.episodes, one.arena_offset) for one in handles if one.ledger.arenas]
        )

    def require_endings(self, selection: Selection) -> None:
        """Give these agents' episodes a final row even if they are dropped before their first."""
        for member, targets in self._claims.divide_idle(selection).items():
            for behavior, chosen in targets.agents.items():
                member.ledger.agents[behavior].owes_ending[chosen.ids] = True

    def tolerate_hangs(self, simulator: int, tolerate: bool) -> None:
        """Choose whether a simulator that misses a deadline is lost and replaced, or raises an error."""
        self._claims.member(simulator).may_hang = tolerate

    @property
    def timeouts(self) -> Timeouts:
        """The server's deadlines, in seconds."""
        return self.server.pool.timeouts

    @property
    def max_restarts(self) -> int:
        """How many times each simulator may be replaced."""
        return self.server.pool.max_restarts

    @contextlib.contextmanager
    def delivering(self) -> Iterator[None]:
        """Wraps the way from this fleet to a learner. If rows are dropped on it, only a reset can follow."""
        try:
            yield
        except BaseException as error:
            self.note_failure(error)
            raise

    def ended(self, simulators: Iterable[int] | None = None) -> Selection:
        """The arenas and lone agents that wait for a reset, in simulators that wait for a command."""
        return views.ended(self.spec, self._claims.idle(simulators))

    def arena_of(self, behavior: str | None = None) -> Array:
        """For each of a behavior's slots, the id of its arena, or -1 if it is on its own."""
        return views.arena_of(self.spec.behavior_index(behavior), self.members)

    def set_parameters(self, values: Mapping[str, Any], simulator: int | None = None) -> None:
        """Change parameters in every simulator, or in one. They apply by the next episode at the latest."""
        self._check_open()
        members = self.members if simulator is None else [self._claims.member(simulator)]
        checked = [check_parameters(member.spec.parameters, values) for member in members]
        if simulator is None:
            self._claims.parameters.update(values)
        with self._guarded:
            for member, member_values in zip(members, checked, strict=True):
                member.set_parameters(member_values)

    def render(self, mode: str = "rgb_array", simulator: int = 0) -> list[Any]:
        """A simulator's pictures: one of its world, or one for each arena or agent. Empty if it was lost."""
        self._check_open()
        (member,) = self._claims.idle([simulator])
        if mode not in member.spec.render_modes:
            raise UsageError(f"{member.name} cannot render {mode!r}; it offers {list(member.spec.render_modes)}")
        with self._guarded:
            return member.render(mode)

    def require(self, capability: Capability, purpose: str, members: Sequence[SimulatorHandle] | None = None) -> None:
        """Raise an error unless every simulator has this capability."""
        for member in self.members if members is None else members:
            if capability not in member.spec.capabilities:
                raise UsageError(f"{purpose} needs the capability {capability.name}, which {member.name} lacks")

    def require_reset(self, because: str) -> None:
        """For an adapter that had to drop rows: refuse to step until everything is reset."""
        self._guarded.problem = f"{because}; call reset() to go on"

    def note_failure(self, error: BaseException) -> None:
        """For an adapter whose step raised: unless that was a refusal, rows may have been lost with it."""
        if not isinstance(error, UsageError):
            self._guarded.note_stop(type(error))

    def close(self) -> None:
        """Give the simulators back to the server, still running; or close the server if it is the fleet's own."""
        self._is_closed = True
        self._close_timer()
        self._waiter.close()
        self._claims.close()

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise UsageError("the environment is closed")
        self.server.check_usable()

    def _check_ready(self) -> None:
        self._check_open()
        if self._guarded.problem is not None:
            raise UsageError(self._guarded.problem)
