"""Installs the other bridges from PyPI, each in an environment of its own, and starts the programs that time them."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.others.serving import FIGURE
from benchmarks.timing import ROOT, Timer
from tests.support.namespaces import can_go_offline, offline

HOME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "envbridge", "other-bridges")


@dataclass(frozen=True)
class Program:
    """A module in this folder, and what it needs."""

    name: str
    module: str
    installs: Sequence[Sequence[str]] = ()
    """The arguments of each `pip install`. With none, it runs in this Python."""
    python: str = sys.executable
    listens_everywhere: bool = False


CHECKED_FLOOR = Program("The checked floor", "checked_floor")
GRPC_FLOOR = Program("The bare grpcio stream", "grpc_floor")
BRIDGES = (
    Program("ML-Agents 1.1.0", "ml_agents", [["mlagents-envs==1.1.0"]], "3.10", listens_everywhere=True),
    # Its dependencies include torch, which stepping does not use.
    Program("Godot RL Agents 0.8.2", "godot_rl", [["gymnasium"], ["--no-deps", "godot-rl==0.8.2"]]),
    Program("dm_env_rpc 1.1.7", "dm_env_rpc", [["dm-env-rpc==1.1.7"]]),
    Program("RLMesh 0.1.0", "rlmesh", [["rlmesh[numpy]==0.1.0", "gymnasium"]]),
)


def usable_bridges() -> list[Program]:
    """Install what is missing. A bridge that cannot run here is left out, with a line that says why."""
    usable = []
    for program in BRIDGES:
        if program.listens_everywhere and not can_go_offline():
            print(f"{program.name} is left out: it needs a network namespace (unshare and ip).", file=sys.stderr)
            continue
        try:
            install(program)
        except subprocess.CalledProcessError:
            print(f"{program.name} is left out: it could not be installed.", file=sys.stderr)
            continue
        usable.append(program)
    return usable


def install(program: Program) -> Path:
    """Returns the Python of its environment."""
    folder = HOME / program.module
    python = folder / "bin" / "python"
    record = folder / "installed.txt"
    if record.exists() and record.read_text() == repr(program.installs):
        return python
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--clear", "--no-project", "--python", program.python, folder], check=True)
    for arguments in program.installs:
        subprocess.run([*uv, "pip", "install", "--python", folder, *arguments], check=True)
    record.write_text(repr(program.installs))
    return python


@contextlib.contextmanager
def started(program: Program, workload: str) -> Iterator[Timer]:
    """A timer for a program, which waits between its turns."""
    python = install(program) if program.installs else sys.executable
    command = [str(python), "-m", f"benchmarks.others.{program.module}", workload]
    if program.listens_everywhere:
        command = offline(command)
    with (
        subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        contextlib.ExitStack() as suspended,
    ):

        def measure(seconds: float) -> float:
            suspended.close()
            print(seconds, file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith(FIGURE):
                    if program in BRIDGES:
                        _suspend(process.pid, suspended)
                    return float(line.removeprefix(FIGURE))
            raise RuntimeError(f"{program.name} ended with no figure")

        yield measure
        suspended.close()
        # Reading to the end lets it say its last words.
        process.communicate()


def _suspend(process_id: int, until_closed: contextlib.ExitStack) -> None:
    """An idle ML-Agents wakes some 2,000 times a second, which would disturb the others' turns."""
    parent = psutil.Process(process_id)
    for process in (parent, *parent.children(recursive=True)):
        process.suspend()
        until_closed.callback(process.resume)
