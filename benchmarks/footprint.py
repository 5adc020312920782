"""What the bridge takes besides time: memory over a long run, a core while it waits, and how long it takes to leave."""

import argparse
import signal
import subprocess
import sys
import time

import psutil

import bridge
from benchmarks import ours
from benchmarks.simulators import python_simulator
from benchmarks.timing import ROOT, report

STEPS = 1_000_000
WARM_UP = 50_000


def private_bytes(process: psutil.Process) -> int:
    """Without the libraries' pages, which the system may drop and so hide a leak."""
    info = process.memory_info()
    return info.rss - info.shared


def memory(kind: str = "Ending") -> None:
    """Each end's growth over a million steps with endings and info."""
    with bridge.Server("127.0.0.1:0") as server:
        (program,) = server.launch(python_simulator("squad", "shm", kind), cwd=ROOT)
        step = ours.fleet_step(server)
        processes = [psutil.Process(), psutil.Process(program.pid)]
        sizes = []
        for steps in (WARM_UP, STEPS):
            for _ in range(steps):
                step()
            sizes.append([private_bytes(process) for process in processes])
        for name, before, after in zip(("server", "simulator"), *sizes, strict=True):
            report(benchmark=f"memory of the {name}", before=before, after=after, growth=f"{after / before - 1:.2%}")


def turnover() -> None:
    """The same where one agent leaves and another joins in every step."""
    memory("Turnover")


def waiting() -> None:
    """The share of a core that a server takes while a simulator works."""
    with bridge.Server("127.0.0.1:0") as server:
        for lane in ("shm", "grpc"):
            server.launch(python_simulator("robot", lane, delay=5), cwd=ROOT)
            envs = bridge.VectorEnv(server)
            envs.reset()
            started = time.perf_counter()
            used = time.process_time()
            envs.step(envs.action_space.sample())
            share = (time.process_time() - used) / (time.perf_counter() - started)
            report(benchmark=f"share of a core while waiting, {lane}", share=f"{share:.2%}")


def leaving() -> None:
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
    report(benchmark="from Ctrl-C until no process is left", seconds=round(time.perf_counter() - started, 2))


if __name__ == "__main__":
    known = {one.__name__: one for one in (waiting, leaving, memory, turnover)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(known), help=f"some of {list(known)}")
    for name in parser.parse_args().names:
        known[name]()
