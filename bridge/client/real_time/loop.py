"""A real-time simulator's main loop. Every callback runs here, on the thread that called `run`."""

import contextlib
import signal
import threading
from collections.abc import Callable

from bridge.client.dialling import Dialler
from bridge.client.real_time.executor import RealTimeExecutor
from bridge.client.real_time.network_thread import Letter, NetworkThread
from bridge.protocol.commands import Quit, Release, Step

# SIGHUP is a terminal or an SSH session that closed, and SIGBREAK is Ctrl-Break on Windows.
_ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class Loop:
    """Ticks on time. A step waits for the next tick, and any other command is carried out at once."""

    def __init__(self, world: RealTimeExecutor, take: Callable[[float], Letter | None]) -> None:
        self._world = world
        self._take = take
        self._step: Letter | None = None

    def turn(self) -> bool:
        """Wait for a command, an expiry or a tick, and deal with it. Returns False for Quit."""
        world, metronome = self._world, self._world.metronome
        letter = self._take(max(min(metronome.due, world.expiry) - metronome.now(), 0))
        world.expire()
        if letter is not None:
            if isinstance(letter.command, Quit):
                return False
            self._receive(letter)
        if metronome.now() >= metronome.due:
            step, self._step = self._step, None
            if step is None or not self._answer(step):
                world.coast()
        return True

    def _receive(self, letter: Letter) -> None:
        if isinstance(letter.command, Step):
            self._world.expect(letter.command)
            self._step = letter
        else:
            self._step = None
            self._answer(letter)

    def _answer(self, letter: Letter) -> bool:
        """Carry a command out, unless the trainer that sent it has gone."""
        if is_wanted := letter.reply.set_running_or_notify_cancel():
            letter.reply.set_result(self._world.apply(letter.command))
        return is_wanted


def serve_in_real_time(world: RealTimeExecutor, dialler: Dialler) -> None:
    with contextlib.ExitStack() as ending:
        signals = _Signals(ending)
        courier = NetworkThread(dialler)
        ending.push(lambda kind, cause, traceback: courier.close(cause))
        ending.callback(world.apply, Release())
        loop = Loop(world, courier.take)
        try:
            while loop.turn():
                # A callback may have caught Ctrl-C, and the next one must still work.
                signals.is_ending = False
        finally:
            signals.is_ending = True


class _Signals:
    """Left alone, most would end Python with the motors running, and a second Ctrl-C would cut `safe_stop` short."""

    def __init__(self, ending: contextlib.ExitStack) -> None:
        self.is_ending = False
        for number in _ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                ending.callback(signal.signal, number, signal.signal(number, self._end_once))

    def _end_once(self, number: int, frame: object) -> None:
        if not self.is_ending:
            self.is_ending = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
