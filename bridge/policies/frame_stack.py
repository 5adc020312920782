"""Shows a policy its latest few observations at once, as Stable-Baselines3's VecFrameStack does."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.actor import Policy
from bridge.protocol.layout import Layout
from bridge.protocol.spaces import Space
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array


@dataclass(frozen=True)
class StackedFrames:
    """A policy that was trained on `count` observations, oldest first. Those before an episode's start are zeros."""

    policy: Policy
    count: int
    prepare: Callable[[Any], Any] | None = None
    """What was done to each batch of observations before it was stacked."""

    def __call__(self, observations: Any) -> Any:
        """Refuse, since earlier frames are kept for each agent."""
        raise UsageError("a policy with stacked frames needs more than observations: call its bind(behavior)")

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """The policy for a behavior, if it fits that behavior's observations once they are stacked."""
        stacked = replace(behavior, observation_space=_stacked_space(behavior.observation_space, self.count))
        inner = self.policy.bind(stacked) if hasattr(self.policy, "bind") else self.policy
        return _Stacker(self, inner, behavior.observations)


class _Stacker:
    """A recurrent policy whose state is the stack of each leaf, followed by the inner policy's own state."""

    def __init__(self, frames: StackedFrames, inner: Policy, layout: Layout) -> None:
        self._frames = frames
        self._inner = inner
        self._layout = layout
        # The first axis of a batch is its rows.
        self._axes = [1 + _stacking_axis(leaf.space) for leaf in layout.leaves]
        wanted = list(inspect.signature(inner).parameters)[1:]
        self._is_recurrent = "state" in wanted
        self._own_state_is_tuple = False
        # A policy is given what its signature names, so this one names whatever the inner one does.
        names = dict.fromkeys(["observations", "state", *wanted])
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        )

    def __call__(self, observations: Any, state: tuple[Array, ...] | None, **extras: Any) -> Any:
        count = len(self._axes)
        stacks = self._push(observations, None if state is None else state[:count])
        if not self._is_recurrent:
            return self._inner(self._layout.nest(stacks), **extras), tuple(stacks)
        own: Any = None
        if state is not None and len(state) > count:
            own = state[count:] if self._own_state_is_tuple else state[count]
        actions, own = self._inner(self._layout.nest(stacks), state=own, **extras)
        self._own_state_is_tuple = isinstance(own, tuple)
        if own is not None:
            stacks += own if self._own_state_is_tuple else [own]
        return actions, tuple(stacks)

    def _push(self, observations: Any, earlier: Sequence[Array] | None) -> list[Array]:
        """Each leaf's stacks, without their oldest frames and with these."""
        if self._frames.prepare is not None:
            observations = self._frames.prepare(observations)
        stacks = []
        for index, frame in enumerate(self._layout.split(observations, "the observation")):
            axis = self._axes[index]
            if earlier is None:
                kept = [np.zeros_like(frame)] * (self._frames.count - 1)
            else:
                kept = np.split(earlier[index], self._frames.count, axis)[1:]
            stacks.append(np.concatenate([*kept, frame], axis))
        return stacks


def _stacked_space(space: Space, count: int) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, _stacked_space(part, count)) for name, part in space.spaces.items()])
    if not (isinstance(space, spaces.Box) and space.shape):
        raise UsageError(f"only a Box with at least one axis, or a Dict of them, can be stacked, not {space!r:.300}")
    low, high = (np.concatenate([bound] * count, _stacking_axis(space)) for bound in (space.low, space.high))
    return spaces.Box(low, high, dtype=low.dtype.type)


def _stacking_axis(space: Any) -> int:
    """The last axis, or the first of an image whose first is its shortest, which is then taken for its channels."""
    is_image = (
        len(space.shape) == 3 and space.dtype == np.uint8 and (space.low == 0).all() and (space.high == 255).all()
    )
    return 0 if is_image and np.argmin(space.shape) == 0 else len(space.shape) - 1
