"""Checks actions that are given by agents' names, so that an error can name the agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.actions import OnMasked, action_columns, apply_masks, check_actions, one_action_columns
from bridge.protocol.slot_rows import join_columns
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.named_agents import Life


def checked_batches(
    named: Mapping[str, Life], actions: Mapping[str, Any], *, on_masked: OnMasked | None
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
        _checked(group, actions, on_masked)
    return {behavior: _checked(group, actions, on_masked) for behavior, group in asking.items()}


def refuses_masked(behavior: BehaviorSpec, on_masked: OnMasked | None) -> bool:
    """Whether a fleet with this setting raises an error for a masked action of the behavior."""
    return behavior.has_masks and (on_masked == "error" or (on_masked is None and not behavior.advisory_masks))


def _checked(group: Sequence[Life], actions: Mapping[str, Any], on_masked: OnMasked | None) -> tuple[Array, Any]:
    def name(row: int) -> str:
        return f"the agent {group[row].name!r}"

    behavior = group[0].place.behavior
    columns = _stacked(group, [actions[life.name] for life in group])
    # Floats stay as they are here. The fleet knows which of them each simulator takes.
    check_actions(behavior.actions, columns, name, any_float=True, loose=True)
    if refuses_masked(behavior, on_masked):
        masks = [np.array(leaf) for leaf in zip(*(life.masks for life in group), strict=True)]
        apply_masks(behavior.actions, columns, masks, "error", name)
    return np.array([life.place.slot for life in group]), behavior.actions.nest(columns)


def _stacked(group: Sequence[Life], actions: Sequence[Any]) -> list[Array]:
    layout = group[0].place.behavior.actions
    try:
        return action_columns(layout, layout.stack(actions, "the action"))
    except UsageError:
        # One by one, which takes looser forms and finds whose action is at fault.
        return join_columns([_one_row(life, action) for life, action in zip(group, actions, strict=True)])


def _one_row(life: Life, action: Any) -> list[Array]:
    layout = life.place.behavior.actions
    try:
        return one_action_columns(layout, action)
    except InvalidActionError:
        raise InvalidActionError(
            f"for the agent {life.name!r}, the action {action!r:.200} is not a value of {layout.space}. "
            "The policy is at fault; nothing was sent"
        ) from None
