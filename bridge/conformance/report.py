"""What the checks found, for people and for programs."""

import enum
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from bridge.errors import printable

FORMAT_VERSION = 1
_INDENT = " " * 22


class Status(str, enum.Enum):
    """How a check came out."""

    PASS = "pass"
    WARN = "warn"
    """The protocol allows it, but it is usually a bug."""
    FAIL = "fail"
    SKIP = "skip"


@dataclass(frozen=True)
class Result:
    """One check's outcome: what was seen and, for a failure or a warning, what to fix."""

    status: Status
    message: str
    fix: str = ""


def passed(message: str) -> Result:
    """The rule was kept."""
    return Result(Status.PASS, message)


def warned(message: str, fix: str) -> Result:
    """The protocol allows what was seen, but it is usually a bug."""
    return Result(Status.WARN, message, fix)


def failed(message: str, fix: str) -> Result:
    """The rule was broken."""
    return Result(Status.FAIL, message, fix)


def skipped(message: str) -> Result:
    """The check did not run, for this reason."""
    return Result(Status.SKIP, message)


@dataclass(frozen=True)
class Speed:
    """From sending a step until its tick is decoded, so the checks' own work is left out."""

    steps_per_second: float
    agent_steps_per_second: float
    times_real_time: float | None
    """Simulated seconds for each real one. None if the simulator reports no time."""


@dataclass
class Report:
    """The result of each check by its name, and the simulator's name, lane and speed where they are known."""

    results: dict[str, Result] = field(default_factory=dict)
    simulator: str | None = None
    lane: str | None = None
    speed: Speed | None = None
    limitations: list[str] = field(default_factory=list)
    """What the simulator says that it cannot do, in sentences."""

    @property
    def passed(self) -> bool:
        """Whether no check failed. Warnings don't count."""
        return not self.names(Status.FAIL)

    def names(self, status: Status | str) -> list[str]:
        """The checks that came out this way."""
        return [name for name, result in self.results.items() if result.status == status]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it."""
        return {
            "format_version": FORMAT_VERSION,
            "passed": self.passed,
            "simulator": self.simulator,
            "lane": self.lane,
            "speed": None if self.speed is None else asdict(self.speed),
            "limitations": self.limitations,
            "checks": [
                {"name": name, **asdict(result), "status": result.status.value} for name, result in self.results.items()
            ],
        }

    def __str__(self) -> str:
        return "\n".join(printable(line, lines=True) for line in self._lines())

    def _lines(self) -> Iterator[str]:
        for name, result in self.results.items():
            text = f"{result.message}\nFix: {result.fix}" if result.fix else result.message
            yield f"{result.status.name}  {name:<16}{textwrap.indent(text, _INDENT).lstrip()}"
        for limitation in self.limitations:
            yield f"NOTE  {limitation}"
        counts = [len(self.names(status)) for status in Status]
        yield "\n{} passed, {} warned, {} failed, {} skipped.".format(*counts)
