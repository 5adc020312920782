"""What the programs in this folder share: taking turns when they are told to, and a stand-in simulator's process."""

import multiprocessing
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.timing import median_step
from benchmarks.workloads import WORKLOADS, Workload

FIGURE = "median_us="
"""What begins a line with a figure. Some bridges print lines of their own."""
NO_PROXY = [("grpc.enable_http_proxy", 0)]

spawning = multiprocessing.get_context("spawn")


def chosen_workload() -> Workload:
    """The one that the command line names."""
    return WORKLOADS[sys.argv[1]]


def start_stand_in(function: Callable[..., None], *arguments: Any) -> None:
    """Run a simulator's side in a second process."""
    spawning.Process(target=function, args=arguments, daemon=True).start()


def take_turns(step: Callable[[], object], close: Callable[[], object] = lambda: None) -> None:
    """For each number of seconds on the standard input, time that much of stepping. Then end both sides."""
    for line in sys.stdin:
        print(f"\n{FIGURE}{median_step(step, float(line))}", flush=True)
    close()
    for child in multiprocessing.active_children():
        child.kill()


def free_port() -> int:
    """For a bridge that cannot pick its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def replay_over_grpc(ports: Any, service: str, method: str, frame: bytes) -> None:
    """A stand-in: it puts its port on a queue, and answers every message of a stream with the same bytes."""
    import grpc

    handler = grpc.stream_stream_rpc_method_handler(lambda requests, context: (frame for _ in requests))
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, {method: handler})])
    ports.put(server.add_insecure_port("127.0.0.1:0"))
    server.start()
    server.wait_for_termination()


def channel_to_replay(service: str, method: str, frame: bytes) -> Any:
    """A channel to a new `replay_over_grpc`."""
    import grpc

    ports = spawning.Queue()
    start_stand_in(replay_over_grpc, ports, service, method, frame)
    return grpc.insecure_channel(f"127.0.0.1:{ports.get()}", NO_PROXY)
