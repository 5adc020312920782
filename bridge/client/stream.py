"""One stream as a simulator sees it: the handshake, then commands in and ticks out."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

from bridge.advice import advice
from bridge.errors import LimitError, ProtocolError, RefusedError, printable
from bridge.protocol.codec.blocks import uses_planned_frames
from bridge.protocol.codec.commands import CommandDecoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.hello import encode_hello
from bridge.protocol.codec.planned_steps import PlannedStepDecoder
from bridge.protocol.codec.planned_ticks import PlannedTickEncoder
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Command
from bridge.protocol.events import Batch, Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.protocol.tensors import Bytes
from bridge.transport.link import WAIT_SLICE, Link, LinkClosedError

_WELCOME_TIMEOUT = 30.0


class Stream:
    """Says Hello when it is made. Raises LinkClosedError when the stream ends, or RefusedError if for a fault."""

    def __init__(self, link: Link, spec: SimulatorSpec) -> None:
        self.link = link
        self._behaviors = spec.behaviors
        self._tick_number = 0
        self.command_number = 0
        """That of the command being answered."""
        hello = pb.ExchangeRequest(hello=encode_hello(spec)).SerializeToString()
        # If the link has ended, reading says why.
        with contextlib.suppress(LinkClosedError, TimeoutError):
            link.send(hello, (), 0, _WELCOME_TIMEOUT)
        welcome = self._await_welcome()
        self._limits = Limits(welcome.max_frame_bytes, welcome.max_agents)
        # A server that does not know of advisory masks would take them for a fault.
        self._drops_masks = Capability.ADVISORY_MASKS in spec.capabilities.difference(welcome.capabilities)
        compresses = pb.CAPABILITY_COMPRESSION in welcome.capabilities
        is_planned = pb.CAPABILITY_PLANNED_FRAMES in welcome.capabilities and uses_planned_frames(spec)
        is_typed = pb.CAPABILITY_TYPED_VALUES in welcome.capabilities
        self._encoder = TickEncoder(spec, compress=compresses, is_typed=is_typed)
        self._decoder = CommandDecoder(spec, self._limits)
        self._planned_steps = PlannedStepDecoder(spec) if is_planned else None
        self.takes_planned_ticks = is_planned and not compresses
        self._planned_ticks = PlannedTickEncoder(spec) if self.takes_planned_ticks else None

    def _await_welcome(self) -> pb.Welcome:
        deadline = time.monotonic() + _WELCOME_TIMEOUT
        while True:
            frame = self.link.receive(WAIT_SLICE)
            if frame is not None:
                response, _ = self._parse(*frame, "welcome")
                return response.welcome
            if time.monotonic() > deadline:
                raise LinkClosedError(f"no Welcome came in {_WELCOME_TIMEOUT:g} s")

    @staticmethod
    def _parse(message: bytes, attachment: Bytes, expected: str) -> tuple[pb.ExchangeResponse, Bytes]:
        response, attachment = parse(pb.ExchangeResponse, message, attachment)
        kind = response.WhichOneof("kind")
        if kind == expected:
            return response, attachment
        if kind == "refusal":
            raise RefusedError(f"the server refused this simulator: {printable(response.refusal.reason)}")
        raise ProtocolError(f"the server is at fault: it sent {kind or 'nothing'} in place of a {expected}")

    def receive(self, timeout: float = WAIT_SLICE) -> Command | None:
        """The next command, or None if none came in time."""
        frame = self.link.receive(timeout)
        return None if frame is None else self.decode(*frame)

    def decode(self, message: bytes, attachment: Bytes) -> Command:
        """The command in a frame that came on the link."""
        if not message and self._planned_steps is not None:
            self.command_number, step = self._planned_steps.decode(attachment)
            return step
        response, attachment = self._parse(message, attachment, "command")
        self.command_number = response.command.number
        return self._decoder.decode(response.command, attachment)

    def send(self, tick: Tick, timeout: float | None = None, *, is_sorted: bool = False) -> None:
        """Answer the last command. Only a tick whose batches have their ids sorted can go as a planned frame."""
        tick.number = self._tick_number + 1
        tick.command = self.command_number
        if self._drops_masks:
            self._drop_advisory_masks(tick)
        frame = None
        if is_sorted and self._planned_ticks is not None:
            frame = self._planned_ticks.encode(tick)
        self.send_frame(*(frame or self._encoder.encode(tick)), timeout)

    def send_frame(self, message: bytes, parts: Sequence[Any], size: int, timeout: float | None = None) -> None:
        """Answer the last command with a tick that is encoded already."""
        if len(message) + size > self._limits.max_frame_bytes:
            raise LimitError(
                f"a tick of {len(message) + size:,} bytes is past the limit of {self._limits.max_frame_bytes:,}; "
                "send less" + advice(", or raise the server's `max_frame_bytes`")
            )
        # Counted only now, so that the error which replaces a refused tick takes its number.
        self._tick_number += 1
        self.link.send(message, parts, size, timeout)

    def _drop_advisory_masks(self, tick: Tick) -> None:
        for event in tick.events:
            if type(event) is Batch and self._behaviors[event.behavior].advisory_masks:
                event.masks = []
