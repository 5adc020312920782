"""A real-time simulator's main loop. Every callback runs here, on the thread that called `run`."""

import contextlib
from collections.abc import Callable

from bridge.client.dialling import Dialler
from bridge.client.real_time.executor import RealTimeExecutor
from bridge.client.real_time.fine_waits import millisecond_timer
from bridge.client.real_time.network_thread import NetworkThread, PendingCommand
from bridge.client.signals import EndingSignals
from bridge.protocol.commands import Quit, Release, Step


class Loop:
    """Ticks on time. A step waits for the next tick, and any other command is carried out at once."""

    def __init__(self, executor: RealTimeExecutor, take: Callable[[float], PendingCommand | None]) -> None:
        self._executor = executor
        self._take = take
        self._step: PendingCommand | None = None

    def turn(self) -> bool:
        """Wait for a command, an expiry or a tick, and deal with it. Returns False for Quit."""
        executor = self._executor
        clock = executor.clock
        deadline = min(clock.due, executor.expiry)
        pending = self._take(max(deadline - clock.now(), 0))
        executor.expire()
        if pending is not None:
            if isinstance(pending.command, Quit):
                return False
            self._receive(pending)
        if clock.now() >= clock.due:
            step = self._step
            self._step = None
            if step is None or not self._answer(step):
                executor.coast()
        return True

    def _receive(self, pending: PendingCommand) -> None:
        if isinstance(pending.command, Step):
            self._executor.expect(pending.command)
            self._step = pending
        else:
            self._step = None
            self._answer(pending)

    def _answer(self, pending: PendingCommand) -> bool:
        """Carry a command out, unless the trainer that sent it has gone."""
        is_wanted = pending.reply.set_running_or_notify_cancel()
        if is_wanted:
            pending.reply.set_result(self._executor.apply(pending.command))
        return is_wanted


def serve_in_real_time(executor: RealTimeExecutor, dialler: Dialler, signals: EndingSignals) -> None:
    """Tick until Quit or an exception, and stop safely on the way out."""
    # A second Ctrl-C must not cut `safe_stop` short.
    signals.obeys_ctrl_c = False
    with millisecond_timer(), contextlib.ExitStack() as ending:
        network = NetworkThread(dialler)
        ending.push(lambda kind, cause, traceback: network.close(cause))
        ending.callback(executor.apply, Release())
        loop = Loop(executor, network.take)
        try:
            while loop.turn():
                # A callback may have caught Ctrl-C, and the next one must still work.
                signals.is_ending = False
        finally:
            signals.is_ending = True
