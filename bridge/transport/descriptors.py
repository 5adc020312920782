"""Finds out whether this process has run out of file descriptors, which no listener can report by itself."""

import errno
import socket


def descriptor_shortage() -> str | None:
    """What to tell the user if no more connections can be opened, or None if they can."""
    try:
        pair = socket.socketpair()
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            return None
        return (
            "This process has too many open files to accept a connection. "
            "Raise the limit with `ulimit -n`, or use fewer simulators: each needs up to three descriptors."
        )
    for sock in pair:
        sock.close()
    return None
