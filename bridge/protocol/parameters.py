"""Settings that a simulator declares and a server changes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bridge.errors import UsageError

ParameterValue: TypeAlias = bool | int | float | str

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    """A setting that the trainer can change while the simulator runs.

    Args:
        default: The value until it is changed. Its type (bool, int, float or str) is the parameter's.
        low: The least value allowed, for a number.
        high: The greatest value allowed, for a number.
        choices: If there are any, the only values allowed.
        description: A line for people.
        may_fail: An allowed value may still not work, so `envbridge check` tries none.
    """

    default: ParameterValue
    low: float | None = None
    high: float | None = None
    choices: Sequence[ParameterValue] = ()
    description: str = ""
    may_fail: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(self.choices))
        if any(type(value) not in _TYPE_NAMES for value in (self.default, *self.choices)):
            raise UsageError("a parameter's default and choices must be bool, int, float or str")
        if isinstance(self.default, str) and (self.low, self.high) != (None, None):
            raise UsageError("a text parameter cannot have a low or high bound")
        self.check(self.default, "a parameter's default")

    def check(self, value: Any, field: str) -> ParameterValue:
        """The value in this parameter's type, or an error that says what is allowed."""
        kind: Any = type(self.default)
        value = value.item() if isinstance(value, np.generic) else value
        if kind is float and type(value) is int and abs(value) < 2**63:
            value = float(value)
        elif kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not kind or (kind is float and not math.isfinite(value)):
            raise UsageError(f"{field} must be {_TYPE_NAMES[kind]}, not {value!r}")
        if self.low is not None and not value >= self.low:
            raise UsageError(f"{field} must be at least {self.low:g}, not {value!r}")
        if self.high is not None and not value <= self.high:
            raise UsageError(f"{field} must be at most {self.high:g}, not {value!r}")
        if self.choices and value not in self.choices:
            raise UsageError(f"{field} must be one of {list(self.choices)}, not {value!r}")
        checked: ParameterValue = value
        return checked


def check_parameters(declared: Mapping[str, Parameter], values: Mapping[str, Any]) -> dict[str, ParameterValue]:
    """The values, each in its parameter's type, or an error that names the one at fault."""
    for name in values:
        if name not in declared:
            raise UsageError(f"there is no parameter {name!r}; the simulator has {list(declared) or 'none'}")
    return {name: declared[name].check(value, f"the parameter {name!r}") for name, value in values.items()}


def default_parameters(declared: Mapping[str, Parameter]) -> dict[str, ParameterValue]:
    """Each parameter's default, by name."""
    return {name: parameter.default for name, parameter in declared.items()}
