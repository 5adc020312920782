"""A real-time simulator's network thread, so that its clock never waits for a socket."""

import contextlib
import logging
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from bridge.client.dialling import Dialler, send_parting_tick
from bridge.client.real_time.fine_waits import get_in_time
from bridge.client.stream import Stream
from bridge.errors import ProtocolError
from bridge.protocol.commands import Command, Quit, Release
from bridge.protocol.events import Tick
from bridge.transport.link import WAIT_SLICE, LinkClosedError

log = logging.getLogger("bridge.client")

# How often the link is looked at while an answer is being made, to notice that it has ended.
_LOOK_SECONDS = 0.01
_CLOSE_SECONDS = 1.0


@dataclass
class PendingCommand:
    """A command, and the place for its answer. That is cancelled if the stream ends first."""

    command: Command
    reply: Future[Tick] = field(default_factory=Future)


class NetworkThread:
    """Dials, and carries one command at a time. The end of a stream is delivered as a Release."""

    def __init__(self, dialler: Dialler) -> None:
        self._dialler = dialler
        self._inbox: SimpleQueue[PendingCommand | BaseException] = SimpleQueue()
        self._unanswered: PendingCommand | None = None
        self._cause: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="envbridge-network", daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> PendingCommand | None:
        """The next command, or None within this time. Raises what ended the network thread."""
        try:
            item = get_in_time(self._inbox, min(timeout, WAIT_SLICE))
        except Empty:
            return None
        if isinstance(item, BaseException):
            raise item
        return item

    def close(self, cause: BaseException | None) -> None:
        """Tell the server why the simulator is ending, and hang up."""
        self._cause = cause
        self._dialler.cancelled.set()
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            while not self._serve(self._dialler.connect()) and self._dialler.may_dial_again():
                pass
        except BaseException as error:
            self._inbox.put(error)
        else:
            self._inbox.put(PendingCommand(Quit()))

    def _serve(self, stream: Stream) -> bool:
        """Carry commands until the stream ends and the world is safe. Returns whether the last was Quit."""
        with contextlib.closing(stream.link):
            try:
                if self._relay(stream):
                    return True
            except LinkClosedError as error:
                log.info("the trainer went away: %s", error)
            except Exception as error:
                self._explain(stream, error)
                raise
            finally:
                if self._unanswered is not None:
                    self._unanswered.reply.cancel()
                release = PendingCommand(Release())
                self._inbox.put(release)
        while not (self._dialler.cancelled.is_set() or wait([release.reply], WAIT_SLICE).done):
            pass
        return False

    def _relay(self, stream: Stream) -> bool:
        self._unanswered = None
        while not self._dialler.cancelled.is_set():
            command = stream.receive(WAIT_SLICE if self._unanswered is None else 0)
            if isinstance(command, Quit):
                return True
            if command is not None:
                self._post(command)
            pending = self._unanswered
            if pending is not None and wait([pending.reply], _LOOK_SECONDS).done:
                stream.send(pending.reply.result())
                self._unanswered = None
        if self._cause is not None:
            self._explain(stream, self._cause)
        return False

    def _post(self, command: Command) -> None:
        if self._unanswered is not None:
            raise ProtocolError("the server is at fault: it sent a command before the previous one was answered")
        self._unanswered = PendingCommand(command)
        self._inbox.put(self._unanswered)

    def _explain(self, stream: Stream, cause: BaseException) -> None:
        # A goodbye may come at any time, but an error only in answer to a command.
        if self._unanswered is not None or not isinstance(cause, Exception):
            send_parting_tick(stream, cause)
