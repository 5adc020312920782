"""A recording in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone

import numpy as np

from bridge.errors import printable
from bridge.protocol.commands import Step
from bridge.protocol.spec import BehaviorSpec
from bridge.recording.assembly import assemble
from bridge.recording.differences import last_line
from bridge.recording.episode import UNFINISHED
from bridge.recording.exchanges import Exchange, RecordedSimulator
from bridge.recording.recording import Recording, Source, opened


def summarize(recording: Source, simulator: int | None = None) -> str:
    """Its simulators, their spaces and episodes, and how each connection ended."""
    return "\n".join(map(printable, _Summary(opened(recording), simulator).lines()))


class _Summary:
    def __init__(self, recording: Recording, only: int | None) -> None:
        self._only = None if only is None else recording.simulator(only).number
        self._recording = recording
        self._transcript = recording.transcript()
        self._times: list[float] = []
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._failures: dict[int, str] = {}
        self._returns: defaultdict[tuple[int, str], list[float]] = defaultdict(list)
        self._episodes: defaultdict[tuple[int, str], Counter[str]] = defaultdict(Counter)
        for episode in assemble(map(self._count, self._transcript.exchanges(only))):
            key = episode.simulator, episode.behavior
            if episode.end_reason == UNFINISHED:
                self._episodes[key][UNFINISHED] += 1
            else:
                self._returns[key].append(episode.return_)
                self._episodes[key]["steps"] += len(episode)

    def _count(self, exchange: Exchange) -> Exchange:
        number = exchange.simulator.number
        command = exchange.command
        tick = exchange.tick
        self._times[1:] = [exchange.time]
        self._counts[number]["ticks"] += 1
        if isinstance(command, Step):
            self._counts[number]["steps by a player" if command.demonstration else "steps"] += 1
        if tick.error is not None:
            self._failures[number] = f"It failed in tick {tick.number}: {last_line(tick.error)}"
        return exchange

    def lines(self) -> Iterator[str]:
        recording = self._recording
        span = ""
        if self._times:
            start = datetime.fromtimestamp(self._times[0], timezone.utc)
            span = f", {self._times[-1] - self._times[0]:,.1f} s from {start:%Y-%m-%d %H:%M:%S} UTC"
        yield f"{recording.path}: {recording.path.stat().st_size:,} bytes{span}"
        if not recording.is_complete:
            yield "It was cut off, or is still being written. This is all up to its last whole chunk."
        for number, simulator in sorted(self._transcript.simulators.items()):
            if self._only in (None, number):
                yield from self._simulator_lines(simulator)

    def _simulator_lines(self, simulator: RecordedSimulator) -> Iterator[str]:
        number = simulator.number
        spec = simulator.spec
        facts = [f"{count:,} {what}" for what, count in self._counts[number].items()]
        facts += [] if spec.arenas is None else [f"{spec.arenas.count:,} arenas"]
        facts += [] if simulator.replaces is None else [f"in place of simulator {simulator.replaces}"]
        yield f"Simulator {number}, {spec.name!r:.200}: {', '.join(facts) or 'no ticks'}"
        for behavior in spec.behaviors:
            seen, done = (" ".join(str(one).split()) for one in (behavior.observation_space, behavior.action_space))
            yield f"  Behavior {behavior.name!r:.200}, capacity {behavior.capacity:,}: {seen:.200} -> {done:.200}"
            yield f"    {self._episode_line(number, behavior)}"
        if number in self._failures:
            yield f"  {self._failures[number]}"
        if simulator.ended_because is not None:
            yield f"  Its connection ended: {simulator.ended_because}"

    def _episode_line(self, number: int, behavior: BehaviorSpec) -> str:
        returns = self._returns[number, behavior.name]
        counts = self._episodes[number, behavior.name]
        means = ""
        if returns:
            means = f", mean return {np.mean(returns):,.2f}, mean length {counts['steps'] / len(returns):,.1f}"
        return f"{len(returns):,} episodes{means}; {counts[UNFINISHED]:,} unfinished"
