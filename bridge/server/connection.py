"""One simulator's stream: the handshake, then numbered commands and the ticks that answer them."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NoReturn, TypeAlias, overload

from bridge.advice import advice, in_python
from bridge.errors import (
    BridgeError,
    LimitError,
    ProtocolError,
    Rule,
    SimulatorError,
    SimulatorTimeoutError,
    UsageError,
    printable,
)
from bridge.launching.process import LaunchedProcess
from bridge.protocol.codec.blocks import uses_planned_frames
from bridge.protocol.codec.commands import CommandEncoder
from bridge.protocol.codec.frames import Frame, parse
from bridge.protocol.codec.hello import decode_hello, encode_welcome
from bridge.protocol.codec.planned_steps import PlannedStepEncoder
from bridge.protocol.codec.planned_ticks import PlannedTickDecoder
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Command, Step
from bridge.protocol.events import Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.slot_rows import SlotRows
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Bytes
from bridge.server.connection_recorder import ConnectionRecorder
from bridge.server.recorder import INTERRUPTED, Recorder
from bridge.transport.link import WAIT_SLICE, Link, LinkClosedError
from bridge.transport.wait_budget import WaitBudget

_NO_ANSWER = "a message came that is not the answer to a command"

PlannedReader: TypeAlias = Callable[[bytes, Bytes, int], SlotRows | None]
"""From a frame and the number of the step in flight to the tick's rows, or to None for the general path."""


@dataclass(eq=False)
class Holder:
    """Whoever claims simulators, such as a fleet."""

    is_closed: bool = False

    def check_open(self) -> None:
        """Ends a wait whose environment another thread has closed."""
        if self.is_closed:
            raise UsageError("the environment is closed")


@dataclass(eq=False)
class Claim:
    """One position of a holder. It passes from a lost connection to the one that replaces it."""

    holder: Holder


def read_hello(link: Link, limits: Limits, timeout: float | None) -> SimulatorSpec | None:
    """The spec that a new peer declares, or None if it says nothing in time."""
    budget = WaitBudget(timeout)
    frame = link.receive(WAIT_SLICE)
    while frame is None:
        if budget.has_run_out():
            return None
        frame = link.receive(WAIT_SLICE)
    request, attachment = parse(pb.ExchangeRequest, *frame)
    if not request.HasField("hello"):
        raise ProtocolError("the first message on a stream must be Hello")
    return decode_hello(request.hello, attachment, limits)


def refuse(link: Link, reason: str) -> None:
    """End a stream, and tell the simulator why."""
    _send_now(link, pb.ExchangeResponse(refusal=pb.Refusal(reason=reason)))
    link.close()


def _send_now(link: Link, response: pb.ExchangeResponse) -> None:
    with contextlib.suppress(LinkClosedError, TimeoutError):
        link.send(response.SerializeToString(), (), 0, WAIT_SLICE)


