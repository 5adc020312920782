"""How a simulator begins a stream, and what it says when it ends one."""

import contextlib
import logging
import threading
import time
import traceback
from dataclasses import dataclass, field

from bridge.client.route import Route, dial
from bridge.client.stream import Stream
from bridge.errors import BridgeError, ConnectTimeoutError
from bridge.protocol.events import Tick
from bridge.protocol.spec import SimulatorSpec
from bridge.transport.link import LinkClosedError

log = logging.getLogger("bridge.client")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_PARTING_TIMEOUT = 0.5
_MAX_REPORT = 8000


@dataclass(frozen=True)
class Dialler:
    """Opens streams to one server, for one simulator."""

    route: Route
    spec: SimulatorSpec
    timeout: float | None
    redial: bool
    cancelled: threading.Event = field(default_factory=threading.Event)

    def connect(self) -> Stream:
        """Dial with back-off until a server answers."""
        started = time.monotonic()
        pause = _FIRST_PAUSE
        while True:
            found = self._try_lanes()
            if isinstance(found, Stream):
                return found
            if self.timeout is not None and time.monotonic() - started >= self.timeout:
                raise ConnectTimeoutError(f"{found}. Check that the trainer is running, and the address")
            if pause == _FIRST_PAUSE:
                log.warning("%s; dialling until one answers", found)
            if self.cancelled.wait(pause):
                raise LinkClosedError("the simulator is ending")
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _try_lanes(self) -> Stream | str:
        """A stream, or why there is none."""
        problem = ""
        for lane, address in self.route.lanes:
            try:
                with contextlib.ExitStack() as on_failure:
                    link = on_failure.enter_context(contextlib.closing(dial(lane, address, self.route.settings)))
                    stream = Stream(link, self.spec)
                    on_failure.pop_all()
            except LinkClosedError as error:
                problem = f"cannot reach a server at {address} on the {lane} lane: {error}"
            else:
                log.info("connected to %s on the %s lane", address, link.lane)
                return stream
        return problem

    def may_dial_again(self) -> bool:
        """After a stream has ended. It pauses first, so that a server that is closing can finish."""
        return self.redial and not self.cancelled.wait(_FIRST_PAUSE)


def _parting_tick(stop: BaseException) -> Tick | None:
    """An error for an exception, and a goodbye for a deliberate exit."""
    if isinstance(stop, Exception):
        report = "".join(traceback.format_exception(stop))
        return Tick(error=report[-_MAX_REPORT:].encode(errors="replace").decode())
    # An exit with a failure's code is a crash, after which the simulator should be launched again.
    if getattr(stop, "code", None):
        return None
    return Tick(goodbye="exited" if isinstance(stop, SystemExit) else "interrupted")


def send_parting_tick(stream: Stream, stop: BaseException) -> None:
    """Tell the server why the simulator stops, if it is still listening."""
    tick = _parting_tick(stop)
    if tick is not None:
        with contextlib.suppress(BridgeError, TimeoutError):
            stream.send(tick, _PARTING_TIMEOUT)
