"""A simulator's main loop: dial, answer commands, and dial again."""

import contextlib
import logging
import os
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bridge.client.route import Route, dial, find_route
from bridge.client.stream import Stream
from bridge.client.targets import as_simulator
from bridge.client.world import World
from bridge.errors import BridgeError, ConnectTimeoutError
from bridge.protocol.commands import Command, Quit
from bridge.protocol.events import Tick
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.transport.link import LinkClosedError

log = logging.getLogger("bridge.client")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_LAST_WORDS_TIMEOUT = 0.5
_MAX_REPORT = 8000


def run(
    target: Any,
    address: str | None = None,
    transport: str = "auto",
    *,
    token: str | None = None,
    tls: bool | str | os.PathLike[str] | None = None,
    tls_name: str | None = None,
    labels: Mapping[str, str] | None = None,
    redial: bool | None = None,
    connect_timeout: float | None = None,
    keepalive: float | None = None,
    compress: bool = False,
    use_proxy: bool = False,
) -> None:
    """Serve a simulator until it is told to quit.

    An exception in a callback is reported to the trainer and raised here. Ctrl-C and `sys.exit(0)` say goodbye,
    so that the simulator is not launched again.

    Args:
        target: A `Simulator`, a Gymnasium Env or VectorEnv, or a list of Envs.
        address: HOST:PORT for gRPC, or tcp://HOST:PORT. The default is what the launcher put in the
            environment, or else port 9630 (gRPC) or 9631 (tcp) on this machine.
        transport: "grpc", "tcp", "shm" (which falls back to tcp), or "auto" for the fastest that works.
        token: The server's token. The default is ENVBRIDGE_TOKEN.
        tls: A PEM file of the certificates to trust, or True for the system's. The default is ENVBRIDGE_TLS_CA.
        tls_name: The name in the server's certificate, if it is not the address's host.
        labels: Added to the simulator's own, for environments to claim it by.
        redial: Whether to dial again when the trainer goes away. The default is yes, unless it was launched.
        connect_timeout: Give up after dialling for this many seconds. The default is never.
        keepalive: About how many seconds it takes to notice a server that vanished; 0 turns that off.
        compress: Compress uint8 images, losslessly. It saves time only on a slow link.
        use_proxy: Let gRPC use the proxy in `https_proxy` or `http_proxy`.
    """
    route = find_route(address, transport, token, tls, tls_name, keepalive, use_proxy)
    world = World(as_simulator(target))
    spec = replace(
        world.spec,
        labels={**world.spec.labels, **(labels or {})},
        launch_index=route.launch_index,
        capabilities=world.spec.capabilities | ({Capability.COMPRESSION} if compress else set()),
    )
    redial = route.launch_index is None if redial is None else redial
    if connect_timeout is None and route.launch_index is not None and not redial:
        connect_timeout = 0
    with contextlib.closing(world.simulator):
        while True:
            stream = _connect(route, spec, connect_timeout)
            with contextlib.closing(stream.link):
                was_told_to_quit = _serve(stream, world)
            if was_told_to_quit or not redial:
                return
            time.sleep(_FIRST_PAUSE)


def _connect(route: Route, spec: SimulatorSpec, timeout: float | None) -> Stream:
    started, pause, problem = time.monotonic(), _FIRST_PAUSE, ""
    while True:
        for lane, address in route.lanes:
            try:
                with contextlib.ExitStack() as on_failure:
                    link = on_failure.enter_context(contextlib.closing(dial(lane, address, route.settings)))
                    stream = Stream(link, spec)
                    on_failure.pop_all()
            except LinkClosedError as error:
                problem = f"cannot reach a server at {address} on the {lane} lane: {error}"
            else:
                log.info("connected to %s on the %s lane", address, link.lane)
                return stream
        if timeout is not None and time.monotonic() - started >= timeout:
            raise ConnectTimeoutError(f"{problem}. Check that the trainer is running, and the address")
        if pause == _FIRST_PAUSE:
            log.warning("%s; dialling until one answers", problem)
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _serve(stream: Stream, world: World) -> bool:
    """Answer commands until the stream ends. Returns whether the last was Quit."""
    stream.link.may_spin = True
    try:
        while type(command := stream.receive()) is not Quit:
            if command is not None:
                _answer(stream, world, command)
    except LinkClosedError as error:
        log.info("the trainer went away: %s", error)
        return False
    except (KeyboardInterrupt, SystemExit) as stop:
        if not getattr(stop, "code", None):
            _send_last_words(stream, Tick(goodbye="exited" if isinstance(stop, SystemExit) else "interrupted"))
        raise
    finally:
        world.simulator.on_release()
    return True


def _answer(stream: Stream, world: World, command: Command) -> None:
    try:
        stream.send(world.apply(command))
    except LinkClosedError:
        raise
    except Exception:
        _send_last_words(stream, Tick(error=traceback.format_exc()[-_MAX_REPORT:].encode(errors="replace").decode()))
        raise


def _send_last_words(stream: Stream, tick: Tick) -> None:
    with contextlib.suppress(BridgeError, TimeoutError):
        stream.send(tick, _LAST_WORDS_TIMEOUT)
