"""One stream as a simulator sees it: the handshake, then commands in and ticks out."""

import contextlib
import time

from bridge.errors import LimitError, ProtocolError, RefusedError, printable
from bridge.protocol.codec.commands import CommandDecoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.hello import encode_hello
from bridge.protocol.codec.tick_encoder import TickEncoder
from bridge.protocol.commands import Command
from bridge.protocol.events import Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Bytes
from bridge.transport.link import WAIT_SLICE, Link, LinkClosedError

_WELCOME_TIMEOUT = 30.0


class Stream:
    """Says Hello when it is made. Raises LinkClosedError when the stream ends, or RefusedError if for a fault."""

    def __init__(self, link: Link, spec: SimulatorSpec) -> None:
        self.link = link
        self._ticks = self._command = 0
        hello = pb.ExchangeRequest(hello=encode_hello(spec)).SerializeToString()
        # If the link has ended, reading says why.
        with contextlib.suppress(LinkClosedError, TimeoutError):
            link.send(hello, (), 0, _WELCOME_TIMEOUT)
        welcome = self._await_welcome()
        self._limits = Limits(welcome.max_frame_bytes, welcome.max_agents)
        self._encoder = TickEncoder(spec, compress=pb.CAPABILITY_COMPRESSION in welcome.capabilities)
        self._decoder = CommandDecoder(spec, self._limits)

    def _await_welcome(self) -> pb.Welcome:
        deadline = time.monotonic() + _WELCOME_TIMEOUT
        while (frame := self.link.receive(WAIT_SLICE)) is None:
            if time.monotonic() > deadline:
                raise LinkClosedError(f"no Welcome came in {_WELCOME_TIMEOUT:g} s")
        return self._parse(*frame, "welcome")[0].welcome

    @staticmethod
    def _parse(message: bytes, attachment: Bytes, expected: str) -> tuple[pb.ExchangeResponse, Bytes]:
        response, attachment = parse(pb.ExchangeResponse, message, attachment)
        if (kind := response.WhichOneof("kind")) == expected:
            return response, attachment
        if kind == "refusal":
            raise RefusedError(f"the server refused this simulator: {printable(response.refusal.reason)}")
        raise ProtocolError(f"the server is at fault: it sent {kind or 'nothing'} in place of a {expected}")

    def receive(self, timeout: float = WAIT_SLICE) -> Command | None:
        """The next command, or None if none came in time."""
        if (frame := self.link.receive(timeout)) is None:
            return None
        message, attachment = frame
        if (step := self._decoder.recall(message, attachment, self._command + 1)) is not None:
            self._command += 1
            return step
        response, attachment = self._parse(message, attachment, "command")
        self._command = (sent := response.command).number
        command = self._decoder.decode(sent, attachment, len(message))
        if frame[1]:
            self._decoder.memorise(message, self._command, command)
        return command

    def send(self, tick: Tick, timeout: float | None = None) -> None:
        """Answer the last command."""
        tick.number, tick.command = self._ticks + 1, self._command
        message, parts, size = self._encoder.encode(tick)
        if len(message) + size > self._limits.max_frame_bytes:
            raise LimitError(
                f"a tick of {len(message) + size:,} bytes is past the limit of {self._limits.max_frame_bytes:,}; "
                "send less, or raise the server's max_frame_bytes"
            )
        self._ticks += 1
        self.link.send(message, parts, size, timeout)
