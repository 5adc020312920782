"""Checks actions that are given by agents' names, so that an error can name the agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.actions import action_columns, apply_masks, check_actions
from bridge.protocol.tensors import Array
from bridge.rollout.named_agents import Life


def checked_batches(
    named: Mapping[str, Life], actions: Mapping[str, Any], *, refuse_masked: bool
) -> dict[str, tuple[Array, Any]]:
    """For each behavior, the slots that ask and a batch of their actions. Other agents' actions are not sent."""
    if not isinstance(actions, Mapping):
        raise InvalidActionError(f"actions must be a dict by agent name, not {actions!r:.200}; nothing was sent")
    asking: dict[str, list[Life]] = {}
    dead: dict[str, list[Life]] = {}
    for name, action in actions.items():
        life = named.get(name)
        if life is None:
            raise InvalidActionError(f"there is no agent {name!r} among {list(named)!r:.500}; nothing was sent")
        if life.asking:
            asking.setdefault(life.place.behavior.name, []).append(life)
        elif not life.alive and action is not None:
            dead.setdefault(life.place.behavior.name, []).append(life)
    # The dead are checked too, because a learner that ignores their masks has a fault.
    for group in dead.values():
        _checked(group, actions, refuse_masked)
    return {behavior: _checked(group, actions, refuse_masked) for behavior, group in asking.items()}


def _checked(group: Sequence[Life], actions: Mapping[str, Any], refuse_masked: bool) -> tuple[Array, Any]:
    def name(row: int) -> str:
        return f"the agent {group[row].name!r}"

    behavior = group[0].place.behavior
    columns = _stacked(group, [actions[life.name] for life in group])
    check_actions(behavior.actions, columns, name, any_float=True)
    if behavior.has_masks and refuse_masked:
        masks = [np.array(leaf) for leaf in zip(*(life.masks for life in group), strict=True)]
        apply_masks(behavior.actions, columns, masks, "error", name)
    return np.array([life.place.slot for life in group]), behavior.actions.nest(columns)


def _stacked(group: Sequence[Life], actions: Sequence[Any]) -> list[Array]:
    layout = group[0].place.behavior.actions
    try:
        return action_columns(layout, layout.stack(actions, "the action"))
    except UsageError:
        if len(group) == 1:
            raise InvalidActionError(
                f"for the agent {group[0].name!r}, the action {actions[0]!r:.200} is not a value of {layout.space}. "
                "The policy is at fault; nothing was sent"
            ) from None
        # One by one, to find whose it is.
        for life, action in zip(group, actions, strict=True):
            _stacked([life], [action])
        raise
