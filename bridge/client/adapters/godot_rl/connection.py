"""Godot RL's wire: the game dials, and each message is a little-endian u32 length and then a JSON object."""

import contextlib
import json
import logging
import socket
import struct
from collections.abc import Sequence
from typing import Any

from bridge.client.adapters.game_process import GameProcess
from bridge.errors import LimitError, ListenError, ProtocolError, SimulatorTimeoutError
from bridge.protocol.limits import Limits
from bridge.transport.byte_stream import ByteStream
from bridge.transport.link import LinkClosedError

log = logging.getLogger("bridge.client")

EDITOR_PORT = 11008
MAX_MESSAGE_BYTES = Limits().max_frame_bytes

_HOST = "127.0.0.1"
_LENGTH = struct.Struct("<I")
_SEND_SECONDS = 30.0
_EXCERPT_CHARACTERS = 30


def game_fault(problem: str) -> ProtocolError:
    """The error for a message that the plugin would not send."""
    return ProtocolError(f"the game does not keep to Godot RL's protocol 0.7: {problem}")


class GameConnection:
    """Launches the game, or with no `program` waits for the editor, and then exchanges messages with it."""

    def __init__(self, program: str, flags: Sequence[str], port: int, start_timeout: float | None) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise ListenError(f"cannot listen for the game on {_HOST}:{port}: {error.strerror}") from None
        with listener:
            port = listener.getsockname()[1]
            self._game = GameProcess(program, [f"--port={port}", *flags])
            if not program:
                log.warning("Waiting on port %d. Press Play in the Godot editor.", port)
            try:
                connected = self._accept(listener, start_timeout if program else None)
            except BaseException:
                self._game.close()
                raise
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = ByteStream(connected, None)

    def _accept(self, listener: socket.socket, timeout: float | None) -> socket.socket:
        waits = self._game.waiting("connect as a Godot RL game with a Sync node in training mode does", timeout)
        while True:
            listener.settimeout(next(waits))
            with contextlib.suppress(TimeoutError):
                return listener.accept()[0]

    def send(self, kind: str, **fields: Any) -> None:
        """Send one message."""
        try:
            self._write(kind, fields)
        except TimeoutError:
            raise SimulatorTimeoutError(f"the game did not read {kind!r} in {_SEND_SECONDS:g} s") from None
        except OSError:
            raise self._game.lost(f"the game closed its connection before {kind!r}") from None

    def _write(self, kind: str, fields: dict[str, Any]) -> None:
        text = json.dumps({"type": kind, **fields}).encode()
        self._stream.write([_LENGTH.pack(len(text)), text], _LENGTH.size + len(text), _SEND_SECONDS)

    def receive(self, kind: str, timeout: float | None = None) -> dict[str, Any]:
        """The next message, which must be of this kind. Answers to calls are passed over."""
        while True:
            message = _parse(self._read_message(kind, timeout))
            if message.get("type") == kind:
                return message
            if message.get("type") != "call":
                raise game_fault(f"it sent a message of the type {message.get('type')!r:.80} in place of {kind!r}")

    def _read_message(self, kind: str, timeout: float | None) -> bytearray:
        # With the first character, so that another protocol's bytes are not taken for a length to wait for.
        start = bytearray(_LENGTH.size + 1)
        self._fill(memoryview(start)[: _LENGTH.size], kind, timeout)
        (length,) = _LENGTH.unpack_from(start)
        if not length:
            raise game_fault("it sent an empty message")
        if length > MAX_MESSAGE_BYTES:
            raise LimitError(
                f"the game announced a message of {length:,} bytes, past the limit of {MAX_MESSAGE_BYTES:,}. "
                f"It began with {bytes(start[: _LENGTH.size])!r}, so it may not speak Godot RL's protocol"
            )
        self._fill(memoryview(start)[_LENGTH.size :], kind, timeout)
        if not start.endswith(b"{"):
            raise game_fault(f"it sent {bytes(start)!r}, which does not begin a JSON object")
        text = bytearray(length)
        text[0] = start[-1]
        self._fill(memoryview(text)[1:], kind, timeout)
        return text

    def _fill(self, rest: memoryview, kind: str, timeout: float | None) -> None:
        waits = self._game.waiting(f"send {kind!r}", timeout)
        try:
            while rest:
                rest = rest[self._stream.read(rest, next(waits), may_spin=False) :]
        except (LinkClosedError, OSError):
            raise self._game.lost(f"the game closed its connection in place of sending {kind!r}") from None

    def close(self, *, politely: bool = True) -> None:
        """End the game: `politely` by telling it to quit, and giving it a moment."""
        with contextlib.suppress(OSError):
            self._write("close", {})
        self._stream.stop_writing()
        self._game.close(was_told_to_quit=politely)
        self._stream.socket.close()


def _parse(text: bytearray) -> dict[str, Any]:
    try:
        message: dict[str, Any] = json.loads(text)
    except json.JSONDecodeError as error:
        # Godot writes NaN as `nan`, which this shows.
        excerpt = error.doc[max(error.pos - _EXCERPT_CHARACTERS, 0) : error.pos + _EXCERPT_CHARACTERS]
        raise game_fault(f"a message is not JSON near {excerpt!r}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise game_fault(f"a message is not JSON: {error}") from None
    return message
