"""Says which check an error belongs to, and what to fix.

A fault such as a NaN can show up during any check, and should be reported once, under its own name.
"""

from bridge.conformance.report import Result, failed
from bridge.errors import BridgeError, ProtocolError, Rule, SimulatorError, SimulatorTimeoutError
from bridge.transport.link import LinkClosedError


class FlawError(BridgeError):
    """The simulator broke a rule. It fails the check that is named, or else the one that is running."""

    def __init__(self, problem: str, fix: str, check: str | None = None) -> None:
        super().__init__(problem)
        self.fix = fix
        self.check = check


# For each rule: the check, or None for the one that is running, and the fix.
_BY_RULE: dict[Rule, tuple[str | None, str]] = {
    Rule.FORMAT: (
        "spaces",
        "Make every batch agree with Hello: a column for each leaf, with its key, dtype and shape.",
    ),
    Rule.TICK_NUMBERS: (
        "ticks",
        "Answer each command with exactly one tick. Number ticks from 1, and copy the command's number.",
    ),
    Rule.ELAPSED: ("ticks", "Set elapsed to the simulated seconds since the previous tick."),
    Rule.NO_EVENTS: (None, "Answer it with an empty tick. Keep events for the next step or reset."),
    Rule.PRESENCE: (
        None,
        "Send AgentsAdded once before an agent's first row, and AgentsRemoved before its slot is used again. "
        "A reset of everything adds every agent anew.",
    ),
    Rule.RESET_EVENT: (
        None,
        "Send AgentsReset or ArenasReset for each target, in the same tick and before its first row.",
    ),
    Rule.PARTIAL_RESET: (None, "Answer a partial reset with rows for its targets only, and let no time pass."),
    Rule.NO_ROW_AFTER_ENDING: ("endings", "After an agent's final row, send none for it until it is reset."),
    Rule.ARENA_ENDING: ("endings", "When an arena ends, send its row and then a final row for each live member."),
    Rule.TRUNCATION: ("truncation", "End each arena in Step.truncate in that very tick, as truncated."),
    Rule.MASK_ALLOWS_ACTION: ("masks", "Always allow a choice, such as doing nothing. In a mask, true means allowed."),
    Rule.VALID_VALUES: (
        "values",
        "Set every reward in every step, and look for a division by zero or unstable physics.",
    ),
    Rule.LIMITS: ("spaces", "Send less, or raise the limit on the server."),
}


def diagnose(error: BridgeError) -> tuple[str | None, Result]:
    """The check that fails, or None for the one that is running, and its result."""
    check, fix = _cause(error)
    return check, failed(str(error), fix)


def _cause(error: BridgeError) -> tuple[str | None, str]:
    match error:
        case FlawError():
            return error.check, error.fix
        case ProtocolError():
            return _BY_RULE[error.rule]
        case SimulatorError():
            return None, "Mend the error that the simulator reported. The command was a valid one."
        case SimulatorTimeoutError():
            return None, "Answer every command with a tick, even an empty one; or raise --step-timeout."
        case LinkClosedError():
            return None, "Look in the simulator's output for why it stopped. The command was a valid one."
    return _BY_RULE[Rule.FORMAT]
