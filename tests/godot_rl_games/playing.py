"""Ways to start the stand-in player, and to read what it noted."""

import json
import socket
import sys
from pathlib import Path

from bridge.client.adapters.godot_rl.simulator import GodotRlSimulator
from bridge.launching.commands import join_command


def player(**options):
    flags = [f"--{name}={json.dumps(value, default=str)}" for name, value in options.items()]
    return [sys.executable, "-S", str(Path(__file__).with_name("player.py")), *flags]


def game(**options):
    return GodotRlSimulator(join_command(player(**options)), seed=1)


def noted(path, key):
    notes = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [note[key] for note in notes if key in note]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
