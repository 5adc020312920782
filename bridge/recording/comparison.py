"""Sends a recording's commands to a live simulator, and looks for the first difference."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from bridge.errors import ProtocolError, SimulatorError, UsageError, printable
from bridge.fleet.direct import DirectSimulator, connect_directly
from bridge.launching.commands import CommandLine
from bridge.protocol.commands import Command
from bridge.protocol.events import Tick
from bridge.protocol.spec import BehaviorSpec, Capability, SimulatorSpec
from bridge.recording.differences import Difference, TickComparer, last_line
from bridge.recording.exchanges import Exchange, RecordedSimulator
from bridge.recording.player_actions import UnreportedActionError, with_player_actions
from bridge.recording.recording import Source, opened
from bridge.recording.seeding import Seeding, has_seed
from bridge.server.server import Server
from bridge.transport.link import LinkClosedError

_NEEDED_TO_REPLAY = (
    Capability.RESTART,
    Capability.PARTIAL_RESET,
    Capability.FLOAT64_ACTIONS,
    Capability.CALL,
    Capability.LOOSE_ACTIONS,
)


@dataclass
class Comparison:
    """How a live simulator answered the recorded commands."""

    ticks: int = 0
    """How many were the same."""
    difference: Difference | None = None
    notes: tuple[str, ...] = ()
    """What was not compared, or may explain the difference."""

    def __str__(self) -> str:
        return "\n".join([str(self.difference or f"No difference in {self.ticks:,} ticks."), *self.notes])


def compare(
    recording: Source,
    server: Server | None = None,
    *,
    launch: CommandLine | None = None,
    listen: str | None = None,
    simulator: int | None = None,
    tolerance: float = 0.0,
    ignore: Collection[str] = (),
    allow_hardware: bool = False,
    on_tick: Callable[[int], None] = lambda ticks: None,
    **server_options: Any,
) -> Comparison:
    """Replay each recorded simulator's commands on a live one, and stop at the first value that differs.

    Args:
        recording: A file, or a `Recording`.
        server: Where to claim the live simulator. Without one, it makes its own.
        launch: A command that starts one. Each recorded simulator gets a fresh process.
        listen: Where its own server listens.
        simulator: Only this one of the recording's.
        tolerance: Floats are the same if they are within `tolerance * (1 + abs(recorded))`.
        ignore: What is not compared: "elapsed", "pictures", "info", or one key as "info.KEY".
        allow_hardware: Send the commands even if they move something real.
        on_tick: Called with the number of ticks so far.
        server_options: Any of `Server`'s arguments, for its own.
    """
    _check_options(tolerance, ignore)
    if server is not None and (launch or listen or server_options):
        raise UsageError("give either a server, or launch=, listen= and Server's arguments")
    recording = opened(recording)
    result = Comparison()
    for recorded in recording.simulators if simulator is None else [recording.simulator(simulator)]:
        if recorded.spec.action_timeout is not None:
            raise UsageError(f"simulator {recorded.number} ran in real time, so no run of it would repeat its ticks")
        with connect_directly(server, launch, listen, server_options) as live:
            if live.spec.hardware and not allow_hardware:
                raise UsageError(f"{live.name} is hardware; allow it to move with --allow-hardware")
            is_ever_seeded = any(has_seed(exchange.command) for exchange in recording.exchanges(recorded.number))
            comparer = TickComparer(recorded, Seeding(recorded.spec, is_ever_seeded=is_ever_seeded), tolerance, ignore)
            replay = _Replay(recorded, live, result, on_tick)
            replay.run(recording.transcript().through_a_crash(recorded.number), comparer)
        if result.difference is not None:
            return result
    if not result.ticks:
        raise UsageError(f"{recording.path} holds no tick to compare")
    return result


def _check_options(tolerance: float, ignore: Collection[str]) -> None:
    if not 0 <= tolerance < math.inf:
        raise UsageError(f"tolerance must be finite and not negative, not {tolerance}")
    for name in ignore:
        if name not in ("elapsed", "pictures", "info") and not name.startswith("info."):
            raise UsageError(f"what can be ignored is elapsed, pictures, info or info.KEY, not {name!r}")


@dataclass
class _Replay:
    """One recorded simulator's commands, on a live one."""

    recorded: RecordedSimulator
    live: DirectSimulator
    result: Comparison
    on_tick: Callable[[int], None]

    def run(self, exchanges: Iterator[Exchange], comparer: TickComparer) -> None:
        result = self.result
        number = self.recorded.number
        result.difference = next(_spec_differences(self.recorded, self.live.spec), None)
        try:
            for exchange in with_player_actions(exchanges) if result.difference is None else ():
                comparer.seeding.follow(exchange.command)
                live = self._ask(exchange.command)
                result.difference = comparer.first_difference(exchange.tick, live)
                if result.difference is not None:
                    break
                if live.error is not None:
                    why = printable(last_line(live.error))
                    result.notes += (f"Simulator {number} failed in tick {exchange.tick.number} of both runs: {why}",)
                result.ticks += 1
                self.on_tick(result.ticks)
        except UnreportedActionError as error:
            result.notes += (f"Simulator {number} was compared only in part: {error}.",)
        rows = comparer.unseeded_rows
        if rows:
            result.notes += (f"Simulator {number} differed in {rows:,} rows that came before their seed, as expected.",)
        if result.difference is not None and result.difference.tick and not comparer.seeding.is_ever_seeded:
            result.notes += (f"No reset of simulator {number} had a seed, so any random numbers of its will differ.",)

    def _ask(self, command: Command) -> Tick:
        """The live tick. A crash or a broken frame counts as a failure, since that may be the very bug."""
        try:
            return self.live.exchange(command)
        except (SimulatorError, ProtocolError, LinkClosedError) as error:
            return Tick(error=str(error))


def _without_advisory_masks(behavior: BehaviorSpec) -> BehaviorSpec:
    return replace(behavior, has_masks=False, advisory_masks=False) if behavior.advisory_masks else behavior


def _spec_differences(recorded: RecordedSimulator, live: SimulatorSpec) -> Iterator[Difference]:
    """What the commands depend on, as truncations do on the limits. Anything else that matters shows in a tick."""
    if Capability.ADVISORY_MASKS not in recorded.spec.capabilities:
        # Older clients did not declare a served environment's masks, and no command depends on them.
        live = replace(live, behaviors=tuple(map(_without_advisory_masks, live.behaviors)))
    for name in ("behaviors", "arenas", "max_episode_steps", "max_episode_seconds"):
        if getattr(recorded.spec, name) != getattr(live, name):
            yield Difference(recorded.number, 0, name, getattr(recorded.spec, name), getattr(live, name))
    if not recorded.spec.parameters.keys() <= live.parameters.keys():
        yield Difference(recorded.number, 0, "parameters", list(recorded.spec.parameters), list(live.parameters))
    for capability in _NEEDED_TO_REPLAY:
        if capability in recorded.spec.capabilities - live.capabilities:
            yield Difference(recorded.number, 0, f"capability {capability.name}", True, False)
