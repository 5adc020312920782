"""What is left when a trainer ends, is killed, restarts or forks: nothing."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bridge
from bridge.transport.address import Address
from tests.support.running import sim, wait_until
from tests.support.systems import (
    IS_WINDOWS,
    OWN_CONSOLE,
    STOPPING_SIGNALS,
    interpreter_of,
    is_gone,
    needs_fork,
    send_signal,
)

TRAINER = """
import sys
import bridge
from tests.support.running import sim
from tests.support.systems import wrapped

server = bridge.Server("127.0.0.1:0")
for lane in ("grpc", "shm"):
    # Behind a wrapper script, and deaf to its connection once it hangs.
    command = sim("tests.support.counting:Failing", "--arg", "how=hang", transport=lane)
    server.launch(wrapped(command))
fleet = bridge.Fleet(server)
fleet.reset()
for _ in range(2):
    fleet.step({"agent": [0, 0]})
fleet.send({"agent": [0, 0]})
print(server.address, server.tcp_address, flush=True)
if sys.argv[1] == "exception":
    input()
    raise RuntimeError("a bug in the user's code")
fleet.recv()
"""


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("ending", [*STOPPING_SIGNALS, "exception", "killed"])
@pytest.mark.slow
def test_a_trainer_that_ends_leaves_no_process_port_or_shared_memory(ending):
    with started([sys.executable, "-c", TRAINER, ending], **OWN_CONSOLE) as trainer:
        addresses = [Address.parse(word) for word in trainer.stdout.readline().split()]
        children = psutil.Process(trainer.pid).children(recursive=True)
        # A guard, two wrappers and two simulators. On Windows, each Python has a launcher.
        assert len(children) >= 5 if IS_WINDOWS else len(children) == 5
        if sys.platform == "linux":
            # Memory with no name goes when its last holder does.
            opened = [os.readlink(link) for link in Path(f"/proc/{trainer.pid}/fd").iterdir()]
            assert {path for path in opened if "envbridge" in path} == {"/memfd:envbridge (deleted)"}
        if ending == "exception":
            print(file=trainer.stdin, flush=True)
        elif ending == "killed":
            interpreter_of(trainer.pid).kill()
        else:
            send_signal(trainer, ending)
        # Far below the step's deadline and the hang. `python -m benchmarks.footprint` times it.
        assert trainer.wait(20) != 0
    wait_until(lambda: all(map(is_gone, children)), "the simulators to end")
    for address in addresses:
        socket.create_server((address.host, address.port)).close()


@pytest.mark.parametrize("lane", ["grpc", "tcp"])
def test_a_simulator_started_by_hand_waits_for_a_server_and_outlives_it(server, lane):
    address = server.address if lane == "grpc" else server.tcp_address
    server.close()
    with started(sim("tests.support.counting:Counter", "--connect", address), stderr=subprocess.STDOUT) as simulator:
        assert "dialling until one answers" in simulator.stdout.readline()
        for episode in (1, 2):
            with bridge.Server(server.address, tcp_address=server.tcp_address) as again:
                assert bridge.GymEnv(again).reset()[0].tolist() == [0, episode, 0]
        assert simulator.poll() is None


def test_closing_a_server_ends_what_it_launched(server):
    stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
    programs = server.launch(sim("demo:corridor")) + server.launch([sys.executable, "-c", stubborn])
    bridge.GymEnv(server).reset()
    server.close()
    wait_until(lambda: all(program.has_exited for program in programs))
    with pytest.raises(bridge.BridgeError, match="the server is closed"):
        bridge.GymEnv(server)


@needs_fork
@pytest.mark.parametrize("lane", ["grpc", "tcp"])
def test_an_inherited_env_gives_a_clear_error_and_leaves_the_parents_alone(lane):
    program = f"""
import os, sys, bridge
env = bridge.GymEnv(launch={sim("demo:corridor", transport=lane)})
env.reset()
if not os.fork():
    for call in (lambda: env.step(1), env.reset, lambda: bridge.Server("127.0.0.1:0")):
        try:
            call()
        except bridge.BridgeError as error:
            print("spawn" in str(error), flush=True)
    env.close()
    os._exit(0)
print(os.wait()[1], env.step(1)[0], env.fleet.members[0].restarts)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["True", "True", "True", "0", "[1.]", "0"]


def test_importing_starts_nothing_and_a_client_loads_no_server():
    program = """
import sys, threading, psutil
import bridge
assert not {"numpy", "grpc", "gymnasium"} & set(sys.modules)
import bridge.client
assert not [name for name in sys.modules if name.startswith(("bridge.server", "bridge.envs", "grpc"))]
bridge.Server, bridge.VectorEnv, bridge.GymEnv, bridge.evaluate, bridge.load_policy
assert not {"torch", "ray", "pettingzoo", "onnxruntime", "stable_baselines3", "mcap"} & set(sys.modules)
assert threading.active_count() == 1 and not psutil.Process().children()
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr == ""


@pytest.mark.parametrize(("seconds", "close_timeout"), [(1.5, 60), (600, 0.5)])
def test_a_launched_simulator_may_finish_closing_or_is_killed_with_a_warning(tmp_path, caplog, seconds, close_timeout):
    program = f"""
import pathlib, time
from tests.support import flaky
flaky.serve(pathlib.Path())
time.sleep({seconds})
pathlib.Path("saved").touch()
"""
    with bridge.Server("127.0.0.1:0", close_timeout=close_timeout) as server:
        server.launch([sys.executable, "-c", program], cwd=tmp_path)
        with bridge.Fleet(server) as fleet:
            fleet.reset()
            fleet.send({"agent": [0]})
    assert (tmp_path / "saved").exists() == (seconds < close_timeout)
    assert ("raise close_timeout" in caplog.text) == (seconds > close_timeout)


def test_a_thread_can_launch_after_the_main_thread_has_ended():
    trainer = """
import sys, threading
import bridge

def launch():
    threading.main_thread().join()
    (program,) = server.launch([sys.executable, "-c", ""])
    print(program.wait(60))

server = bridge.Server("127.0.0.1:0")
threading.Thread(target=launch).start()
"""
    result = subprocess.run([sys.executable, "-c", trainer], capture_output=True, text=True, check=True)
    assert result.stdout == "True\n", result.stderr