class Connection:
    """Sends commands and checks that each tick answers the one in flight. One thread uses it at a time."""

    def __init__(
        self,
        link: Link,
        spec: SimulatorSpec,
        limits: Limits,
        program: LaunchedProcess | None,
        recorder: Recorder | None = None,
    ) -> None:
        self.link = link
        self.spec = spec
        self.claim: Claim | None = None
        """None while it is free. The pool keeps no other record, so that Ctrl-C cannot leave two that disagree."""
        self.releasing = threading.Lock()
        """Held by the thread that gives it back."""
        self.program = program
        self.labels: Mapping[str, str] = {**spec.labels, **(program.labels if program else {})}
        self.name = f"{printable(spec.name)[:80]!r} at {link.peer}"
        self.commands = 0
        self.ticks = 0
        self.goodbye: str | None = None
        self.closed_because: str | None = None
        self.arrived = 0.0
        """When the latest frame came, by `perf_counter`."""
        self.sending = 0.0
        """The seconds that the link took over the latest command, until a StepTimer takes them."""
        self.recorder = None if recorder is None else ConnectionRecorder(recorder, spec)
        self._declared = spec
        self.limits = limits
        self.order_like(None)
        _send_now(link, pb.ExchangeResponse(welcome=encode_welcome(spec, limits)))

    def order_like(self, other: SimulatorSpec | None) -> None:
        """Put the columns in another simulator's order, or in this one's own. On the wire they go by key."""
        self.spec = self._declared if other is None else self._declared.ordered_like(other)
        self._encoder = CommandEncoder(self.spec)
        self._decoder = TickDecoder(self.spec, self.limits)
        is_planned = uses_planned_frames(self.spec)
        self._planned_steps = PlannedStepEncoder(self.spec) if is_planned else None
        self._planned_ticks = PlannedTickDecoder(self.spec) if is_planned else None

    @property
    def in_flight(self) -> bool:
        """Whether a command has had no tick yet."""
        return self.commands > self.ticks

    def send(self, command: Command, timeout: float | None, rewrite: Callable[[bytes], bytes] | None = None) -> None:
        """Send a command. If the link has ended, the next `receive` says so.

        With `rewrite`, it goes as an ordinary message, changed by that function.
        """
        number = self.commands + 1
        planned = None
        if type(command) is Step and self._planned_steps is not None and rewrite is None:
            planned = self._planned_steps.encode(number, command)
        message, parts, size = planned or self._encoder.encode(number, command)
        if rewrite is not None:
            message = rewrite(message)
        if len(message) + size > self.limits.max_frame_bytes:
            raise LimitError(
                f"a command of {len(message) + size:,} bytes for the simulator {self.name} is past "
                f"the limit of {self.limits.max_frame_bytes:,}" + advice("; raise the server's `max_frame_bytes`")
            )
        if self.recorder is not None:
            # A recording holds only ordinary frames, which every release and any protobuf reader understands.
            self._record(
                self.recorder, command, self._encoder.encode(number, command) if planned else (message, parts, size)
            )
        self.send_frame(command, message, parts, size, timeout)

    def _record(self, recorder: ConnectionRecorder, command: Command, frame: Frame) -> None:
        try:
            recorder.command(command, *frame)
        except BaseException as error:
            self._close_if_interrupted(error)
            raise

    def send_frame(
        self, command: Command, message: bytes, parts: Sequence[Any], size: int, timeout: float | None
    ) -> None:
        """Send the next command, which is encoded already, is within the limits, and needs no recording."""
        try:
            started = perf_counter()
            self.commands += 1
            self.link.send(message, parts, size, timeout)
            self.sending = perf_counter() - started
        except LinkClosedError:
            return
        except TimeoutError:
            self.give_up(command, timeout)
        except BaseException as error:
            self._close_if_interrupted(error)
            raise

    @overload
    def receive(self, timeout: float) -> Tick | None: ...

    @overload
    def receive(self, timeout: float, read_planned: PlannedReader | None) -> Tick | SlotRows | None: ...

    def receive(self, timeout: float, read_planned: PlannedReader | None = None) -> Tick | SlotRows | None:
        """The answer to the command in flight, or None if it has not come. See Link.receive.

        If `read_planned` makes rows of the frame, those are returned in place of a tick.
        """
        if self.closed_because is not None:
            raise LinkClosedError(self.closed_because)
        try:
            frame = self.link.receive(timeout)
            if frame is None:
                return None
            self.arrived = perf_counter()
            message, attachment = frame
            rows = None if read_planned is None else read_planned(message, attachment, self.commands)
            if rows is None:
                return self._decode(message, attachment)
            self.ticks += 1
            return rows
        except LinkClosedError as error:
            self.close(str(error))
            raise
        except ProtocolError as error:
            blamed = self.blame(error, self.ticks + 1)
            refuse(self.link, str(blamed))
            self.close(str(error))
            raise blamed from None
        except BaseException as error:
            self._close_if_interrupted(error)
            raise

    def _close_if_interrupted(self, error: BaseException) -> None:
        # Ctrl-C can come between any two lines and take a frame with it, and nothing could wait for that frame.
        if not isinstance(error, BridgeError):
            self.interrupt()

    def interrupt(self) -> None:
        """End the stream for a reason that is the trainer's own, so that it costs the simulator no restart."""
        if self.program is not None and self.closed_because is None:
            self.program.was_interrupted = True
        self.close(INTERRUPTED)

    def _decode(self, message: bytes, attachment: Bytes) -> Tick:
        tick = None if self._planned_ticks is None else self._planned_ticks.decode(message, attachment)
        if tick is None:
            tick = self._decode_ordinary(message, attachment)
        elif not tick.number == self.commands == self.ticks + 1:
            raise self._out_of_turn(tick.number, tick.command)
        elif self.recorder is not None:
            self.recorder.tick(*TickEncoder(self.spec).encode(tick))
        self.ticks += 1
        return tick

    def _decode_ordinary(self, message: bytes, attachment: Bytes) -> Tick:
        if self.recorder is not None:
            self.recorder.tick(message, (attachment,), len(attachment))
        request, attachment = parse(pb.ExchangeRequest, message, attachment)
        tick = request.tick
        if tick.HasField("goodbye"):
            self.goodbye = printable(tick.goodbye.reason)
            raise LinkClosedError(f"it said goodbye ({self.goodbye or 'no reason given'})")
        if not request.HasField("tick"):
            raise ProtocolError(_NO_ANSWER, rule=Rule.TICK_NUMBERS)
        if not tick.number == tick.command == self.commands == self.ticks + 1:
            raise self._out_of_turn(tick.number, tick.command)
        if tick.HasField("error"):
            self.ticks += 1
            report = printable(tick.error.message, lines=True)
            raise SimulatorError(f"the simulator {self.name} failed in tick {self.ticks}:\n{report}")
        return self._decoder.decode(tick, attachment, len(message))

    def _out_of_turn(self, number: int, command: int) -> ProtocolError:
        if not self.in_flight:
            return ProtocolError(_NO_ANSWER, rule=Rule.TICK_NUMBERS)
        problem = f"the tick has number {number} and command {command}; both must be {self.commands}"
        return ProtocolError(problem, rule=Rule.TICK_NUMBERS)

    def wait(self, command: Command | None, timeout: float | None) -> Tick:
        """The answer to the command in flight."""
        budget = WaitBudget(timeout)
        tick = self.receive(WAIT_SLICE)
        while tick is None:
            if budget.has_run_out():
                self.give_up(command, timeout)
            tick = self.receive(WAIT_SLICE)
        return tick

    def call(self, command: Command, timeout: float | None) -> Tick:
        """Send a command that moves no agent, and wait for its tick."""
        self.send(command, timeout)
        tick = self.wait(command, timeout)
        self.require_no_events(command, tick)
        return tick

    def require_no_events(self, command: Command, tick: Tick) -> None:
        """Check the answer to a command that moves no agent."""
        if tick.events:
            problem = ProtocolError(f"the answer to {type(command).__name__} must have no events", rule=Rule.NO_EVENTS)
            raise self.blame(problem, self.ticks)

    def drain(self, timeout: float | None) -> None:
        """Wait for the tick in flight, if there is one, and drop it."""
        if self.in_flight:
            with contextlib.suppress(SimulatorError):
                self.wait(None, timeout)

    def is_open(self) -> bool:
        """Whether an idle connection is still there. A tick that has come is dropped."""
        with contextlib.suppress(BridgeError):
            while self.receive(0):
                pass
        return self.closed_because is None

    def blame(self, error: ProtocolError, tick: int) -> ProtocolError:
        """The same error, naming this simulator and the tick."""
        return error.restated(f"the simulator {self.name} is at fault in tick {tick}: {printable(str(error))}")

    def give_up(self, command: Command | None, timeout: float | None) -> NoReturn:
        """Drop a simulator that has stopped answering."""
        kind = "earlier" if command is None else type(command).__name__
        setting = "step_timeout" if kind in ("Step", "Render") else "reset_timeout"
        self.close("it stopped answering")
        raise SimulatorTimeoutError(
            f"the simulator {self.name} stopped answering: no tick came for command {self.commands} ({kind}) "
            f"in {timeout:g} s."
            + advice(
                f" If it is only slow or at a breakpoint, raise `{setting}` or set it to {in_python('None', '0')}."
            )
            + (f" {self.program.report()}" if self.program else "")
        )

    def close(self, reason: str) -> None:
        """End the stream. Any thread may call this, and the first reason stands."""
        if self.recorder is not None and self.closed_because is None:
            self.recorder.note_end(reason)
        self.closed_because = self.closed_because or reason
        self.link.close()
