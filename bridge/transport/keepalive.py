"""Finds the other end of a TCP connection when it has vanished without closing."""

import socket
import struct
import sys

# From Linux's tcp_info: the retransmissions and the probes that got no answer, and milliseconds since the last did.
_TCP_INFO = struct.Struct("<2xBB52xI")


def keep_alive(sock: socket.socket, seconds: float) -> None:
    """Have the system probe an idle connection, and end it after about this long with no answer."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    third = max(1, round(seconds / 3))
    # macOS calls the first of these TCP_KEEPALIVE.
    options = {"TCP_KEEPIDLE": third, "TCP_KEEPALIVE": third, "TCP_KEEPINTVL": max(1, third // 2), "TCP_KEEPCNT": 4}
    for name, value in options.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def has_vanished(sock: socket.socket, seconds: float) -> bool:
    """Whether sent bytes have gone unanswered for this long. Linux would retry them for a quarter of an hour.

    TCP_USER_TIMEOUT would do this too, but it also drops a learner that pauses with a large frame unread.
    """
    if sys.platform != "linux":
        return False
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    # Emulators and sandboxes answer with fewer bytes. There, only the probes of an idle connection find it.
    if len(info) < _TCP_INFO.size:
        return False
    retransmissions, probes, silent_milliseconds = _TCP_INFO.unpack(info)
    # One of either is ordinary, even after a long pause.
    is_unanswered = max(retransmissions, probes) > 1
    return bool(is_unanswered and silent_milliseconds > 1000 * seconds)
