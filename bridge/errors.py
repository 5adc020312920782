"""Every error that envbridge raises."""

MAX_QUOTED_CHARACTERS = 8000


class BridgeError(Exception):
    """The root of every error that envbridge raises."""


class UsageError(BridgeError, ValueError):
    """The calling code asked for something that cannot be done."""


class InvalidActionError(UsageError):
    """An action was refused before anything was sent, so the environment is still usable."""


class ListenError(BridgeError):
    """The server could not listen on its address."""


class ProtocolError(BridgeError):
    """The other end broke the protocol."""


class InvalidValueError(ProtocolError):
    """A simulator sent a reward, observation or state that would poison training."""


class LimitError(ProtocolError):
    """A frame, a space or a number of agents is past the server's limits."""


class RefusedError(BridgeError):
    """The server turned this simulator away, and dialling again would not help."""


class ConnectTimeoutError(BridgeError):
    """Too few simulators connected in time."""


class SilentSimulatorError(BridgeError):
    """Something connected but never said Hello."""


class SimulatorExitedError(BridgeError):
    """A launched program could not start, or ended and will not be launched again."""


class SimulatorTimeoutError(BridgeError):
    """A simulator stopped answering."""


class SimulatorLostError(BridgeError):
    """A simulator's connection ended, and no other took its place."""


class SimulatorError(BridgeError):
    """A simulator reported that a command failed."""


def printable(text: str, *, lines: bool = False) -> str:
    """Escape the control characters in another program's text, so that a terminal only shows it."""
    kept = "\n\t" if lines else ""
    shown = text if len(text) <= MAX_QUOTED_CHARACTERS else "..." + text[-MAX_QUOTED_CHARACTERS:]
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in shown)
