"""Reads each new peer's Hello, on the listeners' threads, and admits it to the pool or refuses it."""

import logging

from bridge.errors import ProtocolError, printable
from bridge.server.connection import read_hello, refuse
from bridge.server.pool import Pool
from bridge.transport.link import Link, LinkClosedError

log = logging.getLogger("bridge")


class Greeter:
    """What the listeners report to."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._arrivals = pool.arrivals

    def greet(self, link: Link) -> None:
        """Take the link of a peer that has shown the token, or close it."""
        self._arrivals.greeting.add(link)
        try:
            self._admit(link)
        except ProtocolError as error:
            self._arrivals.bad_hello = error.restated(printable(str(error)))
            self.note_refused(link.peer, str(error))
            refuse(link, str(error))
        except LinkClosedError:
            link.close()
        finally:
            self._arrivals.greeting.discard(link)

    def _admit(self, link: Link) -> None:
        timeout = self._pool.timeouts.hello
        spec = read_hello(link, self._pool.limits, timeout)
        if spec is None:
            self.note_silent(link.peer)
            refuse(link, f"no Hello came in {timeout:g} s")
        else:
            self._pool.admit(link, spec)

    def note_silent(self, peer: str) -> None:
        """A peer connected and said nothing."""
        log.info("dropped %s, which connected and said nothing", peer)
        self._arrivals.silent.append(peer)

    def note_refused(self, peer: str, reason: str) -> None:
        """A peer was turned away."""
        log.info("refused %s: %s", peer, printable(reason))
        self._arrivals.refusals.append(f"{peer}: {printable(reason)}")
