"""Copies of environments, which libraries make with `pickle` or `deepcopy` in order to have several."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet

_Self = TypeVar("_Self", bound="CopiedByArguments")


class CopiedByArguments:
    """A copy is a new environment with the same arguments, so it has simulators of its own and needs a reset.

    It also has the parameters that `set_parameters` has given to all the simulators.
    """

    fleet: Fleet
    _arguments: tuple[Any, ...]
    _options: dict[str, Any]

    def __new__(cls: type[_Self], *arguments: Any, **options: Any) -> _Self:
        # Here and not in `__init__`, so that a subclass is copied with the arguments of its own constructor.
        env = super().__new__(cls)
        env._arguments = arguments
        env._options = options
        return env

    def __copy__(self: _Self) -> _Self:
        # A shallow copy stays what it is for any object: another handle on the same simulators.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        first, *others = self.fleet.simulators
        if first.command is None:
            raise UsageError(
                f"this {type(self).__name__} cannot be copied, because its simulator was started by hand. "
                "Give it launch=, so that each copy starts its own"
            )
        shared = {
            name: value
            for name, value in first.parameters.items()
            if all(other.parameters[name] == value for other in others)
        }
        return _made_again, (functools.partial(type(self), *self._arguments, **self._options), shared)


def _made_again(make: Callable[[], CopiedByArguments], parameters: dict[str, Any]) -> CopiedByArguments:
    env = make()
    if parameters:
        env.fleet.set_parameters(parameters)
    return env
