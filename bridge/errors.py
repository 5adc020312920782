"""Every error that envbridge raises."""

import enum

MAX_QUOTED_CHARACTERS = 8000


class BridgeError(Exception):
    """The root of every error that envbridge raises."""


class UsageError(BridgeError, ValueError):
    """The calling code asked for something that cannot be done."""


class InvalidActionError(UsageError):
    """An action was refused before anything was sent, so the environment is still usable."""


class WriteError(UsageError):
    """A file could not be written although its path was fine, as when the disk is full."""


class ListenError(BridgeError):
    """The server could not listen on its address."""


class Rule(enum.Enum):
    """The rules of the protocol, as `ProtocolError.rule` names them."""

    FORMAT = "every message agrees with the schema and with Hello"
    LIMITS = "nothing is past the server's limits"
    TICK_NUMBERS = "each command has exactly one tick, with its number"
    ELAPSED = "a tick's elapsed time is finite and not negative"
    NO_EVENTS = "the answer to a command that moves no agent has no events"
    PRESENCE = "an agent is added once, before anything else is said of it"
    RESET_EVENT = "whatever a command resets has a reset event in its tick"
    PARTIAL_RESET = "the answer to a partial reset has rows for its targets only"
    NO_ROW_AFTER_ENDING = "an episode has no row after its final one"
    ARENA_ENDING = "when an arena ends, each live member has a final row"
    TRUNCATION = "an arena that a step truncates ends in that tick"
    MASK_ALLOWS_ACTION = "an agent that asks is allowed some action"
    VALID_VALUES = "no value is NaN, and no reward is infinite or FLT_MAX"


class ProtocolError(BridgeError):
    """The other end broke the protocol. `rule` says which part of it."""

    rule = Rule.FORMAT

    def __init__(self, *message: object, rule: Rule | None = None) -> None:
        super().__init__(*message)
        if rule is not None:
            self.rule = rule

    def restated(self, message: str) -> "ProtocolError":
        """The same fault in other words, as when a caller knows where it happened."""
        return type(self)(message, rule=self.rule)


class InvalidValueError(ProtocolError):
    """A simulator sent a reward, observation or state that would poison training."""

    rule = Rule.VALID_VALUES


class LimitError(ProtocolError):
    """A frame, a space or a number of agents is past the server's limits."""

    rule = Rule.LIMITS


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
