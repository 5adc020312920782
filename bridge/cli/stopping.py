"""Lets a command that is told to stop save its work."""

import atexit
import contextlib
import gc
import math
import signal
import time
from collections.abc import Iterator

EXIT_INTERRUPTED = 130

_SAVING_SECONDS = 2.0
_STOPPING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C raises KeyboardInterrupt, and so does what schedulers stop a job with: SIGTERM, or Ctrl-Break on Windows.

    A quick second signal is dropped: `timeout` and other wrappers pass on one that the process also got itself.
    """
    # Collecting torch's objects would add over a second to the exit.
    atexit.register(gc.freeze)
    latest = -math.inf

    def interrupt(*details: object) -> None:
        nonlocal latest
        if time.monotonic() - latest >= _SAVING_SECONDS:
            latest = time.monotonic()
            raise KeyboardInterrupt

    with contextlib.ExitStack() as restore:
        for number in _STOPPING_SIGNALS:
            before = signal.getsignal(number)
            if before not in (signal.SIG_IGN, None):
                restore.callback(signal.signal, number, before)
                signal.signal(number, interrupt)
        yield
