"""How to make an environment again, so that its arguments can be parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.protocol.parameters import Parameter

_DESCRIPTION = "An argument. The environment is made again when it changes."


@dataclass(frozen=True)
class Recipe:
    """`make(arguments)` gives anything that `run` serves."""

    make: Callable[[Mapping[str, Any]], Any]
    arguments: Mapping[str, Any]

    def parameters(self) -> dict[str, Parameter]:
        """A parameter for each argument that is a flag, a number or a text."""
        return {
            name: Parameter(value, description=_DESCRIPTION, may_fail=True)
            for name, value in self.arguments.items()
            if _can_be_parameter(value)
        }


def _can_be_parameter(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    if type(value) is int:
        return abs(value) < 2**63
    return type(value) in (bool, str)
