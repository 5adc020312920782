"""A policy as plain arrays: inputs that make numbers of an observation, layers, and actions made of their outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actions import Action, ChoicesAction, NumbersAction, actions_for, decode, sampling_noise
from bridge.policies.actor import Policy, misfit
from bridge.policies.inputs import Input, all_fit, encode, offered_inputs, outlines
from bridge.policies.keys import nest, with_text_keys
from bridge.policies.layers import Gru, Layer
from bridge.policies.mismatch import OneWarning, missing_masks, warn_of_other_bounds
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

_NAME = "the network"


@dataclass(frozen=True)
class Network:
    """What a weights file holds. It runs in float64."""

    inputs: Sequence[Input]
    layers: Sequence[Layer | Gru]
    """At most one is a Gru."""
    actions: Sequence[Action]
    """One for each leaf of the action space. They share out the last layer's outputs, in order."""
    samples: bool = False
    """Draw each action from the policy's distribution, instead of taking the likeliest."""
    _missing_masks: OneWarning = field(default_factory=lambda: missing_masks(_NAME), repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.samples and any(isinstance(one, NumbersAction) and one.std is None for one in self.actions):
            raise UsageError("it cannot sample, because it has no deviations for its Box action")

    @property
    def memory(self) -> Gru | None:
        """The recurrent layer, if there is one."""
        return next((layer for layer in self.layers if isinstance(layer, Gru)), None)

    @property
    def is_masked(self) -> bool:
        """Whether it was trained with masks."""
        return any(isinstance(action, ChoicesAction) and action.masked for action in self.actions)

    def __call__(self, observations: Any, masks: Any = None) -> Any:
        """The actions for a batch, as nested dicts if they have several leaves."""
        if self.memory is not None or self.samples:
            raise UsageError("a policy that remembers or samples needs more than observations: call its bind(behavior)")
        columns, _ = self.act(observations, masks)
        return nest({action.key: column for action, column in zip(self.actions, columns, strict=True)})

    def outputs(self, observations: Any, state: Array | None = None) -> tuple[Array, Array | None]:
        """The last layer's outputs, and the memory's next state. A state of None is all zeros."""
        values = encode(self.inputs, observations)
        for layer in self.layers:
            if isinstance(layer, Gru):
                state = layer(values, np.zeros((len(values), layer.width)) if state is None else state)
                values = state
            else:
                values = layer(values)
        return values, state

    def act(
        self, observations: Any, masks: Any = None, state: Array | None = None, seeds: Array | None = None
    ) -> tuple[list[Array], Array | None]:
        """One array for each of `actions`, and the memory's next state. With seeds, the actions are sampled."""
        if masks is None and self.is_masked:
            self._missing_masks.give()
        outputs, state = self.outputs(observations, state)
        if seeds is not None:
            outputs = outputs + sampling_noise(self.actions, seeds)
        return decode(self.actions, outputs, masks), state

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy, if the behavior's spaces fit it. The observation may have leaves that it does not read."""
        network = self._fitted(behavior)
        keys = [action.key for action in self.actions]
        # Equal Dict spaces may list their keys in different orders.
        order = [keys.index(leaf.key) for leaf in behavior.actions.leaves]

        def sample(observations: Any, masks: Any, state: Array | None, seeds: Array | None) -> tuple[Any, Array | None]:
            observations = with_text_keys(behavior.observations, observations, "the observation")
            masks = with_text_keys(behavior.actions, masks, "the mask")
            columns, state = network.act(observations, masks, state, seeds)
            return behavior.actions.nest([columns[index] for index in order]), state

        def remember(observations: Any, masks: Any = None, state: Array | None = None) -> tuple[Any, Array | None]:
            return sample(observations, masks, state, None)

        def react(observations: Any, masks: Any = None) -> Any:
            return sample(observations, masks, None, None)[0]

        # A policy is given what it names, and seeds and state take time to prepare.
        if self.samples:
            return sample
        return react if self.memory is None else remember

    def _fitted(self, behavior: BehaviorSpec) -> "Network":
        """With the shapes of the behavior's actions, which may hold the same elements in another arrangement."""
        offered = offered_inputs(behavior.observations)
        own = {action.key: action.outline() for action in self.actions}
        wanted = {action.key: action.outline() for action in actions_for(behavior.actions, masked=False)}
        if own != wanted or not all_fit(self.inputs, offered):
            has = f"maps {outlines(self.inputs)!r:.400} to {own!r:.400}"
            needs = f"has the observations {outlines(offered)!r:.400} and the actions {wanted!r:.400}"
            raise misfit("the weights file", behavior, has, needs)
        leaves = {leaf.key: leaf for leaf in behavior.actions.leaves}
        for action in self.actions:
            if isinstance(action, NumbersAction) and action.bounds is not None:
                warn_of_other_bounds(_NAME, action.bounds, leaves[action.key])
        return replace(self, actions=[replace(action, shape=leaves[action.key].shape) for action in self.actions])
