"""A simulator's main loop: dial, answer commands, and dial again."""

import contextlib
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bridge.client.adapters.targets import as_simulator
from bridge.client.dialling import Dialler, send_parting_tick
from bridge.client.planned import PlannedExecutor
from bridge.client.planned_arenas import planned_executor
from bridge.client.real_time.executor import RealTimeExecutor
from bridge.client.real_time.loop import serve_in_real_time
from bridge.client.route import find_route
from bridge.client.signals import EndingSignals
from bridge.client.stream import Stream
from bridge.errors import RefusedError
from bridge.protocol.commands import Quit
from bridge.protocol.spec import Capability
from bridge.transport.link import WAIT_SLICE, LinkClosedError

log = logging.getLogger("bridge.client")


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
    expose: Sequence[str] = (),
    masks: bool | None = None,
) -> None:
    """Serve a simulator until it is told to quit.

    An exception in a callback is reported to the trainer and raised here. Ctrl-C and `sys.exit(0)` say goodbye,
    so that the simulator is not launched again. A simulator that sets `action_timeout` ticks on its own clock
    from now on, and its `safe_stop` runs however this call ends. The target is closed at the end, also on SIGTERM.

    Args:
        target: A `Simulator`; a Gymnasium Env or VectorEnv; a PettingZoo Parallel or AEC env; an object with
            SMAC's methods; or a list of environments of one kind.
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
        expose: Methods that the trainer may call, and attributes that it may read and set. A goal environment's
            `compute_reward`, `compute_terminated` and `compute_truncated` are always exposed.
        masks: Whether a Gymnasium environment has action masks. The default is to look for them, which resets
            a copy of an environment that has discrete actions.
    """
    route = find_route(address, transport, token, tls, tls_name, keepalive, use_proxy)
    redial = route.launch_index is None if redial is None else redial
    if connect_timeout is None and route.launch_index is not None and not redial:
        # The server that launched it was listening already, so one that does not answer has gone.
        connect_timeout = 0
    simulator = as_simulator(target, expose, masks)
    is_real_time = simulator.action_timeout is not None
    executor = RealTimeExecutor(simulator, time) if is_real_time else planned_executor(simulator)
    spec = replace(
        executor.spec,
        labels={**executor.spec.labels, **(labels or {})},
        launch_index=route.launch_index,
        capabilities=executor.spec.capabilities | ({Capability.COMPRESSION} if compress else set()),
    )
    dialler = Dialler(route, spec, connect_timeout, redial)
    with EndingSignals() as signals:
        try:
            if isinstance(executor, RealTimeExecutor):
                serve_in_real_time(executor, dialler, signals)
            else:
                while not _serve(dialler.connect(), executor) and dialler.may_dial_again():
                    pass
        finally:
            # A launcher's SIGTERM means only that it wants the simulator to close, which it now does.
            signals.is_ending = True
            signals.obeys_ctrl_c = True
            simulator.close()


def _serve(stream: Stream, executor: PlannedExecutor) -> bool:
    """Answer commands until the stream ends. Returns whether the last was Quit."""
    stream.link.may_spin = True
    is_planned = executor.has_plan and stream.takes_planned_ticks
    with contextlib.closing(stream.link):
        try:
            while _answer(stream, executor, is_planned):
                pass
            return True
        except LinkClosedError as error:
            log.info("the trainer went away: %s", error)
            return False
        except (KeyboardInterrupt, SystemExit) as stop:
            send_parting_tick(stream, stop)
            raise
        finally:
            executor.simulator.on_release()


def _answer(stream: Stream, executor: PlannedExecutor, is_planned: bool) -> bool:
    """Answer the next command, if one comes soon. Returns false if it is Quit."""
    frame = stream.link.receive(WAIT_SLICE)
    if frame is None:
        return True
    message, attachment = frame
    try:
        if message or not (is_planned and executor.answer(attachment, stream)):
            command = stream.decode(message, attachment)
            if type(command) is Quit:
                return False
            stream.send(executor.apply(command), is_sorted=True)
    except (LinkClosedError, RefusedError):
        raise
    except Exception as error:
        send_parting_tick(stream, error)
        raise
    return True
