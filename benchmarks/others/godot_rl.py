"""Godot RL Agents' Python side, against a stand-in that replays one encoded frame."""

import contextlib
import itertools
import json
import socket
import struct
import time
from typing import Any

import numpy as np
from godot_rl.core.godot_env import GodotEnv

from benchmarks.others.serving import chosen_workload, free_port, start_stand_in, take_turns
from benchmarks.workloads import Workload

_LENGTH = struct.Struct("<I")


def sensor_name(work: Workload) -> str:
    """It reads an observation as a picture if its name has "2d" in it."""
    return "camera_2d" if work.is_image else "obs"


def encode(kind: str, **fields: Any) -> bytes:
    """One message, with its length."""
    text = json.dumps({"type": kind, **fields}).encode()
    return _LENGTH.pack(len(text)) + text


def dial(port: int) -> socket.socket:
    """Wait for the trainer to listen."""
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.05)


def play(port: int, work: Workload) -> None:
    """The game's side. It answers the handshake with nothing, then env_info, a reset, and steps for ever."""
    sensor = sensor_name(work)
    if work.is_image:
        values = [row.tobytes().hex() for row in work.observations()]
    else:
        values = work.observations().astype(float).round(6).tolist()
    rows = {"obs": [{sensor: value} for value in values], "reward": [1.0] * work.agents, "done": [False] * work.agents}
    description = encode(
        "env_info",
        n_agents=work.agents,
        observation_space={sensor: {"space": "box", "size": work.shape}},
        action_space={"move": {"action_type": "continuous", "size": work.action_size}},
    )
    answers = itertools.chain([b"", description, encode("reset", **rows)], itertools.repeat(encode("step", **rows)))
    with dial(port) as sock, sock.makefile("rb") as incoming, contextlib.suppress(ConnectionError, struct.error):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for answer in answers:
            incoming.read(*_LENGTH.unpack(incoming.read(_LENGTH.size)))
            sock.sendall(answer)


def main() -> None:
    work = chosen_workload()
    port = free_port()
    start_stand_in(play, port, work)
    env = GodotEnv(port=port)
    env.reset()
    actions = [work.actions()]
    sensor = sensor_name(work)

    def step() -> np.ndarray:
        rows = env.step(actions)[0]
        return np.array([row[sensor] for row in rows], work.dtype)

    np.testing.assert_allclose(step(), work.observations(), atol=1e-5)
    take_turns(step)


if __name__ == "__main__":
    main()
