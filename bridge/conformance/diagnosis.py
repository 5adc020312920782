"""Says which check an error belongs to, and what to fix.

A fault such as a NaN can show up during any check, and should be reported once, under its own name.
"""

from bridge.conformance.report import Result, failed
from bridge.errors import BridgeError, InvalidValueError, SimulatorError, SimulatorTimeoutError
from bridge.transport.link import LinkClosedError


class FlawError(BridgeError):
    """The simulator broke a rule. It fails the check that is named, or else the one that is running."""

    def __init__(self, problem: str, fix: str, check: str | None = None) -> None:
        super().__init__(problem)
        self.fix = fix
        self.check = check


_NUMBER_TICKS = "Answer each command with exactly one tick. Number ticks from 1, and copy the command's number."
_ADD_AGENTS = (
    "Send AgentsAdded once before an agent's first row, and AgentsRemoved before its slot is used again. "
    "A reset of everything adds every agent anew."
)

# Words in the server's error; the check, or None for the one that is running; and the fix.
_KNOWN = (
    ("the tick has number", "ticks", _NUMBER_TICKS),
    ("not the answer to a command", "ticks", _NUMBER_TICKS),
    ("elapsed is", "ticks", "Set elapsed to the simulated seconds since the previous tick."),
    ("allows no action", "masks", "Always allow a choice, such as doing nothing. In a mask, true means allowed."),
    ("its episode has ended", "endings", "After an agent's final row, send none for it until it is reset."),
    ("has no final row", "endings", "When an arena ends, send its row and then a final row for each live member."),
    ("asked to truncate", "truncation", "End each arena in Step.truncate in that very tick, as truncated."),
    ("reset of other agents", None, "Answer a partial reset with rows for its targets only, and let no time pass."),
    ("must have no events", None, "Answer it with an empty tick. Keep events for the next step or reset."),
    ("was not added", None, _ADD_AGENTS),
    ("is there already", None, _ADD_AGENTS),
)


def diagnose(error: BridgeError) -> tuple[str | None, Result]:
    """The check that fails, or None for the one that is running, and its result."""
    check, fix = _cause(error)
    return check, failed(str(error), fix)


def _cause(error: BridgeError) -> tuple[str | None, str]:
    match error:
        case FlawError():
            return error.check, error.fix
        case InvalidValueError():
            return "values", "Set every reward in every step, and look for a division by zero or unstable physics."
        case SimulatorError():
            return None, "Mend the error that the simulator reported. The command was a valid one."
        case SimulatorTimeoutError():
            return None, "Answer every command with a tick, even an empty one; or raise --step-timeout."
        case LinkClosedError():
            return None, "Look in the simulator's output for why it stopped. The command was a valid one."
    for words, check, fix in _KNOWN:
        if words in str(error):
            return check, fix
    return "spaces", "Make every batch agree with Hello: a column for each leaf, with its key, dtype and shape."
