"""What the bridge takes besides time: memory over a long run, a core while it waits, and how long it takes to leave."""

import argparse
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

import psutil

import bridge
from benchmarks import ours
from benchmarks.simulators import python_simulator
from benchmarks.timing import ROOT, table

STEPS = 1_000_000
WARM_UP = 50_000


def private_bytes(process: psutil.Process) -> int:
    """Without the libraries' pages, which the system may drop and so hide a leak."""
    info = process.memory_info()
    return info.rss - info.shared


def memory(kind: str = "Ending") -> list[list[str]]:
    """Each end's growth over a million steps with endings and info."""
    with bridge.Server("127.0.0.1:0") as server:
        (program,) = server.launch(python_simulator("robot", "shm", kind), cwd=ROOT)
        step = ours.fleet_step(server)
        processes = [psutil.Process(), psutil.Process(program.pid)]
        sizes = []
        for steps in (WARM_UP, STEPS):
            for _ in range(steps):
                step()
            sizes.append([private_bytes(process) for process in processes])
    return [
        [f"Private memory of the {end}", f"{before / 1e6:.2f} MB, then {after / 1e6:.2f} MB"]
        for end, before, after in zip(("server", "simulator"), *sizes, strict=True)
    ]


def turnover() -> list[list[str]]:
    """The same where one agent leaves and another joins in every step."""
    return memory("Turnover")


def waiting() -> list[list[str]]:
    """The share of a core that a server takes while a simulator works."""
    rows = []
    with bridge.Server("127.0.0.1:0") as server:
        for lane in ("shm", "grpc"):
            server.launch(python_simulator("robot", lane, delay=2), cwd=ROOT)
            envs = bridge.VectorEnv(server)
            envs.reset()
            started = time.perf_counter()
            used = time.process_time()
            envs.step(envs.action_space.sample())
            share = (time.process_time() - used) / (time.perf_counter() - started)
            rows.append([f"A server that waits for a tick on {lane}", f"{share:.1%} of a core"])
    return rows


def leaving() -> list[list[str]]:
    """The time from Ctrl-C in a step until the trainer and its simulators are gone."""
    commands = [python_simulator("robot", lane, delay=600) for lane in ("shm", "grpc")]
    script = f"""
import bridge, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
server = bridge.Server("127.0.0.1:0")
for command in {commands}:
    server.launch(command)
envs = bridge.VectorEnv(server)
envs.reset()
print(flush=True)
envs.step(envs.action_space.sample())
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as trainer:
        trainer.stdout.readline()
        time.sleep(0.5)
        family = [trainer, *trainer.children(recursive=True)]
        started = time.perf_counter()
        trainer.send_signal(signal.SIGINT)
        psutil.wait_procs(family)
    return [["From Ctrl-C in a step that hangs until no process is left", f"{time.perf_counter() - started:.1f} s"]]


CHECKS = {one.__name__: one for one in (waiting, leaving, memory, turnover)}
QUICK = ("waiting", "leaving")


def run(names: Sequence[str] = QUICK) -> str:
    """The table."""
    return table(["What", "Measured"], [row for name in names for row in CHECKS[name]()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=QUICK, help=f"some of {', '.join(CHECKS)}")
    print(run(parser.parse_args().names))
