"""Checks of the handshake, and of the commands that move no agent."""

import struct
from typing import Any

import numpy as np
from google.protobuf.message import Message

from bridge.conformance.probe import Probe
from bridge.conformance.report import Result, failed, passed, skipped, warned
from bridge.protocol.commands import Release, Render, SetParameters, Step
from bridge.protocol.events import Batch
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.parameters import default_parameters
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import UINT8

_RENDER_MODES = {"rgb_array": "a uint8 tensor [height, width, 3]", "ansi": "a text"}
_QUIT_SECONDS = 10.0
_UNKNOWN_OPTIONS = {"envbridge_check": {"items": [1, 2.5, "three", True, None], "tensor": np.zeros(2, np.float32)}}
# Fields 1000 to 1003: a varint, 64 bits, bytes and 32 bits.
_UNKNOWN_FIELDS = (
    b"\xc0\x3e\xac\x02" + b"\xc9\x3e" + struct.pack("<d", 1) + b"\xd2\x3e\x02\xff\xff" + b"\xdd\x3e\x01\x02\x03\x04"
)


def handshake(probe: Probe) -> Result:
    """Hello has all that a server needs."""
    spec = probe.spec
    if probe.settings.launches and probe.simulator.program is None:
        fix = "Copy ENVBRIDGE_INDEX into launch_index, even when it is 0. The server relaunches programs by it."
        return failed("the program was launched, but Hello does not have its launch_index", fix)
    unknown = [mode for mode in spec.render_modes if mode not in _RENDER_MODES]
    if unknown:
        return failed(f"Hello declares the render modes {unknown}", f"Declare only {list(_RENDER_MODES)}.")
    missing = [field for field in ("name", "instance_id") if not getattr(spec, field)]
    if missing:
        fix = "Set a name for errors and reports, and a random instance_id by which a redial finds its place."
        return warned(f"Hello has no {' and no '.join(missing)}", fix)
    parts = [f"{behavior.capacity:,} of {behavior.name!r}" for behavior in spec.behaviors]
    parts += [f"{spec.arenas.count:,} arenas"] if spec.arenas else []
    return passed(f"{spec.name!r:.80} on the {probe.simulator.lane} lane, with {', '.join(parts)}")


def unknown_fields(probe: Probe) -> Result:
    """Commands from a later version of the protocol do no harm."""
    with probe.rewriting(_with_unknown_fields):
        probe.call(SetParameters(default_parameters(probe.spec.parameters)))
        probe.reset(0, _UNKNOWN_OPTIONS)
        probe.play(2)
        probe.step(Step(reset=probe.some_episodes(0, 0)))
        probe.play(1)
    return passed("unknown fields and reset options are ignored")


def _with_unknown_fields(message: bytes) -> bytes:
    response = pb.ExchangeResponse.FromString(message)
    _extend(response)
    return response.SerializeToString()


def _extend(message: Message) -> None:
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                _extend(part)
    message.MergeFromString(_UNKNOWN_FIELDS)


def render(probe: Probe) -> Result:
    """Each declared mode gives pictures, and they follow the world."""
    modes = [mode for mode in probe.spec.render_modes if mode in _RENDER_MODES]
    if not modes:
        return skipped("Hello declares no render mode")
    for mode in modes:
        probe.reset(0)
        shots = []
        for _ in range(4):
            pictures = probe.call(Render(mode)).pictures
            shots.append(pictures)
            if not pictures or not all(_is_picture(picture, mode) for picture in pictures):
                fix = f"Put at least one picture in Tick.pictures, each {_RENDER_MODES[mode]}."
                return failed(f"the answer to Render({mode!r}) holds {list(map(_outline, pictures[:3]))}", fix)
            probe.play(5)
        if all(len(shot) == len(shots[0]) and all(map(np.array_equal, shot, shots[0])) for shot in shots):
            return warned(f"the {mode!r} picture never changed", "Draw the world anew for each Render.")
    return passed(f"{modes} give pictures that change")


def _is_picture(picture: Any, mode: str) -> bool:
    if mode == "ansi":
        return isinstance(picture, str)
    return isinstance(picture, np.ndarray) and picture.dtype == UINT8 and picture.shape[2:] == (3,) and picture.size > 0


def _outline(picture: Any) -> str:
    return f"{picture.dtype} {picture.shape}" if isinstance(picture, np.ndarray) else type(picture).__name__


def demonstration(probe: Probe) -> Result:
    """A simulator that offers demonstrations reports its player's actions."""
    if Capability.DEMONSTRATION not in probe.spec.capabilities:
        return skipped("Hello does not declare DEMONSTRATION")
    probe.reset(0)
    for _ in range(10):
        was_asking = [len(probe.tracker.requests(index)) > 0 for index in range(len(probe.spec.behaviors))]
        probe.step(Step(demonstration=True))
        batches = [event for event in probe.tick.events if isinstance(event, Batch) and was_asking[event.behavior]]
        if any(batch.actions for batch in batches):
            return passed("the player's actions are reported")
    return failed(
        "no batch reported an action in 10 steps with `demonstration` set",
        "Put the actions that the player chose in Batch.actions, or don't declare DEMONSTRATION.",
    )


def release(probe: Probe) -> Result:
    """One trainer can follow another."""
    probe.call(Release())
    if probe.spec.hardware and not probe.settings.allow_hardware:
        return passed("it answers a release")
    probe.reset()
    probe.play(2)
    return passed("it answers a release, and can be driven again")


def quits(probe: Probe) -> Result:
    """A launched simulator exits cleanly when it is told to."""
    program = probe.simulator.program
    if program is None:
        return skipped("only a launched simulator is told to quit")
    probe.simulator.quit()
    if not program.wait(_QUIT_SECONDS):
        return failed(f"it is still running {_QUIT_SECONDS:g} s after Quit", "Close the stream and exit on Quit.")
    if not program.report().startswith(f"{program} exited with code 0."):
        return failed(f"after Quit, {program.report()}", "Shut down cleanly, with the exit code 0.")
    return passed("it exits cleanly on Quit")
