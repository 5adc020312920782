"""What the bridge takes besides time: memory over a long run, a core while it waits, and how long it takes to leave."""

import argparse
import signal
import subprocess
import sys
import time

import numpy as np
import psutil

import bridge
from benchmarks.timing import ROOT, python_simulator, report

STEPS, WARM_UP = 1_000_000, 50_000


def memory() -> None:
    with bridge.Server("127.0.0.1:0") as server:
        (program,) = server.launch(python_simulator("squad", "auto", "Turnover"), cwd=ROOT)
        fleet, actions = bridge.Fleet(server), {"agent": np.zeros((64, 8), np.float32)}
        fleet.reset()
        processes, sizes = [psutil.Process(), psutil.Process(program.pid)], []
        for steps in (WARM_UP, STEPS):
            for _ in range(steps):
                fleet.step(actions)
            # Without the libraries' pages, which the system may drop and so hide a leak.
            sizes.append([(info := process.memory_info()).rss - info.shared for process in processes])
        for name, before, after in zip(("server", "simulator"), *sizes, strict=True):
            report(benchmark=f"memory of the {name}", before=before, after=after, growth=f"{after / before - 1:.2%}")


def waiting() -> None:
    with bridge.Server("127.0.0.1:0") as server:
        for lane in ("shm", "grpc"):
            server.launch(python_simulator("robot", lane, delay=5), cwd=ROOT)
            envs = bridge.VectorEnv(server)
            envs.reset()
            started, used = time.perf_counter(), time.process_time()
            envs.step(envs.action_space.sample())
            share = (time.process_time() - used) / (time.perf_counter() - started)
            report(benchmark=f"share of a core while waiting, {lane}", share=f"{share:.2%}")


def leaving() -> None:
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
        family, started = [trainer, *trainer.children(recursive=True)], time.perf_counter()
        trainer.send_signal(signal.SIGINT)
        psutil.wait_procs(family)
    report(benchmark="from Ctrl-C until no process is left", seconds=round(time.perf_counter() - started, 2))


if __name__ == "__main__":
    known = {one.__name__: one for one in (waiting, leaving, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(known), help=f"some of {list(known)}")
    for name in parser.parse_args().names:
        known[name]()
