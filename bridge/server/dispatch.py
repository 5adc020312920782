"""Divides a policy's actions among simulators, checking all of them before any is sent."""

from collections.abc import Sequence
from typing import Any

from bridge.errors import InvalidActionError
from bridge.protocol.actions import OnMasked, action_columns, apply_masks, check_actions
from bridge.protocol.commands import Actions, Step
from bridge.protocol.events import take_rows
from bridge.protocol.spec import Capability
from bridge.protocol.tensors import Array
from bridge.server.member import Member


def dispatch(
    behavior: int, actions: Any, capacity: int, steps: Sequence[tuple[Member, Step]], on_masked: OnMasked
) -> int:
    """Put one behavior's actions into each simulator's step. Returns how many were masked.

    `actions` has a row for each open request of these simulators, or for each of the fleet's `capacity` slots.
    """
    if actions is None:
        _require_no_requests(behavior, steps)
        return 0
    spec = steps[0][0].spec.behaviors[behavior]
    columns = action_columns(spec.actions, actions)
    is_dense, start, masked = len(columns[0]) == capacity, 0, 0
    if not is_dense:
        requests = sum(len(member.ledger.answerable(behavior, None)) for member, _ in steps)
        if len(columns[0]) != requests:
            either = "" if requests == capacity else f"{requests} (one for each agent that asks) or "
            raise InvalidActionError(
                f"there are {len(columns[0])} actions for the behavior {spec.name!r}, not {either}{capacity} "
                "(one for each slot). The policy is at fault; nothing was sent"
            )
    for member, step in steps:
        episodes = member.ledger.agents[behavior].episodes
        ids = rows = member.ledger.answerable(behavior, step.reset)
        if is_dense:
            start, size = member.offsets[behavior], episodes.capacity
        else:
            size = len(asking := episodes.requests())
            rows = asking.searchsorted(ids)
        if len(ids):
            own = [column[start : start + size] for column in columns]
            masked += _add(member, step, behavior, ids, own if len(ids) == size else take_rows(own, rows), on_masked)
        start += size
    return masked


def _add(member: Member, step: Step, behavior: int, ids: Array, columns: list[Array], on_masked: OnMasked) -> int:
    book = member.ledger.agents[behavior]

    def name(row: int) -> str:
        return f"{book.name(ids[row])} in {member.name} after tick {member.connection.ticks}"

    any_float = Capability.FLOAT64_ACTIONS in member.spec.capabilities
    check_actions(book.spec.actions, columns, name, any_float=any_float)
    masked = apply_masks(book.spec.actions, columns, take_rows(book.masks, ids), on_masked, name) if book.masks else 0
    step.actions.append(Actions(behavior, None if len(ids) == book.spec.capacity else ids, columns))
    return masked


def _require_no_requests(behavior: int, steps: Sequence[tuple[Member, Step]]) -> None:
    for member, step in steps:
        if len(ids := member.ledger.answerable(behavior, step.reset)):
            name = member.ledger.agents[behavior].name(ids[0])
            raise InvalidActionError(f"{name} in {member.name} asks for an action and has none; nothing was sent")
