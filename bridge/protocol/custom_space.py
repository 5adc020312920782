"""What the server knows of a space whose class only the simulator has."""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import gymnasium

from bridge.errors import UsageError

_EXAMPLES = 32


class CustomSpace(gymnasium.Space[Any]):
    """Stands in for a simulator's own subclass of `gymnasium.Space`, such as MiniGrid's mission.

    Args:
        name: The name of the simulator's class. Two custom spaces are equal if their names are.
        is_text: Every value is a text.
        examples: Values that the real space sampled. `sample` draws from these.
    """

    def __init__(self, name: str, *, is_text: bool = False, examples: Sequence[Any] = ()) -> None:
        super().__init__(dtype=str if is_text else None)
        self.name = name
        self.is_text = is_text
        self.examples = tuple(examples)

    @classmethod
    def describing(cls, space: gymnasium.Space[Any]) -> "CustomSpace":
        """The stand-in for a real space."""
        if isinstance(space, CustomSpace):
            return space
        examples = []
        # Many custom spaces cannot be sampled, and each says so with an error of its own.
        with contextlib.suppress(Exception):
            # A copy, so that the real space's random numbers stay as they are.
            sampled = copy.deepcopy(space)
            sampled.seed(0)
            examples = [sampled.sample() for _ in range(_EXAMPLES)]
        return cls(type(space).__name__, is_text=holds_text(space), examples=examples)

    @property
    def is_np_flattenable(self) -> bool:
        """False, since its values have no fixed shape."""
        return False

    def contains(self, x: Any) -> bool:
        """Only the simulator could say more than whether a value is text."""
        return isinstance(x, str) or not self.is_text

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """One of the examples that the simulator sent."""
        if not self.examples:
            raise UsageError(f"the simulator's own space {self.name!r} gave no samples, so none can be drawn from it")
        return copy.deepcopy(self.examples[self.np_random.integers(len(self.examples))])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomSpace) and (self.name, self.is_text) == (other.name, other.is_text)

    def __repr__(self) -> str:
        return f"CustomSpace({self.name!r})"


def holds_text(space: gymnasium.Space[Any]) -> bool:
    """Whether a space says that its values are strings."""
    dtype = getattr(space, "dtype", None)
    return dtype is not None and dtype.kind == "U"
