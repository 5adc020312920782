"""Copies one connection's frames to the recorder."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bridge.protocol.codec.envelopes import ATTACHMENT, varint
from bridge.protocol.codec.hello import encode_hello
from bridge.protocol.commands import Command, Quit, Reset, Step
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.spec import SimulatorSpec
from bridge.server.recorder import COMMANDS, NOTES, TICKS, Recorder


class ConnectionRecorder:
    """A connection enters the recording with its first command, so one that nobody claims leaves no trace."""

    def __init__(self, recorder: Recorder, spec: SimulatorSpec) -> None:
        self._recorder = recorder
        self._spec = spec
        self._number: int | None = None

    def command(self, command: Command, message: bytes, parts: Sequence[Any], size: int) -> None:
        """Record a command that is about to be sent."""
        # A failed recording stops steps, and never the release that makes a robot safe.
        if type(command) is Step:
            self._recorder.check()
        elif type(command) is Reset:
            self._recorder.has_begun = True
        if self._number is not None or type(command) is not Quit:
            self._recorder.add(self._enter(), COMMANDS, _whole(message, parts, size))

    def tick(self, message: bytes, parts: Sequence[Any], size: int) -> None:
        """Record a frame that has come."""
        if self._number is not None:
            self._recorder.add(self._number, TICKS, _whole(message, parts, size))

    def note_replacing(self, lost: "ConnectionRecorder") -> None:
        """Record whose place this connection takes."""
        self._note(replaces=lost._enter())

    def note_end(self, reason: str) -> None:
        """Record why the connection ended."""
        if self._number is not None:
            self._note(ended=reason)

    def _note(self, **facts: object) -> None:
        self._recorder.add(self._enter(), NOTES, json.dumps(facts).encode())

    def _enter(self) -> int:
        if self._number is None:
            self._number = self._recorder.next_number()
            # Labels are free text about a deployment, and a recording is made to be shared.
            hello = encode_hello(replace(self._spec, labels={}))
            self._recorder.add(self._number, TICKS, pb.ExchangeRequest(hello=hello).SerializeToString())
        return self._number


def _whole(message: bytes, parts: Sequence[Any], size: int) -> bytes:
    """A copy of a frame with its attachment inside, as the gRPC lane carries it."""
    return b"".join((message, ATTACHMENT, varint(size), *parts)) if size else message
