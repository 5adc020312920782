"""Closes a fleet, from any thread."""

from bridge.fleet.claims import Claims
from bridge.fleet.reset_guard import ResetGuard
from bridge.fleet.step_timer import StepTimer
from bridge.fleet.waiting import Waiter

# A call on another thread notices `close` within a slice, unless it is stuck in sending.
_LEAVING_SECONDS = 2.0


def give_back(claims: Claims, guard: ResetGuard, timer: StepTimer, waiter: Waiter) -> None:
    """It takes the fleet's parts and not the fleet, so that a forgotten one can be closed too."""
    claims.holder.is_closed = True
    if claims.has_server and claims.server.is_inherited:
        return
    # One thread uses a connection at a time, so another thread's call must end first.
    if guard.lock.acquire(timeout=_LEAVING_SECONDS):
        guard.lock.release()
    else:
        for handle in claims.handles:
            handle.connection.interrupt()
    if claims.has_server:
        claims.server.totals.close(timer)
    waiter.close()
    claims.close()
