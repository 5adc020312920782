"""Whether a fleet may step, or must be reset first."""

import threading
from collections.abc import Callable
from types import TracebackType

from bridge.errors import UsageError


class ResetGuard:
    """Once a call has stopped halfway, rows may be missing, so only a reset can follow.

    As a context manager it wraps an adapter's way from the fleet to the learner.
    """

    def __init__(self) -> None:
        self.problem: str | None = "call reset() before the first step"
        self.has_begun = False
        """Whether the fleet's current call is past its checks, so that stopping now may lose something."""
        self.lock = threading.RLock()
        """Held during each call of the fleet, so that `close` on another thread can wait for it to end."""

    def note_stop(self, error: BaseException) -> None:
        """Demand a reset."""
        self.problem = f"an earlier call stopped with {type(error).__name__}; call reset() to go on"

    def note_failure(self, error: BaseException) -> None:
        """Demand a reset, unless the error is a refusal, which comes before anything is sent."""
        if not isinstance(error, UsageError):
            self.note_stop(error)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self.note_failure(error)


def finish_despite_interrupt(work: Callable[[], None]) -> None:
    """Run work that is safe to repeat. If Ctrl-C cuts it short, complete it before passing that on."""
    try:
        work()
    except KeyboardInterrupt:
        work()
        raise
