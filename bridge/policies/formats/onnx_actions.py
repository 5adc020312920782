"""Makes a behavior's actions of the outputs of an ONNX model, as the tool that exported it would."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from bridge.errors import UsageError
from bridge.policies.actions import Action, ChoicesAction, NumbersAction, actions_for, decode
from bridge.policies.actor import misfit
from bridge.policies.formats import onnx_names as names
from bridge.policies.formats.onnx_model import OnnxModel, Tensor
from bridge.policies.mismatch import bounds_of
from bridge.protocol.layout import Leaf
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array

log = logging.getLogger("bridge")

_SB3_WEIGHTS = re.compile(r"(^|\.)(action_net|latent_pi\.\d+|mu\.\d+)\.(weight|bias)$")
_USUAL_NAMES = (names.ACTION, "actions", "output")


@dataclass(frozen=True)
class Reading:
    """Which outputs to ask the model for, and how those and the masks become an array for each leaf of the action."""

    outputs: Sequence[str]
    columns: Callable[[list[Array], Any], list[Array]] = lambda results, masks: results


def is_from_sb3(model: OnnxModel) -> bool:
    """Whether torch exported the model straight from one of Stable-Baselines3's policies."""
    return names.VERSION_FIELD not in model.metadata and any(map(_SB3_WEIGHTS.search, model.weight_names()))


def is_from_godot_rl(model: OnnxModel) -> bool:
    """Whether the model has the names that Godot RL Agents' plugin needs."""
    return "state_ins" in model.inputs and "output" in model.outputs


def main_output(outputs: Sequence[Tensor]) -> Tensor | None:
    """The output that holds the whole action, if one clearly does."""
    for name in _USUAL_NAMES:
        for output in outputs:
            if output.name == name:
                return output
    first, *others = outputs
    if others and any(output.name.startswith(f"{names.ACTION}/") for output in outputs):
        return None
    # Stable-Baselines3's policies return the action, and then its value and log-probability.
    return first if all(other.fits(()) or other.fits((1,)) for other in others) else None


def reading_for(model: OnnxModel, outputs: Sequence[Tensor], behavior: BehaviorSpec) -> Reading:
    """How to read these outputs, which are all but the model's state. A UsageError if they don't fit."""
    leaves = behavior.actions.leaves
    by_name = {output.name: output for output in outputs}
    named = [by_name.get(names.ACTION + leaf.key) for leaf in leaves]
    main = main_output(outputs)
    if main is not None and len(leaves) == 1 and _holds(main, leaves[0]):
        return _one_leaf(model, main, leaves[0])
    if all(output is not None and _holds(output, leaf) for output, leaf in zip(named, leaves, strict=True)):
        return Reading([names.ACTION + leaf.key for leaf in leaves])
    # An export of ours gives finished actions, so floats of the right width are another policy's and not scores.
    may_be_scores = names.VERSION_FIELD not in model.metadata and not behavior.actions.has_objects
    if may_be_scores and main is not None and main.dtype.kind == "f":
        reading = _side_by_side(model, main, behavior)
        if reading is not None:
            return reading
    has = ", ".join(f"{one.name!r} as {one.declared_type} of shape {tuple(one.shape[1:])}" for one in outputs)
    needs = ", ".join(f"{names.ACTION + leaf.key!r} of shape {leaf.shape} in {leaf.space!r:.200}" for leaf in leaves)
    raise misfit("the ONNX model", behavior, f"gives {has}", f"takes {needs}")


def _holds(output: Tensor, leaf: Leaf) -> bool:
    return output.fits(leaf.shape) and (leaf.choices is None or output.dtype.kind != "f")


def _one_leaf(model: OnnxModel, output: Tensor, leaf: Leaf) -> Reading:
    if names.VERSION_FIELD in model.metadata or not isinstance(leaf.space, spaces.Box | spaces.MultiBinary):
        return Reading([output.name])
    is_known = is_from_sb3(model) or is_from_godot_rl(model)
    if leaf.is_binary:
        # Their outputs are logits, or else 0 and 1.
        return Reading([output.name], lambda results, masks: [results[0] > 0]) if is_known else Reading([output.name])
    low, high = (bound.reshape(leaf.shape) for bound in bounds_of(leaf))
    if model.last_operator(output.name) == "Tanh" and ((low != -1).any() or (high != 1).any()):
        if is_from_sb3(model) and np.isfinite(high - low).all():
            return Reading([output.name], lambda results, masks: [low + 0.5 * (results[0] + 1) * (high - low)])
        log.warning(
            "The ONNX model's actions end in a tanh, so they lie in [-1, 1], but the simulator takes %.300r. They are "
            "not rescaled. If it is a SAC or TD3 actor, export it with its scaling, as `envbridge export` does.",
            leaf.space,
        )
    if is_known:
        return Reading([output.name], lambda results, masks: [results[0].clip(low, high)])
    return Reading([output.name])


def _side_by_side(model: OnnxModel, output: Tensor, behavior: BehaviorSpec) -> Reading | None:
    """One row of floats for all the leaves, in their order. Its width tells in which form."""
    blanks = actions_for(behavior.actions, masked=False)
    actions = [_bounded(action, leaf) for action, leaf in zip(blanks, behavior.actions.leaves, strict=True)]
    forms: list[Callable[[Action], tuple[int, Array]]] = []
    if is_from_godot_rl(model):
        forms = [_logits_and_means, _with_log_deviations, _signs_for_pairs]
    elif len(actions) == 1 and isinstance(actions[0], ChoicesAction):
        forms = [_logits_and_means]
    for form in forms:
        width, picks = _picks(actions, form)
        if output.fits((width,)):
            return Reading([output.name], _decoder(actions, width, picks))
    return None


def _decoder(actions: Sequence[Action], width: int, picks: Array) -> Callable[[list[Array], Any], list[Array]]:
    def columns(results: list[Array], masks: Any) -> list[Array]:
        # A model may leave its width open, so that it is known only now.
        if results[0].shape[1:] != (width,):
            raise UsageError(f"the ONNX model gave rows of shape {results[0].shape[1:]}, but the action needs {width}")
        return decode(actions, np.where(picks == _ZERO, 0, results[0][:, picks]), masks)

    return columns


def _bounded(action: Action, leaf: Leaf) -> Action:
    return replace(action, bounds=bounds_of(leaf)) if isinstance(action, NumbersAction) else action


# A form says how many of the model's outputs an action takes up, and which of them is each of the outputs
# that a Network would give for it.
_ZERO = -1
"""Stands for an output that is always 0."""


def _picks(actions: Sequence[Action], form: Callable[[Action], tuple[int, Array]]) -> tuple[int, Array]:
    parts = []
    start = 0
    for action in actions:
        width, picks = form(action)
        parts.append(np.where(picks == _ZERO, _ZERO, picks + start))
        start += width
    return start, np.concatenate(parts)


def _logits_and_means(action: Action) -> tuple[int, Array]:
    return action.width, np.arange(action.width)


def _with_log_deviations(action: Action) -> tuple[int, Array]:
    """RLlib's form: a Box's means are followed by as many log deviations."""
    return (2 if isinstance(action, NumbersAction) else 1) * action.width, np.arange(action.width)


def _signs_for_pairs(action: Action) -> tuple[int, Array]:
    """Godot RL's form for learners that have only Box actions: of two choices, a positive number is the second."""
    if not (isinstance(action, ChoicesAction) and (action.sizes == 2).all()):
        return _logits_and_means(action)
    count = len(action.sizes)
    return count, np.column_stack([np.full(count, _ZERO), np.arange(count)]).ravel()
