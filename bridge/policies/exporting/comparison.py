"""Compares an exported policy with its original, on observations drawn around those that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.policies.actor import Policy
from bridge.policies.network import Action, ChoicesAction, ChoicesInput, Input, NumbersAction, key_path
from bridge.protocol.tensors import Array

SAMPLES = 64


@dataclass(frozen=True)
class Agreement:
    largest_difference: float
    """In any element of any action."""
    is_sound: bool
    """False if rounding cannot explain the differences."""


def compare(original: Policy, exported: Policy, inputs: Sequence[Input], action: Action) -> Agreement:
    random = np.random.default_rng(0)
    observations = _nest({one.key: _draw(one, random) for one in inputs})
    masks = [_draw_masks(action, random)] if isinstance(action, ChoicesAction) and action.masked else []
    wanted, found = (np.reshape(one(observations, *masks), (SAMPLES, -1)) for one in (original, exported))
    differences = np.abs(wanted.astype(np.float64) - found)
    if isinstance(action, NumbersAction):
        is_sound = differences.max() <= 1e-3 * max(1.0, np.abs(wanted).max())
    else:
        # Rounding may tip a choice between two outputs that all but tie.
        is_sound = np.count_nonzero(differences) <= differences.size / 32
    return Agreement(float(differences.max()), bool(is_sound))


def _draw(one: Input, random: np.random.Generator) -> Array:
    if isinstance(one, ChoicesInput):
        rows = one.starts + random.integers(one.sizes, size=(SAMPLES, len(one.sizes)))
    elif one.dtype.kind == "f":
        rows = one.mean + np.nan_to_num(one.std, posinf=1) * random.standard_normal((SAMPLES, one.width))
    else:
        rows = random.integers(256 if one.dtype == np.uint8 else 2, size=(SAMPLES, one.width))
    drawn: Array = rows.astype(one.dtype).reshape(SAMPLES, *one.shape)
    return drawn


def _draw_masks(action: ChoicesAction, random: np.random.Generator) -> Array:
    masks = random.integers(2, size=(SAMPLES, action.width), dtype=np.int8)
    sure = action.sizes.cumsum() - 1 - random.integers(action.sizes, size=(SAMPLES, len(action.sizes)))
    np.put_along_axis(masks, sure, 1, axis=1)
    return masks


def _nest(leaves: dict[str, Array]) -> Any:
    root: dict[str, Any] = {}
    for key, column in leaves.items():
        *parents, name = ["", *key_path(key)]
        level = root
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = column
    return root[""]
