"""Turns one simulator's recorded messages back into commands and the ticks that answered them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from bridge.errors import ProtocolError
from bridge.protocol.codec.commands import CommandDecoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.hello import decode_hello
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.commands import Command, Quit, Release
from bridge.protocol.events import Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.spec import SimulatorSpec
from bridge.recording.mcap_file import Entry, McapFile
from bridge.server.recorder import COMMANDS, INTERRUPTED, NOTES, TICKS

_NOT_THE_SIMULATORS_DOING = (None, INTERRUPTED, "the server is closed")


@dataclass
class RecordedSimulator:
    """One connection in a recording. A simulator that was restarted has one for each of its lives."""

    number: int
    spec: SimulatorSpec
    """What it declared, without its labels."""
    replaces: int | None = None
    """The number of the lost simulator whose place it took."""
    ended_because: str | None = None
    """Why its connection ended. None if the recording was cut off first."""


@dataclass(slots=True)
class Exchange:
    """A command and the tick that answered it. A tick that reported a failure has only its `error`."""

    simulator: RecordedSimulator
    command: Command
    tick: Tick
    time: float
    """When the tick came, in seconds since 1970."""


class Transcript:
    """Follows every simulator of a file. `simulators` fills as `exchanges` goes on."""

    def __init__(self, file: McapFile) -> None:
        self.simulators: dict[int, RecordedSimulator] = {}
        self._file = file
        self._streams: dict[int, _Stream] = {}

    def introductions(self) -> Iterator[RecordedSimulator]:
        """Each simulator, as of its first command. No frame is decoded but Hello."""
        seen = set()
        for entry in self._frames():
            if entry.simulator not in seen:
                seen.add(entry.simulator)
                yield self.simulators[entry.simulator]

    def exchanges(self, only: int | None = None) -> Iterator[Exchange]:
        """A command that got no valid answer is left out. It was the last of its connection."""
        for entry in self._frames():
            if only is not None and entry.simulator != only:
                continue
            if entry.simulator not in self._streams:
                self._streams[entry.simulator] = _Stream(self.simulators[entry.simulator], self._file.limits)
            try:
                exchange = self._streams[entry.simulator].take(entry)
            except ProtocolError as error:
                raise self._file.damaged(error) from None
            if exchange is not None:
                yield exchange

    def through_a_crash(self, number: int) -> Iterator[Exchange]:
        """One simulator's exchanges and then, as a failure, any command that it crashed or hung on."""
        yield from self.exchanges(number)
        if number in self._streams:
            yield from self._streams[number].fatal_exchange()

    def _frames(self) -> Iterator[Entry]:
        for entry in self._file.entries():
            try:
                if entry.simulator not in self.simulators:
                    self.simulators[entry.simulator] = self._greet(entry)
                elif entry.kind == NOTES:
                    _note(self.simulators[entry.simulator], entry.data)
                else:
                    yield entry
            except (ProtocolError, ValueError) as error:
                raise self._file.damaged(error) from None

    def _greet(self, entry: Entry) -> RecordedSimulator:
        if entry.kind != TICKS:
            raise ProtocolError(f"the messages of simulator {entry.simulator} do not begin with its Hello")
        request, attachment = parse(pb.ExchangeRequest, entry.data, b"")
        return RecordedSimulator(entry.simulator, decode_hello(request.hello, attachment, self._file.limits))


def _note(simulator: RecordedSimulator, data: bytes) -> None:
    match json.loads(data):
        case {"replaces": int(number)}:
            simulator.replaces = number
        case {"ended": str(reason)}:
            simulator.ended_because = reason


class _Stream:
    def __init__(self, simulator: RecordedSimulator, limits: Limits) -> None:
        self._simulator = simulator
        self._commands = CommandDecoder(simulator.spec, limits)
        self._ticks = TickDecoder(simulator.spec, limits)
        self._asked: dict[int, Command] = {}
        self._answered = 0
        self._has_quit = False
        self._time = 0.0

    def take(self, entry: Entry) -> Exchange | None:
        self._time = entry.time
        if entry.kind == COMMANDS:
            response, attachment = parse(pb.ExchangeResponse, entry.data, b"")
            self._asked[response.command.number] = self._commands.decode(response.command, attachment)
            return None
        tick = self._read_tick(entry.data)
        if tick is None:
            return None
        if tick.number != self._answered + 1:
            raise ProtocolError(f"tick {self._answered + 1} of simulator {self._simulator.number} is missing")
        self._answered += 1
        return Exchange(self._simulator, self._asked.pop(tick.number), tick, entry.time)

    def fatal_exchange(self) -> Iterator[Exchange]:
        number = self._answered + 1
        reason = self._simulator.ended_because
        command = self._asked.get(number)
        if not (isinstance(command, Release | Quit | None) or self._has_quit or reason in _NOT_THE_SIMULATORS_DOING):
            yield Exchange(self._simulator, command, Tick(number=number, command=number, error=reason), self._time)

    def _read_tick(self, data: bytes) -> Tick | None:
        """None for a goodbye, or for a frame that the server refused. A note says which."""
        try:
            request, attachment = parse(pb.ExchangeRequest, data, b"")
            tick = request.tick
            self._has_quit |= tick.HasField("goodbye")
            if self._has_quit or tick.number != tick.command or tick.number not in self._asked:
                return None
            if tick.HasField("error"):
                return Tick(number=tick.number, command=tick.command, error=tick.error.message)
            return self._ticks.decode(tick, attachment, len(data) - len(attachment))
        except ProtocolError:
            return None
