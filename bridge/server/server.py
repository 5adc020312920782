"""The server that simulators dial."""

import atexit
import contextlib
import os
from collections.abc import Mapping
from typing import Any, NoReturn

from bridge.advice import advice
from bridge.errors import ListenError, UsageError
from bridge.launching.commands import CommandLine
from bridge.launching.process import LaunchedProcess
from bridge.protocol.limits import Limits
from bridge.server.greeter import Greeter
from bridge.server.pool import Pool
from bridge.server.recorder import Recorder
from bridge.server.stats import Stats, StatsTotals
from bridge.server.timeouts import Timeouts
from bridge.transport import address as addresses
from bridge.transport.address import DEFAULT_ADDRESS, TCP_SCHEME, Address
from bridge.transport.grpc.listener import GrpcListener
from bridge.transport.link import ListenSettings
from bridge.transport.security import Tls, check_token
from bridge.transport.tcp import TcpListener

_MAX_FRAME_BYTES = 2**31 - 1024
_ANY_PORT = "127.0.0.1:0"
_first_listening_process: list[int] = []


class Server:
    """Listens for simulators on two ports, gRPC and tcp, and can launch them. Environments claim from it.

    Args:
        address: HOST:PORT for gRPC. Port 0 picks a free one. With None, it listens only on `tcp_address`.
        tcp_address: HOST:PORT for the tcp and shm lanes. The default is the next port, or a free one.
        token: A secret that simulators must show.
        tls: The certificate and key for TLS on both ports.
        insecure: Allows listening beyond loopback with no token.
        connect_timeout: Seconds to wait for simulators to connect, or for a lost one to be replaced.
        hello_timeout: Seconds after which a peer that says nothing is dropped.
        reset_timeout: Seconds to wait for the answer to a reset or a change of parameters.
        step_timeout: Seconds to wait for the answer to a step. Any timeout can be None, for no deadline.
        close_timeout: Seconds that a launched simulator gets to save its work and exit, before it is killed.
        keepalive: About how many seconds it takes to notice a peer that vanished. It is off if this or
            `step_timeout` is None, because it would drop a process that is stopped in a debugger.
        max_restarts: How many times each simulator may be relaunched or replaced.
        max_connections: The most simulators at once.
        max_frame_bytes: The largest message, in either direction.
        max_agents: The most slots in one simulator.
        record: A new MCAP file, to which every command and tick is written. See `bridge.recording`.
        prometheus: Serve `stats` for Prometheus on this port of the loopback address, or on this HOST:PORT.
    """

    def __init__(
        self,
        address: str | None = DEFAULT_ADDRESS,
        *,
        tcp_address: str | None = None,
        token: str | None = None,
        tls: Tls | None = None,
        insecure: bool = False,
        connect_timeout: float | None = 60.0,
        hello_timeout: float | None = 10.0,
        reset_timeout: float | None = 120.0,
        step_timeout: float | None = 60.0,
        close_timeout: float | None = 10.0,
        keepalive: float | None = 30.0,
        max_restarts: int = 10,
        max_connections: int = 1024,
        max_frame_bytes: int = Limits.max_frame_bytes,
        max_agents: int = Limits.max_agents,
        record: str | os.PathLike[str] | None = None,
        prometheus: int | str | None = None,
    ) -> None:
        if not 1024 <= max_frame_bytes <= _MAX_FRAME_BYTES:
            raise UsageError(f"max_frame_bytes must be from 1,024 to {_MAX_FRAME_BYTES:,}")
        if keepalive is not None and not keepalive >= 1:
            raise UsageError(f"keepalive must be at least 1 second, or None, not {keepalive}")
        if not 0 < max_agents < 2**32:
            raise UsageError(f"max_agents must be above 0 and below 2**32, not {max_agents}")
        if address is not None:
            _claim_grpc()
        self._process_id = os.getpid()
        self._settings = ListenSettings(
            check_token(token),
            tls,
            max_frame_bytes,
            max_connections,
            hello_timeout,
            None if step_timeout is None else keepalive,
        )
        timeouts = Timeouts(connect_timeout, hello_timeout, reset_timeout, step_timeout, close_timeout)
        self.pool = Pool(timeouts, Limits(max_frame_bytes, max_agents), max_connections, max_restarts)
        for_grpc, for_tcp = _resolve(
            _ANY_PORT if address is None else address, tcp_address, is_guarded=insecure or bool(self._settings.token)
        )
        self.totals = StatsTotals()
        self.prometheus_url: str | None = None
        """Where the Prometheus endpoint is, if there is one."""
        greeter = Greeter(self.pool)
        with contextlib.ExitStack() as on_failure:
            self._observers = on_failure.enter_context(contextlib.ExitStack())
            self._start_observers(record, prometheus, insecure)
            self._tcp = TcpListener(for_tcp, self._settings, greeter)
            on_failure.callback(self._tcp.close)
            self._grpc = None if address is None else GrpcListener(for_grpc, self._settings, greeter)
            on_failure.pop_all()
        self.pool.arrivals.where = f"{self.address} (gRPC) or {self.tcp_address}" if self._grpc else self.tcp_address
        self.pool.arrivals.waiting_peers = self._tcp.waiting_peers
        atexit.register(self.close)

    def _start_observers(
        self, record: str | os.PathLike[str] | None, prometheus: int | str | None, insecure: bool
    ) -> None:
        if record is not None:
            self.pool.recorder = Recorder(record, self.pool.limits, self._settings.token)
            self._observers.callback(self.pool.recorder.close)
        if prometheus is not None:
            from bridge.server.prometheus import Endpoint

            endpoint = Endpoint(prometheus, self.stats, insecure=insecure)
            self._observers.callback(endpoint.close)
            self.prometheus_url = endpoint.url

    def stats(self) -> Stats:
        """Simulators, steps, restarts, invalid values and where the time went, over all its environments so far."""
        return self.totals.stats(self.pool.count_connected())

    @property
    def address(self) -> str:
        """HOST:PORT of the gRPC lane; or `tcp_address`, if there is none."""
        return self.tcp_address if self._grpc is None else str(self._grpc.address)

    @property
    def tcp_address(self) -> str:
        """tcp://HOST:PORT of the tcp and shm lanes."""
        return f"{TCP_SCHEME}{self._tcp.address}"

    def launch(
        self,
        command: CommandLine,
        count: int = 1,
        *,
        labels: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> list[LaunchedProcess]:
        """Start `count` copies of a simulator, and return without waiting for them.

        Each finds the server through its environment. It is relaunched if it crashes, and ends when this
        server closes or this process dies. Its output goes to the logger "bridge.output", at INFO.

        Args:
            command: The program and its arguments, as a list or as one text. No shell is involved.
            count: How many to start.
            labels: Added to those that the simulator declares, for environments to claim by.
            env: More environment variables.
            cwd: The folder to start in.
        """
        self.check_usable()
        if count < 1:
            raise UsageError(f"count must be at least 1, not {count}")
        variables = {**self._variables(), **(env or {})}
        return [self.pool.launcher.launch(command, variables, cwd, labels or {}) for _ in range(count)]

    def _variables(self) -> dict[str, str]:
        trust = self._settings.tls and self._settings.tls.launched_trust()
        for_tcp = f"{TCP_SCHEME}{self._tcp.address.dialable()}"
        return {
            # Never empty, or a simulator that insists on gRPC would dial the default address, and another server.
            addresses.ADDRESS_VARIABLE: for_tcp if self._grpc is None else str(self._grpc.address.dialable()),
            addresses.TCP_ADDRESS_VARIABLE: for_tcp,
            addresses.TOKEN_VARIABLE: self._settings.token,
            addresses.KEEPALIVE_VARIABLE: f"{self._settings.keepalive or 0:g}",
            addresses.TLS_CA_VARIABLE: os.fspath(trust.ca) if trust and trust.ca else "",
            addresses.TLS_NAME_VARIABLE: trust.name if trust and trust.name else "",
        }

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that made the server."""
        return os.getpid() != self._process_id

    def check_usable(self) -> None:
        """Raise an error if it is closed, or belongs to the process that this one was forked from."""
        if os.getpid() != self._process_id:
            raise _forked_error()
        self.pool.check_open()

    def close(self) -> None:
        """Stop listening and end the launched simulators. Those started by hand go back to dialling."""
        if self.is_inherited or self.pool.is_closed:
            return
        atexit.unregister(self.close)
        quitting: list[LaunchedProcess] = []
        # Every step runs, from the last to the first, even if Ctrl-C cuts one short.
        with self._observers, contextlib.ExitStack() as steps:
            steps.callback(self.pool.launcher.close, quitting)
            if self._grpc is not None:
                steps.callback(self._grpc.close)
            steps.callback(self._tcp.close)
            quitting += self.pool.close()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Server":
        # gymnasium.make copies an environment's arguments, and every copy means this server.
        return self

    def __reduce__(self) -> NoReturn:
        raise UsageError("a Server cannot be sent to another process; give the environment launch= instead")


def can_serve_grpc() -> bool:
    """gRPC's threads do not survive a fork, so a child of a process that has served it cannot."""
    return not _first_listening_process or _first_listening_process[0] == os.getpid()


def _claim_grpc() -> None:
    if not can_serve_grpc():
        raise _forked_error()
    _first_listening_process[:] = [os.getpid()]


def _forked_error() -> UsageError:
    return UsageError(
        "this process is a fork of one that runs an envbridge server, which cannot be used or made here. "
        'Start processes with multiprocessing\'s "spawn" or "forkserver" method, and make the environment there'
    )


def _resolve(address: str, tcp_address: str | None, *, is_guarded: bool) -> tuple[Address, Address]:
    if str(address).startswith(TCP_SCHEME):
        raise UsageError(f"address is for gRPC; give {address} as tcp_address")
    for_grpc = Address.parse(address)
    beside = Address(for_grpc.host, (for_grpc.port + 1) % 2**16 if for_grpc.port else 0)
    resolved = []
    for one in (for_grpc, beside if tcp_address is None else Address.parse(tcp_address)):
        try:
            resolved.append(one.numeric())
        except (OSError, UnicodeError) as error:
            raise ListenError(f"cannot listen on {one}: {error}") from None
        if not (resolved[-1].is_loopback or is_guarded):
            raise UsageError(
                f"listening on {one} lets other machines connect, so it needs a token "
                + advice("(`token=`)", "(ENVBRIDGE_TOKEN)")
                + advice(", or `insecure=True` on a network that you trust")
            )
    return resolved[0], resolved[1]
