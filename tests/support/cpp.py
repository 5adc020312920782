"""Builds the C++ SDK under the sanitizers, in a folder that is kept between runs, and runs its test programs."""

import contextlib
import functools
import shutil
import subprocess

from tests.support.pages import ROOT
from tests.support.running import require_program

SOURCE = ROOT / "clients" / "cpp"
BUILD = ROOT / "build" / "cpp-sanitized"
LANES = ("grpc", "tcp", "shm")
FAILED = 3
"""A test program's exit code when the client stopped for an error. A sanitizer's is 1."""


def run_tool(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def build_in(folder, *options):
    """Brings a build up to date. Several test processes may ask at once."""
    import fcntl

    for program in ("cmake", "ninja"):
        require_program(program)
    common = ["BUILD_TESTS", "WARNINGS_AS_ERRORS"]
    options += tuple(f"-DENVBRIDGE_{switch}=ON" for switch in common)
    options += ("-DENVBRIDGE_WITH_RTTI=OFF", "-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_BUILD_TYPE=None")
    if shutil.which("ccache"):
        options += ("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build.ninja").exists():
            run_tool("cmake", "-S", SOURCE, "-B", folder, "-G", "Ninja", *options)
        run_tool("cmake", "--build", folder, "--parallel", 1)
    return folder


@functools.cache
def build():
    require_program("grpc_cpp_plugin")
    return build_in(BUILD, "-DENVBRIDGE_BUILD_EXAMPLES=ON", "-DENVBRIDGE_SANITIZE=ON", "-DCMAKE_CXX_FLAGS=-g1")


@functools.cache
def build_for_windows():
    """The path of the test programs, cross-compiled. They have the tcp and shm lanes, and no `fake_robot`."""
    require_program("x86_64-w64-mingw32-g++-posix")
    folder = build_in(ROOT / "build" / "cpp-windows", "--toolchain", SOURCE / "cmake" / "mingw.cmake")
    return folder / "envbridge_test_simulator.exe"


def program(name, **arguments):
    """The command for one of the programs in clients/cpp/tests."""
    return [str(build() / "envbridge_test_simulator"), name, *[f"{key}={value}" for key, value in arguments.items()]]


def address_of(server, lane):
    return {"address": server.address if lane == "grpc" else server.tcp_address, "transport": lane}


@contextlib.contextmanager
def running(command, exit_code=0, **options):
    """Starts a program by hand. It must end by itself after the block, and so cleanly that no sanitizer objects."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            yield process
            process.output = "".join(process.communicate(timeout=60))
        finally:
            process.kill()
    assert process.returncode == exit_code, process.output


@contextlib.contextmanager
def connected(server, name, lane="tcp", exit_code=0, **arguments):
    """Runs a program against a server, which is closed after the block."""
    with running(program(name, **address_of(server, lane), redial=0, **arguments), exit_code) as process, server:
        yield process
