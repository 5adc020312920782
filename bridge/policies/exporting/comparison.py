"""Compares an exported policy with its original, on observations drawn around those that it was trained on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bridge.policies.actions import Action, ChoicesAction, NumbersAction
from bridge.policies.inputs import ChoicesInput, EntitiesInput, ImageInput, Input, NumbersInput
from bridge.policies.network import Network
from bridge.protocol.tensors import Array

SAMPLES = 64
REMEMBERED_STEPS = 8
"""A recurrent policy is run on this many batches in a row, since its first says nothing of its memory."""

Leaves: TypeAlias = Mapping[str, Array]
Step: TypeAlias = Callable[[Leaves, Leaves, Array | None], tuple[list[Array], Array | None]]
"""From observations and masks, by key, and a state, to an array for each action and the next state."""


@dataclass(frozen=True)
class Agreement:
    """How alike two policies acted."""

    largest_difference: float
    """In any element of any action."""
    is_sound: bool
    """False if rounding cannot explain the differences."""


def compare(original: Step, exported: Step, network: Network, tolerance: float) -> Agreement:
    """Run both on what the network's inputs and actions call for.

    `tolerance` is a fraction of the largest Box action, or of 1 if that is less.
    """
    random = np.random.default_rng(0)
    batches = [_draw_batch(network, random) for _ in range(1 if network.memory is None else REMEMBERED_STEPS)]
    columns = zip(network.actions, _play(original, batches), _play(exported, batches), strict=True)
    return worst([_agreement(action, wanted, found, tolerance) for action, wanted, found in columns])


def worst(agreements: list[Agreement]) -> Agreement:
    """Several agreements as one."""
    largest = np.max([one.largest_difference for one in agreements])
    return Agreement(float(largest), all(one.is_sound for one in agreements))


def _play(step: Step, batches: list[tuple[Leaves, Leaves]]) -> list[Array]:
    state = None
    results = []
    for observations, masks in batches:
        columns, state = step(observations, masks, state)
        results.append([np.reshape(column, (SAMPLES, -1)) for column in columns])
    return [np.concatenate(parts, dtype=np.float64) for parts in zip(*results, strict=True)]


def _agreement(action: Action, wanted: Array, found: Array, tolerance: float) -> Agreement:
    differences = np.abs(wanted - found)
    if isinstance(action, NumbersAction) and not action.whole:
        is_sound = differences.max() <= tolerance * max(1.0, np.abs(wanted).max())
    else:
        # Rounding may tip a choice between two outputs that all but tie.
        is_sound = np.count_nonzero(differences) <= differences.size / 32
    return Agreement(float(differences.max()), bool(is_sound))


def _draw_batch(network: Network, random: np.random.Generator) -> tuple[Leaves, Leaves]:
    observations: dict[str, Array] = {}
    for one in network.inputs:
        observations.update(_draw_leaves(one, random))
    choices = [action for action in network.actions if isinstance(action, ChoicesAction) and network.is_masked]
    return observations, {action.key: _draw_masks(action, random) for action in choices}


def _draw_leaves(one: Input, random: np.random.Generator) -> Leaves:
    if not isinstance(one, EntitiesInput):
        return {one.key: _draw(one, SAMPLES, random)}
    leaves = {one.length_key: random.integers(one.limit + 1, size=SAMPLES)}
    for item in one.inputs:
        items = _draw(item, SAMPLES * one.limit, random)
        leaves[one.items_key + item.key] = items.reshape(SAMPLES, one.limit, *item.shape)
    return leaves


def _draw(one: NumbersInput | ChoicesInput | ImageInput, count: int, random: np.random.Generator) -> Array:
    shape = (count, *one.shape)
    values: Array
    if isinstance(one, ChoicesInput):
        values = one.starts + random.integers(one.sizes, size=(count, len(one.sizes)))
    elif one.dtype.kind != "f":
        values = random.integers(256 if one.dtype == np.uint8 else 2, size=shape)
    elif isinstance(one, ImageInput):
        by_channel = (-1, 1, 1) if one.channels_first else (-1,)
        values = one.mean.reshape(by_channel) + one.std.reshape(by_channel) * random.standard_normal(shape)
    else:
        values = one.mean + one.std * random.standard_normal((count, one.width))
    drawn: Array = values.astype(one.dtype).reshape(shape)
    return drawn


def _draw_masks(action: ChoicesAction, random: np.random.Generator) -> Array:
    masks = random.integers(2, size=(SAMPLES, action.width), dtype=np.int8)
    # Every element needs a choice that is allowed.
    allowed = action.sizes.cumsum() - 1 - random.integers(action.sizes, size=(SAMPLES, len(action.sizes)))
    np.put_along_axis(masks, allowed, 1, axis=1)
    return masks
