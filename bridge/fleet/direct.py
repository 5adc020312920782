"""One simulator that is given commands as they are, for tools that judge its ticks themselves."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.fleet.own_server import own_server
from bridge.launching.commands import CommandLine
from bridge.protocol.commands import Command, Quit
from bridge.protocol.events import Tick
from bridge.server.connection import Connection, Holder
from bridge.server.server import Server
from bridge.server.timeouts import Timeouts
from bridge.transport.link import WAIT_SLICE, LinkClosedError


class DirectSimulator:
    """It has a fleet's deadlines and decoder, but no ledger, and is not replaced when it is lost."""

    def __init__(self, connection: Connection, timeouts: Timeouts) -> None:
        self.spec = connection.spec
        self.name = connection.name
        self.lane = connection.link.lane
        self.program = connection.program
        """Its process, if the server launched it."""
        self._connection = connection
        self._timeouts = timeouts

    @property
    def ticks(self) -> int:
        """How many have come on its stream."""
        return self._connection.ticks

    @property
    def is_connected(self) -> bool:
        """False once its stream has ended."""
        return self._connection.closed_because is None

    def exchange(self, command: Command, rewrite: Callable[[bytes], bytes] | None = None) -> Tick:
        """Send a command and wait for its tick. `rewrite` may change the encoded message on its way."""
        connection = self._connection
        timeout = self._timeouts.for_command(command, self.spec)
        try:
            # An earlier user's Release may still be unanswered.
            connection.drain(self._timeouts.reset)
            connection.send(command, timeout, rewrite)
            return connection.wait(command, timeout)
        except LinkClosedError as error:
            connection.close(str(error))
            raise

    def quit(self) -> None:
        """Tell it to exit."""
        self._connection.send(Quit(), WAIT_SLICE)


@contextlib.contextmanager
def connect_directly(
    server: Server | None, launch: CommandLine | None, listen: str | None, server_options: Mapping[str, Any]
) -> Iterator[DirectSimulator]:
    """Claim one simulator, launching it if there is a command. A Hello that is refused raises its ProtocolError."""
    if server is not None and (listen is not None or server_options):
        raise UsageError("give listen= and the server's options to the server, or leave the server out")
    holder = Holder()
    # On a server that others can reach, only the launched program may be driven.
    labels = {"check": uuid.uuid4().hex[:8]} if launch is not None and (server or listen) else {}
    with contextlib.ExitStack() as cleanup:
        server = server or cleanup.enter_context(own_server(listen, server_options, launches=launch is not None))
        cleanup.callback(_give_back, server, holder, labels)
        if launch is not None:
            server.launch(launch, labels=labels)
        (connection,) = server.pool.claim(1, labels, holder, stop_for_bad_hello=True)
        yield DirectSimulator(connection, server.pool.timeouts)


def _give_back(server: Server, holder: Holder, labels: Mapping[str, str]) -> None:
    holder.is_closed = True
    pool = server.pool
    if pool.is_closed:
        return
    pool.release(holder)
    if labels:
        pool.end(pool.launcher.labelled(labels))
