"""Divides a policy's actions among simulators, checking all of them before any is sent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bridge.errors import InvalidActionError
from bridge.fleet.handle import SimulatorHandle
from bridge.protocol.actions import OnMasked, action_columns, apply_masks, check_actions
from bridge.protocol.commands import Actions, Step
from bridge.protocol.events import take_rows
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array


def dispatch(
    behavior: int,
    actions: Any,
    capacity: int,
    steps: Sequence[tuple[SimulatorHandle, Step]],
    on_masked: OnMasked | None,
) -> int:
    """Put one behavior's actions into each simulator's step. Returns how many were masked.

    `actions` has a row for each open request of these simulators, or for each of the fleet's `capacity` slots.
    """
    if actions is None:
        _require_no_requests(behavior, steps)
        return 0
    spec = steps[0][0].spec.behaviors[behavior]
    columns = action_columns(spec.actions, actions)
    if len(columns[0]) == capacity:
        return _divide_dense(behavior, columns, steps, on_masked)
    requests = [handle.ledger.answerable(behavior, None) for handle, _ in steps]
    count = sum(map(len, requests))
    if len(columns[0]) != count:
        either = "" if count == capacity else f"{count} (one for each agent that asks) or "
        raise _miscounted(spec, columns, f"{either}{capacity}")
    start = 0
    masked = 0
    for (handle, step), asking in zip(steps, requests, strict=True):
        own = [column[start : start + len(asking)] for column in columns]
        ids = handle.ledger.answerable(behavior, step.reset)
        if len(ids):
            own = own if len(ids) == len(asking) else take_rows(own, asking.searchsorted(ids))
            masked += _add(handle, step, behavior, ids, own, on_masked)
        start += len(asking)
    return masked


def require_every_slot(behavior: BehaviorSpec, actions: Any, capacity: int) -> None:
    """Refuse a batch that does not have a row for every slot, though it might have one for each request."""
    if type(actions) is np.ndarray and actions.shape[:1] == (capacity,):
        return
    columns = action_columns(behavior.actions, actions)
    if len(columns[0]) != capacity:
        raise _miscounted(behavior, columns, str(capacity))


def _divide_dense(
    behavior: int, columns: list[Array], steps: Sequence[tuple[SimulatorHandle, Step]], on_masked: OnMasked | None
) -> int:
    masked = 0
    for handle, step in steps:
        start = handle.offsets[behavior]
        size = handle.spec.behaviors[behavior].capacity
        own = columns if size == len(columns[0]) else [column[start : start + size] for column in columns]
        ids = handle.ledger.answerable(behavior, step.reset)
        if len(ids):
            masked += _add(handle, step, behavior, ids, own if len(ids) == size else take_rows(own, ids), on_masked)
    return masked


def _add(
    handle: SimulatorHandle, step: Step, behavior: int, ids: Array, columns: list[Array], on_masked: OnMasked | None
) -> int:
    table = handle.ledger.agents[behavior]
    spec = table.spec

    def name(row: int) -> str:
        return f"{table.name(ids[row])} in {handle.name} after tick {handle.connection.ticks}"

    check_actions(spec.actions, columns, name, any_float=handle.takes_any_float, loose=handle.takes_loose_actions)
    masked = 0
    if table.masks:
        on_masked = on_masked or ("pass" if spec.advisory_masks else "error")
        masked = apply_masks(spec.actions, columns, take_rows(table.masks, ids), on_masked, name)
    step.actions.append(Actions(behavior, None if len(ids) == spec.capacity else ids, columns))
    return masked


def _miscounted(spec: BehaviorSpec, columns: list[Array], wanted: str) -> InvalidActionError:
    return InvalidActionError(
        f"there are {len(columns[0])} actions for the behavior {spec.name!r}, not {wanted} (one for each slot). "
        "The policy is at fault; nothing was sent"
    )


def _require_no_requests(behavior: int, steps: Sequence[tuple[SimulatorHandle, Step]]) -> None:
    for handle, step in steps:
        ids = handle.ledger.answerable(behavior, step.reset)
        if len(ids):
            name = handle.ledger.agents[behavior].name(ids[0])
            raise InvalidActionError(f"{name} in {handle.name} asks for an action and has none; nothing was sent")
