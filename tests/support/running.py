"""Ways to run simulators and the command in tests."""

import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

import bridge.client

ENVBRIDGE = [sys.executable, "-m", "bridge"]


def sim(target, *options, copies=1, transport="auto"):
    """The command that runs a target in a second process."""
    return [*ENVBRIDGE, "sim", target, "--copies", str(copies), "--transport", transport, *map(str, options)]


def envbridge(*arguments, **options):
    return subprocess.run([*ENVBRIDGE, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return found


def require(is_available, what):
    """Skip a test that lacks a tool, except in CI, where that is a failure."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_program(name):
    require(shutil.which(name), name)
    return shutil.which(name)


class Threads:
    def __init__(self, server):
        self.errors = []
        self._server = server
        self._threads = []

    def serve(self, target, transport="tcp", **options):
        """Returns the target once it has connected, so that simulators are claimed in the order served."""
        address = self._server.address if transport == "grpc" else self._server.tcp_address
        known = set(self._server.pool.connections)
        thread = threading.Thread(target=self._run, args=(target, address, transport, options), daemon=True)
        self._threads.append(thread)
        thread.start()
        wait_until(lambda: set(self._server.pool.connections) - known or not thread.is_alive(), "a connection")
        if not thread.is_alive():
            raise self.errors[-1]
        return target

    def _run(self, target, address, transport, options):
        try:
            bridge.client.run(target, address, transport, **{"redial": False, **options})
        except BaseException as error:
            self.errors.append(error)

    def join(self):
        for thread in self._threads:
            thread.join(30)
            assert not thread.is_alive(), "a simulator did not end with its server"
