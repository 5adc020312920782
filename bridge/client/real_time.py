"""A real-time simulator's main loop. Every callback runs here, on the thread that called `run`."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from bridge.client.courier import Courier, Letter
from bridge.client.dialling import Dialler
from bridge.client.real_time_world import RealTimeWorld
from bridge.protocol.commands import Quit, Release, Step


class Loop:
    """Ticks on time. A step waits for the next tick, and any other command is carried out at once."""

    def __init__(self, world: RealTimeWorld, take: Callable[[float], Letter | None]) -> None:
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


def serve_in_real_time(world: RealTimeWorld, dialler: Dialler) -> None:
    with _exiting_on_sigterm(), contextlib.ExitStack() as ending:
        courier = Courier(dialler)
        ending.push(lambda kind, cause, traceback: courier.close(cause))
        ending.callback(world.apply, Release())
        loop = Loop(world, courier.take)
        while loop.turn():
            pass


@contextlib.contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python with no clean-up, which would leave the motors running."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def exit_once(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, exit_once)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
