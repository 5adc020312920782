"""How long the server waits."""

from dataclasses import dataclass, fields

from bridge.errors import UsageError
from bridge.protocol.commands import Command, Render, Step
from bridge.protocol.spec import SimulatorSpec


@dataclass(frozen=True)
class Timeouts:
    """In seconds. None waits for ever."""

    connect: float | None
    hello: float | None
    reset: float | None
    step: float | None
    close: float | None

    def __post_init__(self) -> None:
        for field in fields(self):
            seconds = getattr(self, field.name)
            if seconds is not None and not seconds > 0:
                raise UsageError(f"{field.name}_timeout must be above 0, or None for no deadline, not {seconds}")

    def for_command(self, command: Command | None, spec: SimulatorSpec) -> float | None:
        """The deadline for a command's tick. None stands for a command that is no longer known."""
        if type(command) is not Step:
            return self.step if type(command) is Render else self.reset
        if spec.action_timeout is None or self.step is None:
            return self.step
        # A robot may need a person to stand it up, so there a step that resets has a reset's deadline.
        return self.reset if command.reset or command.restart else self.step
