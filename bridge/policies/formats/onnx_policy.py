"""Policies in ONNX files: ours, and those that Stable-Baselines3's manual and Godot RL Agents export."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.policies.actor import Policy, misfit
from bridge.policies.formats import onnx_names as names
from bridge.policies.formats.onnx_actions import is_from_godot_rl, is_from_sb3, main_output, reading_for
from bridge.policies.formats.onnx_model import OnnxModel, Tensor
from bridge.policies.keys import leaves_of, nest, with_text_keys
from bridge.policies.mismatch import OneWarning, missing_masks, warn_of_other_bounds
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

_NAME = "the ONNX model"


@dataclass(frozen=True)
class _Source:
    """Where an input comes from: the position of a leaf in the observation."""

    leaf: int
    moves_channels_first: bool

    def take(self, columns: Sequence[Any]) -> Any:
        """The input's values, from an array for each leaf."""
        return np.moveaxis(columns[self.leaf], 3, 1) if self.moves_channels_first else columns[self.leaf]


class OnnxPolicy:
    """A model whose inputs and outputs each have a row for every agent. docs/reference/policies.md names them."""

    def __init__(self, contents: bytes) -> None:
        model = OnnxModel(contents)
        self._model = model
        version = int(model.metadata.get(names.VERSION_FIELD, 0))
        if version > names.VERSION:
            raise UsageError(
                f"it has format version {version}, and this envbridge reads up to {names.VERSION}; upgrade"
            )
        self._states = _state_names(model)
        extras = {names.MASK, names.EPISODE_START, *self._states}
        self._seen = [tensor for name, tensor in model.inputs.items() if name not in extras]
        self._done = [tensor for name, tensor in model.outputs.items() if name not in self._states.values()]
        if not (self._seen or self._states) or not self._done:
            raise UsageError("it has no input for the observation, or no output for the action")
        self._bounds = json.loads(model.metadata.get(names.BOUNDS_FIELD, "{}"))
        self._missing_masks = missing_masks(_NAME)
        self._is_unscaled = is_from_sb3(model) and model.last_operator(self._done[0].name) == "Tanh"
        self._unscaled = OneWarning(
            "This Stable-Baselines3 actor gives actions in [-1, 1]. Only its bind(behavior) knows the bounds to scale "
            "them to."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model.contents,)

    def __call__(self, observations: Any, masks: Any = None) -> Any:
        """The model's own output for a batch. Recurrent state, and whatever depends on the spaces, needs `bind`."""
        # Godot RL's models pass their state through untouched.
        if self._states and not is_from_godot_rl(self._model):
            raise UsageError("a recurrent model needs more than observations: call its bind(behavior)")
        if self._is_unscaled:
            self._unscaled.give()
        leaves = leaves_of(observations)
        feed = {}
        for tensor in self._seen:
            key = self._key_for(tensor, list(leaves))
            if key is None:
                raise UsageError(f"{_NAME} has the input {tensor.name!r}, which these observations lack")
            feed[tensor.name] = leaves[key]
        feed.update(self._extras(len(next(iter(leaves.values()))), masks, None))
        parts = [tensor.name for tensor in self._done if tensor.name.startswith(f"{names.ACTION}/")]
        if not parts:
            return self._model.run(feed, [(main_output(self._done) or self._done[0]).name])[0]
        keys = [name.removeprefix(names.ACTION) for name in parts]
        return nest(dict(zip(keys, self._model.run(feed, parts), strict=True)))

    def bind(self, behavior: BehaviorSpec) -> Policy:
        """This policy, if the behavior's spaces fit it. The observation may have leaves that it does not read."""
        sources = {tensor.name: self._source(tensor, behavior) for tensor in self._seen}
        reading = reading_for(self._model, self._done, behavior)
        self._check_actions(behavior)
        count = len(reading.outputs)

        def act(observations: Any, masks: Any, episode_starts: Array, state: tuple[Array, ...] | None) -> Any:
            columns = behavior.observations.split(observations, "the observation")
            masks = with_text_keys(behavior.actions, masks, "the mask")
            feed = {name: source.take(columns) for name, source in sources.items()}
            feed.update(self._extras(len(episode_starts), masks, state, behavior))
            feed[names.EPISODE_START] = episode_starts
            results = self._model.run(feed, [*reading.outputs, *self._states.values()])
            return behavior.actions.nest(reading.columns(results[:count], masks)), tuple(results[count:]) or None

        return act

    def _key_for(self, tensor: Tensor, keys: Sequence[str]) -> str | None:
        """The key of the leaf that an input reads. Godot RL names an input as the Dict does."""
        if len(keys) == len(self._seen) == 1:
            return keys[0]
        return next((key for key in keys if tensor.name in (names.OBSERVATION + key, key[1:])), None)

    def _source(self, tensor: Tensor, behavior: BehaviorSpec) -> _Source:
        leaves = behavior.observations.leaves
        keys = [leaf.key for leaf in leaves]
        key = self._key_for(tensor, keys)
        if key is not None:
            index = keys.index(key)
            if tensor.fits(leaves[index].shape):
                return _Source(index, moves_channels_first=False)
            if names.VERSION_FIELD not in self._model.metadata and _fits_channels_first(tensor, leaves[index]):
                return _Source(index, moves_channels_first=True)
        has = ", ".join(f"{one.name!r} of shape {tuple(one.shape[1:])}" for one in self._seen)
        needs = ", ".join(f"{names.OBSERVATION + leaf.key!r} of shape {leaf.shape}" for leaf in leaves)
        raise misfit(_NAME, behavior, f"has {has}", f"has {needs}")

    def _check_actions(self, behavior: BehaviorSpec) -> None:
        choices = sum(leaf.mask_size for leaf in behavior.actions.maskable)
        mask = self._model.inputs.get(names.MASK)
        if mask is not None and not mask.fits((choices,)):
            raise misfit(_NAME, behavior, f"takes masks of shape {mask.shape}", f"has {choices} choices")
        for leaf in behavior.actions.leaves:
            if leaf.key in self._bounds and leaf.choices is None and not leaf.is_binary:
                warn_of_other_bounds(_NAME, self._bounds[leaf.key], leaf)

    def _extras(
        self, rows: int, masks: Any, state: tuple[Array, ...] | None, behavior: BehaviorSpec | None = None
    ) -> dict[str, Array]:
        """The inputs for the state and the masks."""
        zeros = [np.zeros((rows, *self._model.inputs[name].shape[1:])) for name in self._states]
        feed = dict(zip(self._states, state or zeros, strict=True))
        if names.MASK not in self._model.inputs:
            return feed
        if masks is not None:
            return {**feed, names.MASK: self._flat_masks(masks)}
        self._missing_masks.give()
        if behavior is None:
            choices = self._model.inputs[names.MASK].shape[1]
        else:
            choices = sum(leaf.mask_size for leaf in behavior.actions.maskable)
        return {**feed, names.MASK: np.ones((rows, choices), np.int8)}

    def _flat_masks(self, masks: Any) -> Array:
        by_output = {names.ACTION + key: mask for key, mask in leaves_of(masks).items() if mask is not None}
        order = list(by_output)
        if len(order) > 1 and names.VERSION_FIELD in self._model.metadata:
            # Equal Dict spaces may list their keys in different orders, and an export keeps its own.
            order = [name for name in self._model.outputs if name in by_output]
        return np.concatenate([by_output[name] for name in order], axis=1)


def _state_names(model: OnnxModel) -> Mapping[str, str]:
    """For each input that holds recurrent state, the output that holds the next."""
    inputs = [name for name in model.inputs if name.startswith(names.STATE_IN)]
    states = {name: name.replace(names.STATE_IN, names.STATE_OUT, 1) for name in inputs}
    for name, output in states.items():
        if output not in model.outputs or not all(type(size) is int for size in model.inputs[name].shape[1:]):
            raise UsageError(f"the input {name!r} needs a fixed shape after its rows, and an output {output!r}")
    return states


def _fits_channels_first(tensor: Tensor, leaf: Leaf) -> bool:
    """Stable-Baselines3 moves an image's channels to the front before the part that is exported."""
    return leaf.dtype == np.uint8 and len(leaf.shape) == 3 and tensor.fits((leaf.shape[2], *leaf.shape[:2]))
