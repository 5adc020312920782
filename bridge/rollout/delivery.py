"""Guards the way from a fleet to a learner, on which Ctrl-C could drop a reward or an ending."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


def delivers(method: _Method) -> _Method:
    """For the `reset` and `step` of whatever has a `fleet`: if the call stops halfway, only a reset can follow.

    A `with` block would not do. Ctrl-C can come while it is being left, when the result is made but not returned.
    """

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return method(self, *arguments, **options)
        except BaseException as error:
            self.fleet.note_failure(error)
            raise

    return cast(_Method, guarded)
