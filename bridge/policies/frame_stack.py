"""Shows a policy its latest few observations at once, as Stable-Baselines3's VecFrameStack does."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.actor import Policy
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
        """A recurrent policy whose state is the stack of each leaf, followed by the inner policy's own state."""
        layout = behavior.observations
        stacked = replace(behavior, observation_space=_stacked_space(behavior.observation_space, self.count))
        inner = self.policy.bind(stacked) if hasattr(self.policy, "bind") else self.policy
        wanted = inspect.signature(inner).parameters
        axes = [_stacking_axis(leaf.space) for leaf in layout.leaves]
        own_state_is_tuple = False

        def act(observations: Any, masks: Any, episode_starts: Array, seeds: Array, state: Any) -> Any:
            nonlocal own_state_is_tuple
            if self.prepare is not None:
                observations = self.prepare(observations)
            frames = layout.split(observations, "the observation")
            earlier = [None] * len(axes) if state is None else state[: len(axes)]
            stacks = [self._push(*parts) for parts in zip(earlier, frames, axes, strict=True)]
            offered = {"masks": masks, "episode_starts": episode_starts, "seeds": seeds}
            extras = {name: value for name, value in offered.items() if name in wanted}
            if "state" not in wanted:
                return inner(layout.nest(stacks), **extras), tuple(stacks)
            own = () if state is None else state[len(axes) :]
            recalled = (own if own_state_is_tuple else own[0]) if own else None
            actions, following = inner(layout.nest(stacks), state=recalled, **extras)
            own_state_is_tuple = isinstance(following, tuple)
            if following is None:
                return actions, tuple(stacks)
            return actions, (*stacks, *following) if own_state_is_tuple else (*stacks, following)

        return act

    def _push(self, stack: Array | None, frame: Array, axis: int) -> Array:
        """A batch of stacks without their oldest frames, and with these."""
        if stack is None:
            stack = np.concatenate([np.zeros_like(frame)] * self.count, axis + 1)
        _, kept = np.split(stack, [frame.shape[axis + 1]], axis + 1)
        return np.concatenate([kept, frame], axis + 1)


def _stacked_space(space: Space, count: int) -> Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, _stacked_space(part, count)) for name, part in space.spaces.items()])
    if not (isinstance(space, spaces.Box) and space.shape):
        raise UsageError(f"only a Box with at least one axis, or a Dict of them, can be stacked, not {space!r:.300}")
    low, high = (np.concatenate([bound] * count, _stacking_axis(space)) for bound in (space.low, space.high))
    return spaces.Box(low, high, dtype=space.dtype.type)  # type: ignore[union-attr]


def _stacking_axis(space: Any) -> int:
    """The last axis, or the first of an image whose first is its shortest, which is then taken for its channels."""
    is_image = (
        len(space.shape) == 3 and space.dtype == np.uint8 and (space.low == 0).all() and (space.high == 255).all()
    )
    return 0 if is_image and np.argmin(space.shape) == 0 else len(space.shape) - 1
