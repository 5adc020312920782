"""Waits for the first of several links."""

import selectors
import sys
from collections.abc import Sequence

from bridge.transport.link import Doorbell, Link

# The default selector, epoll, would take a descriptor and a system call for each link at every wait.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_MOST_RINGS = 4096
# On Windows a wait takes 512 sockets, the doorbell among them. The other links are looked at in short turns.
_MOST_WATCHED = 511 if sys.platform == "win32" else sys.maxsize
_UNWATCHED_SECONDS = 0.001


class Watcher:
    """Watches the sockets of links that have one, and a doorbell that the others ring."""

    def __init__(self) -> None:
        self._doorbell = Doorbell()

    def wait(self, links: Sequence[Link], timeout: float) -> list[Link]:
        """Wait until something may have come on some of them, and return those."""
        try:
            return self._wait(links, timeout)
        finally:
            for link in links:
                link.watch(None)

    def _wait(self, links: Sequence[Link], timeout: float) -> list[Link]:
        ready = list(links[_MOST_WATCHED:])
        if ready:
            timeout = min(timeout, _UNWATCHED_SECONDS)
        with_doorbell = []
        with _Selector() as selector:
            selector.register(self._doorbell.reader, selectors.EVENT_READ)
            for link in links[:_MOST_WATCHED]:
                sock = link.watch(self._doorbell)
                if sock is None:
                    with_doorbell.append(link)
                    continue
                # Read once, since another thread may close the socket, which makes this -1.
                descriptor = sock.fileno()
                if descriptor >= 0:
                    selector.register(descriptor, selectors.EVENT_READ, link)
            try:
                events = selector.select(timeout)
            except OSError:
                # Windows refuses the whole wait if one socket has been closed since. Reading shows which.
                return list(links)
        for key, _ in events:
            if key.fileobj is self._doorbell.reader:
                self._doorbell.reader.recv(_MOST_RINGS)
                # A ring does not say whose it was.
                ready += with_doorbell
            else:
                ready.append(key.data)
        return ready

    def close(self) -> None:
        """Give up the doorbell."""
        self._doorbell.close()
