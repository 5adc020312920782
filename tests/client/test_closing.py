"""A served environment is closed however its process is asked to end."""

import signal
import subprocess
import sys

import gymnasium

import bridge.client
from tests.support.running import wait_until
from tests.support.systems import needs_sigterm

PROGRAM = """
import sys, gymnasium, bridge.client

class Saver(gymnasium.Wrapper):
    def close(self):
        print("closing", flush=True)
        input()
        print("saved", flush=True)

bridge.client.run(Saver(gymnasium.make("CartPole-v1")), sys.argv[1], "tcp")
"""


@needs_sigterm
def test_sigterm_closes_the_environment_and_a_second_does_not_cut_that_short(server):
    command = [sys.executable, "-c", PROGRAM, server.tcp_address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: server.pool.connections, "a connection")
        process.terminate()
        assert process.stdout.readline() == "closing\n"
        process.terminate()
        assert process.communicate("\n")[0] == "saved\n"
    assert process.returncode == 128 + signal.SIGTERM


def test_every_copy_is_closed_even_if_one_fails(server, serve):
    closed = []

    class Failing(gymnasium.Wrapper):
        def close(self):
            closed.append(self)
            raise OSError("the disk is full")

    envs = serve([Failing(gymnasium.make("Pendulum-v1")) for _ in range(2)])
    with bridge.VectorEnv(server):
        server.close()
    assert wait_until(lambda: len(closed) == 2 and closed, "both to close") == envs
