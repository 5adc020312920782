"""Lets a simulator clean up when a signal ends it."""

import contextlib
import signal
import threading

# SIGHUP is a terminal or an SSH session that closed, and SIGBREAK is Ctrl-Break on Windows.
_ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class EndingSignals(contextlib.ExitStack):
    """Turns the first such signal into an exception, and ignores the later ones. A program's own handlers stay.

    Left alone, most would end Python at once: with the motors running, or a video half written.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_ending = False
        self.obeys_ctrl_c = True
        """Whether Ctrl-C interrupts even a simulator that is ending."""
        if threading.current_thread() is not threading.main_thread():
            return
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                previous = signal.signal(number, self._end_once)
                self.callback(signal.signal, number, previous)

    def _end_once(self, number: int, frame: object) -> None:
        is_ctrl_c = number == signal.SIGINT
        if self.is_ending and not (is_ctrl_c and self.obeys_ctrl_c):
            return
        self.is_ending = True
        raise KeyboardInterrupt if is_ctrl_c else SystemExit(128 + number)
